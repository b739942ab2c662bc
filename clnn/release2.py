"""Bring what release 1 or 2 saved into today's form. Columns keep the rules they were read by."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from clnn.formats.saved_values import Saved, prefixed, restored_section, under

Stored = dict[str, Any]

_YEAR_100 = -5.9e10  # in seconds since 1970
_RENAMED = {"ranks": "of_knots", "gap_ranks": "of_gaps"}


def migrated_pickle(form: Stored, attributes: Stored) -> Stored:
    """Migrate a pickle's saved form, which goes with these `attributes`."""
    if (coder := attributes.pop("_coder", None)) and form["head"]:  # a perceptron without weights
        saved = (state := coder.__getstate__()).get(
            "_saved_form", {"description": {}, "arrays": {}}
        )
        own = saved["description"], saved["arrays"], state, form["head"][0], form["head"][1]
        return form | {"output": _output_layer(*own, form["layers"]["widths"][-1])}
    if form["version"] > 2 or "description" not in form:
        return form
    description, arrays = migrated(form["description"], form["arrays"], attributes)
    return form | {"description": description, "arrays": arrays}


def migrated(description: Stored, arrays: Stored, attributes: Stored | None = None) -> Saved:
    """Migrate a model. A file has its `attributes` in its description."""
    if "members" in description:
        return description, arrays
    attributes = attributes or restored_section(description.get("attributes", {}))
    if description.get("schema"):
        kinds = list(map(restored_section, description.get("columns", ())))
        _note_lowest_values(kinds, arrays)
        description = description | {"schema": migrated_schema(description["schema"], kinds)}
    if "mlp" in description:
        matrix = [arrays[f"output.{part}"] for part in ("values", "indices", "pointers")]
        attributes = restored_section(description["mlp"]["attributes"])
        own = migrated(description["mlp"], arrays)[0], arrays, attributes
        output, more = _output_layer(*own, matrix, arrays["output.bias"], description["widths"][-1])
        return description | {"output": output}, arrays | prefixed("output.", more)
    if "hidden" in description:
        return _tabular(description, arrays, attributes)
    if "layers" not in description:
        return description, arrays
    layers, parameters = [], description["parameters"]
    for number in range(description["layers"]):
        values = arrays[name := f"weights.coefs.{number}"]
        layers.append(_dense(arrays.get(f"{name}.shape", values.shape)))
        if values.ndim == 1:
            layers[-1] |= {"kind": "sparse", "entries": len(values)}
        elif not number and attributes.get("_is_packed_by_input"):
            layers[-1]["kind"] = "sparse_input"
    return _perceptron(description, attributes, layers, parameters["dtype"]), arrays


def _dense(shape: Any, activation: str = "identity") -> Stored:
    fan_in, fan_out = map(int, shape)
    return {"kind": "dense", "fan_in": fan_in, "fan_out": fan_out, "activation": activation}


def _head(description: Stored, attributes: Stored, output: str, loss: str) -> Stored:
    labels = description.get("labels")
    is_exclusive = bool(labels and not labels["multilabel"] and attributes["n_outputs_"] > 1)
    return {"output": output, "loss": loss, "labels": is_exclusive, "logits": bool(labels)}


def _perceptron(
    description: Stored, attributes: Stored, layers: list[Stored], dtype: str
) -> Stored:
    fitted_with, owner = attributes["_fitted_with"], description.get("kind", "SparseNetwork")
    head = _head(description, attributes, attributes["out_activation_"], fitted_with["loss"])
    encoder = {"owner": owner, "width": attributes["n_features_in_"]}
    encoder["names"] = attributes.get("feature_names_in_")
    own = {"layers": layers, "head": head, "dtype": dtype, "members": 1}
    return description | own | {"encoder": encoder, "fitted_with": fitted_with}


def _output_layer(
    description: Stored, arrays: Stored, attributes: Stored, matrix: Any, bias: Any, width: int
) -> Saved:
    """Make a network of a sparse network's output layer and its perceptron's coding."""
    layer = _dense((width, len(bias))) | {"kind": "sparse", "entries": len(matrix[0])}
    parts = zip(("", ".indices", ".indptr", ".shape"), (*matrix, (width, len(bias))), strict=True)
    own = prefixed("weights.coefs.0", dict(parts)) | {"weights.intercepts.0": bias}
    own |= {name: array for name, array in arrays.items() if "_scaler." in name}
    return _perceptron(description, attributes, [layer], bias.dtype.name), own


