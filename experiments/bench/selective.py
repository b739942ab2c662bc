"""Products that keep only a part: the nearest documents, and a graph's triangles."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import clnn
from experiments import data, matrices
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn
from experiments.peers import import_graphblas, import_topn


def nearest() -> Iterator[Row]:
    topn, ((X, _), _) = import_topn(), data.newsgroups()
    queries, threads = X[:2000], clnn.get_device().compute_units
    calls = {
        "clnn": lambda: clnn.sparse.matmul(queries, X.T, top_k=10),
        "sparse_dot_topn": lambda: topn(queries, X.T, top_n=10, n_threads=threads),
    }
    ours, theirs = (np.sort(call().data.reshape(-1, 10)) for call in calls.values())
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    yield speed_ratio("The 10 nearest of 2000 documents among 11314", in_turn(calls, 5), 1.2, 2.5)


def triangles() -> Iterator[Row]:
    """GraphBLAS has the graph in its own form already, and takes the quicker of its two ways."""
    library, graph = import_graphblas(), matrices.power_law_graph(200_000, 10)
    lower = scipy.sparse.tril((graph + graph.T).astype(bool), -1, "csr").astype(np.float32)
    sent = library.io.from_scipy_sparse(lower.astype(bool))

    def theirs(right: Any) -> int:
        product = library.semiring.plus_pair["INT64"](sent @ right).new(mask=sent.S)
        return int(product.reduce_scalar().new().value)

    calls: dict[str, Any] = {
        "clnn": lambda: int(clnn.sparse.matmul(lower, lower, mask=lower).data.sum(dtype=float)),
        "GraphBLAS, L @ L": partial(theirs, sent),
        "GraphBLAS, L @ L.T": partial(theirs, sent.T),
    }
    (count,) = {call() for call in calls.values()}
    work = f"Triangles of a power-law graph with {lower.nnz} edges"
    yield speed_ratio(work, in_turn(calls, 5), 1, 2, f"{count} triangles")
