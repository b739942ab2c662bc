"""The multilayer perceptrons in a model file."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.models import initial
from clnn.models.labels import Labels
from clnn.models.mlp import CODING, BaseMLP
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.mlp_regressor import MLPRegressor
from clnn.models.saving.values import Arrays, Description, plain_section, restored_section
from clnn.models.scaling import Scaler
from clnn.ops.network import Parameters
from clnn.training.progress import Progress, Standing

KINDS: dict[str, Any] = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}

_SCALERS = ("_x_scaler", "_y_scaler")
_ATTRIBUTES = [name for name in CODING if name not in (*_SCALERS, "_labels")]


def describe(model: BaseMLP, kind: str) -> tuple[Description, Arrays]:
    check_is_fitted(model)
    standing = model._standing
    description, arrays = describe_coding(model, kind)
    arrays |= {f"curve.{name}": np.array(curve) for name, curve in standing.curves.items()}
    arrays |= _named("weights", model._parameters())
    for number, slot in enumerate(standing.slots):
        arrays |= _named(f"state{number}", slot)
    arrays |= _named("initial", initial.layers(model.initial_weights))
    if standing.swarm is not None:
        arrays["swarm"] = standing.swarm
    description |= {
        "layers": len(model.coefs_),
        "state_arrays": len(standing.slots),
        "progress": plain_section(asdict(standing.progress)),
        "solver": standing.solver,
        "watch": standing.watch,
    }
    return description, arrays


def describe_coding(model: BaseMLP, kind: str) -> tuple[Description, Arrays]:
    """All but the weights and the state of training."""
    fitted = vars(model)
    arrays: Arrays = {}
    for name in _SCALERS:
        if (scaler := fitted.get(name)) is not None:
            arrays |= {f"{name[1:]}.shift": scaler.shift, f"{name[1:]}.scale": scaler.scale}
    names = [name for name in KINDS[kind]._get_param_names() if name != "initial_weights"]
    description = {
        "kind": kind,
        "parameters": plain_section({name: fitted[name] for name in names}),
        "attributes": plain_section({name: fitted[name] for name in _ATTRIBUTES if name in fitted}),
    }
    if isinstance(model, MLPClassifier):
        description["labels"] = plain_section(asdict(model._labels))
    return description, arrays


def build(description: Description, arrays: Arrays) -> BaseMLP:
    def parameters(prefix: str, count: int = description["layers"]) -> Parameters:
        layers = range(count)
        return Parameters(
            *([arrays[f"{prefix}.{n}.{i}"] for i in layers] for n in Parameters._fields)
        )

    model = build_coding(description, arrays)
    if count := sum(name.startswith("initial.coefs.") for name in arrays):
        model.initial_weights = list(zip(*parameters("initial", count), strict=True))
    curves = {n.removeprefix("curve."): a.tolist() for n, a in arrays.items() if "curve." in n}
    model._adopt(
        Standing(
            parameters("weights"),
            [parameters(f"state{number}") for number in range(description["state_arrays"])],
            Progress(**restored_section(description["progress"])),
            curves,
            description["solver"],
            description["watch"],
            arrays.get("swarm"),
        )
    )
    model._parameters()  # checks that the shapes fit together
    return model


def build_coding(description: Description, arrays: Arrays) -> BaseMLP:
    model: BaseMLP = KINDS[description["kind"]](**restored_section(description["parameters"]))
    model._validate_params()
    attributes = restored_section(description["attributes"])
    model.__dict__.update({name: attributes[name] for name in _ATTRIBUTES if name in attributes})
    for name in _SCALERS:
        shift = arrays.get(f"{name[1:]}.shift")
        setattr(model, name, None if shift is None else Scaler(shift, arrays[f"{name[1:]}.scale"]))
    if isinstance(model, MLPClassifier):
        model._labels = Labels(**restored_section(description["labels"]))
    return model


def _named(prefix: str, parameters: Parameters) -> Arrays:
    return {
        f"{prefix}.{name}.{layer}": array
        for name, arrays in parameters._asdict().items()
        for layer, array in enumerate(arrays)
    }
