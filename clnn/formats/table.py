"""Columns of cells, whichever file they came from, and which of them a request means."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.dataset import Request, Schema, numbered
from clnn.formats.doubts import Doubt, option
from clnn.formats.files import FilePath
from clnn.formats.words import unquoted


class Words(NamedTuple):
    """A column of text: for each row, the number of its word among the `distinct` ones."""

    codes: np.ndarray
    distinct: list[str]

    @classmethod
    def of(cls, cells: np.ndarray) -> "Words":
        codes, raw = pd.factorize(cells.astype(object), use_na_sentinel=False)
        words = [cleaned(word) for word in raw]
        again, distinct = pd.factorize(np.array(words, object))
        return cls(again[codes], list(distinct))

    def take(self, rows: np.ndarray) -> "Words":
        codes, kinds = pd.factorize(self.codes[rows])
        return Words(codes, [self.distinct[kind] for kind in kinds])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.distinct))


Cells = np.ndarray | Words


class Place(NamedTuple):
    """Where a cell is, in words, and what it holds."""

    row: str
    column: str
    cell: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.row}, column {self.column!r}"


def cleaned(word: Any) -> str:
    if isinstance(word, str):
        return unicodedata.normalize("NFC", word.strip())
    return "" if word != word else str(word).removesuffix(".0")


def _folded(name: str) -> str:
    return " ".join(unquoted(name).casefold().split())


class Table(ABC):
    """`columns` are those that hold data. After `load`, it knows its `rows` and has its `cells`."""

    rows = 0
    dropped = 0  # rows without a target, which `rows` does not count
    nominal: frozenset[int] = frozenset()  # the columns that the file declares as categorical
    decimal = "."
    marks = ""  # the separator and the decimal mark, if the file has shown both

    def __init__(
        self, path: FilePath, width: int, header: Sequence[str] | None, has_index: bool = False
    ) -> None:
        self.path, self.named = path, header is not None
        given = [cleaned(name) for name in header or [""] * width]
        self.names = [name or n for name, n in zip(given, numbered(width), strict=True)]
        self.nameless = {column for column in range(width) if self.named and not given[column]}
        self._kept: np.ndarray | None = None
        self.columns = range(has_index, width)
        self.layout = ("",) * has_index + tuple(self.names[has_index:])
        self._by_name: dict[str, list[int]] = {}
        for column in self.columns:
            self._by_name.setdefault(_folded(self.names[column]), []).append(column)

    @abstractmethod
    def load(self, used: Collection[int], as_text: Collection[int]) -> None:
        """Get the `used` columns ready. Those `as_text` must keep how they are written."""

    @abstractmethod
    def _all_cells(self, column: int) -> Cells: ...

    @abstractmethod
    def _all_block(self, columns: Sequence[int]) -> np.ndarray | None: ...

    @abstractmethod
    def _place(self, row: int, column: int) -> Place:
        """Say where a row is in the file, counting the dropped rows too."""

    def cells(self, column: int) -> Cells:
        """Numbers, with NaN for an empty cell, or words."""
        cells = self._all_cells(column)
        return cells if self._kept is None else cells.take(self._kept)

    def block(self, columns: Sequence[int]) -> np.ndarray | None:
        """Return these columns as one matrix of numbers, if the file holds them so."""
        block = self._all_block(columns)
        return block if self._kept is None or block is None else block[self._kept]

    def place(self, row: int, column: int) -> Place:
        return self._place(row if self._kept is None else int(self._kept[row]), column)

    def holds_codes(self, column: int) -> bool:
        """Tell, before `load`, whether its digits are written with zeros in front."""
        return False

    def is_empty(self, column: int) -> bool:
        cells = self.cells(column)
        return cells.distinct == [""] if isinstance(cells, Words) else bool(np.isnan(cells).all())

    def drop_unlabelled(self, unlabelled: np.ndarray) -> None:
        if unlabelled.all():
            raise InputError(f"{self.path} has no row with a target. Is --target (target=) right?")
        self._kept = np.flatnonzero(~unlabelled)
        self.rows, self.dropped = len(self._kept), int(unlabelled.sum())

    def no_data(self, rows: list[int], reason: str) -> Doubt:
        """Word the doubt about rows that are no samples."""
        first, *_ = places = [self.place(row, self.columns[0]) for row in rows]
        lines = [place.line for place in places if place.line]
        advice = f" Pass over it with {option('skip_lines', lines[:1])}." if lines else ""
        return Doubt(f"{first.row} {reason}.{advice}", skip_lines=lines)

    def _named(self, name: str) -> list[int]:
        alike = self._by_name.get(_folded(cleaned(name)), [])
        return [column for column in alike if self.names[column] == name] or alike

    def find(self, name: Any) -> int:
        """Find a column by name in any case, or by position: from 0 as an int, from 1 as text."""
        if isinstance(name, Integral) and not isinstance(name, bool):
            if -len(self.columns) <= int(name) < len(self.columns):
                return self.columns[int(name)]
        elif isinstance(name, str):
            if len(found := self._named(name)) > 1:
                raise InputError(f"{self.path} has two columns named {name!r}. Rename one.")
            if found:
                return found[0]
            if name.isdecimal() and len(name) < 10 and int(name) - 1 in self.columns:
                return int(name) - 1
        raise self._no_column(name)

    def _no_column(self, name: Any) -> InputError:
        listed = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
        if not self.named:
            listed += " (it has no header)"
        return InputError(f"{self.path} has no column {name!r}. Its columns are: {listed}.")

    def choose(self, request: Request) -> tuple[list[int], list[int]]:
        """Return the columns of the features and of the target."""
        target, like = request.target, request.like
        wanted = list(target) if isinstance(target, list | tuple) else [target]
        outputs = [] if target is None or target is False else list(map(self.find, wanted))
        if len(set(outputs)) < len(outputs):
            raise InputError(f"{self.path}: a column is named twice in the target {wanted}.")
        if like is not None:
            inputs, own = self._matching(like, outputs)
            return inputs, own if target is None else outputs
        ignored = set(map(self.find, request.ignore))
        kept = [column for column in self.columns if column not in ignored]
        outputs = kept[-1:] if target is None else outputs
        inputs = sorted(set(kept).difference(outputs))
        if not inputs:
            raise InputError(
                f"{self.path} has no column besides the target. If its values are separated by "
                f"another mark, name it, as in {option('separator', ':')}."
            )
        firsts: dict[str, int] = {}
        twins = [c for c in outputs + inputs if firsts.setdefault(self.names[c], c) != c]
        if twins:
            numbers = [str(column + 1) for column in twins]
            raise Doubt(
                f"{self.path} has two columns named {self.names[twins[0]]!r}. Rename "
                f"one, or leave it out with {option('ignore', numbers[0])}.",
                ignore=numbers,
            )
        return inputs, outputs

    def _matching(self, like: Schema, outputs: list[int]) -> tuple[list[int], list[int]]:
        """Match an earlier file's columns: by name if both have names, else by their order."""
        names = [column.name for column in like.columns] or numbered(like.width)
        if self.named and like.named:
            if absent := next((name for name in names if not self._named(name)), None):
                raise self._no_column(absent)
            has_targets = all(map(self._named, like.targets))
            return list(map(self.find, names)), list(map(self.find, like.targets * has_targets))
        others = sorted(set(self.columns).difference(outputs))
        if len(others) == len(names):
            return others, []
        places = dict(zip(like.layout, self.columns, strict=False))
        if len(self.columns) == len(like.layout) and all(name in places for name in names):
            return [places[n] for n in names], [places[n] for n in like.targets if n in places]
        whole = f", or the {len(like.layout)} of the training file" * bool(like.layout)
        raise InputError(
            f"{self.path} has {len(self.columns)} columns, and no names to match them by. "
            f"Expected the {len(names)} features alone{whole}."
        )
