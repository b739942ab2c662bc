"""Transposing and sorting by a stable radix sort, whose scratch does not grow with the threads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.matrix import Compressed, checked

_BITS = 8  # in a digit
_WIDE_GROUP_BYTES = 24 * 1024  # of local memory, which a group of 256 needs


class _Entries(NamedTuple):
    """The index to sort by, the other index, and the value. The first pass finds the `others`."""

    keys: Buffer
    others: Buffer | None
    values: Buffer


class _Sorter:
    def __init__(self, queue: Queue, matrix: Compressed) -> None:
        most = 256 if queue.device.local_memory >= _WIDE_GROUP_BYTES else 64
        self._queue, self._matrix = queue, matrix
        self.kernels = Kernels(
            queue, "sparse/transpose_gpu", "gpu", most, dtype=matrix.raw.str, bits=_BITS
        )
        self.given = _Entries(matrix.indices, None, matrix.values.view(matrix.raw))

    def room(self) -> _Entries:
        dtypes = np.int32, np.int32, self._matrix.raw
        return _Entries(*(self._queue.empty(self._matrix.entries, dtype) for dtype in dtypes))

    def sort(self, source: _Entries, passes: int, sides: list[_Entries]) -> None:
        """Sort in passes that write to the two `sides` in turn, and last to the first side."""
        kernels, matrix, size = self.kernels, self._matrix, self.kernels.group_size
        groups = kernels.groups(matrix.entries // 8)
        shared = {
            "pointers": matrix.pointers,
            "lines": matrix.lines,
            "entries": matrix.entries,
            "groups": groups,
            "counts": self._queue.empty(groups << _BITS, np.int32),
            "totals": self._queue.empty(1 << _BITS, np.int32),
            "voters": Local(ceil_div(size, 32) << _BITS),
            "room": Local(size),
        }
        for done in range(passes):
            target = sides[(passes - 1 - done) % 2]
            own = source._asdict() | {f"new_{name}": b for name, b in target._asdict().items()}
            for name, count in (("count", groups), ("scan_counts", 1 << _BITS), ("place", groups)):
                kernels.run(name, count, **shared, **own, shift=done * _BITS)
            source = target


def _passes(limit: int) -> int:
    return max(1, ceil_div((limit - 1).bit_length(), _BITS))


def transpose(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    matrix, entries, passes = checked(queue, matrix), matrix.entries, _passes(matrix.length)
    sorter, keys = _Sorter(queue, matrix), queue.empty(entries, np.int32)
    sides = [_Entries(keys, result.indices, result.values.view(matrix.raw))]
    sorter.sort(sorter.given, passes, sides + [sorter.room() for _ in range(passes > 1)])
    sizes, kernels = {"length": matrix.length, "entries": entries}, sorter.kernels
    groups = kernels.groups(matrix.length + 1)
    kernels.run("find_pointers", groups, keys=keys, **sizes, t_pointers=result.pointers)


def put_in_order(queue: Queue, matrix: Compressed) -> Compressed:
    """Sort each line of a checked matrix: all entries by index, and then by line.

    Transposing twice would need a pointer for each index.
    """
    sorter, passes = _Sorter(queue, matrix), _passes(matrix.lines)
    sides = [sorter.room(), sorter.room()]
    sorter.sort(sorter.given, _passes(matrix.length), sides)
    indices, lines, values = sides[0]
    assert lines
    sides[0] = by_line = _Entries(lines, indices, values)
    if passes % 2:  # the first pass must not write where it reads
        sides.reverse()
    sorter.sort(by_line, passes, sides)
    _, ordered, values = sides[0]
    assert ordered
    return replace(matrix, indices=ordered, values=values.view(matrix.dtype), in_order=True)
