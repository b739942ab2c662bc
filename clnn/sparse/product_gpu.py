"""The sparse product's two passes on a GPU, with lines sorted into classes by their work."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.kernels import Kernels
from clnn.sparse.matrix import Compressed
from clnn.sparse.product_steps import operands
from clnn.sparse.transposition import in_order


@dataclass(frozen=True)
class GpuClass:
    """The lines that share an accumulator, of `size` keys or words, and a group's size."""

    accumulator: str
    size: int
    group_size: int


def gpu_classes(device: Device, length: int, itemsize: int) -> tuple[GpuClass, ...]:
    """List two hash tables, at most half full, then a bitmap; each in half the local memory."""
    room = min(device.local_memory, 32 * 1024) // 2
    keys = 1 << ((room // (4 + ceil_div(itemsize, 2))).bit_length() - 1)
    words = min(ceil_div(length, 32), room // 4)
    return (
        GpuClass("hash", min(256, keys), 32),
        GpuClass("hash", keys, 128),
        GpuClass("dense", words, 256),
    )


class Passes:
    def __init__(
        self, queue: Queue, a: Compressed, b: Compressed, work: Buffer, variant: str, clips: bool
    ) -> None:
        b = in_order(queue, b)
        self._queue, self._lines, self._operands = queue, a.lines, operands(a, b)
        self._classes = gpu_classes(queue.device, b.length, a.dtype.itemsize)
        self._kernels = [
            Kernels(
                queue, "sparse/product_gpu", "gpu", own.group_size, dtype=a.dtype.name, clips=clips
            )
            for own in self._classes
        ]
        self._team = 1 << (ceil_div(b.entries, b.lines) - 1).bit_length()
        self._lists = queue.empty(3 * a.lines, np.int32)
        sizes = queue.zeros(3, np.int32)
        small, medium = (0 if variant == "dense" else own.size // 2 for own in self._classes[:2])
        self._kernels[0].run(
            "classify",
            self._kernels[0].groups(a.lines),
            **self._operands,
            work=work,
            small=small,
            medium=medium,
            lists=self._lists,
            sizes=sizes,
        )
        self._sizes = queue.read(sizes).tolist()

    def symbolic(self) -> Buffer:
        """Count each line's entries."""
        counts = self._queue.zeros(self._lines, np.int32)
        self._run("symbolic", counts=counts)
        return counts

    def numeric(self, result: dict[str, Any]) -> Buffer:
        """Fill the result, and give each line's number of entries that are not zero."""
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
                most_size=own.size,
                keys=Local(own.size),
                sums=Local(own.size // 2),
                marks=Local(own.size),
                beyond=Local(1),
                room=Local(kernels.group_size),
            )

    def _launches(self) -> Iterator[tuple[GpuClass, Kernels, int, int]]:
        """List launches with the heaviest lines first, and groups within any driver's limit."""
        for number in (2, 1, 0):
            start = number * self._lines
            stop = start + self._sizes[number]
            for first in range(start, stop, 65535):
                yield self._classes[number], self._kernels[number], first, min(first + 65535, stop)
