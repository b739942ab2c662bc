"""The weights that a multilayer perceptron starts from."""

from itertools import pairwise
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.ops.network import Parameters


def _drawn(sizes: tuple[int, ...], activation: str, random: np.random.RandomState) -> Parameters:
    """Glorot's uniform start, drawn in the order that gives scikit-learn's very weights."""
    drawn = Parameters([], [])
    for fan_in, fan_out in pairwise(sizes):
        bound = np.sqrt((2.0 if activation == "logistic" else 6.0) / (fan_in + fan_out))
        drawn.coefs.append(random.uniform(-bound, bound, (fan_in, fan_out)))
        drawn.intercepts.append(random.uniform(-bound, bound, fan_out))
    return drawn


def layers(pairs: Any) -> Parameters:
    """The parameter `initial_weights` as arrays."""
    found = Parameters([], [])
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
        found.coefs.append(weights)
        found.intercepts.append(biases)
    return found


def start(
    sizes: tuple[int, ...], activation: str, random: np.random.RandomState, pairs: Any
) -> Parameters:
    """The first layers from `initial_weights`, and the rest at random."""
    first = layers(pairs)
    have = [(weights.shape, biases.shape) for weights, biases in zip(*first, strict=True)]
    need = [((fan_in, fan_out), (fan_out,)) for fan_in, fan_out in pairwise(sizes)]
    if have != need[: len(have)]:
        raise InputError(f"initial_weights has shapes {have}; the network's layers have {need}.")
    rest = _drawn(sizes[len(have) :], activation, random)
    return Parameters(first.coefs + rest.coefs, first.intercepts + rest.intercepts)
