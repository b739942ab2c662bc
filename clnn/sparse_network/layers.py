"""Consecutive layers of a sparse network, packed as sparse_network/layers.mako reads them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue

AHEAD = 32  # a kernel may read this many indices past the last


class Layer(NamedTuple):
    """`weights` is a canonical CSC matrix. A `linear` layer has no activation."""

    weights: Any
    bias: np.ndarray
    linear: bool = False


class Units(NamedTuple):
    """A unit's output is its `activation`, but at most the `cap`."""

    activation: str
    cap: float


def _places(neurons: np.ndarray, width: int, dtype: type) -> np.ndarray:
    """Apply the kernels' ``PLACE``, which is its own inverse."""
    j = np.arange(width, dtype=np.int32) if width < len(neurons) else neurons.astype(np.int32)
    places: np.ndarray = np.where(
        (j | 31) < width, j ^ ((j >> 5 ^ j >> 10 ^ j >> 15) & 31), j
    ).astype(dtype)
    return places[neurons] if width < len(neurons) else places


class Block:
    """Layers `first` to `end`, in five flat arrays on the host and on each device that ran them."""

    def __init__(self, first: int, layers: Sequence[Layer]) -> None:
        self.first, self.end = first, first + len(layers)
        matrices = [layer.weights for layer in layers]
        self.shapes: list[tuple[int, int]] = [matrix.shape for matrix in matrices]
        self._columns = [0, *accumulate(fan_out for _, fan_out in self.shapes)]
        starts = [0, *accumulate(matrix.nnz for matrix in matrices)]
        pointers = [m.indptr[:-1] + start for m, start in zip(matrices, starts, strict=False)]
        narrow = max(fan_in for fan_in, _ in self.shapes) <= 2**16
        self.index, kind = ("ushort", np.uint16) if narrow else ("uint", np.uint32)
        table = zip(self.shapes, self._columns, layers, strict=False)
        self.arrays: dict[str, np.ndarray] = {
            "table": np.array([(s[1], c, layer.linear) for s, c, layer in table], np.int64),
            "pointers": np.concatenate([*pointers, starts[-1:]]).astype(np.int32),
            "indices": np.concatenate(
                [*(_places(m.indices, m.shape[0], kind) for m in matrices), np.zeros(AHEAD, kind)]
            ),
            "weights": np.concatenate([matrix.data for matrix in matrices]),
            "biases": np.concatenate([layer.bias for layer in layers]),
        }
        self._sent: dict[Device, dict[str, Buffer]] = {}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def parts(self, number: int) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
        """Return one layer's values, indices and pointers, and its bias. The floats are views."""
        first, end = self._columns[number - self.first : number - self.first + 2]
        pointers = self.arrays["pointers"][first : end + 1]
        entries = slice(pointers[0], pointers[-1])
        indices = _places(
            self.arrays["indices"][entries], self.shapes[number - self.first][0], np.int32
        )
        matrix = self.arrays["weights"][entries], indices, pointers - pointers[0]
        return matrix, self.arrays["biases"][first:end]

    def weights_in(self, first: int, end: int) -> int:
        """Count the weights of these layers."""
        low, high = self._columns[first - self.first], self._columns[end - self.first]
        return int(self.arrays["pointers"][high] - self.arrays["pointers"][low])

    def steps(self, first: int, end: int) -> int:
        """Count their weights and neurons."""
        neurons = self._columns[end - self.first] - self._columns[first - self.first]
        return self.weights_in(first, end) + neurons

    def on_device(self, queue: Queue) -> dict[str, Buffer]:
        if queue.device not in self._sent:
            sent = {name: queue.share(array) for name, array in self.arrays.items()}
            if not (queue.device.kind == "cpu" and queue.device.shares_memory):
                queue.wait()  # another thread may be the next to use it
            self._sent[queue.device] = sent
        return self._sent[queue.device]
