"""Samples that a file holds as arrays: the features in one, and perhaps the target in another."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.dataset import Dataset, Request, numbered
from clnn.formats.encoding import encode
from clnn.formats.files import FilePath
from clnn.formats.numerals import whole_if_exact
from clnn.formats.table import Cells, Place, Table, Words

# The line of the file that has a row's value in a column.
Locator = Callable[[int, int], int]


class ArrayTable(Table):
    """The columns of a matrix, or vectors by name."""

    def __init__(self, path: FilePath, values: Any, line_of: Locator | None = None) -> None:
        named = isinstance(values, dict)
        self._matrix: Any = None if named else values
        self._vectors = list(values.values()) if named else values.T
        self._line_of = line_of
        super().__init__(path, len(self._vectors), list(values) if named else None)
        self.rows = len(self._vectors[0]) if len(self._vectors) else 0
        if not self.rows:
            raise InputError(f"{path} has no values.")
        for vector in self._vectors if named else self._vectors[:1]:
            if vector.dtype.kind not in "biufSU" or vector.shape != (self.rows,):
                raise InputError(
                    f"{path} has a column of {vector.dtype} with shape {vector.shape}; expected "
                    f"real numbers or text, one for each of {self.rows} rows."
                )

    def load(self, used: Collection[int], as_text: Collection[int]) -> None:
        self._as_text = as_text

    def cells(self, column: int) -> Cells:
        vector: np.ndarray = self._vectors[column]
        if vector.dtype.kind == "S":
            vector = np.char.decode(vector, "utf-8", "replace")
        return Words.of(vector) if vector.dtype.kind == "U" or column in self._as_text else vector

    def place(self, row: int, column: int) -> Place:
        where = f"line {self._line_of(row, column)}" if self._line_of else f"row {row + 1}"
        return Place(f"{self.path}, {where}", self.names[column], str(self._vectors[column][row]))

    def block(self, columns: Sequence[int]) -> np.ndarray | None:
        if self._matrix is None or self._matrix.dtype.kind not in "biuf":
            return None
        return self._matrix if list(columns) == self.columns else self._matrix[:, columns]


def from_arrays(
    path: FilePath,
    x: np.ndarray,
    y: np.ndarray | None,
    request: Request,
    format: str,
    target_name: str = "target",
    line_of: Locator | None = None,
) -> Dataset:
    """Each entry of `x` along its first axis is a sample, and is flattened."""
    if not x.ndim or not x.size:
        raise InputError(f"{path} has no samples: its shape is {x.shape}.")
    table = ArrayTable(path, x.reshape(len(x), -1), line_of)
    dataset = encode(table, replace(request, target=False), format)
    beside = line_of and (lambda row, column: line_of(row, len(table.names) + column))
    return with_target(dataset, path, y, request, target_name, beside)


def with_target(
    dataset: Dataset,
    path: FilePath,
    y: np.ndarray | None,
    request: Request,
    name: str,
    line_of: Locator | None = None,
) -> Dataset:
    if y is None or request.target is False:
        return dataset
    rows = dataset.data.shape[0]
    if y.ndim not in (1, 2) or len(y) != rows or not y.size:
        raise InputError(f"{path} has {rows} samples, but their labels have shape {y.shape}.")
    if y.dtype.kind not in "biufSU":
        raise InputError(f"{path}: the labels must be real numbers or text, not {y.dtype}.")
    y = y.reshape(rows, -1)
    if y.dtype.kind == "f" and not (finite := np.isfinite(y)).all():
        row, column = np.argwhere(~finite)[0].tolist()
        where = f"line {line_of(row, column)}" if line_of else f"row {row + 1}"
        raise InputError(f"{path}, {where}: the target is missing or infinite ({y[row, column]}).")
    y = np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else whole_if_exact(y)
    names = [name] if y.shape[1] == 1 else [f"{name}{number}" for number in numbered(y.shape[1])]
    schema = replace(dataset.schema, targets=tuple(names), text_target=y.dtype.kind == "U")
    return replace(dataset, target=y[:, 0].copy() if len(names) == 1 else y, schema=schema)
