"""Prune a network's hidden layers by the magnitude of their weights."""

import numpy as np

from clnn.training.state import Tensors


def pruned(tensors: Tensors, density: float) -> Tensors:
    """Return a copy in which each hidden layer keeps the largest `density` of its weights."""
    *hidden, last = tensors
    return [*(layer | {"weights": _largest(layer["weights"], density)} for layer in hidden), last]


def _largest(weights: np.ndarray, density: float) -> np.ndarray:
    dropped = weights.size - max(1, round(density * weights.size))
    result = weights.copy(order="C")
    result.ravel()[np.argpartition(np.abs(result).ravel(), dropped)[:dropped]] = 0
    return result
