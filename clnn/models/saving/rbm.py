"""Restricted Boltzmann machines and their stacks in a model file."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.models.saving import preprocessing
from clnn.models.saving.values import (
    Arrays,
    Description,
    build_estimator,
    describe_estimator,
    under,
)

KINDS = ("BernoulliRBM", "GaussianRBM", "RBMStack")

_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "n_iter_", "random_state_", "_seed", "_draws")
_TENSORS = {
    "weights.components": "components_",
    "weights.hidden": "intercept_hidden_",
    "weights.visible": "intercept_visible_",
}


def describe(model: Any) -> tuple[Description, Arrays]:
    check_is_fitted(model)
    model._machines()  # which checks that the shapes fit together
    description = describe_estimator(model, _ATTRIBUTES)
    if description["kind"] != "RBMStack":
        return description, _arrays(model)
    arrays: Arrays = {}
    description["machines"] = []
    for number, (inner, own) in enumerate(map(describe, model.rbms_)):
        description["machines"].append(inner)
        arrays |= {f"machine{number}.{name}": array for name, array in own.items()}
    return description, arrays


def _arrays(rbm: Any) -> Arrays:
    found = {tensor: getattr(rbm, name) for tensor, name in _TENSORS.items()}
    found["chain"] = getattr(rbm, "h_samples_", None)
    found["curve.error"] = getattr(rbm, "error_curve_", None)
    found |= {f"velocity.{name}": array for name, array in (rbm._velocity or {}).items()}
    found |= preprocessing.describe(rbm._preprocessing)[1]
    return {name: np.asarray(array) for name, array in found.items() if array is not None}


def build(description: Description, arrays: Arrays) -> Any:
    model = build_estimator(KINDS, description, _ATTRIBUTES)
    if description["kind"] == "RBMStack":
        model.rbms_ = [
            build(inner, under(f"machine{number}.", arrays))
            for number, inner in enumerate(description["machines"])
        ]
        model._preprocessing = model.rbms_[0]._preprocessing
    else:
        _restore(model, arrays)
    model._machines()
    return model


def _restore(rbm: Any, arrays: Arrays) -> None:
    for tensor, name in _TENSORS.items():
        setattr(rbm, name, np.asfortranarray(arrays[tensor]))
    if "chain" in arrays:
        rbm.h_samples_ = arrays["chain"]
    if "curve.error" in arrays:
        rbm.error_curve_ = arrays["curve.error"].tolist()
    if velocity := under("velocity.", arrays):
        rbm._velocity = {name: velocity[name] for name in under("weights.", arrays)}
    rbm._preprocessing = preprocessing.build({}, arrays)
