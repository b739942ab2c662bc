"""The symbolic and numeric passes of the sparse product in each family, and their accumulators.

Line i of the product is the sum of `b`'s lines, weighted by `a`'s line i.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from clnn.errors import InputError, format_bytes
from clnn.ops.sparse.kernels import Kernels, threads
from clnn.ops.sparse.matrix import Compressed, is_in_order
from clnn.ops.sparse.scan import scan
from clnn.ops.sparse.transpose import flipped
from clnn.ops.sweep import SCRATCH_BYTES
from clnn.ops.tiles import ceil_div, round_up
from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.device import Device
from clnn.runtime.queue import SLICE_SECONDS, Queue

_TERM_SECONDS = 4e-9  # for one multiplication on one thread, roughly; it only paces the queue
_INDICES_PER_MARK = 4096  # reading a dense accumulator costs about a term for each of these


class Passes(Protocol):
    kernels: Kernels

    def symbolic(self) -> Buffer:
        """Each line's number of entries."""

    def numeric(self, counts: Buffer, result: dict[str, Any]) -> Buffer:
        """Fill the result, and give each line's number of entries that are not zero."""


def _weigh(queue: Queue, kernels: Kernels, a: Compressed, operands: dict[str, Any]) -> Buffer:
    work = queue.result(a.lines, np.int64)
    kernels.run("weigh", kernels.groups(max(a.lines, a.entries)), **operands, work=work)
    return work


def _operands(a: Compressed, b: Compressed) -> dict[str, Any]:
    return a.arguments("a_") | b.arguments("b_") | {"lines": a.lines, "length": b.length}


def _dense_bytes(length: int, itemsize: int) -> int:
    """For one thread: a sum and a stamp for each index, and the marks."""
    return length * (itemsize + 3)


