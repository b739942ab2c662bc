"""The layer that stores only some of its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.formats.onnx_graph import Value
from clnn.network.layers.base import Action, Layer, Padding, Tensor
from clnn.runtime.tiles import ceil_div, round_up

_WEIGHT_FLOPS = 6  # of a tiled product, that take as long as one weight does for one sample
# Up to so many weights, or from this share of the inputs, ONNX Runtime's dense product is better.
_DENSE_WEIGHTS, _GATHERED_SHARE = 2**22, 1 / 8


@dataclass(frozen=True)
class Sparse(Layer):
    """Its weights are a CSC matrix of `entries`: each output has its own list of inputs.

    If it `is_pruned`, the user sees them as a dense matrix with zeros.
    """

    entries: int = 0
    is_pruned: bool = False

    kind = "sparse"
    has_unit_kernels = False
    reads_by_sample = True

    def tensors(self, padding: Padding, itemsize: int) -> dict[str, Tensor]:
        room = round_up(self.entries, padding.columns)
        return {
            "weights": Tensor((self.entries,), (room,), is_penalised=True),
            "biases": Tensor((self.fan_out,), (round_up(self.fan_out, padding.columns),)),
        }

    def links(self) -> dict[str, int]:
        by_output = {"pointers": self.fan_out + 1, "sources": self.entries}
        by_input = {"back_pointers": self.fan_in + 1, "targets": self.entries}
        return by_output | by_input | {"places": self.entries}

    def draw(
        self, random: np.random.RandomState, glorot: float, pattern: Any = None
    ) -> dict[str, Any]:
        """Draw on a CSC `pattern`, by Glorot's rule with each unit's own number of inputs."""
        counts = np.diff(pattern.indptr)
        bounds, weights = np.sqrt(glorot / np.maximum(2 * counts, 1)), pattern.astype(np.float64)
        weights.data = random.uniform(-1, 1, self.entries) * np.repeat(bounds, counts)
        bound = np.sqrt(glorot / (self.fan_in + self.fan_out))
        return {"weights": weights, "biases": random.uniform(-bound, bound, self.fan_out)}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": (self.fan_in, self.fan_out), "biases": (self.fan_out,)}

    def onnx(self, x: Value, tensors: dict[str, Any]) -> Value:
        """In a large layer, each unit gathers its own inputs."""
        weights, biases, units = tensors["weights"], tensors["biases"], self.fan_out
        most = max(1, int((counts := np.diff(weights.indptr)).max()))
        if self.fan_in * units <= _DENSE_WEIGHTS or most > _GATHERED_SHARE * self.fan_in:
            x.graph.require_room(self.fan_in * units * x.dtype.itemsize)
            return x @ weights.toarray() + biases
        x.graph.require_room(units * most * (8 + x.dtype.itemsize))
        is_stored = np.arange(most) < counts[:, None]
        sources, values = np.zeros((units, most), np.int64), np.zeros((units, most), x.dtype)
        sources[is_stored], values[is_stored] = weights.indices, weights.data
        terms = x.take(sources, axis=1) * values
        return (terms @ np.ones((most, 1))).reshape(0, units) + biases

    @property
    def spare(self) -> int:
        return 65 * 16  # vecs of the gradient, at their widest

    @property
    def flops(self) -> int:
        return _WEIGHT_FLOPS * (self.entries + self.fan_out)

    @property
    def multiplications(self) -> int:
        return self.entries

    def gpu_groups(self, action: Action, items: int, samples: int) -> int:
        if action is Action.GRADIENT:
            return ceil_div(self.entries + self.fan_out, items)
        return super().gpu_groups(action, items, samples)
