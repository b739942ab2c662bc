"""A sparse network in GraphBLAS, SciPy and dense NumPy. Each holds its weights in its own form,
and takes a SciPy matrix to its categories. Biases are negative numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from experiments.sparse_baselines import GraphBLAS

Network = Callable[[Any], np.ndarray]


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
