"""A batch of samples as dense tiles on the device, and sparse layers applied to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.ops.network import Recipe
from clnn.ops.sparse.kernels import Kernels, threads
from clnn.ops.sparse.layers import Block
from clnn.ops.sparse.matrix import Compressed, narrowed, new_flag, refuse_indices
from clnn.ops.tiles import ceil_div, rough_seconds, round_up
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, lanes, require_room
from clnn.runtime.queue import Queue

_COUNT_SPAN = 128  # neurons that a GPU's item counts


class NotFinite(Exception):
    """The samples, or else the sums of layer `number`, have NaN or infinity."""

    def __init__(self, number: int | None = None) -> None:
        self.number = number


@dataclass(frozen=True)
class Tiling:
    """Tiles of `size` samples by `width` neurons. A work-item sums `vectors` × `lanes` at once."""

    dtype: np.dtype
    width: int
    size: int
    lanes: int
    vectors: int

    @property
    def stride(self) -> int:
        return self.size * self.width

    @property
    def nbytes(self) -> int:
        return self.stride * self.dtype.itemsize


def plan(device: Device, dtype: np.dtype, width: int, rows: int) -> Tiling:
    """For `rows` samples in layers of at most `width` neurons."""
    width = max(width, 1)
    if device.family == "gpu":
        count = 16 // dtype.itemsize
        return Tiling(dtype, width, 16 * count, count, 2)
    count = lanes(device, dtype)
    wide = 256 // (count * dtype.itemsize)
    import os

    wide = int(os.environ.get("VV", wide))
    vectors = wide if rows > wide * count else max(1, wide // 4)
    return Tiling(dtype, width, count * vectors, count, vectors)


class Tiles:
    """Room for `capacity` samples. Slot i holds the sample numbered `rows[i]`, `width` wide.

    After `advance`, `counts` has the number of nonzero values in each slot. Each method takes a
    queue of its own, so that what it borrows from the host is let go when it ends.
    """

    def __init__(self, device: Device, tiling: Tiling, capacity: int) -> None:
        self.device, self.tiling = device, tiling
        tiles = ceil_div(capacity, tiling.size)
        require_room(device, tiles * tiling.nbytes, f"A batch of layers {tiling.width} wide")
        self.capacity = tiles * tiling.size
        self.rows, self.counts, self.width = np.empty(0, np.int64), np.empty(0, np.int32), 0
        queue = Queue(device)
        spares = min(tiles, device.compute_units) if device.family == "cpu" else tiles
        self._values, self._spare = (
            queue.workspace(count * tiling.stride, tiling.dtype) for count in (tiles, spares)
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def _used(self) -> int:
        return ceil_div(len(self), self.tiling.size)

    def _run(self, queue: Queue, name: str, steps: int, /, **arguments: Any) -> None:
        tiling, family = self.tiling, self.device.family
        count = tiling.lanes if family == "cpu" else 1
        kernels = Kernels(
            queue, "tiles", family, dtype=tiling.dtype.name, lanes=count, tile=tiling.size
        )
        own = {"tiles": self._values, "stride": tiling.stride, "width": self.width}
        kernels.run(name, kernels.groups(steps), **own | arguments)

    def load(self, queue: Queue, samples: Compressed | np.ndarray, first_row: int) -> None:
        """Fill it from a CSR matrix or an array, whose rows are numbered from `first_row`."""
        count, self.width = samples.shape
        self.rows, found = np.arange(first_row, first_row + count), new_flag(queue)
        own, steps = {"rows": count, "found": found}, count * self.width // 4
        if isinstance(samples, np.ndarray):
            self._run(queue, "from_dense", steps, values=queue.share(samples), **own)
        else:
            samples = narrowed(queue, samples)
            if self.device.family == "gpu":
                self._clear(queue)
                steps = count
            self._run(queue, "from_sparse", steps, **samples.arguments(), **own)
        flaws = queue.read(found)[0]
        if flaws & 1 and isinstance(samples, Compressed):
            refuse_indices(queue, samples)
        if flaws:
            raise NotFinite

    def _clear(self, queue: Queue) -> None:
        used = self._used * self.tiling.stride
        queue.clear(Buffer(self._values.handle, self._values.dtype, used))

    def advance(self, block: Block, first: int, end: int, cap: float) -> None:
        """Take the samples through layers `first` to `end` of a block."""
        self.width = block.shapes[end - 1 - block.first][1]
        slots = self._used * self.tiling.size
        with Queue(self.device) as queue:
            counts, status = queue.zeros(slots, np.int32), queue.zeros(2, np.int32)
            arguments = {"cap": cap, "end": end - block.first, "counts": counts, "status": status}
            arguments |= {"stride": self.tiling.stride, "tiles": self._used}
            run = self._advance_cpu if self.device.family == "cpu" else self._advance_gpu
            run(queue, block, first, end, arguments | block.on_device(queue))
            self.counts = np.empty(len(self), np.int32)
            queue.read_later(counts, self.counts)
            if remaining := queue.read(status)[1]:
                raise NotFinite(end - int(remaining))

    def _layer_kernels(self, queue: Queue, block: Block) -> Kernels:
        tiling, family = self.tiling, self.device.family
        shape = {"lanes": tiling.lanes, "vectors": tiling.vectors, "tile": tiling.size}
        return Kernels(
            queue, f"layers_{family}", family, dtype=tiling.dtype.name, index=block.index, **shape
        )

    def _advance_cpu(
        self, queue: Queue, block: Block, first: int, end: int, arguments: dict[str, Any]
    ) -> None:
        steps = block.steps(first, end) * self._used * self.tiling.vectors
        arguments |= {"values": self._values, "spare": self._spare, "first": first - block.first}
        workers = min(self._used, threads(self.device, steps // 4))
        self._layer_kernels(queue, block).run("advance", workers, **arguments)

    def _advance_gpu(
        self, queue: Queue, block: Block, first: int, end: int, arguments: dict[str, Any]
    ) -> None:
        kernels, tiling = self._layer_kernels(queue, block), self.tiling
        slots = self._used * tiling.size
        for number in range(first, end):
            items = slots * block.shapes[number - block.first][1] // (tiling.lanes * tiling.vectors)
            kernels.run(
                "advance",
                ceil_div(items, kernels.group_size),
                rough_seconds(self.device, 8 * slots * block.steps(number, number + 1)),
                **arguments,
                number=number - block.first,
                values=self._values,
                spare=self._spare,
            )
            self._values, self._spare = self._spare, self._values
        groups = ceil_div(slots * ceil_div(self.width, _COUNT_SPAN), kernels.group_size)
        kernels.run(
            "count", groups, **arguments, values=self._values, width=self.width, span=_COUNT_SPAN
        )

    def living(self) -> np.ndarray:
        """The numbers of the samples that are not all zero."""
        return self.rows[self.counts > 0]

    def drop_dead(self) -> None:
        """Forget the samples that are all zero. The last living ones move into their slots."""
        alive = self.counts > 0
        kept = int(alive.sum())
        holes, movers = np.flatnonzero(~alive[:kept]), kept + np.flatnonzero(alive[kept:])
        self._move(self, movers, holes)
        self.rows[holes], self.counts[holes] = self.rows[movers], self.counts[movers]
        self.rows, self.counts = self.rows[:kept], self.counts[:kept]

    def append(self, other: "Tiles") -> None:
        """Add the samples of tiles of the same tiling, for which there must be room."""
        self.width = other.width
        # A tile's unused slots are computed too, so they get a copy of the last sample.
        slots = np.arange(len(self), round_up(len(self) + len(other), self.tiling.size))
        self._move(other, np.minimum(slots - len(self), len(other) - 1), slots)
        self.rows = np.concatenate([self.rows, other.rows])

    def empty(self) -> None:
        self.rows = self.rows[:0]

    def _move(self, source: "Tiles", old: np.ndarray, new: np.ndarray) -> None:
        with Queue(self.device) as queue:
            slots = {"from": queue.upload(old.astype(np.int32))}
            slots["to"] = queue.upload(new.astype(np.int32))
            if steps := len(old) * self.width:
                self._run(queue, "move", steps, **slots, moves=len(old), source=source._values)

    def to_sparse(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The samples' numbers in rising order, and their values, indices and pointers as CSR."""
        order = np.argsort(self.rows)
        pointers = np.append(0, np.cumsum(self.counts[order], dtype=np.int64))
        starts = np.empty(len(self), np.int32)
        starts[order] = pointers[:-1]
        with Queue(self.device) as queue:
            values, indices = (queue.result(pointers[-1], t) for t in (self.tiling.dtype, np.int32))
            arguments = {"starts": queue.upload(starts), "counts": queue.upload(self.counts)}
            arguments |= {"values": values, "indices": indices}
            steps = len(self) * (self.width if self.device.family == "cpu" else 1)
            self._run(queue, "to_sparse", steps, **arguments, slots=len(self))
            return self.rows[order], (queue.take(values), queue.take(indices), pointers)

    def to_outputs(self, recipe: Recipe) -> np.ndarray:
        """A row for each slot: its values through a network's output function."""
        tiling, family = self.tiling, self.device.family
        with Queue(self.device) as queue:
            outputs = queue.result(len(self) * self.width, tiling.dtype)
            kernels = Kernels(
                queue, "tiles_output", family, dtype=recipe.dtype, recipe=recipe, tile=tiling.size
            )
            groups = kernels.groups(len(self) * (16 * self.width if family == "cpu" else 1))
            sizes = {"stride": tiling.stride, "slots": len(self), "width": self.width}
            kernels.run("to_outputs", groups, tiles=self._values, outputs=outputs, **sizes)
            return queue.take(outputs).reshape(len(self), self.width)
