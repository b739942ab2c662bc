"""The activation functions. Their code is in cl_kernels/network/activations.mako."""

from typing import NamedTuple


class Activation(NamedTuple):
    """With `stores_slope`, its output does not tell its slope, so the forward pass keeps that.

    A layer's first weights are uniform within ±√(`glorot` / (fan_in + fan_out)).
    """

    stores_slope: bool = False
    glorot: float = 6.0


ACTIVATIONS = {
    "identity": Activation(),
    "logistic": Activation(glorot=2.0),
    "tanh": Activation(),
    "relu": Activation(),
    "softsign": Activation(),
    "leaky_relu": Activation(),
    "silu": Activation(stores_slope=True),
    "gelu": Activation(stores_slope=True),
}
