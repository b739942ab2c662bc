"""Python and NumPy values as JSON, and back."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.limits import require_memory
from clnn.formula.text import Formula

Description = dict[str, Any]
Arrays = dict[str, np.ndarray]
Saved = tuple[Description, Arrays]

# The parameters that a file does not carry.
_OF_THIS_PROCESS = {"device", "comm", "callback"}
_OF_THIS_PROCESS |= {"checkpoint", "checkpoint_every", "checkpoint_notes", "resume"}


def plain_section(values: Mapping[str, Any]) -> Description:
    return {n: plain(value, n) for n, value in values.items() if n not in _OF_THIS_PROCESS}


def restored_section(section: Description) -> dict[str, Any]:
    return {name: restored(value) for name, value in section.items()}


def plain(value: Any, name: str) -> Any:
    """Convert a value to JSON. What JSON lacks becomes an object whose first key names it."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, Formula):
        return {"formula": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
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
    if isinstance(value, Collection) and not isinstance(value, np.ndarray | bytes):
        return [plain(item, name) for item in value]
    if callable(value):  # a file holds no code
        return None
    raise InputError(f"{name} holds a {type(value).__name__}, which a model file cannot.")


def restored(value: Any) -> Any:
    match value:
        case list():
            return [restored(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"formula": text}:
            return Formula(text)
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


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    """Undo `under`."""
    return {prefix + name: array for name, array in arrays.items()}


@contextmanager
def described_in(path: object) -> Iterator[None]:
    """Blame the file for any error in building a model. A sound container may hold anything."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise InputError(f"{path} does not describe a model that clnn knows: {e!r}") from e
