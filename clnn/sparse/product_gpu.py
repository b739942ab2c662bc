"""The sparse product's two passes on a GPU, with lines sorted into lists by their work."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, power_above, power_below
from clnn.sparse.matrix import Compressed, look_for_disorder
from clnn.sparse.product_steps import operands
from clnn.sparse.semiring import Semiring
from clnn.sparse.transpose_gpu import put_in_order

# The most terms of a line on each of the first lists. A longer one is sooner hashed than sorted.
SLOTS = (8, 32, 64, 128)
_SORTED = 4 * SLOTS[-1]  # terms that a group sorts at once: the kernel's ROOM
_TERM_FLOPS = 400  # of a tiled product, that take as long as one term, roughly
_FILLING = 256  # groups for each multiprocessor, which share a list among them


class Accumulator(NamedTuple):
    """How the lines of some `lists` are summed: in `size` terms, keys or words of local memory."""

    name: str
    lists: range
    size: int
    group_size: int


def accumulators(device: Device, length: int, itemsize: int) -> tuple[Accumulator, ...]:
    """List a sort, a hash table that is at most half full, and a bitmap.

    The sort has a size of 0 if it does not fit. The others take half of the local memory.
    """
    room, short = min(device.local_memory, 32 * 1024) // 2, len(SLOTS)
    terms = _SORTED * (_SORTED * (18 + itemsize) <= device.local_memory)
    keys = power_below(room // (4 + ceil_div(itemsize, 2)))
    return (
        Accumulator("sort", range(short), terms, 256),
        Accumulator("hash", range(short, short + 1), keys, 64),
        Accumulator(
            "dense", range(short + 1, short + 2), min(ceil_div(length, 32), room // 4), 256
        ),
    )


class Passes:
    """If `found` is set, an index is out of range, and no line is listed."""

    def __init__(
        self,
        queue: Queue,
        a: Compressed,
        b: Compressed,
        found: Buffer | None,
        variant: str,
        clips: bool,
        semiring: Semiring | None,
    ) -> None:
        self._queue, self._a, self._b = queue, a, b
        self._parameters: dict[str, Any] = {
            "dtype": a.dtype.name,
            "clips": clips,
            "semiring": semiring,
        }
        sort, table, bitmap = accumulators(queue.device, b.length, a.dtype.itemsize)
        short = SLOTS[-1] if sort.size and variant == "auto" else 0
        medium = 0 if variant == "dense" else table.size // 2
        self._used = [bitmap] * (medium < b.length)
        self._used += [table] * bool(medium) + [sort] * bool(short)
        self._counts = queue.zeros(a.lines, np.int32)
        sizes = queue.zeros(bitmap.lists.stop, np.int32)
        self._lists = {
            "lists": queue.empty(sizes.size * a.lines, np.int32),
            "sizes": sizes,
            "work": queue.empty(a.lines, np.int32),
        }
        kernels, limits = self._kernels(table), {"short_terms": short, "medium": medium}
        given = operands(a, b) | self._lists | limits
        kernels.run("classify", kernels.groups(a.lines), **given, found=found)
        self._sizes, self._falls = queue.take_later(sizes), look_for_disorder(queue, b)

    def _kernels(self, own: Accumulator) -> Kernels:
        template = "sparse/product_sort_gpu" if own.name == "sort" else "sparse/product_gpu"
        return Kernels(
            self._queue, template, "gpu", own.group_size, **self._parameters, slots=SLOTS
        )

    def symbolic(self) -> Buffer:
        """Count each line's entries. The host does not know yet how long the lists are."""
        self._run("symbolic", ((own, self._a.lines) for own in self._used), {})
        return self._counts

    def numeric(self, result: dict[str, Any]) -> Buffer:
        """Fill the result, and give each line's number of entries that are not zero."""
        sizes = {own: int(self._sizes[own.lists].sum()) for own in self._used}
        if self._falls[0] and any(size for own, size in sizes.items() if own.name != "sort"):
            self._b = put_in_order(self._queue, self._b)
        self._run("numeric", iter(sizes.items()), result)
        return self._counts

    def _run(
        self, name: str, work: Iterator[tuple[Accumulator, int]], arguments: dict[str, Any]
    ) -> None:
        a, b, device = self._a, self._b, self._queue.device
        mean_line = ceil_div(b.entries, b.lines)
        seconds = rough_seconds(device, _TERM_FLOPS * a.entries * mean_line)
        usual_slot = next((s for s in SLOTS if s * a.lines >= a.entries * mean_line), SLOTS[-1])
        for own, lines in work:
            kernels = self._kernels(own)
            groups = min(
                ceil_div(lines, own.size // usual_slot if own.name == "sort" else 1),
                math.ceil(_FILLING * multiprocessors(device)),
            )
            kernels.run(
                f"{name}_{own.name}",
                groups,
                seconds * lines / a.lines,
                **operands(a, b) | self._lists | arguments,
                counts=self._counts,
                kept=self._counts,
                groups=groups,
                team=min(power_above(mean_line), kernels.group_size),
                most_size=own.size,
                keys=Local(own.size),
                sums=Local(own.size // 2),
                marks=Local(own.size),
                beyond=Local(1),
                room=Local(kernels.group_size),
            )
