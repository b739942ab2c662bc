"""From a raw table to the inputs of a network that begins with an embedding."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from clnn.formats.dataset import numbered
from clnn.models.tabular.columns import FEW_ROWS, Categories, Numbers, TableColumn
from clnn.models.tabular.detection import detected
from clnn.models.tabular.ranks import Ranking
from clnn.models.tabular.table import RawTable
from clnn.network.layers.embedding import Embedding

_COARSE, _FINEST = 16, 128  # bins
_ROWS_A_BIN = 100  # narrower bins would let a network learn its rows by heart
_WIDER_FROM = 8, 64  # categories; a column has one more lookup from each of these on
_BLOCK = 2**16  # numbers that are ranked at a time, within the cache


class Encoding:
    """The `columns` of the training table, the `ranking` of its numbers, and their `layer`.

    `lookups` has a count for each column of categories. For each lookup, `sources` numbers its
    column among those, and `firsts` has its first category's place among all. A table without
    numbers gets one that is always 0, so that the layer is never empty.
    """

    def __init__(
        self,
        columns: Sequence[TableColumn],
        ranking: Ranking,
        lookups: list[int],
        bins: tuple[int, int],
    ) -> None:
        self.columns, self.ranking, self.lookups = columns, ranking, lookups
        self._numbers, self._categories = _of_kind(columns, Numbers), _of_kind(columns, Categories)
        self._are_plain = all(
            c.kind == "number" and c.decimal == "." for c in self._numbers.values()
        )
        sizes = np.repeat([1 + len(c.words) for c in self._categories.values()], lookups).astype(
            int
        )
        self.sources, self.firsts = (
            np.arange(len(lookups)).repeat(lookups),
            sizes.cumsum() - sizes,
        )
        self.layer = Embedding.of(len(ranking.median), len(sizes), int(sizes.sum()), bins)

    @classmethod
    def of(cls, table: RawTable, categorical: Collection[int]) -> "Encoding":
        names = enumerate(table.names or numbered(table.width, 0))
        columns = [detected(name, table.column(at), at in categorical) for at, name in names]
        numbers = [c.values(table.column(at)) for at, c in _of_kind(columns, Numbers).items()]
        counts = [len(column.words) for column in _of_kind(columns, Categories).values()]
        lookups = [1 + sum(count >= many for many in _WIDER_FROM) for count in counts]
        bins = _COARSE, min(max(len(table) // _ROWS_A_BIN, _COARSE), _FINEST)
        return cls(columns, Ranking.of(_joined(numbers, len(table))), lookups, bins)

    def __call__(self, table: RawTable, places: Sequence[int], dtype: np.dtype) -> np.ndarray:
        """Encode a table that has the training table's columns at these `places`."""
        rows, first_lookup = len(table), 2 * self.layer.numbers
        inputs, values = np.empty((rows, self.layer.fan_in), dtype), None
        column_at: Any = table.column
        if rows <= FEW_ROWS:
            column_at = (cells := table.objects().T).__getitem__
            if self._are_plain and self._numbers:
                with suppress(TypeError, ValueError, OverflowError):
                    values = cells[[places[at] for at in self._numbers]].T.astype(np.float64)
        if values is None:
            numbers = [own.values(column_at(places[at])) for at, own in self._numbers.items()]
            values = _joined(numbers, rows)
        if values.size <= _BLOCK:
            self.ranking.write(values, inputs)
        else:
            for block in gen_batches(rows, max(1, _BLOCK // values.shape[1])):
                self.ranking.write(values[block], inputs[block])
        if self._categories:
            codes = [own.codes(column_at(places[at])) for at, own in self._categories.items()]
            inputs[:, first_lookup:] = np.array(codes)[self.sources].T + self.firsts
        return inputs


def _of_kind(columns: Sequence[TableColumn], kind: type[TableColumn]) -> dict[int, Any]:
    return {at: column for at, column in enumerate(columns) if isinstance(column, kind)}


def _joined(numbers: list[np.ndarray], rows: int) -> np.ndarray:
    return np.vstack([own.T for own in numbers] or [np.zeros(rows)], dtype=np.float64).T
