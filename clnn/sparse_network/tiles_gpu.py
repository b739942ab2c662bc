"""Tiles on a GPU. Each layer is a launch, and the device itself drops the dead rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clnn.runtime.buffer import Local
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, power_above
from clnn.sparse.matrix import Compressed
from clnn.sparse_network.layers import Block, Units
from clnn.sparse_network.tiles import NotFinite, Tiles, Tiling

_SPAN = 128  # neurons that an item counts or writes; a multiple of those that PLACE shuffles
_FILLING = 64  # groups of a layer for each multiprocessor


class GpuTiles(Tiles):
    def __init__(self, device: Device, tiling: Tiling, capacity: int) -> None:
        super().__init__(device, tiling, capacity)
        queue, spans = Queue(device), ceil_div(tiling.width, _SPAN)
        self._spare = queue.scratch(self._values.size, tiling.dtype)
        self._spans = {
            "span": _SPAN,
            "capacity": self.capacity,
            "span_counts": queue.empty(spans * self.capacity, np.int32),
        }

    def _from_sparse(self, queue: Queue, samples: Compressed, arguments: dict[str, Any]) -> None:
        queue.clear(self._values)
        kernels = self._kernels(queue)
        size = kernels.group_size
        team = min(size, 32, power_above(samples.entries // samples.lines))
        own = self._arguments() | arguments | {"team": team, "room": Local(size)}
        kernels.run("from_sparse", ceil_div(samples.lines * team, size), **own)

    def _to_sparse(self, queue: Queue, counts: np.ndarray, arguments: dict[str, Any]) -> None:
        steps = len(self) * ceil_div(self.width, _SPAN)
        self._run(queue, "to_sparse", steps, **arguments, **self._spans)

    def advance(
        self,
        block_of: Callable[[int], Block],
        layers: range,
        units: Units,
        final_from: int,
        streams: bool,
        advanced: Callable[[int], Any],
    ) -> None:
        """Take freshly loaded samples through the `layers`, with a wait only at the end.

        From layer `final_from` on, a row that is zero stays so. If the network `streams`, each
        block has a wait too, so that its memory is free for the next.
        """
        with Queue(self.device) as queue:
            state = self._new_state(queue)
            number, next_sift = layers.start, (start := max(layers.start, final_from - 1)) + 1
            while number < layers.stop:
                block, own_queue = block_of(number), Queue(self.device) if streams else queue
                launch = self._bound_layers(own_queue, block, units, state["status"])
                for number in range(number, block.end):  # noqa: B020
                    launch(number, layers.stop - number)
                    if next_sift == number + 1 < layers.stop:
                        self._sift(queue, state)
                        # Most rows that die do so early.
                        next_sift += max(1, (next_sift - start) // 2)
                    advanced(len(self))
                number = block.end
                if streams:
                    own_queue.wait()
            self._count(queue, state)
            slots, self._counts, status = (
                queue.take_later(state[name]) for name in ("rows", "counts", "status")
            )
        living, overflow, _ = status.tolist()
        if overflow:
            raise NotFinite(layers.stop - overflow)
        self._hold(np.where(np.arange(self.capacity) < living, self.rows[slots], -1))

    def _new_state(self, queue: Queue) -> dict[str, Any]:
        """Allocate what tiles_gpu.cl.mako keeps about the slots."""
        return self._spans | {
            "status": queue.upload(np.array([len(self), 0, 0], np.int32)),
            "rows": queue.upload(np.arange(self.capacity, dtype=np.int32)),
            "counts": queue.zeros(self.capacity, np.int32),
            **{name: queue.empty(self.capacity, np.int32) for name in ("from", "to")},
        }

    def _bound_layers(
        self, queue: Queue, block: Block, units: Units, status: Any
    ) -> Callable[[int, int], None]:
        """Return what queues a layer of a block, given its number and how many are left."""
        kernels, tiling = self._layer_kernels(queue, block, units), self.tiling
        size, slots = kernels.group_size, len(self.used) * tiling.size
        fixed = block.on_device(queue) | {
            "cap": units.cap,
            "stride": tiling.stride,
            "status": status,
        }
        call = queue.bind(kernels.program["advance"], size, **fixed)

        def launch(number: int, left: int) -> None:
            self.width = block.shapes[number - block.first][1]
            needed = ceil_div(slots * self.width // (tiling.lanes * tiling.vectors), size)
            groups = min(needed, math.ceil(_FILLING * multiprocessors(self.device)))
            seconds = rough_seconds(self.device, 8 * slots * block.steps(number, number + 1))
            own = {"number": number - block.first, "left": left, "items": groups * size}
            queue.launch(call, groups, seconds, **own, values=self._values, spare=self._spare)
            self._values, self._spare = self._spare, self._values

        return launch

    def _count(self, queue: Queue, state: dict[str, Any]) -> None:
        self._run(queue, "count", len(self) * ceil_div(self.width, _SPAN), **state)

    def _sift(self, queue: Queue, state: dict[str, Any]) -> None:
        self._count(queue, state)
        kernels = self._kernels(queue)
        kernels.run("sift", 1, **state, room=Local(kernels.group_size))
        self._run(queue, "move", len(self) * self.width // 2, **state)
