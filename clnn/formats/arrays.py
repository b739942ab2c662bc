"""Samples that a file holds as arrays: the features in one, and perhaps the target in another."""

from typing import Any, NamedTuple

import numpy as np

from clnn.errors import InputError
from clnn.formats.files import FilePath
from clnn.formats.table import Locator, Table, numbered


class Arrays(NamedTuple):
    """`x` is a table or a sparse matrix, and `parts` has the sizes of a split.

    With a `first_index`, the sparse columns are indices that count from it, and have no width.
    """

    x: Any
    y: Table | None = None
    parts: dict[str, int] | None = None
    first_index: int | None = None


def from_arrays(path: FilePath, x: Any, y: Any, name: str, lines: Locator | None = None) -> Arrays:
    """Take a sample for each entry of `x`. The target has this `name`."""
    if not x.ndim or 0 in x.shape[: 1 + isinstance(x, np.ndarray) * x.ndim]:
        raise InputError(f"{path} has no samples: its shape is {x.shape}.")
    rows, width = x.shape[0], int(np.prod(x.shape[1:]))
    x = Table(x.reshape(rows, -1), None, path, lines) if isinstance(x, np.ndarray) else x
    if y is None:
        return Arrays(x)
    if y.ndim not in (1, 2) or len(y) != rows or not y.size:
        raise InputError(f"{path} has {rows} samples, but their labels have shape {y.shape}.")
    names = [name] if y.size == rows else [name + number for number in numbered(y.shape[1])]
    beside = lines and (lambda row, column: lines(row, width + column))
    targets = Table(y.reshape(rows, -1), names, path, beside)
    targets.categorical = targets.columns if y.dtype.kind in "SU" else ()
    return Arrays(x, targets)
