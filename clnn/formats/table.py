"""Columns of cells, whichever file or frame they came from."""

from collections.abc import Callable, Collection
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.cells import Words, as_cells, as_word, loosely
from clnn.formats.files import FilePath

# The line of the file that has a row's value in a column.
Locator = Callable[[int, int], int]


class Place(NamedTuple):
    """Where a cell is, in words, and what it holds."""

    row: str
    column: str
    cell: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.row}, column {self.column!r}"


def numbered(count: int, first: int = 1) -> list[str]:
    """Make names for columns that have none."""
    return [str(number) for number in range(first, first + count)]


class Table:
    """`data` is a DataFrame, a matrix or a list of vectors. `columns` are those that hold data.

    Without a `path` it is the caller's own X, whose rows and columns count from 0.
    """

    # What the file or the caller says of it.
    categorical: Collection[int] = ()
    numeric: Collection[int] = ()
    blanks: tuple[str, ...] = ()  # further words for no value, in lower case
    day_first: bool | None = None
    decimal: str | None = None
    marks = ""  # the separator and the decimal mark, if the file has shown both

    def __init__(
        self, data: Any, header: Any, path: FilePath | None = None, line_of: Locator | None = None
    ) -> None:
        self.path, self.is_file, self.named = path or "X", path is not None, header is not None
        self.columns = range(len(data) if isinstance(data, list) else data.shape[1])
        self.header, self._line_of = header or [""] * len(self.columns), line_of
        self.names = [name or str(at + self.is_file) for at, name in enumerate(self.header)]
        self.hold(data)

    def hold(self, data: Any, numbers: np.ndarray | None = None) -> None:
        """Take this `data`, whose rows have these `numbers` in the file if some were left out."""
        self.data, self.numbers = data, numbers
        self.rows = len(data[0] if isinstance(data, list) and data else data)
        self._vectors = data if isinstance(data, list) else []
        self._cells: dict[int, Any] = {}
        if isinstance(data, list) and (odd := {vector.shape for vector in data} - {(self.rows,)}):
            raise InputError(f"{self.path} has {self.rows} rows, and a column of shape {min(odd)}.")

    def load(self, numeric: Collection[int], as_text: Collection[int], keep_empty: bool) -> None:
        """Get these columns ready. A row of text without any value stays only with `keep_empty`."""

    def __len__(self) -> int:
        return self.rows

    def at_rows(self, rows: np.ndarray) -> Any:
        """Return the data of these rows, as a DataFrame or a matrix."""
        data = self.data
        if isinstance(data, list):
            data = pd.DataFrame(dict(enumerate(data)))
            data.columns = self.names if self.named else data.columns
        return data.take(rows, axis=0)

    def vector(self, column: int) -> Any:
        if not self._vectors and isinstance(self.data, pd.DataFrame):
            self._vectors = [series for _, series in self.data.items()]
        return self._vectors[column] if self._vectors else self.data[:, column]

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        """Return a file's columns as one matrix, uncopied if it can be, or None if any is text."""
        if isinstance(data := self.data, list) or not self.is_file:
            return None
        is_run = columns == list(range(columns[0], columns[-1] + 1))
        picked: Any = slice(columns[0], columns[-1] + 1) if is_run else columns
        if isinstance(data, np.ndarray):
            return data[:, picked] if data.dtype.kind in "biuf" else None
        if not all(isinstance(self.cells(column), np.ndarray) for column in columns):
            return None
        values: np.ndarray = data.iloc[:, picked].astype(np.float64).to_numpy()
        values.setflags(write=True)  # it may be a view of the frame, which nobody else has
        return values

    def cells(self, column: int) -> Any:
        """Return numbers with NaN for no value, a DatetimeIndex, or `Words`."""
        if column not in self._cells:
            if (vector := self.vector(column)).dtype.kind in "cV":
                what = f"{self.path} has {vector.dtype} in column {self.names[column]!r}"
                raise InputError(f"Complex data not supported: {what}.")
            self._cells[column] = as_cells(vector)
        return self._cells[column]

    def words(self, column: int) -> Words:
        return Words.of(self.cells(column))

    def gaps(self, column: int, words: Collection[str] = ("",)) -> np.ndarray:
        """Mark the cells that hold nothing, or one of these `words`."""
        cells = self.cells(column)
        return cells.where(words) if isinstance(cells, Words) else np.asarray(pd.isna(cells))

    def place(self, row: Any, column: int) -> Place:
        number = int(row if self.numbers is None else self.numbers[row])
        line, cell = self.line(number, column), next(iter(self.vector(column).take([row])))
        where = f"line {line}" if line else f"row {number + self.is_file}"
        return Place(f"{self.path}, {where}", self.names[column], as_word(cell), line)

    def line(self, row: int, column: int) -> int | None:
        return self._line_of(row, column) if self._line_of else None

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        by_name: dict[str, list[int]] = {}
        for column in self.columns:
            by_name.setdefault(loosely(self.names[column]), []).append(column)
        return by_name

    def called(self, name: str) -> int | None:
        """Find the column of this name, as it is written or else in any letter case."""
        alike = self._by_name.get(loosely(name), [])
        if len(found := [at for at in alike if self.names[at] == name] or alike) > 1:
            raise InputError(f"{self.path} has two columns named {name!r}. Rename one.")
        return found[0] if found else None

    def find(self, name: Any) -> int:
        """Find a column by name, or by position: from 0 as an int, and from 1 as text."""
        if isinstance(name, Integral) and not isinstance(name, bool):
            if -len(self.columns) <= int(name) < len(self.columns):
                return self.columns[int(name)]
        elif isinstance(name, str):
            if (found := self.called(name)) is not None:
                return found
            if name.isdecimal() and len(name) < 10 and int(name) - 1 in self.columns:
                return int(name) - 1
        raise self.no_column(name)

    def no_column(self, name: Any) -> InputError:
        listed = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
        listed += "" if self.named else " (it has no header)"
        return InputError(f"{self.path} has no column {name!r}. Its columns are: {listed}.")
