"""The activation functions. Their code is in cl_kernels/network/activations.mako."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clnn.formats.onnx_graph import Value


class Activation(NamedTuple):
    """With `stores_slope`, its output does not tell its slope, so the forward pass keeps that.

    A layer's first weights are uniform within ±√(`glorot` / (fan_in + fan_out)).
    """

    onnx: Callable[[Value], Value]
    stores_slope: bool = False
    glorot: float = 6.0


def _gelu(z: Value) -> Value:
    # ONNX Runtime has Erf in float32 alone.
    erf = (z * math.sqrt(0.5)).astype(np.float32).apply("Erf").astype(z.dtype)
    return z * (erf + 1) * 0.5


ACTIVATIONS = {
    "identity": Activation(lambda z: z),
    "logistic": Activation(lambda z: z.apply("Sigmoid"), glorot=2.0),
    "tanh": Activation(lambda z: z.apply("Tanh")),
    "relu": Activation(lambda z: z.apply("Relu")),
    "softsign": Activation(lambda z: z / (abs(z) + 1)),
    "leaky_relu": Activation(lambda z: z.apply("Max", z * 0.01)),
    "silu": Activation(lambda z: z * z.apply("Sigmoid"), stores_slope=True),
    "gelu": Activation(_gelu, stores_slope=True),
}
