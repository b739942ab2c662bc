"""The weights that a perceptron starts from."""

from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.network.activations import ACTIVATIONS
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.tensors import Tensors, as_weights
from clnn.training import connections


def given_tensors(pairs: Any) -> Tensors:
    """Check and convert the parameter `initial_weights`."""
    found = []
    for number, pair in enumerate(pairs or ()):
        try:
            weights, biases = pair
            weights, biases = as_weights(weights, "weights"), np.asarray(biases)
            values = weights.data if scipy.sparse.issparse(weights) else weights
            finite = all(p.dtype.kind in "biuf" and np.isfinite(p).all() for p in (values, biases))
        except (TypeError, ValueError):
            finite = False
        if not finite:
            raise InputError(
                f"initial_weights[{number}] must be a pair (weights, biases) of finite arrays."
            )
        found.append({"weights": weights, "biases": biases})
    return found


def drawn(
    network: Network, activation: str, random: np.random.RandomState, pairs: Any, each: list[Any]
) -> Tensors:
    """Take the first layers from `initial_weights`, and draw the rest.

    `each` has every layer's connections. Given weights are kept at those places alone.
    """
    given, glorot = given_tensors(pairs), ACTIVATIONS[activation].glorot
    have = [(layer["weights"].shape, layer["biases"].shape) for layer in given]
    need = [((layer.fan_in, layer.fan_out), (layer.fan_out,)) for layer in network.layers]
    if have != need[: len(have)]:
        raise InputError(f"initial_weights has shapes {have}; the network's layers have {need}.")
    tensors = []
    for number, (layer, pattern) in enumerate(zip(network.layers, each, strict=True)):
        own: Any = given[number] if number < len(given) else None
        is_given_sparse = own is not None and scipy.sparse.issparse(own["weights"])
        if not isinstance(layer, Sparse):
            dense = own | {"weights": own["weights"].toarray()} if is_given_sparse else own
            tensors.append(dense or layer.draw(random, glorot))
        elif is_given_sparse and isinstance(pattern, int):  # it brings its own pattern
            tensors.append(own)
        else:
            if isinstance(pattern, int):
                pattern = connections.drawn(layer, pattern, random)
            drawn = layer.draw(random, glorot, pattern)
            if own:
                places = drawn["weights"].tocoo()
                drawn["weights"].data[:] = np.ravel(own["weights"][places.row, places.col])
                drawn["biases"] = own["biases"]
            tensors.append(drawn)
    return tensors
