"""The tabular models in their saved form."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.columns.embedding import Encoding
from clnn.columns.ranking import Ranking
from clnn.models.saving import preprocessing
from clnn.models.saving.values import (
    Arrays,
    Description,
    build_estimator,
    describe_estimator,
    plain_section,
    under,
)
from clnn.models.tabular.ensemble import Ensemble
from clnn.network.layout import COMPACT
from clnn.network.losses import Head

KINDS = ("TabularClassifier", "TabularRegressor")

_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "column_kinds_"),
    *("n_iter_", "best_epochs_", "loss_", "loss_curve_", "validation_loss_curve_", "stop_reason_"),
    "best_validation_loss_",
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
    encoding, ensemble = model._encoding, model._ensemble
    description |= {
        "lookups": encoding.lookups,
        "bins": list(encoding.sizes[-1]),
        "hidden": list(ensemble.network.sizes[2:-1]),
        "output": ensemble.network.head.output,  # `loss` may have been set anew since the fit
    }
    arrays |= {f"ranking.{name}": array for name, array in vars(encoding.ranking).items()}
    for number, layer in enumerate(ensemble.members[0]):
        for name in layer:
            arrays[f"{name}.{number}"] = np.array([own[number][name] for own in ensemble.members])
    return description, arrays


def build_private(model: Any, description: Description, arrays: Arrays) -> None:
    model._preprocessing = preprocessing.build(description, arrays)
    columns = model._preprocessing.schema.columns
    ranking, (coarse, fine) = Ranking(**under("ranking.", arrays)), description["bins"]
    # The kernels trust the ranks and the bins to stay within the table.
    are_sound = all(np.isfinite(a).all() for name, a in vars(ranking).items() if name != "scale")
    are_sound &= bool((ranking.scale > 0).all() and (np.diff(ranking.knots) > 0).all())
    if not are_sound or max(*ranking.ranks, *ranking.gap_ranks) > 1 or min(coarse, fine) < 1:
        raise ValueError("its ranks or bins are out of range")
    numbers, lookups = sum(column.width for column in columns), description["lookups"]
    if len(columns) != model.n_features_in_ or len(ranking.median) != max(numbers, 1):
        raise ValueError("its columns are not those that it has ranks for")
    model._encoding = Encoding(columns, ranking, lookups, (coarse, fine))
    network = model._network(description["hidden"], arrays["weights.0"].dtype)
    if "labels" not in description:
        output = description.get("output", "identity")
        head = Head(output, "poisson" if output == "exp" else "squared_error")
        network = replace(network, head=head)
    count, layers = len(arrays["weights.0"]), []
    for number, layer in enumerate(network.layers):
        tensors = layer.tensors(COMPACT, network.dtype.itemsize)
        layers.append({name: arrays[f"{name}.{number}"] for name in tensors})
        if any(layers[-1][name].shape != (count, *own.shape) for name, own in tensors.items()):
            raise ValueError(f"the weights of layer {number} do not suit its columns")
    members = [
        [{name: a[n] for name, a in layer.items()} for layer in layers] for n in range(count)
    ]
    model._ensemble = Ensemble(network, members)
