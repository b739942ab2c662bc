"""The dense layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from clnn.formats.onnx_graph import Value
from clnn.network.layers.base import Layer, Padding, Tensor
from clnn.runtime.tiles import round_up


class Dense(Layer):
    """Every output is a weighted sum of every input, plus a bias."""

    kind = "dense"
    predicts_by_rows = learns_by_rows = joins_cohorts = True

    def tensors(self, padding: Padding, itemsize: int) -> dict[str, Tensor]:
        stride = round_up(self.fan_in, padding.columns)
        # Rows that are a multiple of 1 KiB apart would all fall into the same few cache sets.
        if padding.columns > 1 and stride * itemsize % 1024 == 0:
            stride += padding.columns
        room = round_up(self.fan_out, padding.rows), stride
        return {
            "weights": Tensor((self.fan_in, self.fan_out), room, is_penalised=True),
            "biases": Tensor((self.fan_out,), (round_up(self.fan_out, padding.columns),)),
        }

    def draw(self, random: np.random.RandomState, glorot: float) -> dict[str, np.ndarray]:
        """Draw in the order that gives scikit-learn's very weights."""
        bound = np.sqrt(glorot / (self.fan_in + self.fan_out))
        weights = random.uniform(-bound, bound, (self.fan_in, self.fan_out))
        return {"weights": weights, "biases": random.uniform(-bound, bound, self.fan_out)}

    def onnx(self, x: Value, tensors: dict[str, Any]) -> Value:
        return x @ tensors["weights"] + tensors["biases"]

    @property
    def flops(self) -> int:
        return 2 * self.fan_in * self.fan_out


def perceptron(sizes: Sequence[int], activation: str, dropout: bool = False) -> tuple[Layer, ...]:
    """Describe dense layers between so many units. The last one's sums go to the head."""
    *hidden, last = pairwise(sizes)
    return (*(Dense(*ends, activation, dropout) for ends in hidden), Dense(*last))
