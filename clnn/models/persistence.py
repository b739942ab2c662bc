"""Save and load models without pickle. docs/files.md describes the format."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.formats.files import FilePath
from clnn.formats.model_file import read_model, write_model
from clnn.models.labels import Labels
from clnn.models.mlp import BaseMLP
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.mlp_regressor import MLPRegressor
from clnn.models.scaling import Scaler
from clnn.ops.network import Parameters
from clnn.training.progress import Progress, Standing

_KINDS: dict[str, Any] = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}
_OF_THIS_PROCESS = ("device", "callback")  # parameters that a file does not carry
_ATTRIBUTES = ("n_features_in_", "n_outputs_", "out_activation_", "_fitted_with", "_columns")
_NAME_ARRAYS = ("classes_", "feature_names_in_")
_SCALERS = ("_x_scaler", "_y_scaler")

Arrays = dict[str, np.ndarray]


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model to one file, with its scaling, labels and optimiser state.

    An earlier file of that name stays as it was if writing fails.
    """
    kind = next((name for name, cls in _KINDS.items() if isinstance(model, cls)), None)
    if kind is None:
        raise InputError(
            f"clnn.save takes one of {', '.join(_KINDS)}, not a {type(model).__name__}. "
            'In place of a Pipeline with a scaler, give the model scaling="standard".'
        )
    check_is_fitted(model)
    standing, fitted = model._standing, vars(model)
    arrays: Arrays = {f"curve.{name}": np.array(curve) for name, curve in standing.curves.items()}
    arrays |= _named("weights", model._parameters())
    for number, slot in enumerate(standing.slots):
        arrays |= _named(f"state{number}", slot)
    if standing.swarm is not None:
        arrays["swarm"] = standing.swarm
    for name in _SCALERS:
        if (scaler := fitted.get(name)) is not None:
            arrays |= {f"{name[1:]}.shift": scaler.shift, f"{name[1:]}.scale": scaler.scale}
    parameters = {name: getattr(model, name) for name in _KINDS[kind]._get_param_names()}
    description = {
        "kind": kind,
        "parameters": {k: _plain(v, k) for k, v in parameters.items() if k not in _OF_THIS_PROCESS},
        "attributes": {
            name: _plain(fitted[name], name)
            for name in _ATTRIBUTES + _NAME_ARRAYS
            if name in fitted
        },
        "layers": len(model.coefs_),
        "state_arrays": len(standing.slots),
        "progress": {name: _plain(v, name) for name, v in asdict(standing.progress).items()},
        "solver": standing.solver,
        "watch": standing.watch,
    }
    if isinstance(model, MLPClassifier):
        description["labels"] = {k: _plain(v, k) for k, v in asdict(model._labels).items()}
    write_model(path, description, arrays)


def load(path: FilePath) -> Any:
    """Read a model that `save` wrote. It opens no device, and runs no code from the file."""
    description, arrays = read_model(path)
    try:
        return _build(description, arrays)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} does not describe a model that clnn knows: {error!r}") from error


def _build(description: dict[str, Any], arrays: Arrays) -> BaseMLP:
    def restored(section: str) -> dict[str, Any]:
        return {name: _restored(value) for name, value in description[section].items()}

    def parameters(prefix: str) -> Parameters:
        layers = range(description["layers"])
        return Parameters(
            *([arrays[f"{prefix}.{n}.{i}"] for i in layers] for n in Parameters._fields)
        )

    model = _KINDS[description["kind"]](**restored("parameters"))
    model._validate_params()
    attributes = restored("attributes")
    vars(model).update({n: attributes[n] for n in _ATTRIBUTES + _NAME_ARRAYS if n in attributes})
    for name in _SCALERS:
        shift = arrays.get(f"{name[1:]}.shift")
        setattr(model, name, None if shift is None else Scaler(shift, arrays[f"{name[1:]}.scale"]))
    if isinstance(model, MLPClassifier):
        model._labels = Labels(**restored("labels"))
    model._adopt(
        Standing(
            parameters("weights"),
            [parameters(f"state{number}") for number in range(description["state_arrays"])],
            Progress(**restored("progress")),
            {
                n.removeprefix("curve."): a.tolist()
                for n, a in arrays.items()
                if n.startswith("curve.")
            },
            description["solver"],
            description["watch"],
            arrays.get("swarm"),
        )
    )
    model._parameters()  # checks that the shapes fit together
    return model


def _named(prefix: str, parameters: Parameters) -> Arrays:
    return {
        f"{prefix}.{name}.{layer}": array
        for name, arrays in parameters._asdict().items()
        for layer, array in enumerate(arrays)
    }


def _plain(value: Any, name: str) -> Any:
    """A value as JSON. What JSON lacks becomes an object whose first key says what it is."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range):
        return [_plain(item, name) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _plain(list(value), name)}
    if isinstance(value, dict):
        return {"dict": [_plain([key, item], name) for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufUO":
        return {"array": _plain(value.tolist(), name), "dtype": value.dtype.str}
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        return {"array": value.astype(np.int64).tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _plain(value.get_state(), name)}
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    raise InputError(f"{name} holds a {type(value).__name__}, which a model file cannot.")


def _restored(value: Any) -> Any:
    match value:
        case list():
            return [_restored(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(_restored(items))
        case {"dict": pairs}:
            return dict(_restored(pairs))
        case {"array": items, "dtype": dtype}:
            return np.array(_restored(items), dtype)
        case {"random_state": state}:
            random = np.random.RandomState()
            random.set_state(_restored(state))
            return random
    return value
