"""The weights that a multilayer perceptron starts from."""

from itertools import pairwise
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.ops.network import Parameters


def drawn(sizes: tuple[int, ...], activation: str, random: np.random.RandomState) -> Parameters:
    """Glorot's uniform start, drawn in the order that gives scikit-learn's very weights."""
    start = Parameters([], [])
    for fan_in, fan_out in pairwise(sizes):
        bound = np.sqrt((2.0 if activation == "logistic" else 6.0) / (fan_in + fan_out))
        start.coefs.append(random.uniform(-bound, bound, (fan_in, fan_out)))
        start.intercepts.append(random.uniform(-bound, bound, fan_out))
    return start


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


def given(pairs: Any, start: Parameters) -> Parameters:
    """`start`, with its first layers taken from `initial_weights`."""
    first = layers(pairs)
    count = len(first.coefs)
    have, need = ([(w.shape, b.shape) for w, b in zip(*p, strict=True)] for p in (first, start))
    if have != need[:count]:
        raise InputError(f"initial_weights has shapes {have}; the network's layers have {need}.")
    return Parameters(*(own + rest[count:] for own, rest in zip(first, start, strict=True)))
