"""The weights that a multilayer perceptron starts from."""

from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.network.activations import ACTIVATIONS
from clnn.network.description import Network
from clnn.training.state import Tensors


def given_tensors(pairs: Any) -> Tensors:
    """Check and convert the parameter `initial_weights`."""
    found = []
    for number, pair in enumerate(pairs or ()):
        try:
            weights, biases = (np.asarray(part) for part in pair)
            finite = all(p.dtype.kind in "biuf" and np.isfinite(p).all() for p in (weights, biases))
        except (TypeError, ValueError):
            finite = False
        if not finite:
            raise InputError(
                f"initial_weights[{number}] must be a pair (weights, biases) of finite arrays."
            )
        found.append({"weights": weights, "biases": biases})
    return found


def start(network: Network, activation: str, random: np.random.RandomState, pairs: Any) -> Tensors:
    """Take the first layers from `initial_weights`, and draw the rest."""
    given, glorot = given_tensors(pairs), ACTIVATIONS[activation].glorot
    have = [(layer["weights"].shape, layer["biases"].shape) for layer in given]
    need = [((layer.fan_in, layer.fan_out), (layer.fan_out,)) for layer in network.layers]
    if have != need[: len(have)]:
        raise InputError(f"initial_weights has shapes {have}; the network's layers have {need}.")
    return given + [layer.draw(random, glorot) for layer in network.layers[len(given) :]]
