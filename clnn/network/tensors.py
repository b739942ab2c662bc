"""A network's tensors on the host: their checks, their saved form, and pruning."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from clnn.formats.saved_values import Arrays, under
from clnn.sparse import host

Tensors = list[dict[str, Any]]  # for each layer, its arrays by name

_SAVED_NAMES = {"weights": "coefs", "biases": "intercepts"}  # any other is saved under its own


def shapes(tensors: Tensors) -> list[dict[str, tuple[int, ...]]]:
    return [{name: array.shape for name, array in layer.items()} for layer in tensors]


def canonical(matrix: Any, name: str) -> Any:
    """Return a sound CSC array, in order and without duplicates. It may share the arrays."""
    matrix = host.checked_here(matrix, name).tocsc()
    arrays = matrix.data, matrix.indices, matrix.indptr
    fresh = host.assembled(True, False, matrix.shape, *arrays, in_order=False)  # flags may be stale
    if fresh.has_canonical_format and fresh.nnz == len(fresh.data) == len(fresh.indices):
        return fresh
    fresh = fresh.copy()
    fresh.sum_duplicates()
    return fresh


def as_weights(given: Any, name: str) -> Any:
    """Return a layer's weights as a NumPy array, or as a canonical CSC one."""
    if type(given) is np.ndarray or not issparse(given):
        return np.asarray(given)
    return canonical(given, name)


def saved_tensors(prefix: str, tensors: Tensors) -> Arrays:
    arrays: Arrays = {}
    for number, layer in enumerate(tensors):
        for name, array in layer.items():
            arrays |= saved_matrix(f"{prefix}.{_SAVED_NAMES.get(name, name)}.{number}", array)
    return arrays


def restored_tensors(prefix: str, arrays: Arrays) -> Tensors:
    own_names = {saved: name for name, saved in _SAVED_NAMES.items()}
    layers: dict[int, dict[str, Any]] = {}
    for key in sorted(own := under(f"{prefix}.", arrays)):
        name, number, *part = key.split(".")
        if not part:
            layer = layers.setdefault(int(number), {})
            layer[own_names.get(name, name)] = restored_matrix(key, own)
    return [layers[number] for number in range(len(layers))]


def saved_matrix(name: str, array: Any) -> Arrays:
    """Save a CSC matrix as its values, with its other arrays and its shape beside them."""
    if not issparse(array):
        return {name: array}
    parts = {"indices": array.indices, "indptr": array.indptr, "shape": np.array(array.shape)}
    return {name: array.data} | {f"{name}.{part}": values for part, values in parts.items()}


def restored_matrix(name: str, arrays: Arrays) -> Any:
    if not (parts := under(f"{name}.", arrays)):
        return arrays[name]
    given = arrays[name], parts["indices"], parts["indptr"]
    return canonical(csc_array(given, tuple(parts["shape"])), name)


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
