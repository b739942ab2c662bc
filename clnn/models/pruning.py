"""Prune a network's hidden layers by the magnitude of their weights."""

import numpy as np

from clnn.ops.network import Parameters


def pruned(parameters: Parameters, density: float) -> Parameters:
    """A copy in which each hidden layer keeps the largest `density` of its weights."""
    *hidden, last = parameters.coefs
    return Parameters([*(_largest(coef, density) for coef in hidden), last], parameters.intercepts)


def _largest(weights: np.ndarray, density: float) -> np.ndarray:
    dropped = weights.size - max(1, round(density * weights.size))
    result = weights.copy(order="C")
    result.ravel()[np.argpartition(np.abs(result).ravel(), dropped)[:dropped]] = 0
    return result
