"""Restricted Boltzmann machines and their stacks in a model file."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.models.rbm import BaseRBM, BernoulliRBM, GaussianRBM
from clnn.models.rbm_base import BaseBoltzmann
from clnn.models.rbm_stack import RBMStack
from clnn.models.saving.values import Arrays, Description, build_estimator, describe_estimator
from clnn.models.scaling import Scaler
from clnn.ops.rbm import Weights

KINDS: dict[str, Any] = {
    "BernoulliRBM": BernoulliRBM,
    "GaussianRBM": GaussianRBM,
    "RBMStack": RBMStack,
}

_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "n_iter_", "random_state_", "_seed", "_draws")
_TENSORS = {
    "weights.components": "components_",
    "weights.hidden": "intercept_hidden_",
    "weights.visible": "intercept_visible_",
}


def describe(model: BaseBoltzmann, kind: str) -> tuple[Description, Arrays]:
    check_is_fitted(model)
    model._machines()  # checks that the shapes fit together
    description = describe_estimator(model, kind, _ATTRIBUTES)
    if isinstance(model, BaseRBM):
        return description, _arrays(model)
    arrays: Arrays = {}
    description["machines"] = []
    for number, rbm in enumerate(model.rbms_):
        inner, own = describe(rbm, "GaussianRBM" if rbm._gaussian else "BernoulliRBM")
        description["machines"].append(inner)
        arrays |= {f"machine{number}.{name}": array for name, array in own.items()}
    return description, arrays


def _arrays(rbm: BaseRBM) -> Arrays:
    found = {tensor: getattr(rbm, name) for tensor, name in _TENSORS.items()}
    found["chain"] = getattr(rbm, "h_samples_", None)
    found["curve.error"] = getattr(rbm, "error_curve_", None)
    if rbm._velocity:
        found |= {f"velocity.{name}": array for name, array in rbm._velocity._asdict().items()}
    if rbm._x_scaler:
        found |= {"x_scaler.shift": rbm._x_scaler.shift, "x_scaler.scale": rbm._x_scaler.scale}
    return {name: np.asarray(array) for name, array in found.items() if array is not None}


def build(description: Description, arrays: Arrays) -> BaseBoltzmann:
    model = build_estimator(KINDS, description, _ATTRIBUTES)
    if isinstance(model, RBMStack):
        model.rbms_ = [
            build(inner, _under(f"machine{number}.", arrays))
            for number, inner in enumerate(description["machines"])
        ]
        model._x_scaler = model.rbms_[0]._x_scaler
    else:
        _restore(model, arrays)
    model._machines()
    return model


def _restore(rbm: BaseRBM, arrays: Arrays) -> None:
    for tensor, name in _TENSORS.items():
        setattr(rbm, name, np.asfortranarray(arrays[tensor]))
    if "chain" in arrays:
        rbm.h_samples_ = arrays["chain"]
    if "curve.error" in arrays:
        rbm.error_curve_ = arrays["curve.error"].tolist()
    if velocity := _under("velocity.", arrays):
        rbm._velocity = Weights(**velocity)
    if scaler := _under("x_scaler.", arrays):
        rbm._x_scaler = Scaler(**scaler)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
