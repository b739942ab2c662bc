"""The tabular models' encoder: the inputs of a network that begins with an embedding."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clnn.columns.column import FEW_ODD_ROWS, Column, Ignored, Misfit
from clnn.columns.dates import calendar
from clnn.columns.percentiles import Percentiles
from clnn.columns.text import WordWeights
from clnn.formats.cells import as_word
from clnn.formats.table import Table

_COARSE, _FINEST = 16, 128  # bins
_ROWS_A_BIN = 100  # narrower bins would let a network learn its rows by heart
_WIDER_FROM = 8, 64  # categories; a column has one more lookup from each of these on
_BLOCK = 2**16  # numbers that are encoded at a time, within the cache
_FEW_ROWS = 16  # that are quicker to take cell by cell than column by column
_REALS = frozenset({float, int, np.float64, np.float32})


class Cells(NamedTuple):
    """A table that has been read: a row of `numbers` and a row of `codes` for each of its rows."""

    numbers: np.ndarray
    codes: np.ndarray

    def at(self, rows: Any) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])


class Encoding:
    """The `columns` of the training table, and the `percentiles` of its numbers.

    The numbers are those of the columns, and then those of the `texts`. A table without any gets
    one that is always 0, so that the layer, whose `sizes` these are, is never empty.

    The codes are those of the columns with words, and then those of the `levels`: the values of a
    column of numbers that are categories as well. `lookups` has a count for each code. For each
    lookup, `sources` numbers its code, and `firsts` has its first category's place among all.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        levels: dict[int, np.ndarray],
        texts: dict[int, WordWeights],
        percentiles: Any,
        lookups: list[int] | None,
        bins: Sequence[int],
    ) -> None:
        self.columns, self.levels, self.texts = tuple(columns), levels, texts
        self.percentiles = percentiles
        self._used = {at: own for at, own in enumerate(columns) if not isinstance(own, Ignored)}
        used = list(self._used.values())
        self._with_words = [n for n, own in enumerate(used) if own.code_count]
        self._with_numbers = np.flatnonzero([own.width for own in used])
        self._reals = [_REALS if own.width == 1 and not own.blanks else () for own in used]
        self._is_plain = all(c.width < 2 and c.fill is None for c in used) and not texts
        # The column that each number, and each code, comes from.
        self.numbered = [at for at, own in self._used.items() for _ in range(own.width)]
        self.numbered += [at for at, own in texts.items() for _ in own.weights.T]
        self.coded = [at for at, own in self._used.items() if own.code_count] + list(levels)
        counts = [used[n].code_count for n in self._with_words]
        counts += [1 + len(values) for values in levels.values()]
        usual = [1 + sum(count > many for many in _WIDER_FROM) for count in counts]
        self.lookups = usual if lookups is None else lookups
        sizes = np.repeat(counts, self.lookups).astype(int)
        self.sources = np.arange(len(counts)).repeat(self.lookups)
        self.firsts = sizes.cumsum() - sizes
        self.sizes = max(1, len(self.numbered)), len(sizes), int(sizes.sum()), (bins[0], bins[1])

    @classmethod
    def of(
        cls, columns: Any, levels: Any, texts: Any, parsed: Any, guesses: Any, rows: int
    ) -> tuple[Self, Cells]:
        """Measure the used columns' `parsed` cells, and the texts' `guesses`."""
        bins = _COARSE, min(max(rows // _ROWS_A_BIN, _COARSE), _FINEST)
        encoding = cls(columns, levels, texts, None, None, bins)
        values, codes = ([own[n] for own in parsed] for n in (0, 1))
        cells = encoding._cells(values, codes, guesses, rows)
        encoding.percentiles = Percentiles.of(cells.numbers)
        return encoding, cells

    def read(self, table: Table, places: Sequence[Any], device: Any) -> Cells:
        """Read a table that has the training table's columns at these `places`."""
        if not (few := self._few(table, places)):
            each = [own.read(table, places[at]) for at, own in self._used.items()]
        values, codes = few or ([own[0] for own in each], [own[1] for own in each])
        for n, column in enumerate(self._used.values() if table.rows > FEW_ODD_ROWS else ()):
            if column.code_count or np.isnan(values[n]).any():
                column.warn_of_drift(column.odd_rows(values[n], codes[n]))
        guesses = [own.numbers(table.words(places[at]), device) for at, own in self.texts.items()]
        return self._cells(values, codes, guesses, table.rows)

    def inputs(self, cells: Cells, dtype: np.dtype) -> np.ndarray:
        rows, count = cells.numbers.shape
        inputs = np.empty((rows, 2 * count + len(self.firsts)), dtype)
        for first in range(0, rows, step := max(1, _BLOCK // count)):
            block = slice(first, first + step)
            self.percentiles.write(cells.numbers[block], inputs[block])
        if self.coded:
            inputs[:, 2 * count :] = cells.codes.take(self.sources, 1) + self.firsts
        return inputs

    def inputs_of(self, column: int) -> np.ndarray:
        """Mark the inputs that come from a column."""
        numbered, coded = self.numbered or [-1], np.take(self.coded, self.sources)
        return np.array([*numbered, *numbered, *coded]) == column

    def _few(self, table: Table, places: Sequence[Any]) -> Any:
        """Give a few rows' values and codes as matrices. A misfit is left for `read` to name."""
        if table.rows > _FEW_ROWS:
            return None
        data = table.data.to_numpy(object) if isinstance(table.data, pd.DataFrame) else table.data
        columns = data if isinstance(data, list) else data.T.tolist()
        with suppress(Misfit, OverflowError):
            parsed = [
                (cell, 0) if type(cell) in reals else own.parse(as_word(cell))
                for (at, own), reals in zip(self._used.items(), self._reals, strict=True)
                for cell in columns[places[at]]
            ]
            pairs = np.fromiter(chain.from_iterable(parsed), float).reshape(-1, table.rows, 2)
            return pairs[..., 0], pairs[..., 1].astype(int)

    def _cells(self, values: Any, codes: Any, guesses: list[np.ndarray], rows: int) -> Cells:
        """Put the columns side by side, with any fill, and each date with its calendar."""
        if isinstance(values, np.ndarray) and self._is_plain and self.numbered:
            numbers = values.take(self._with_numbers, 0)
        else:
            each = chain(*map(_numbers, self._used.values(), values), *(own.T for own in guesses))
            numbers = np.array([*each] or [np.zeros(rows)], np.float64)
        found = [codes[n] for n in self._with_words]
        for at, levels in self.levels.items():
            places = levels.searchsorted(own := numbers[self.numbered.index(at)], "right")
            found.append(places * (levels[places - 1] == own))
        return Cells(numbers.T, np.array(found, int).reshape(-1, rows).T)


def _numbers(column: Column, values: np.ndarray) -> Any:
    if column.width != 1:
        return calendar(values) if column.width else ()
    return [values if column.fill is None else np.where(np.isnan(values), column.fill, values)]
