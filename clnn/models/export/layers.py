"""Layers, activations and scaling as ONNX operators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.models.export.graph import Value
from clnn.models.preprocessing.scaling import Scaler

_DENSE_WEIGHTS = 2**22  # up to which a runtime's matrix product is the better way for any pattern
_GATHERED_SHARE = 1 / 8


def _gelu(z: Value) -> Value:
    # ONNX Runtime has Erf in float32 alone.
    erf = (z * math.sqrt(0.5)).astype(np.float32).apply("Erf").astype(z.dtype)
    return z * (erf + 1) * 0.5


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.apply("Relu"),
    "leaky_relu": lambda z: z.apply("Max", z * 0.01),
    "logistic": lambda z: z.apply("Sigmoid"),
    "tanh": lambda z: z.apply("Tanh"),
    "softsign": lambda z: z / (abs(z) + 1),
    "silu": lambda z: z * z.apply("Sigmoid"),
    "gelu": _gelu,
    "exp": lambda z: z.apply("Exp"),
}


def log_logistic(z: Value) -> Value:
    return z.apply("Min", 0) - ((-abs(z)).apply("Exp") + 1).apply("Log")


def scaled(x: Value, scaler: Scaler | None) -> Value:
    """Scale the columns. The shift comes off in two parts, since float32 rounds a large one."""
    if scaler is None:
        return x
    rounded = scaler.shift.astype(x.dtype)
    return (x - rounded - (scaler.shift - rounded)) / scaler.scale


def weighted_sums(x: Value, weights: Any, biases: np.ndarray) -> Value:
    """Apply a layer. In a large sparse one, each unit gathers its own inputs."""
    is_sparse = scipy.sparse.issparse(weights)
    if not (
        np.isfinite(weights.data if is_sparse else weights).all() and np.isfinite(biases).all()
    ):
        raise InputError("The model's weights contain NaN or infinity.")
    if not is_sparse:
        return x @ weights + biases
    weights, (fan_in, units) = weights.tocsc(), weights.shape
    counts = np.diff(weights.indptr)
    most = max(1, int(counts.max()))
    if fan_in * units <= _DENSE_WEIGHTS or most > _GATHERED_SHARE * fan_in:
        x.graph.require_room(fan_in * units * x.dtype.itemsize)
        return x @ weights.toarray() + biases
    x.graph.require_room(units * most * (8 + x.dtype.itemsize))
    is_stored = np.arange(most) < counts[:, None]
    sources, values = np.zeros((units, most), np.int64), np.zeros((units, most), x.dtype)
    sources[is_stored], values[is_stored] = weights.indices, weights.data
    terms = x.take(sources, axis=1) * values
    return (terms @ np.ones((most, 1))).reshape(0, units) + biases
