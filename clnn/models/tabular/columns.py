"""The kinds of column, and how each turns its cells into numbers."""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats import numerals
from clnn.formats.table import cleaned
from clnn.formats.words import loosely
from clnn.models.tabular import dates

FEW_ROWS = 16  # that are quicker to take one by one than to factorize
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DURATION = re.compile(r"-?\d{1,5} days( \+?\d\d:\d\d:[\d.]+)?")  # as pandas writes one


@dataclass(frozen=True)
class TableColumn:
    """A column of the training table. Its `kind` is what `column_kinds_` calls it."""

    name: str

    kind: ClassVar[str]


@dataclass(frozen=True)
class Ignored(TableColumn):
    """A column that gives the network no input."""

    kind = "ignored"


@dataclass(frozen=True)
class Numbers(TableColumn):
    """`blanks` are further words that stand for no value, and `decimal` is the mark in text."""

    blanks: tuple[str, ...] = ()
    decimal: str = "."

    kind = "number"
    width: ClassVar[int] = 1

    def values(self, cells: Any) -> np.ndarray:
        """Return `width` numbers for each cell, with NaN for none."""
        if cells.dtype.kind in "biuf":
            is_plain = isinstance(cells, np.ndarray)
            return cells if is_plain else cells.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind == "m":
            return np.asarray(cells.dt.total_seconds())
        codes, kinds = distinct(cells)
        return self._checked(as_numbers(kinds, self.decimal), kinds)[codes]

    def _checked(self, values: np.ndarray, kinds: list[Any]) -> np.ndarray:
        for at in np.flatnonzero(np.isnan(values)):
            if not is_blank(word := as_word(kinds[at])) and word not in self.blanks:
                raise InputError(
                    f"Column {self.name!r} has {word[:40]!r}, where training saw {self.kind}s. "
                    "If it stands for no value, leave the cell empty."
                )
        return values


@dataclass(frozen=True)
class Dates(Numbers):
    day_first: bool | None = None

    kind = "date"
    width = dates.FEATURES

    def values(self, cells: Any) -> np.ndarray:
        if holds_times(cells):
            return dates.features(dates.seconds(cells))
        codes, kinds = distinct(cells)
        words = list(map(as_word, kinds))
        times = dates.parsed(words, bool(dates.is_day_first(words, self.day_first, self.name)))
        return dates.features(self._checked(times, kinds))[codes]


@dataclass(frozen=True)
class Categories(TableColumn):
    """The `words` come commonest first, and have the codes from 1. Any other word has 0."""

    words: tuple[str, ...] = ()

    kind = "category"

    def codes(self, cells: Any) -> Any:
        if len(cells) <= FEW_ROWS:
            return list(map(self._code, cells))
        codes, kinds = distinct(cells)
        return np.array(list(map(self._code, kinds)))[codes]

    def _code(self, cell: Any) -> int:
        word = as_word(cell)
        return self._exact.get(word) or self._loose.get(_loose_form(word), 0)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, 1)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {_loose_form(word): code for word, code in reversed(self._exact.items())}


KINDS: dict[str, type[TableColumn]] = {
    own.kind: own for own in (Ignored, Numbers, Dates, Categories)
}


def _loose_form(word: str) -> str:
    """Readers differ in what they take for a gap, and in whether 007 keeps its zeros."""
    return "" if is_blank(word) else re.sub(r"^0+(?=\d+$)", "", loosely(word))


def is_blank(word: str) -> bool:
    return word.lower() in numerals.NO_NUMBER


def holds_times(cells: Any) -> bool:
    return cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype)


def distinct(cells: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's place in a list of the different cells, and that list."""
    try:
        codes, kinds = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # a list or a dict among them
        return distinct(np.array(list(map(as_word, cells)), object))
    return codes, list(kinds)


def as_word(cell: Any) -> str:
    """Write a cell as a CSV file has it. A missing one is empty."""
    if isinstance(cell, str):
        return cleaned(cell)
    if cell is None or cell is pd.NA:
        return ""
    if isinstance(cell, bytes):
        return cleaned(cell.decode(errors="replace"))
    cell = cell.start_time if isinstance(cell, pd.Period) else cell
    return str(cell) if isinstance(cell, np.ndarray) else cleaned(cell)


def as_numbers(cells: list[Any], decimal: str) -> np.ndarray:
    """Convert numbers, truths, durations and times of day, also from text. The rest are NaN."""
    words = ["" if isinstance(cell, Real | Decimal) else as_word(cell) for cell in cells]
    values = numerals.to_numbers(words, decimal)
    for at in np.flatnonzero(np.isnan(values)):
        cell, word = cells[at], words[at]
        if isinstance(cell, datetime.timedelta | np.timedelta64) or _DURATION.fullmatch(word):
            values[at] = pd.Timedelta(cell).total_seconds()
        elif time := _TIME_OF_DAY.fullmatch(word):
            values[at] = 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3] or 0)
        elif isinstance(cell, Real | Decimal) or word.lower().lstrip("+-") in ("inf", "infinity"):
            values[at] = float(cell)
        else:
            values[at] = numerals.TRUTHS.get(word.lower(), np.nan)
    return values