def _tabular(description: Stored, old: Stored, attributes: Stored) -> Saved:
    (members, rows, width), (coarse, fine) = old["weights.0"].shape, description["bins"]
    numbers, lookups = len(old["ranking.median"]), sum(description["lookups"])
    first = _dense((2 * numbers + lookups, width * (numbers + lookups))) | {"kind": "embedding"}
    first |= {"numbers": numbers, "coarse": coarse, "fine": fine}
    first["categories"] = rows - numbers * (coarse + fine + 4)
    *hidden, last = pairwise([first["fan_out"], *description["hidden"], attributes["n_outputs_"]])
    layers = [first, *(_dense(ends, "silu") for ends in hidden), _dense(last)]
    arrays = prefixed("y_scaler.", under("y_scaler.", old))
    arrays |= {f"percentiles.{_RENAMED.get(n, n)}": a for n, a in under("ranking.", old).items()}
    for name, saved in (("weights.", "weights.coefs."), ("biases.", "weights.intercepts.")):
        arrays |= {saved + n: a if members > 1 else a[0] for n, a in under(name, old).items()}
    output = description.get("output", "identity")
    head = _head(description, attributes, output, "poisson" if output == "exp" else "squared_error")
    if labels := description.get("labels"):
        head |= {"output": "softmax" if head["labels"] else "logistic", "loss": "log_loss"}
        is_certain = len(attributes["classes_"]) == 1
        description = description | {"labels": labels | {"is_certain": is_certain}}
    names = list(attributes["column_kinds_"])
    owner = f"Tabular{'Classifier' if labels else 'Regressor'}"
    encoder = {"owner": owner, "names": names, "is_named": "feature_names_in_" in attributes}
    own = {"layers": layers, "head": head, "dtype": old["weights.0"].dtype.name, "members": members}
    return description | own | {"encoder": encoder}, arrays


def _note_lowest_values(kinds: list[Stored], arrays: Stored) -> None:
    """Note for each of a tabular model's dates the lowest time that its ranks were made from."""
    at = 0
    for own in kinds:
        if own["kind"] == "date":
            median, scale = (float(arrays[f"ranking.{name}"][at]) for name in ("median", "scale"))
            own["lowest"] = median + scale * math.sinh(arrays["ranking.ends"][0, at] - 1024 * at)
        at += {"number": 1, "date": 5}.get(own["kind"], 0)


def migrated_schema(schema: Any, kinds: Sequence[Stored] = ()) -> Stored:
    """`kinds` are the columns that a tabular model of format 2 had beside its schema."""
    if not isinstance(schema, dict):  # release 1 pickled the object
        schema = vars(schema) | {"columns": list(map(vars, schema.columns))}
    if not (columns := schema["columns"]) or "kind" in columns[0]:
        return dict(schema)
    each = zip(columns, kinds or [{}] * len(columns), strict=True)
    new: Stored = {"columns": [_column(old, own, schema["missing"]) for old, own in each]}
    return schema | new | ({"is_inferred": True} if schema.get("is_raw") and not kinds else {})


def _column(old: Stored, own: Stored, missing: Sequence[str]) -> Stored:
    kind = own.get("kind", "category" if old["categories"] or old.get("is_text") else "number")
    blanks = [word.lower() for word in (*missing, *own.get("blanks", ()))]
    new = {"kind": kind, "blanks": blanks} | {name: old[name] for name in ("name", "usual", "fill")}
    if kind == "category":
        return new | {"words": own.get("words", old["categories"]), "lists_gaps": bool(own)}
    if kind == "date":
        orders = {"day_first": bool(own["day_first"]), "dotted_day_first": own["day_first"] != 0}
        return new | orders | {"zone": None, "has_year_one": bool(own["lowest"] < _YEAR_100)}
    return new | ({"decimal": own.get("decimal", "."), "unit": None} if kind == "number" else {})
