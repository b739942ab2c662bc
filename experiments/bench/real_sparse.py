"""The sparse matrices that people have, in float64, beside the call that a SciPy user writes."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer

import clnn
from experiments import data, matrices
from experiments.baselines.sparse import optimised_mkl
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn

# An operation: the bar and the aim of its geometric means.
_TARGETS = {
    "A @ A.T": (1.8, 3),
    "Planned A @ A.T": (3, 5),
    "Transpose": (1.5, 2),
    "Resident × vector": (1.8, 2.5),
}
_MANY_ENTRIES = 10**5  # A product with a vector has its targets from so many on.


def _matrices() -> Iterator[tuple[str, str, Any]]:
    """Give each one's set and name too. The documents are real, but not from the collection."""
    collection, newsgroups = data.folder("suitesparse"), data.folder("newsgroups")
    if not (collection and newsgroups):
        raise data.Unavailable("set CLNN_DATA to a folder with suitesparse and newsgroups")
    for name in matrices.SUITESPARSE:
        yield "SuiteSparse", name, clnn.read_matrix(collection / f"{name}.mtx")
    for axes, sides in ((2, (100, 316, 1000)), (3, (22, 46, 100))):
        for side in sides:
            name = f"{axes}-D Laplacian of {side**axes} rows"
            yield "generated", name, matrices.laplacian(side, axes)
    counts = scipy.sparse.load_npz(newsgroups / "train.npz").tocsr()
    yield "", "TF-IDF, 2000 rows", TfidfTransformer().fit_transform(counts[:2000])


def _calls(A: Any) -> dict[str, dict[str, Any]]:
    """The plan is made for other values than it is given."""
    x, resident = np.random.default_rng(0).random(A.shape[1]), clnn.sparse.to_device(A)
    planned = clnn.sparse.plan(other := 2 * A, other.T)
    return {
        "A @ A.T": {"clnn": lambda: clnn.sparse.matmul(A, A.T), "SciPy": lambda: A @ A.T},
        "Planned A @ A.T": {"clnn": lambda: planned(A, A.T), "SciPy": lambda: A @ A.T},
        "Transpose": {"clnn": partial(clnn.sparse.transpose, A), "SciPy": lambda: A.T.tocsr()},
        "Resident × vector": {
            "clnn": partial(operator.matmul, resident, x),
            "SciPy": partial(operator.matmul, A, x),
        },
    }


def operations() -> Iterator[Row]:
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    for kind, name, matrix in _matrices():
        for operation, calls in _calls(scipy.sparse.csr_array(matrix, dtype=float)).items():
            expected = calls["SciPy"]()
            assert abs(calls["clnn"]() - expected).max() <= 1e-12 * abs(expected).max()
            timings = in_turn(calls, 3, 0.1, idle=False, warm_seconds=0.05)
            yield (
                row := speed_ratio(
                    f"{operation}, {name}", timings, 1 if "@" in operation else None, None
                )
            )
            if kind:
                ratios[operation, f"{kind} matrices"].append(row.value)
            if "vector" in operation and matrix.nnz >= _MANY_ENTRIES:
                ratios[operation, "matrices of 10⁵ entries or more"].append(row.value)
    for (operation, kind), found in ratios.items():
        has_targets = "vector" not in operation or "10⁵" in kind
        bar, aim = _TARGETS[operation] if has_targets else (None, None)
        work = f"{operation}: geometric mean of the {len(found)} {kind}"
        detail = f"from {min(found):.2f}× to {max(found):.2f}×"
        yield Row(work, geometric_mean(found), "{:.2f}×", bar, aim, detail=detail)


def beside_mkl() -> Iterator[Row]:
    for _, name, matrix in _matrices():
        if (A := scipy.sparse.csr_array(matrix, dtype=float)).nnz >= _MANY_ENTRIES:
            x, there = np.random.default_rng(0).random(A.shape[1]), clnn.sparse.to_device(A)
            calls = {
                "clnn": partial(operator.matmul, there, x),
                "MKL": partial(optimised_mkl(A), x),
            }
            np.testing.assert_allclose(calls["clnn"](), calls["MKL"](), atol=1e-12)
            yield speed_ratio(
                f"Beside MKL's optimised handle, {name}", in_turn(calls, 3, 0.1), None, 1
            )
