"""Sparse transpose and products beside SciPy, GraphBLAS, MKL and CuPy."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from clnn import sparse
from experiments import matrices
from experiments.baselines.sparse import contenders
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import duration, in_turn


def _require_equal(ours: Any, theirs: Any) -> None:
    if scipy.sparse.issparse(ours):
        theirs.sort_indices()
        assert np.array_equal(ours.indptr, theirs.indptr)
        assert np.array_equal(ours.indices, theirs.indices)
        ours, theirs = ours.data, theirs.data
    assert np.allclose(ours, theirs, rtol=1e-4, atol=0)


def _row(
    work: str,
    ours: Callable[..., Any],
    operation: str,
    operands: tuple[Any, ...],
    bar: float,
    aim: float,
) -> Row:
    resident = sparse.to_device(operands[0]), *operands[1:]
    peers, expected = contenders(operation, *operands), ours(*operands)
    for peer in peers.values():
        _require_equal(expected, peer())
    del expected
    calls = {"clnn": partial(ours, *operands), "on the device": partial(ours, *resident)} | peers
    timings = in_turn(calls, rounds=5)
    others = [name for name in calls if name not in ("clnn", "SciPy")]
    note = ", ".join(f"{name} {duration(timings[name].median)}" for name in others)
    row = speed_ratio(work, {name: timings[name] for name in ("clnn", "SciPy")}, bar, aim, note)
    row.timings.update(timings)
    return row


def _square(a: Any) -> Any:
    return sparse.matmul(a, a)


def transposes() -> Iterator[Row]:
    for pattern, make, bar, aim in (
        ("scattered", matrices.scattered, 2, 5),
        ("banded", matrices.banded, 1.3, 2.5),
        ("power-law rows", matrices.power_law_rows, 1.3, 2.5),
    ):
        work = f"Transpose, 10⁶ rows × 16, {pattern}"
        yield _row(work, sparse.transpose, "transpose", (make(10**6, 16),), bar, aim)


def products() -> Iterator[Row]:
    for pattern, make in (
        ("random, 200000 rows × 10", partial(matrices.scattered, 200_000, 10)),
        ("27-point stencil on 64³", partial(matrices.stencil, 64)),
        ("power-law, 100000 rows × 5", partial(matrices.power_law_graph, 100_000, 5)),
    ):
        yield _row(f"A @ A, {pattern}", _square, "square", (make(),), 2, 4)


def dense() -> Iterator[Row]:
    a = matrices.scattered(200_000, 10)
    b = np.random.default_rng(0).random((200_000, 64), np.float32)
    work = "Sparse × dense, 200000 rows × 10, 64 columns"
    yield _row(work, sparse.matmul, "times_dense", (a, b), 2, 4)


def _bytes(matrix: Any) -> int:
    return int(matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes)


def growth() -> Iterator[Row]:
    """On a CPU, the kernels' large buffers are NumPy's, so tracemalloc sees them."""
    for name, operation, rows, per_row in (
        ("Transpose", sparse.transpose, 500_000, 16),
        ("A @ A", _square, 100_000, 10),
    ):
        small, large = (matrices.scattered(n, per_row) for n in (rows, 10 * rows))
        calls = {"small": partial(operation, small), "large": partial(operation, large)}
        timings = in_turn(calls, rounds=3)
        first, second = (timing.median for timing in timings.values())
        detail = f"{duration(first)} for {rows} scattered rows × {per_row}, then {duration(second)}"
        work = f"{name}: time for ten times the entries"
        yield Row(work, second / first, "{:.1f}×", None, 10, True, detail, timings)

        tracemalloc.start()
        result = operation(large)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if peak >= _bytes(result):
            share = (peak - _bytes(result)) / (_bytes(large) + _bytes(result))
            yield Row(f"{name}: scratch over operand and result", share, "{:.2f}", 1, None, True)
