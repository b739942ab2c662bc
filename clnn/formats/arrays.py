"""Samples that a file holds as arrays: the features in one, and perhaps the target in another."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.dataset import Dataset, Request, numbered
from clnn.formats.doubts import Doubt, option
from clnn.formats.features import to_dataset
from clnn.formats.files import FilePath
from clnn.formats.numerals import whole_if_exact
from clnn.formats.table import Cells, Place, Table, Words

# The line of the file that has a row's value in a column.
Locator = Callable[[int, int], int]


class ArrayTable(Table):
    """The columns of a matrix, or a list of vectors with their `names`."""

    def __init__(
        self,
        path: FilePath,
        values: Any,
        names: list[str] | None = None,
        line_of: Locator | None = None,
    ) -> None:
        named = names is not None
        self._matrix: Any = None if named else values
        self._vectors = values if named else values.T
        self._line_of = line_of
        super().__init__(path, len(self._vectors), names)
        self.rows = len(self._vectors[0]) if len(self._vectors) else 0
        if not self.rows:
            raise InputError(f"{path} has no values.")
        for vector in self._vectors if named else self._vectors[:1]:
            if vector.dtype.kind not in "biufSUO" or vector.shape != (self.rows,):
                raise InputError(
                    f"{path} has a column of {vector.dtype} with shape {vector.shape}; expected "
                    f"real numbers or text, one for each of {self.rows} rows."
                )

    def load(self, used: Collection[int], as_text: Collection[int]) -> None:
        self._as_text = as_text

    def _all_cells(self, column: int) -> Cells:
        vector: np.ndarray = self._vectors[column]
        if vector.dtype.kind == "S":
            vector = np.char.decode(vector, "utf-8", "replace")
        return Words.of(vector) if vector.dtype.kind in "UO" or column in self._as_text else vector

    def _place(self, row: int, column: int) -> Place:
        where = f"line {self._line_of(row, column)}" if self._line_of else f"row {row + 1}"
        return Place(f"{self.path}, {where}", self.names[column], str(self._vectors[column][row]))

    def _all_block(self, columns: Sequence[int]) -> np.ndarray | None:
        if self._matrix is None or self._matrix.dtype.kind not in "biuf":
            return None
        return self._matrix if list(columns) == list(self.columns) else self._matrix[:, columns]


def from_arrays(
    path: FilePath,
    x: np.ndarray,
    y: np.ndarray | None,
    request: Request,
    format: str,
    target_name: str = "target",
    line_of: Locator | None = None,
    parts: dict[str, int] | None = None,
) -> Dataset:
    """Make a dataset with a sample for each entry of `x`. `parts` has the sizes of a split."""
    if not x.ndim or not x.size:
        raise InputError(f"{path} has no samples: its shape is {x.shape}.")
    table = ArrayTable(path, x.reshape(len(x), -1), None, line_of)
    beside = line_of and (lambda row, column: line_of(row, len(table.names) + column))
    y, unlabelled = checked_target(path, y, len(x), request, beside)
    if unlabelled.any():
        table.drop_unlabelled(unlabelled)
    dataset = with_target(to_dataset(table, replace(request, target=False), format), y, target_name)
    if not parts:
        return dataset
    part_of_row = np.repeat(list(parts), list(parts.values()))[~unlabelled]
    return replace(dataset, split={name: np.flatnonzero(part_of_row == name) for name in parts})


def checked_target(
    path: FilePath, y: np.ndarray | None, rows: int, request: Request, line_of: Locator | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the target of the rows that have one, as a matrix, and which rows have none."""
    unlabelled = np.zeros(rows, bool)
    if y is None or request.target is False:
        return None, unlabelled
    if y.ndim not in (1, 2) or len(y) != rows or not y.size:
        raise InputError(f"{path} has {rows} samples, but their labels have shape {y.shape}.")
    if y.dtype.kind not in "biufSU":
        raise InputError(f"{path}: the labels must be real numbers or text, not {y.dtype}.")
    y = y.reshape(rows, -1)
    if y.dtype.kind == "f" and (unlabelled := ~np.isfinite(y).all(axis=1)).any():
        row, column = np.argwhere(~np.isfinite(y))[0].tolist()
        where = f"line {line_of(row, column)}" if line_of else f"row {row + 1}"
        message = f"{path}, {where}: the target is missing or infinite ({y[row, column]})."
        if unlabelled.all():
            raise InputError(f"{message} So are all the others.")
        if not request.drop_unlabelled:
            advice = f"Leave out all such rows with {option('drop_unlabelled', True)}."
            raise Doubt(f"{message} {advice}", drop_unlabelled=True)
        y = y[~unlabelled]
    y = np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else whole_if_exact(y)
    return y, unlabelled


def with_target(dataset: Dataset, y: np.ndarray | None, name: str) -> Dataset:
    if y is None:
        return dataset
    names = [name] if y.shape[1] == 1 else [f"{name}{number}" for number in numbered(y.shape[1])]
    schema = replace(dataset.schema, targets=tuple(names), text_target=y.dtype.kind == "U")
    return replace(dataset, target=y[:, 0].copy() if len(names) == 1 else y, schema=schema)