def choose_accumulator(
    device: Device, lines: int, length: int, terms: int, itemsize: int, budget: int
) -> str:
    """Dense, unless it passes the `budget` of bytes, or is too long for the terms that go in it."""
    fits = threads(device, terms) * _dense_bytes(length, itemsize) <= budget
    busy = terms >= length and terms * 4 >= lines * (length // _INDICES_PER_MARK)
    return "dense" if fits and (busy or length <= 16 * _INDICES_PER_MARK) else "hash"


class _CpuPasses:
    def __init__(self, queue: Queue, a: Compressed, b: Compressed, variant: str, clips: bool):
        def kernels(accumulator: str) -> Kernels:
            return Kernels(
                queue,
                "product_cpu",
                "cpu",
                dtype=a.dtype.name,
                clips=clips,
                accumulator=accumulator,
            )

        self._queue, self._a, self._b, self._operands = queue, a, b, _operands(a, b)
        self._budget = min(a.nbytes + b.nbytes + SCRATCH_BYTES, queue.device.max_buffer)
        counting = kernels("dense" if variant == "auto" else variant)
        self._work, total = scan(queue, _weigh(queue, counting, a, self._operands))
        self._terms, itemsize = int(queue.read(total)[0]), a.dtype.itemsize
        if variant == "auto":
            variant = choose_accumulator(
                queue.device, a.lines, b.length, self._terms, itemsize, self._budget
            )
        if variant == "dense" and _dense_bytes(b.length, itemsize) > self._budget:
            raise InputError(
                f'variant "dense" needs {format_bytes(_dense_bytes(b.length, itemsize))} for an '
                f"accumulator of {b.length} places; {format_bytes(self._budget)} is the most that "
                'these operands may take. Use variant="auto".'
            )
        self._dense, self.kernels = variant == "dense", kernels(variant)

    def symbolic(self) -> Buffer:
        queue, counts = self._queue, self._queue.result(self._a.lines, np.int32)
        if self._dense:
            room = round_up(self._b.length, 64)
            items = self._items(2 * room)
            scratch = {"all_stamps": queue.result(items * room, np.uint16)}
        else:
            room = self._table(min(self._most(None), self._b.length, self._b.entries))
            items = self._items(4 * room)
            scratch = {"all_keys": self._zeros(items * room, np.uint32)}
        self._run("symbolic", items, room=room, counts=counts, **scratch)
        return counts

    def numeric(self, counts: Buffer, result: dict[str, Any]) -> Buffer:
        dtype, kept = self._a.dtype, self._queue.result(self._a.lines, np.int32)
        if self._dense:
            room = round_up(self._b.length, 4096)
            items = self._items((dtype.itemsize + 1) * room)
            scratch = {
                "all_marks": self._zeros(items * room // 32, np.uint64),
                "all_lists": self._queue.result(items * room // 32, np.uint32),
            }
        else:
            room = self._table(self._most(counts))
            items = self._items((dtype.itemsize + 6) * room)
            scratch = {
                "all_keys": self._zeros(items * room, np.uint32),
                "all_lists": self._queue.result(items * (room // 2 + 1), np.int32),
            }
        sums = self._zeros(items * room, dtype)
        self._run("numeric", items, room=room, kept=kept, all_sums=sums, **scratch, **result)
        return kept

    def _zeros(self, size: int, dtype: Any) -> Buffer:
        buffer = self._queue.result(size, dtype)
        self._queue.clear(buffer)
        return buffer

    def _most(self, counts: Buffer | None) -> int:
        """Of any line: its entries if their counts are given, else its multiplications."""
        lines = self._a.lines
        most = self._queue.empty(self.kernels.groups(lines), np.int64)
        self.kernels.run(
            "find_most", most.size, lines=lines, work=self._work, counts=counts, most=most
        )
        return int(self._queue.read(most).max())

    @staticmethod
    def _table(keys: int) -> int:
        return min(round_up(max(2 * keys, 4096), 64), 2**32 - 64)

    def _items(self, nbytes: int) -> int:
        """As many threads as the work is worth and the budget has room for."""
        steps = self._terms + self._a.lines
        return max(1, min(threads(self._queue.device, 4 * steps), self._budget // nbytes))

    def _run(self, name: str, items: int, **arguments: Any) -> None:
        seconds = self._terms * _TERM_SECONDS / items
        launches, each = max(1, int(seconds / SLICE_SECONDS)), 32 * items if items > 1 else 1
        for launch in range(launches):
            self.kernels.run(
                name,
                items,
                seconds / launches,
                **self._operands,
                **arguments,
                work=self._work,
                chunks=launches * each,
                last_chunk=(launch + 1) * each,
                next_chunk=self._queue.upload(np.array([launch * each], np.int32)),
            )


@dataclass(frozen=True)
class GpuClass:
    """The lines that share an accumulator, of `size` keys or words, and a group's size."""

    accumulator: str
    size: int
    group_size: int


def gpu_classes(device: Device, length: int, itemsize: int) -> tuple[GpuClass, ...]:
    """Two sizes of hash table, at most half full, then a bitmap; each in half the local memory."""
    room = min(device.local_memory, 32 * 1024) // 2
    keys = 1 << ((room // (4 + ceil_div(itemsize, 2))).bit_length() - 1)
    words = min(ceil_div(length, 32), room // 4)
    return (
        GpuClass("hash", min(256, keys), 32),
        GpuClass("hash", keys, 128),
        GpuClass("dense", words, 256),
    )


class _GpuPasses:
    def __init__(self, queue: Queue, a: Compressed, b: Compressed, variant: str, clips: bool):
        if not is_in_order(queue, b):
            b = flipped(queue, flipped(queue, b))
        self._queue, self._lines, self._operands = queue, a.lines, _operands(a, b)
        self._classes = gpu_classes(queue.device, b.length, a.dtype.itemsize)
        self._kernels = [
            Kernels(queue, "product_gpu", "gpu", own.group_size, dtype=a.dtype.name, clips=clips)
            for own in self._classes
        ]
        self.kernels = self._kernels[0]
        self._team = 1 << (ceil_div(b.entries, b.lines) - 1).bit_length()
        self._lists = queue.empty(3 * a.lines, np.int32)
        sizes = queue.zeros(3, np.int32)
        small, medium = (0 if variant == "dense" else own.size // 2 for own in self._classes[:2])
        self.kernels.run(
            "classify",
            self.kernels.groups(a.lines),
            **self._operands,
            work=_weigh(queue, self.kernels, a, self._operands),
            small=small,
            medium=medium,
            lists=self._lists,
            sizes=sizes,
        )
        self._sizes = queue.read(sizes).tolist()

    def symbolic(self) -> Buffer:
        counts = self._queue.zeros(self._lines, np.int32)
        self._run("symbolic", counts=counts)
        return counts

    def numeric(self, counts: Buffer, result: dict[str, Any]) -> Buffer:
        kept = self._queue.zeros(self._lines, np.int32)
        self._run("numeric", kept=kept, **result)
        return kept

    def _run(self, name: str, **arguments: Any) -> None:
        for own, kernels, first, last in self._launches():
            kernels.run(
                f"{name}_{own.accumulator}",
                last - first,
                **self._operands,
                **arguments,
                lists=self._lists,
                first=first,
                team=min(self._team, kernels.group_size),
                size=own.size,
                keys=Local(own.size),
                sums=Local(own.size // 2),
                marks=Local(own.size),
                beyond=Local(1),
                room=Local(kernels.group_size),
            )

    def _launches(self) -> Iterator[tuple[GpuClass, Kernels, int, int]]:
        """The heaviest lines go first, and no launch has more groups than every driver allows."""
        for number in (2, 1, 0):
            start = number * self._lines
            stop = start + self._sizes[number]
            for first in range(start, stop, 65535):
                yield self._classes[number], self._kernels[number], first, min(first + 65535, stop)


FAMILIES: dict[str, Callable[..., Passes]] = {"cpu": _CpuPasses, "gpu": _GpuPasses}
