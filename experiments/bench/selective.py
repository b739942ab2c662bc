"""Products that keep only a part: near documents, and a graph's triangles."""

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


def all_pairs() -> Iterator[Row]:
    """The peer needs a most for each row. It gets the least that loses no pair."""
    topn, ((X, _), _) = import_topn(), data.newsgroups()
    ours = partial(clnn.sparse.matmul, X, X.T, threshold=0.5)
    most, threads = int(np.diff((found := ours()).indptr).max()), clnn.get_device().compute_units
    theirs = partial(topn, X, X.T, top_n=most, threshold=0.5, n_threads=threads)
    assert abs(found - theirs()).max() < 1e-4
    calls = {"clnn": ours, "sparse_dot_topn": theirs}
    timings = in_turn(calls, 3, warm_ups=dict.fromkeys(calls))
    yield speed_ratio(f"All {found.nnz} pairs of {X.shape[0]} documents above 0.5", timings, 2, 4)


def triangles() -> Iterator[Row]:
    yield _triangles(40_000, 1.2)
    yield _triangles(200_000, 1)


def _triangles(nodes: int, bar: float) -> Row:
    """GraphBLAS has the graph in its own form already, and takes the quicker of its two ways."""
    library, graph = import_graphblas(), matrices.power_law_graph(nodes, 10)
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
    return speed_ratio(work, in_turn(calls, 5), bar, 2, f"{count} triangles")
