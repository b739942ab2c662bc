"""The tabular models in their saved form."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.columns.embedding import Encoding
from clnn.columns.ranking import Ranking
from clnn.columns.text import WordWeights
from clnn.models.saving import preprocessing
from clnn.models.saving.values import (
    Arrays,
    Description,
    build_estimator,
    describe_estimator,
    plain_section,
    under,
)
from clnn.models.tabular.ensemble import Ensemble, FittedTable
from clnn.models.tabular.held_out import Errors
from clnn.models.tabular.outlook import Outlook
from clnn.network.description import Network
from clnn.network.layout import COMPACT
from clnn.network.losses import Head

KINDS = ("TabularClassifier", "TabularRegressor")

_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "column_kinds_"),
    *("n_iter_", "best_epochs_", "loss_", "loss_curve_", "validation_loss_curve_", "stop_reason_"),
    *("best_validation_loss_", "feature_importances_"),
)


def describe(model: Any) -> tuple[Description, Arrays]:
    check_is_fitted(model)
    description, arrays = describe_private(model)
    if "labels" in description:
        description["labels"] = plain_section(description["labels"])
    declared = {name: getattr(model, name) for name in ("categorical_features", "numeric_features")}
    description |= describe_estimator(model, _ATTRIBUTES, list(declared))
    listed = {name: None if own is None else list(own) for name, own in declared.items()}
    description["parameters"] |= plain_section(listed)
    return description, arrays


def build(description: Description, arrays: Arrays) -> Any:
    model = build_estimator(KINDS, description, _ATTRIBUTES)
    if hasattr(model, "classes_") != ("labels" in description):
        raise ValueError("a classifier has labels, and a regressor has none")
    build_private(model, description, arrays)
    return model


def describe_private(model: Any) -> tuple[Description, Arrays]:
    """Describe what the public attributes do not hold."""
    description, arrays = preprocessing.describe(model._preprocessing)
    fitted = model._fitted
    encoding, network = fitted.encoding, fitted.within.network
    description |= {
        "lookups": encoding.lookups,
        "bins": list(encoding.sizes[-1]),
        "hidden": list(network.sizes[2:-1]),
        "output": network.head.output,  # `loss` may have been set anew since the fit
    }
    arrays |= _fields("ranking.", encoding.ranking) | _fields("outlook.", fitted.outlook)
    arrays |= {f"levels.{at}": levels for at, levels in encoding.levels.items()}
    for at, words in encoding.texts.items():
        arrays |= _fields(f"text.{at}.", words)
    for prefix, ensemble in (("", fitted.within), ("outside.", fitted.outside)):
        for number, layer in enumerate(ensemble.members[0] if ensemble else ()):
            for name in layer:
                each = [own[number][name] for own in ensemble.members]
                arrays[f"{prefix}{name}.{number}"] = np.array(each)
        arrays |= _fields(f"{prefix}errors.", ensemble and ensemble.errors)
    return description, arrays


def _fields(prefix: str, holder: Any) -> Arrays:
    return {prefix + name: array for name, array in vars(holder).items()} if holder else {}


def build_private(model: Any, description: Description, arrays: Arrays) -> None:
    model._preprocessing = preprocessing.build(description, arrays)
    encoding = _encoding(model._preprocessing.schema.columns, description, arrays)
    if len(encoding.columns) != model.n_features_in_:
        raise ValueError("its columns are not as many as its features")
    network = model._network(description["hidden"], arrays["weights.0"].dtype, encoding, False)
    if "labels" not in description:
        output = description.get("output", "identity")
        head = Head(output, "poisson" if output == "exp" else "squared_error")
        network = replace(network, head=head)
    model._fitted = FittedTable(encoding, _ensemble(network, arrays))
    if stored := under("outlook.", arrays):
        outside, outlook = _ensemble(network, under("outside.", arrays)), Outlook(**stored)
        model._fitted = replace(model._fitted, outlook=outlook, outside=outside)


def _encoding(columns: Any, description: Description, arrays: Arrays) -> Encoding:
    ranking, bins = Ranking(**under("ranking.", arrays)), description["bins"]
    # The kernels trust the ranks and the bins to stay within the table.
    are_sound = all(np.isfinite(a).all() for name, a in vars(ranking).items() if name != "scale")
    are_sound &= bool((ranking.scale > 0).all() and (np.diff(ranking.knots) > 0).all())
    if not are_sound or max(*ranking.ranks, *ranking.gap_ranks) > 1 or min(bins) < 1:
        raise ValueError("its ranks or bins are out of range")
    levels = {at: arrays[n] for at in range(len(columns)) if (n := f"levels.{at}") in arrays}
    places = [at for at, column in enumerate(columns) if column.kind == "text"]
    texts = {at: WordWeights(**under(f"text.{at}.", arrays)).checked() for at in places}
    encoding = Encoding(columns, levels, texts, ranking, description["lookups"], bins)
    if len(ranking.median) != encoding.sizes[0]:
        raise ValueError("its columns are not those that it has ranks for")
    return encoding


def _ensemble(network: Network, arrays: Arrays) -> Ensemble:
    count, layers = len(arrays["weights.0"]), []
    for number, layer in enumerate(network.layers):
        tensors = layer.tensors(COMPACT, network.dtype.itemsize)
        layers.append({name: arrays[f"{name}.{number}"] for name in tensors})
        if any(layers[-1][name].shape != (count, *own.shape) for name, own in tensors.items()):
            raise ValueError(f"the weights of layer {number} do not suit its columns")
    members = [[{name: a[n] for name, a in own.items()} for own in layers] for n in range(count)]
    errors = under("errors.", arrays)
    return Ensemble(network, members, Errors(**errors) if errors else None)
