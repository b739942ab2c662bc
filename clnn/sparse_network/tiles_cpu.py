"""Tiles on a CPU. A thread takes one through many layers, and the host drops the dead rows."""

from typing import Any

import numpy as np

from clnn.runtime.buffer import HUGE_BYTES
from clnn.runtime.device import Device
from clnn.runtime.kernels import threads
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.matrix import Compressed
from clnn.sparse_network.layers import Block, Units
from clnn.sparse_network.tiles import CACHED_BYTES, NotFinite, Tiles, Tiling, on_device

_WASTE = 16  # tiles are repacked when more than one in this many can be saved


class CpuTiles(Tiles):
    def __init__(self, device: Device, tiling: Tiling, capacity: int) -> None:
        super().__init__(device, tiling, capacity)
        self._threads = min(self.capacity // tiling.size, device.compute_units)
        spare = 2 * self._threads * tiling.stride
        if spare * tiling.dtype.itemsize >= CACHED_BYTES and device.max_buffer >= HUGE_BYTES:
            # Only a huge page is sure to fill the sets of a CPU's cache evenly.
            spare = max(spare, HUGE_BYTES // tiling.dtype.itemsize)
        self._spare = Queue(device).scratch(spare, tiling.dtype)

    def _from_sparse(self, queue: Queue, samples: Compressed, arguments: dict[str, Any]) -> None:
        self._run(queue, "from_sparse", samples.lines * self.width // 4, **arguments)

    def _to_sparse(self, queue: Queue, counts: np.ndarray, arguments: dict[str, Any]) -> None:
        steps = len(self) * self.width
        self._run(queue, "to_sparse", steps, **arguments, counts=on_device(queue, counts))

    def advance(self, block: Block, first: int, end: int, units: Units, sifts: bool) -> None:
        """Go through layers `first` to `end` of a block. With `sifts`, rows that end as zero go."""
        rows = np.append(self.rows, np.full(self._threads * self.tiling.size, -1))
        self._counts, status = np.empty(self.capacity, np.int32), np.empty(2, np.int32)
        with Queue(self.device) as queue:
            results = {
                "rows": queue.upload(rows),
                "counts": queue.zeros(len(rows), np.int32),
                "status": queue.zeros(2, np.int32),
            }
            steps = block.steps(first, end) * len(self.used) * self.tiling.vectors
            self._layer_kernels(queue, block, units).run(
                "advance",
                min(len(self.used), threads(self.device, steps // 4)),
                **block.on_device(queue) | results,
                cap=units.cap,
                effort=self._effort(block, first, end),
                first=first - block.first,
                end=end - block.first,
                stride=self.tiling.stride,
                used=on_device(queue, self.used),
                tiles=len(self.used),
                sifts=sifts,
                width=self.width,
                values=self._values,
                spare=self._spare,
                capacity=self.capacity,
            )
            for buffer, array in zip(results.values(), (rows, self._counts, status), strict=True):
                queue.read_later(buffer, array)
        if status[1]:
            raise NotFinite(end - int(status[1]))
        self.width = block.shapes[end - 1 - block.first][1]
        if sifts:
            self._hold(np.where(self._counts > 0, rows[: self.capacity], -1))
            self._repack()

    def _repack(self) -> None:
        """Empty the emptiest tiles into the holes of the others, if that saves enough of them."""
        size = self.tiling.size
        needed = ceil_div(len(self), size)
        if _WASTE * (len(self.used) - needed) <= len(self.used):
            return
        stays = np.zeros(len(self._fills), bool)
        stays[np.argsort(-self._fills, kind="stable")[:needed]] = True
        stays, taken = stays.repeat(size), self.rows >= 0
        old = np.flatnonzero(taken & ~stays)
        new = np.flatnonzero(stays & ~taken)[: len(old)]
        with Queue(self.device) as queue:
            slots = {"from": on_device(queue, old), "to": on_device(queue, new)}
            self._run(queue, "move", len(old) * self.width, **slots, moves=len(old))
        self._counts[new], self.rows[new], self.rows[old] = self._counts[old], self.rows[old], -1
        self._hold(self.rows)

    def has_room_for(self, other: "CpuTiles") -> bool:
        return (len(self.used) + len(other.used)) * self.tiling.size <= self.capacity

    def append(self, other: "CpuTiles") -> None:
        """Add the used tiles of a batch of the same tiling, to those that were added before."""
        self.width, first, count = other.width, len(self.used), len(other.used)
        with Queue(self.device) as queue:
            source = {"source": other._values, "used": on_device(queue, other.used)}
            steps = count * self.tiling.size * self.width // 8
            self._run(queue, "collect", steps, **source, count=count, first=first)
        by_tile = (-1, self.tiling.size)
        self.rows.reshape(by_tile)[first : first + count] = other.rows.reshape(by_tile)[other.used]
        self._hold(self.rows)
