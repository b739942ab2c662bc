"""A batch of samples as dense tiles on the device, and sparse layers applied to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.network.losses import Head
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, lanes, require_room
from clnn.runtime.knobs import knob
from clnn.runtime.buffer import HUGE_BYTES
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, rough_seconds
from clnn.sparse.kernels import Kernels, threads
from clnn.sparse.matrix import Compressed, narrowed, new_flag, refuse_indices
from clnn.sparse_network.layers import AHEAD, Block

_CACHED_BYTES = 2**18  # a larger tile and its spare do not stay in a CPU's L2
_WASTE = 16  # tiles are repacked when more than one in this many can be saved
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


def plan_tiling(device: Device, dtype: np.dtype, width: int) -> Tiling:
    """Choose the tiles for layers of at most `width` neurons."""
    width = max(width, 1)
    if device.family == "gpu":
        count = 16 // dtype.itemsize
        return Tiling(dtype, width, 16 * count, count, 2)
    count = lanes(device, dtype)
    vectors = max(4, 128 // (count * dtype.itemsize))  # enough sums to keep the multipliers busy
    vectors = knob(device, "cpu.layer_vectors") or vectors
    return Tiling(dtype, width, count * vectors, count, vectors)


class Tiles:
    """Room for `capacity` samples, which are `width` wide. A method returns with its work done.

    `rows` has the number of the sample in each slot, or -1. `used` lists the tiles that have any.
    """

    def __init__(self, device: Device, tiling: Tiling, capacity: int) -> None:
        self.device, self.tiling, self.width = device, tiling, 0
        tiles = ceil_div(capacity, tiling.size)
        require_room(device, tiles * tiling.nbytes, f"A batch of layers {tiling.width} wide")
        self.capacity = tiles * tiling.size
        self._threads = min(tiles, device.compute_units) if device.family == "cpu" else 0
        self._counts = np.empty(0, np.int32)  # of each slot's nonzero values, after `advance`
        queue = Queue(device)
        self._values = queue.empty(tiles * tiling.stride, tiling.dtype, on_host=True)
        spare = (2 * self._threads or tiles) * tiling.stride
        if spare * tiling.dtype.itemsize >= _CACHED_BYTES and device.max_buffer >= HUGE_BYTES:
            # Only a huge page is sure to fill the sets of a CPU's cache evenly.
            spare = max(spare, HUGE_BYTES // tiling.dtype.itemsize)
        self._spare = queue.empty(spare, tiling.dtype, on_host=True)
        self.empty()

    def __len__(self) -> int:
        return self._length

    def empty(self) -> None:
        self._hold(np.full(self.capacity, -1))

    def _hold(self, rows: np.ndarray) -> None:
        self.rows = rows
        self._fills = np.count_nonzero(rows.reshape(-1, self.tiling.size) >= 0, axis=1)
        self.used, self._length = np.flatnonzero(self._fills), int(self._fills.sum())

    def _run(self, queue: Queue, name: str, steps: int, /, **arguments: Any) -> None:
        tiling, family = self.tiling, self.device.family
        count = tiling.lanes if family == "cpu" else 1
        kernels = Kernels(
            queue,
            "sparse_network/tiles",
            family,
            dtype=tiling.dtype.name,
            lanes=count,
            tile=tiling.size,
        )
        own = {"tiles": self._values, "stride": tiling.stride, "width": self.width}
        kernels.run(name, kernels.groups(steps), **own | arguments)

    def load(self, queue: Queue, samples: Compressed | np.ndarray, first_row: int) -> None:
        """Fill it from a CSR matrix or an array, whose rows are numbered from `first_row`."""
        count, self.width = samples.shape
        slots, found = np.arange(self.capacity), new_flag(queue)
        self._hold(np.where(slots < count, first_row + slots, -1))
        own, steps = {"rows": count, "found": found}, count * self.width // 4
        if isinstance(samples, np.ndarray):
            self._run(queue, "from_dense", steps, values=queue.share(samples), **own)
        else:
            samples = narrowed(queue, samples)
            if self.device.family == "gpu":
                queue.clear(self._values)
                steps = count
            self._run(queue, "from_sparse", steps, **samples.arguments(), **own)
        flaws = queue.read(found)[0]
        if flaws & 1 and isinstance(samples, Compressed):
            refuse_indices(queue, samples)
        if flaws:
            raise NotFinite

    def advance(self, block: Block, first: int, end: int, cap: float, sifts: bool) -> None:
        """Go through layers `first` to `end` of a block. With `sifts`, rows that end as zero go."""
        rows = np.append(self.rows, np.full(self._threads * self.tiling.size, -1))
        self._counts, status = np.empty(self.capacity, np.int32), np.empty(2, np.int32)
        with Queue(self.device) as queue:
            arguments: dict[str, Any] = block.on_device(queue) | {
                "cap": cap,
                "end": end - block.first,
                "stride": self.tiling.stride,
                "used": queue.upload(self.used.astype(np.int32)),
                "tiles": len(self.used),
                "counts": queue.zeros(len(rows), np.int32),
                "status": queue.zeros(2, np.int32),
            }
            if self.device.family == "cpu":
                arguments |= {"rows": queue.upload(rows), "sifts": sifts}
                self._advance_cpu(queue, block, first, end, arguments)
                queue.read_later(arguments["rows"], rows)
            else:
                self._advance_gpu(queue, block, first, end, arguments)
            queue.read_later(arguments["counts"], self._counts)
            queue.read_later(arguments["status"], status)
        if status[1]:
            raise NotFinite(end - int(status[1]))
        self.width = block.shapes[end - 1 - block.first][1]
        if sifts:
            self._hold(np.where(self._counts > 0, rows[: self.capacity], -1))
            self._repack()

    def _layer_kernels(self, queue: Queue, block: Block) -> Kernels:
        tiling, family = self.tiling, self.device.family
        shape = {"lanes": tiling.lanes, "vectors": tiling.vectors, "tile": tiling.size}
        shape["ahead"] = AHEAD if tiling.nbytes > _CACHED_BYTES else 0
        return Kernels(
            queue,
            f"sparse_network/layers_{family}",
            family,
            dtype=tiling.dtype.name,
            index=block.index,
            **shape,
        )

    def _advance_cpu(
        self, queue: Queue, block: Block, first: int, end: int, arguments: dict[str, Any]
    ) -> None:
        steps = block.steps(first, end) * len(self.used) * self.tiling.vectors
        self._layer_kernels(queue, block).run(
            "advance",
            min(len(self.used), threads(self.device, steps // 4)),
            **arguments,
            first=first - block.first,
            width=self.width,
            values=self._values,
            spare=self._spare,
            capacity=self.capacity,
        )

    def _advance_gpu(
        self, queue: Queue, block: Block, first: int, end: int, arguments: dict[str, Any]
    ) -> None:
        kernels, tiling = self._layer_kernels(queue, block), self.tiling
        slots = len(self.used) * tiling.size
        for number in range(first, end):
            width = block.shapes[number - block.first][1]
            items = slots * width // (tiling.lanes * tiling.vectors)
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
        groups = ceil_div(slots * ceil_div(width, _COUNT_SPAN), kernels.group_size)
        kernels.run(
            "count", groups, **arguments, values=self._values, width=width, span=_COUNT_SPAN
        )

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
            slots = {"from": _indices(queue, old), "to": _indices(queue, new)}
            self._run(queue, "move", len(old) * self.width, **slots, moves=len(old))
        self._counts[new], self.rows[new], self.rows[old] = self._counts[old], self.rows[old], -1
        self._hold(self.rows)

    def has_room_for(self, other: "Tiles") -> bool:
        return (len(self.used) + len(other.used)) * self.tiling.size <= self.capacity

    def append(self, other: "Tiles") -> None:
        """Add the used tiles of a batch of the same tiling, to those that were added before."""
        self.width, first, count = other.width, len(self.used), len(other.used)
        with Queue(self.device) as queue:
            source = {"source": other._values, "used": _indices(queue, other.used)}
            steps = count * self.tiling.size * self.width // 8
            self._run(queue, "collect", steps, **source, count=count, first=first)
        by_tile = (-1, self.tiling.size)
        self.rows.reshape(by_tile)[first : first + count] = other.rows.reshape(by_tile)[other.used]
        self._hold(self.rows)

    def living(self) -> np.ndarray:
        """Return the numbers of the samples that are not all zero."""
        return self.rows[(self.rows >= 0) & (self._counts > 0)]

    def to_sparse(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Return the samples' numbers in rising order, and the three arrays of their CSR form."""
        slots = np.flatnonzero(self.rows >= 0)
        counts, order = self._counts[slots], np.argsort(self.rows[slots])
        pointers, starts = np.append(0, counts[order].cumsum()), np.empty_like(slots)
        starts[order] = pointers[:-1]
        with Queue(self.device) as queue:
            values, indices = (
                queue.empty(pointers[-1], t, on_host=True) for t in (self.tiling.dtype, np.int32)
            )
            places: dict[str, np.ndarray] = {"slots": slots, "starts": starts, "counts": counts}
            arguments = {name: _indices(queue, array) for name, array in places.items()}
            arguments |= {"values": values, "indices": indices}
            steps = len(self) * (self.width if self.device.family == "cpu" else 1)
            self._run(queue, "to_sparse", steps, **arguments, rows=len(self))
            return self.rows[slots[order]], (queue.take(values), queue.take(indices), pointers)

    def to_outputs(self, head: Head) -> np.ndarray:
        """Pass the values through a network's output function. No row may have been dropped."""
        tiling, family = self.tiling, self.device.family
        with Queue(self.device) as queue:
            outputs = queue.empty(len(self) * self.width, tiling.dtype, on_host=True)
            kernels = Kernels(
                queue,
                "sparse_network/tiles_output",
                family,
                dtype=tiling.dtype.name,
                head=head,
                tile=tiling.size,
            )
            groups = kernels.groups(len(self) * (16 * self.width if family == "cpu" else 1))
            sizes = {"stride": tiling.stride, "slots": len(self), "width": self.width}
            kernels.run("to_outputs", groups, tiles=self._values, outputs=outputs, **sizes)
            return queue.take(outputs).reshape(len(self), self.width)


def _indices(queue: Queue, values: np.ndarray) -> Buffer:
    return queue.upload(values.astype(np.int32))
