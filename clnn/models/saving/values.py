"""Python and NumPy values as JSON, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import clnn
from clnn.errors import InputError
from clnn.formats.limits import require_memory
from clnn.models.parameters import AIMS

Description = dict[str, Any]
Arrays = dict[str, np.ndarray]

# The parameters that a file does not carry.
_OF_THIS_PROCESS = {"device", "comm", "callback"}
_OF_THIS_PROCESS |= {"checkpoint", "checkpoint_every", "checkpoint_notes", "resume"}


def plain_section(values: Mapping[str, Any]) -> Description:
    kept = {name: value for name, value in values.items() if name not in _OF_THIS_PROCESS}
    kept |= {name: None for name in AIMS if callable(kept.get(name))}  # a file holds no code
    return {name: plain(value, name) for name, value in kept.items()}


def restored_section(section: Description) -> dict[str, Any]:
    return {name: restored(value) for name, value in section.items()}


def describe_estimator(
    model: Any, attributes: Sequence[str], without: Sequence[str] = ()
) -> Description:
    """Describe the parameters and these attributes. A subclass counts as its clnn class."""
    parameters = {n: value for n, value in model._own_params().items() if n not in without}
    fitted = {name: getattr(model, name) for name in attributes if hasattr(model, name)}
    return {
        "kind": model._own_class.__name__,
        "parameters": plain_section(parameters),
        "attributes": plain_section(fitted),
    }


def build_estimator(
    kinds: Sequence[str], description: Description, attributes: Sequence[str]
) -> Any:
    """Build an estimator.

    A file can name only one of these `kinds`, and set only these `attributes`.
    """
    kind = getattr(clnn, kinds[kinds.index(description["kind"])])
    model = kind(**restored_section(description["parameters"]))
    model._check_params()
    stored = restored_section(description["attributes"])
    vars(model).update({name: stored[name] for name in attributes if name in stored})
    return model


def plain(value: Any, name: str) -> Any:
    """Convert a value to JSON. What JSON lacks becomes an object whose first key names it."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range):
        return [plain(item, name) for item in value]
    if isinstance(value, tuple):
        return {"tuple": plain(list(value), name)}
    if isinstance(value, dict):
        return {"dict": [plain([key, item], name) for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufUO":
        return {"array": plain(value.tolist(), name), "dtype": value.dtype.str}
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        return {"array": value.astype(np.int64).tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.random.RandomState):
        return {"random_state": plain(value.get_state(), name)}
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    raise InputError(f"{name} holds a {type(value).__name__}, which a model file cannot.")


def restored(value: Any) -> Any:
    match value:
        case list():
            return [restored(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(restored(items))
        case {"dict": pairs}:
            return dict(restored(pairs))
        case {"array": items, "dtype": dtype}:
            values = restored(items)
            count = np.array(values, object).size
            require_memory(f"An array of {dtype}", count * np.dtype(dtype).itemsize)
            return np.array(values, dtype)
        case {"random_state": state}:
            random = np.random.RandomState()
            random.set_state(restored(state))
            return random
    return value


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
