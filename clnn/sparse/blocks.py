"""A product a few rows at a time, for those who keep only a part of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense.matmul import matmul
from clnn.runtime.device import scratch_bytes
from clnn.runtime.queue import Queue
from clnn.sparse import product, product_steps, times_dense
from clnn.sparse.masked import Factor
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.semiring import Semiring
from clnn.sparse.transposition import stored


class Blocks:
    """The product of `a` and `b`, which have one dtype. With a `semiring`, both are sparse.

    If both are sparse, `work` has each row's terms. `sizes` has the most entries that it may have.
    """

    def __init__(
        self, queue: Queue, left: Factor, right: Factor, semiring: Semiring | None
    ) -> None:
        self.shape, self.dtype, self.semiring = (
            (left.shape[0], right.shape[1]),
            left.dtype,
            semiring,
        )
        # Dense rows on the left go as the transpose of the transposes, which reads B's columns.
        self._queue, by_rows = queue, isinstance(left, Compressed)
        forms: list[Any] = [
            x if isinstance(x, np.ndarray) else checked(queue, stored(queue, x, by_rows))
            for x in (left, right)
        ]
        self.a, self.b = forms
        self.is_empty = 0 in (x.size if isinstance(x, np.ndarray) else x.entries for x in forms)
        self.work: Any = None
        self.sizes = np.full(self.shape[0], self.shape[1])
        if by_rows and isinstance(self.b, Compressed) and not self.is_empty:
            self.work = product_steps.count_terms(queue, self.a, self.b)
            self.sizes = np.minimum(queue.read(self.work), self.shape[1])
        elif by_rows and isinstance(self.b, np.ndarray):
            self.b = np.ascontiguousarray(self.b)

    @property
    def are_summed_in_place(self) -> bool:
        """Whether sparse/top_cpu can select from each row as it sums it."""
        return self._queue.device.family == "cpu" and self.work is not None and not self.semiring

    def __iter__(self) -> Iterator[tuple[Queue, int, Factor]]:
        """Give each block with its first row, and a queue that lets go of it afterwards."""
        a, device = self.a, self._queue.device
        pointers = self._queue.read(a.pointers) if isinstance(a, Compressed) else None
        for rows in _runs(self.sizes, scratch_bytes(device) // (2 * (4 + self.dtype.itemsize))):
            with Queue(device) as own:
                part = a[rows] if pointers is None else _rows_of(own, a, pointers, rows)
                yield own, rows.start, _block(own, part, self.b, self.semiring)


def _runs(sizes: np.ndarray, room: int) -> Iterator[slice]:
    """Cut rows of these sizes into runs that each fit the room, or are a single row."""
    ends, first = sizes.cumsum(dtype=np.int64), 0
    while first < len(sizes):
        end = int(np.searchsorted(ends, ends[first] - sizes[first] + room, "right"))
        yield slice(first, first := max(end, first + 1))


def _rows_of(queue: Queue, matrix: Compressed, pointers: np.ndarray, rows: slice) -> Compressed:
    own = pointers[rows.start : rows.stop + 1]
    span = slice(int(own[0]), int(own[-1]))
    indices, values = (queue.part(buffer, span) for buffer in (matrix.indices, matrix.values))
    shape = len(own) - 1, matrix.length
    return replace(
        matrix, shape=shape, pointers=queue.upload(own - own[0]), indices=indices, values=values
    )


def _block(queue: Queue, a: Factor, b: Factor, semiring: Semiring | None) -> Factor:
    if isinstance(a, Compressed):
        if isinstance(b, Compressed):
            return product.multiply(queue, a, b, semiring=semiring)
        return times_dense.multiply(queue, a, b)
    if isinstance(b, Compressed):
        return times_dense.multiply(queue, b.T, a.T).T
    return np.asarray(matmul(a, b, device=queue.device))
