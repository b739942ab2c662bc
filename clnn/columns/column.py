"""What every kind of column has: one rule that takes a cell, on its own, to a value and a code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from clnn.errors import InputError, warn
from clnn.formats.doubts import Doubt, more, option
from clnn.formats.numerals import is_number
from clnn.formats.table import Table

FEW_KINDS = 20  # of cell; a column with no more may well be categories, whatever they look like
TELLING_ROWS = 20  # in fewer, it says nothing that cells differ or recur
FEW_ODD_ROWS = 4  # that are no sign of a broken feed

# For each row, a number or NaN; and a code, which is its word's place from 1, or else 0.
Parsed = tuple[np.ndarray, np.ndarray]


class Misfit(InputError):
    """A cell contradicts its column. The message says how, and follows the cell in a sentence."""


@dataclass(frozen=True)
class Column:
    """A column of the training table. Its `kind` is what `column_kinds_` calls it.

    `blanks` are further words for no value, in lower case. `usual` is its mean or its commonest
    category, and `fill` stands in for a gap, if anything may. `shares` are those of training's rows
    that had a gap, and a word that is not among the `words`.
    """

    name: str
    blanks: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    usual: Any = None
    fill: Any = None
    shares: tuple[float, ...] = (0, 0)

    kind: ClassVar[str]
    width: ClassVar[int] = 0  # the numbers that the embedding gets for a cell

    @property
    def code_count(self) -> int:
        """Count the codes that `parse` gives, or return 0 if the column has no words."""
        return len(self.words) + bool(self.words)

    def parse(self, word: str, decimal: str | None = None) -> tuple[float, int]:
        """Return a cell's value and code. A file has a `decimal` mark of its own."""
        return math.nan, 0

    def read(self, table: Table, at: int) -> Parsed:
        cells, misfits = table.words(at), {}
        values, codes = np.empty(len(cells.distinct)), np.empty(len(cells.distinct), int)
        for number, word in enumerate(cells.distinct):
            try:
                values[number], codes[number] = self.parse(word, table.decimal)
            except Misfit as misfit:
                misfits[word] = str(misfit)
        if misfits:
            raise misfit_error(table, at, cells.where(misfits), next(iter(misfits.values())))
        return values[cells.codes], codes[cells.codes]

    def odd_rows(self, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows that have a gap, and those that have an unseen word."""
        return np.isnan(values) & (codes == 0), codes > len(self.words)

    def warn_of_drift(self, odd_rows: Sequence[np.ndarray]) -> None:
        """Warn if most rows are odd, and too many for chance. A broken feed looks like that."""
        kinds = "no value", "a value that training did not have"
        for odd, share, what in zip(odd_rows, self.shares, kinds, strict=True):
            rows, count = len(odd), np.count_nonzero(odd)
            by_chance = rows * share + 4 * math.sqrt(rows * share * (1 - share))
            if count > max(rows * (1 + share) / 2, by_chance, FEW_ODD_ROWS):
                warn(
                    f"Column {self.name!r} has {what} in {count} of these {rows} rows, where about "
                    f"{share:.0%} are expected. The answers may be poor; check where it comes from."
                )


@dataclass(frozen=True)
class Ignored(Column):
    """A column that gives the network no input. The `reason` follows its name in a sentence."""

    reason: str = ""

    kind = "ignored"


@dataclass(frozen=True)
class Text(Column):
    """Free text. A cell's value only says whether it has any; an encoder reads its words."""

    kind = "text"

    def parse(self, word: str, decimal: str | None = None) -> tuple[float, int]:
        return 0.0 if word else math.nan, 0


def misfit_error(table: Table, at: int, bad: np.ndarray, reason: str, **answer: Any) -> InputError:
    """Word the error about the first of the `bad` rows. The `answer` would likely settle it."""
    place = table.place(row := bad.argmax(), at)
    if bad.sum() == 1 and is_note(table, row):
        answer = {"skip_lines": [place.line]}
    message = f"{place}: {place.cell[:40]!r} {reason}.{more(bad)} If it stands for no value,"
    if not table.is_file:
        return InputError(f"{message} leave the cell empty.")
    skip = f"; if the line is no data, {option('skip_lines', [place.line])}" if place.line else ""
    return Doubt(f"{message} give {option('missing', place.cell[:40])}{skip}.", **answer)


def is_note(table: Table, row: Any) -> bool:
    """Tell whether a file's first or last row has no number, like a row of units or a footer."""
    places = (table.place(row, at) for at in table.columns[:20])
    return row in (0, table.rows - 1) and all(p.line and not is_number(p.cell) for p in places)


def warn_of_ignored(columns: Sequence[Column]) -> None:
    if ignored := [f"{c.name!r} {c.reason}" for c in columns if isinstance(c, Ignored)]:
        warn(f"Columns are left out: {'; '.join(ignored)}.")
