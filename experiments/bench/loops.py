"""Loops of sparse products and vector arithmetic. Each side has its matrix in its own form."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import clnn
from experiments import matrices
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn
from experiments.peers import import_graphblas


def _conjugate_gradients(A: Any, b: Any, fuse: Callable[..., Any]) -> Any:
    """Each side updates its vectors in its own quickest way."""
    x, r, p = 0 * b, b.copy(), b.copy()
    size = r @ r
    for _ in range(100):
        q = A @ p
        step = size / (p @ q)
        fuse(x, step, p)
        fuse(r, -step, q)
        size, before = r @ r, size
        fuse(p, size / before, None, r)
    return np.asarray(x)


def _in_numpy(y: Any, factor: Any, x: Any, plus: Any = None) -> None:
    if x is None:
        y *= factor
        y += plus
    else:
        y += factor * x


_AXPY = clnn.fuse(lambda y, factor, x: y + factor * x)


def _fused(y: Any, factor: Any, x: Any, plus: Any = None) -> None:
    _AXPY(*(plus, factor, y) if x is None else (y, factor, x), out=y)


def _page_rank(A: Any, rank: Any) -> Any:
    for _ in range(100):
        rank = A @ rank
        rank *= 0.85
        rank += 0.15 / len(rank)
    return np.asarray(rank)


def solvers() -> Iterator[Row]:
    grid = scipy.sparse.csr_array(matrices.laplacian(1000, 2))
    b = np.random.default_rng(0).random(10**6)
    links = matrices.power_law_graph(10**6, 5).astype(float)
    links.data /= links.sum(axis=0)[links.indices]
    start, there = np.full(10**6, 1e-6), clnn.to_device
    works = {
        "conjugate gradients on a 2-D Laplacian": (
            partial(_conjugate_gradients, there(grid), there(b), _fused),
            partial(_conjugate_gradients, grid, b, _in_numpy),
        ),
        "PageRank on a power-law graph": (
            partial(_page_rank, there(links), there(start)),
            partial(_page_rank, links, start),
        ),
    }
    for work, (ours, theirs) in works.items():
        expected, calls = theirs(), {"clnn": ours, "SciPy and NumPy": theirs}
        np.testing.assert_allclose(ours(), expected, 0, 1e-9 * abs(expected).max())
        timings = in_turn(calls, 3, warm_ups=dict.fromkeys(calls))
        yield speed_ratio(f"100 steps of {work}, 10⁶ rows", timings, 2, 3)


def shortest_paths() -> Iterator[Row]:
    """Bellman and Ford's method, until nothing changes. GraphBLAS takes the quicker of two ways."""
    library, graph = import_graphblas(), matrices.power_law_graph(200_000, 10)
    graph = graph.maximum(graph.T).tocsr()
    resident, sent = clnn.to_device(graph), library.io.from_scipy_sparse(graph)
    start = np.where(np.arange(graph.shape[0]), np.inf, 0).astype(np.float32)

    def ours() -> Any:
        known = clnn.to_device(start)
        while True:
            offered = clnn.sparse.matmul(resident, known, semiring=(np.minimum, np.add))
            if not (offered < known).any():
                return known.get()
            np.minimum(known, offered, out=known)

    def theirs(by_frontier: bool) -> Any:
        known = library.Vector.from_coo([0], [0], "FP32", size=len(start))
        changed = known.dup()
        while changed.nvals:
            offered = library.semiring.min_plus(sent @ (changed if by_frontier else known)).new()
            stale = library.binary.ge(offered & known).new()
            changed = offered.dup(mask=~stale.V)
            known(library.binary.min) << changed
        return known.to_dense(np.inf)

    calls: dict[str, Any] = {"clnn": ours, "GraphBLAS": partial(theirs, False)}
    calls["GraphBLAS, from the changed nodes"] = partial(theirs, True)
    for call in calls.values():
        np.testing.assert_allclose(call(), ours(), 1e-6)
    yield speed_ratio(f"Shortest paths by min-plus, {graph.nnz} edges", in_turn(calls, 5), 1, 2)
