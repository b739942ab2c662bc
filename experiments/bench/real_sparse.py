"""The sparse matrices that people have, in float64, beside the call that a SciPy user writes."""

import operator
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer

import clnn
from experiments import data, matrices
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn

_COLLECTION = "Franz6_id1959_aug", "G51", "Pd", "bayer10", "bcsstk13", "cryg2500"
# An operation: the bar and the aim of its geometric mean.
_TARGETS = {"A @ A.T": (1.5, 3), "Transpose": (1.2, 2), "Resident × vector": (1, 1.5)}


def _matrices() -> Iterator[tuple[str, Any]]:
    collection, newsgroups = data.folder("suitesparse"), data.folder("newsgroups")
    if not (collection and newsgroups):
        raise data.Unavailable("set CLNN_DATA to a folder with suitesparse and newsgroups")
    for name in _COLLECTION:
        yield name, clnn.read_matrix(collection / f"{name}.mtx")
    for axes, sides in ((2, (100, 316, 1000)), (3, (22, 46, 100))):
        for side in sides:
            yield f"{axes}-D Laplacian of {side**axes} rows", matrices.laplacian(side, axes)
    counts = scipy.sparse.load_npz(newsgroups / "train.npz").tocsr()
    yield "TF-IDF, 2000 rows", TfidfTransformer().fit_transform(counts[:2000])


def _calls(A: Any) -> dict[str, tuple[Any, Any]]:
    x, resident = np.random.default_rng(0).random(A.shape[1]), clnn.sparse.to_device(A)
    return {
        "A @ A.T": (lambda: clnn.sparse.matmul(A, A.T), lambda: A @ A.T),
        "Transpose": (partial(clnn.sparse.transpose, A), lambda: A.T.tocsr()),
        "Resident × vector": (
            partial(operator.matmul, resident, x),
            partial(operator.matmul, A, x),
        ),
    }


def operations() -> Iterator[Row]:
    ratios: dict[str, dict[str, float]] = {operation: {} for operation in _TARGETS}
    for name, matrix in _matrices():
        for operation, (ours, theirs) in _calls(
            scipy.sparse.csr_array(matrix, dtype=float)
        ).items():
            expected = theirs()
            assert abs(ours() - expected).max() <= 1e-12 * abs(expected).max()
            timings = in_turn({"clnn": ours, "SciPy": theirs}, 3, 0.1, idle=False)
            yield (row := speed_ratio(f"{operation}, {name}", timings, 0.6, 1))
            ratios[operation][name] = row.value
    for operation, found in ratios.items():
        detail = f"from {min(found.values()):.2f}× to {max(found.values()):.2f}×"
        work = f"{operation}: geometric mean of the {len(found)} matrices"
        yield Row(
            work, geometric_mean(found.values()), "{:.2f}×", *_TARGETS[operation], detail=detail
        )
