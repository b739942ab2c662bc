"""The tabular models' encoder: the inputs of a network that begins with an embedding."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from clnn.columns.categories import Categories
from clnn.columns.column import FEW_ODD_ROWS, TELLING_ROWS, Column, Ignored, Misfit
from clnn.columns.dates import calendar
from clnn.columns.ranking import Ranking
from clnn.formats.cells import as_word
from clnn.formats.table import Table

_COARSE, _FINEST = 16, 128  # bins
_ROWS_A_BIN = 100  # narrower bins would let a network learn its rows by heart
_WIDER_FROM = 8, 64  # categories; a column has one more lookup from each of these on
_MOST_CATEGORIES = 50_000  # of one column; rarer ones share a code
_BLOCK = 2**16  # numbers that are ranked at a time, within the cache
_FEW_ROWS = 16  # that are quicker to take cell by cell than column by column
_REALS = frozenset({float, int, np.float64, np.float32})


class Encoding:
    """The `columns` of the training table, and the `ranking` of its numbers.

    `lookups` has a count for each column that has words. For each lookup, `sources` numbers its
    column among those, and `firsts` has its first category's place among all. A table without
    numbers gets one that is always 0, so that the layer, whose `sizes` these are, is never empty.
    """

    def __init__(self, columns: Any, ranking: Ranking, lookups: list[int], bins: Any) -> None:
        self.columns, self.ranking, self.lookups = tuple(columns), ranking, lookups
        self._used = {at: own for at, own in enumerate(columns) if not isinstance(own, Ignored)}
        used = list(self._used.values())
        self._with_words = [n for n, own in enumerate(used) if own.code_count]
        self._with_numbers = np.flatnonzero([own.width for own in used])
        self._reals = [_REALS if own.width == 1 and not own.blanks else () for own in used]
        self._is_plain = {c.width for c in used} - {0} == {1} and all(c.fill is None for c in used)
        sizes = np.repeat([used[n].code_count for n in self._with_words], lookups).astype(int)
        self.sources, self.firsts = np.arange(len(lookups)).repeat(lookups), sizes.cumsum() - sizes
        self.sizes = len(ranking.median), len(sizes), int(sizes.sum()), tuple(bins)

    @classmethod
    def of(cls, table: Table, learned: Sequence[Column]) -> Self:
        """Choose the categories, leave out what teaches nothing, and measure the numbers."""
        columns = [_fitted(column, table, at) for at, column in enumerate(learned)]
        values = [own.width and own.read(table, at)[0] for at, own in enumerate(columns)]
        counts = [len(column.words) for column in columns if column.code_count]
        lookups = [1 + sum(count >= many for many in _WIDER_FROM) for count in counts]
        bins = _COARSE, min(max(table.rows // _ROWS_A_BIN, _COARSE), _FINEST)
        return cls(columns, Ranking.of(_numbers(columns, values, table.rows)), lookups, bins)

    def __call__(self, table: Table, places: Sequence[Any], dtype: np.dtype) -> np.ndarray:
        """Encode a table that has the training table's columns at these `places`."""
        used, rows, first_lookup = self._used.values(), table.rows, 2 * self.sizes[0]
        if not (few := self._few(table, places)):
            each = [own.read(table, places[at]) for at, own in self._used.items()]
        values, codes = few or ([own[0] for own in each], [own[1] for own in each])
        for n, column in enumerate(used if rows > FEW_ODD_ROWS else ()):
            if column.code_count or np.isnan(values[n]).any():
                column.warn_of_drift(column.odd_rows(values[n], codes[n]))
        is_ready = few and self._is_plain
        numbers = few[0].take(self._with_numbers, 0).T if is_ready else _numbers(used, values, rows)
        inputs = np.empty((rows, first_lookup + len(self.firsts)), dtype)
        for first in range(0, rows, step := max(1, _BLOCK // numbers.shape[1])):
            self.ranking.write(numbers[first : first + step], inputs[first : first + step])
        if self._with_words:
            lookups = np.array([codes[n] for n in self._with_words])[self.sources]
            inputs[:, first_lookup:] = lookups.T + self.firsts
        return inputs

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


def _fitted(column: Column, table: Table, at: int) -> Column:
    """A word that only one row has teaches nothing about any other row, unless rows are few."""
    if isinstance(column, Ignored):
        return column
    if isinstance(column, Categories):
        counts: Counter[str] = Counter()
        for word, count in table.words(at).counts().items():
            counts["" if word.lower() in column.blanks else str(word)] += count
        fewest = 1 if table.rows < TELLING_ROWS else 2
        words = sorted((w for w in counts if counts[w] >= fewest), key=lambda w: (-counts[w], w))
        if 50 * sum(counts[word] for word in words) < table.rows:
            return Ignored(column.name, reason="has text that hardly ever repeats")
        column = replace(column, words=tuple(words[:_MOST_CATEGORIES]), lists_gaps=True)
    values, codes = column.read(table, at)
    shares = tuple(float(rows.mean()) for rows in column.odd_rows(values, codes))
    if (codes == codes[0]).all() and ((values == values[0]).all() or np.isnan(values).all()):
        return Ignored(column.name, reason="has no values" if shares[0] else "is constant")
    return replace(column, shares=shares)


def _numbers(columns: Any, each: Any, rows: int) -> np.ndarray:
    """Put the columns' values side by side, with any fill, and each date with its calendar."""
    numbers: list[Any] = []
    for own, values in zip(columns, each, strict=True):
        if own.width > 1:
            numbers.extend(calendar(values))
        elif own.width and own.fill is not None:
            numbers.append(np.where(np.isnan(values), own.fill, values))
        elif own.width:
            numbers.append(values)
    return np.array(numbers or [np.zeros(rows)], np.float64).T
