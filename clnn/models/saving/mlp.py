"""The multilayer perceptrons in a model file."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from clnn.formats.dataset import Schema
from clnn.models import initial
from clnn.models.labels import Labels
from clnn.models.mlp import CODING, BaseMLP
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.mlp_regressor import MLPRegressor
from clnn.models.saving.values import (
    Arrays,
    Description,
    build_estimator,
    describe_estimator,
    plain_section,
    restored_section,
)
from clnn.models.scaling import Scaler
from clnn.ops.network import Parameters
from clnn.training.progress import Progress, Standing

KINDS: dict[str, Any] = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}

_SCALERS = ("_x_scaler", "_y_scaler")
_ATTRIBUTES = [name for name in CODING if name not in (*_SCALERS, "_labels", "_schema")]


def describe(model: BaseMLP, kind: str) -> tuple[Description, Arrays]:
    model._require_fitted()
    standing = replace(model._standing, parameters=model._parameters())
    description, arrays = describe_coding(model, kind)
    arrays |= {f"curve.{name}": np.array(curve) for name, curve in standing.curves.items()}
    arrays |= state_arrays(standing) | _named("initial", initial.layers(model.initial_weights))
    description |= {
        "layers": len(model.coefs_),
        "state_arrays": len(standing.slots),
        "progress": plain_section(asdict(standing.progress)),
        "solver": standing.solver,
        "watch": standing.watch,
    }
    return description, arrays


def state_arrays(standing: Standing, prefix: str = "") -> Arrays:
    arrays = _named(f"{prefix}weights", standing.parameters)
    for number, slot in enumerate(standing.slots):
        arrays |= _named(f"{prefix}state{number}", slot)
    return arrays if standing.swarm is None else arrays | {f"{prefix}swarm": standing.swarm}


def describe_coding(model: BaseMLP, kind: str) -> tuple[Description, Arrays]:
    """All but the weights and the state of training."""
    fitted = vars(model)
    arrays: Arrays = {}
    for name in _SCALERS:
        if (scaler := fitted.get(name)) is not None:
            arrays |= {f"{name[1:]}.shift": scaler.shift, f"{name[1:]}.scale": scaler.scale}
    description = describe_estimator(model, kind, _ATTRIBUTES, without=["initial_weights"])
    if isinstance(model, MLPClassifier):
        description["labels"] = plain_section(asdict(model._labels))
    if "_schema" in fitted:
        description["schema"] = fitted["_schema"].as_json()
    return description, arrays


def build(description: Description, arrays: Arrays) -> BaseMLP:
    model = build_coding(description, arrays)
    if count := sum(name.startswith("initial.coefs.") for name in arrays):
        model.initial_weights = list(zip(*_parameters(arrays, "initial", count), strict=True))
    model._adopt(build_standing(description, arrays))
    model._parameters()  # checks that the shapes fit together
    return model


def build_standing(description: Description, arrays: Arrays, prefix: str = "") -> Standing:
    names = (f"state{number}" for number in range(description["state_arrays"]))
    weights = _parameters(arrays, f"{prefix}weights", description["layers"])
    sizes = weights.sizes
    slots = [_parameters(arrays, prefix + name, len(sizes) - 1) for name in names]
    if any(slot.sizes != sizes for slot in slots):
        raise ValueError("the optimiser's state is not shaped as the weights are")
    return Standing(
        weights,
        slots,
        Progress(**restored_section(description["progress"])),
        {n.removeprefix("curve."): a.tolist() for n, a in arrays.items() if "curve." in n},
        description["solver"],
        description["watch"],
        arrays.get(f"{prefix}swarm"),
    )


def build_coding(description: Description, arrays: Arrays) -> BaseMLP:
    model: BaseMLP = build_estimator(KINDS, description, _ATTRIBUTES)
    for name in _SCALERS:
        shift = arrays.get(f"{name[1:]}.shift")
        setattr(model, name, None if shift is None else Scaler(shift, arrays[f"{name[1:]}.scale"]))
    if isinstance(model, MLPClassifier):
        model._labels = Labels(**restored_section(description["labels"]))
    if "schema" in description:
        model._schema = Schema.from_json(description["schema"])
    return model


def _parameters(arrays: Arrays, prefix: str, count: int) -> Parameters:
    coefs, intercepts = (
        [arrays[f"{prefix}.{name}.{i}"] for i in range(count)] for name in Parameters._fields
    )
    return Parameters(list(map(np.asfortranarray, coefs)), intercepts)  # as training leaves them


def _named(prefix: str, parameters: Parameters) -> Arrays:
    return {
        f"{prefix}.{name}.{layer}": array
        for name, arrays in parameters._asdict().items()
        for layer, array in enumerate(arrays)
    }
