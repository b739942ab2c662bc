"""Prune a network's hidden layers by the magnitude of their weights."""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from clnn.training.state import Tensors


def pruned(tensors: Tensors, density: float) -> Tensors:
    """Return a copy in which each hidden layer keeps the largest `density` of its weights."""
    *hidden, last = tensors
    return [*(layer | {"weights": _largest(layer["weights"], density)} for layer in hidden), last]


def _largest(weights: Any, density: float) -> Any:
    kept, is_sparse = max(1, round(density * math.prod(weights.shape))), issparse(weights)
    result = weights.copy() if is_sparse else weights.copy(order="C")
    values = result.data if is_sparse else result.ravel()
    if (dropped := values.size - kept) > 0:
        values[np.argpartition(np.abs(values), dropped)[:dropped]] = 0
    return result
