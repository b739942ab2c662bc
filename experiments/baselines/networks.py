"""A sparse network in C, GraphBLAS, SciPy, CuPy and dense NumPy. Each holds its weights in its
own form, and takes a SciPy matrix to its categories. Biases are negative numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from experiments.baselines.compiled import function
from experiments.baselines.sparse import CuPy, GraphBLAS

Network = Callable[[Any], np.ndarray]


def sequential(weights: Sequence[Any], bias: float, cap: float) -> Network:
    """Square float32 CSR layers with 32-bit indices, on one core. Rows go through in batches."""
    layer, width = function("sparse", "layer", best=True), weights[0].shape[0]
    step = max(1, 2**24 // width)
    rooms = [
        (
            np.empty(step + 1, np.int64),
            np.empty(step * width, np.int32),
            np.empty(step * width, "f"),
        )
        for _ in range(2)
    ]

    def categories(samples: Any) -> np.ndarray:
        found = []
        for first in range(0, samples.shape[0], step):
            part = samples[first : first + step]
            y = part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data
            for number, w in enumerate(weights):
                z = rooms[number % 2]
                layer(part.shape[0], width, *y, w.indptr, w.indices, w.data, bias, float(cap), *z)
                y = z
            found.append(first + np.flatnonzero(np.diff(y[0][: part.shape[0] + 1])))
        return np.concatenate(found)

    return categories


def graphblas(weights: Sequence[Any], bias: float, cap: float) -> Network:
    """The steps of LAGraph's solution to the challenge."""
    peer = GraphBLAS()
    binary, layers = peer.library.binary, [peer.send(w.tocsr()) for w in weights]

    def categories(samples: Any) -> np.ndarray:
        y = peer.send(samples)
        for w in layers:
            y << y @ w
            y << y.select(">", np.float32(-bias))  # first, which leaves the others less to do
            y << y.apply(binary.plus, right=np.float32(bias))
            y << y.apply(binary.min, right=np.float32(cap))
        return np.sort(y.reduce_rowwise("any").new().to_coo()[0].astype(np.int64))

    return categories


def scipy_sparse(weights: Sequence[Any], bias: float, cap: float) -> Network:
    layers = [scipy.sparse.csr_array(w) for w in weights]

    def categories(y: Any) -> np.ndarray:
        for w in layers:
            y = y @ w
            y.data += bias
            np.clip(y.data, 0, cap, out=y.data)
            y.eliminate_zeros()
        return np.flatnonzero(np.diff(y.indptr))

    return categories


def cupy(weights: Sequence[Any], bias: float, cap: float) -> Network:
    """Sparse layers times dense activations."""
    peer = CuPy()
    layers = [peer.send(w.T) for w in weights]

    def categories(samples: Any) -> np.ndarray:
        y = peer.send(samples).toarray().T
        for w in layers:
            y = w @ y
            y += np.float32(bias)
            y.clip(0, cap, out=y)
        return np.flatnonzero(y.any(axis=0).get())

    return categories


def dense_numpy(weights: Sequence[Any], bias: float, cap: float) -> Network:
    layers = [w.toarray() for w in weights]

    def categories(samples: Any) -> np.ndarray:
        y = samples.toarray()
        spare = np.empty_like(y)
        for w in layers:
            y, spare = np.matmul(y, w, out=spare), y
            y += bias
            np.clip(y, 0, cap, out=y)
        return np.flatnonzero(y.any(axis=1))

    return categories
