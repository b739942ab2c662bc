"""A batch of samples as dense tiles on the device: the way in and the way out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.network.losses import Head
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import GPU_GROUP_SIZE, Device, lanes, require_room
from clnn.runtime.kernels import Kernels
from clnn.runtime.knobs import knob
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.matrix import Compressed, narrowed, new_flag, refuse_indices
from clnn.sparse_network.layers import AHEAD, Block, Units

CACHED_BYTES = 2**18  # a larger tile and its spare do not stay in a CPU's L2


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


class Tiles(ABC):
    """Room for `capacity` samples, which are `width` wide. A method returns with its work done.

    `rows` has the number of the sample in each slot, or -1. `used` lists the tiles that have any.
    """

    def __init__(self, device: Device, tiling: Tiling, capacity: int) -> None:
        self.device, self.tiling, self.width = device, tiling, 0
        tiles = ceil_div(capacity, tiling.size)
        require_room(device, tiles * tiling.nbytes, f"A batch of layers {tiling.width} wide")
        self.capacity = tiles * tiling.size
        self._counts = np.empty(0, np.int32)  # of each slot's nonzero values, after the layers
        self._values = Queue(device).scratch(tiles * tiling.stride, tiling.dtype)
        self.empty()

    def __len__(self) -> int:
        return self._length

    def empty(self) -> None:
        self._hold(np.full(self.capacity, -1))

    def _hold(self, rows: np.ndarray) -> None:
        self.rows = rows
        self._fills = np.count_nonzero(rows.reshape(-1, self.tiling.size) >= 0, axis=1)
        self.used, self._length = np.flatnonzero(self._fills), int(self._fills.sum())

    def _kernels(self, queue: Queue) -> Kernels:
        tiling, family = self.tiling, self.device.family
        shape = {"dtype": tiling.dtype.name, "lanes": tiling.lanes, "tile": tiling.size}
        return Kernels(queue, f"sparse_network/tiles_{family}", family, GPU_GROUP_SIZE, **shape)

    def _arguments(self) -> dict[str, Any]:
        return {"tiles": self._values, "stride": self.tiling.stride, "width": self.width}

    def _run(self, queue: Queue, name: str, steps: int, /, **arguments: Any) -> None:
        kernels = self._kernels(queue)
        kernels.run(name, kernels.groups(steps), **self._arguments() | arguments)

    @abstractmethod
    def _from_sparse(self, queue: Queue, samples: Compressed, arguments: dict[str, Any]) -> None:
        """Launch the kernel of this name."""

    @abstractmethod
    def _to_sparse(self, queue: Queue, counts: np.ndarray, arguments: dict[str, Any]) -> None:
        """Launch the kernel of this name, for slots that have so many nonzero values."""

    def load(self, queue: Queue, samples: Compressed | np.ndarray, first_row: int) -> None:
        """Fill it from a CSR matrix or an array, whose rows are numbered from `first_row`."""
        count, self.width = samples.shape
        slots, found = np.arange(self.capacity), new_flag(queue)
        self._hold(np.where(slots < count, first_row + slots, -1))
        own: dict[str, Any]
        own, steps = {"rows": count, "found": found}, count * self.width // 4
        if isinstance(samples, np.ndarray):
            self._run(queue, "from_dense", steps, values=queue.share(samples), **own)
        else:
            samples = narrowed(queue, samples)
            self._from_sparse(queue, samples, samples.arguments() | own)
        flaws = queue.read(found)[0]
        if flaws & 1 and isinstance(samples, Compressed):
            refuse_indices(queue, samples)
        if flaws:
            raise NotFinite

    def _layer_kernels(self, queue: Queue, block: Block, units: Units) -> Kernels:
        tiling, family = self.tiling, self.device.family
        shape = {"lanes": tiling.lanes, "vectors": tiling.vectors, "tile": tiling.size}
        shape["ahead"] = AHEAD if tiling.nbytes > CACHED_BYTES else 0
        return Kernels(
            queue,
            f"sparse_network/layers_{family}",
            family,
            dtype=tiling.dtype.name,
            index=block.index,
            activation=units.activation,
            **shape,
        )

    def _effort(self, block: Block, first: int, end: int) -> Effort:
        """Count the work of these layers on the samples that it now has."""
        weights, size = block.weights_in(first, end), self.tiling.dtype.itemsize
        widths = block.shapes[first - block.first][0] + block.shapes[end - 1 - block.first][1]
        return Effort(2 * weights * len(self), (len(self) * widths + weights) * size + 2 * weights)

    def living(self) -> np.ndarray:
        """Return the numbers of the samples that are not all zero."""
        return self.rows[(self.rows >= 0) & (self._counts > 0)]

    def to_sparse(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Return the samples' numbers in rising order, and the three arrays of their CSR form."""
        slots = np.flatnonzero(self.rows >= 0)
        counts, order = self._counts[slots], np.argsort(self.rows[slots])
        pointers, starts = np.hstack([0, counts[order].cumsum()]), np.empty_like(slots)
        starts[order] = pointers[:-1]
        with Queue(self.device) as queue:
            values, indices = (
                queue.empty(pointers[-1], t, on_host=True) for t in (self.tiling.dtype, np.int32)
            )
            places = {"slots": on_device(queue, slots), "starts": on_device(queue, starts)}
            result = {"values": values, "indices": indices, "rows": len(self)}
            self._to_sparse(queue, counts, places | result)
            arrays = queue.take_later(values), queue.take_later(indices), pointers
        return self.rows[slots[order]], arrays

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


def on_device(queue: Queue, values: np.ndarray) -> Buffer:
    return queue.upload(values.astype(np.int32))
