"""Where the toolkit is weakest: small work, a new process, float64 and thin matrices."""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.datasets import load_digits

import clnn
from experiments import matrices
from experiments.bench.row import Row, speed_ratio
from experiments.child import in_child
from experiments.harness.timing import Timing, in_turn

_BARS = {(128, 128, 128): 0.5, (4096, 4096, 1): 0.9, (1024, 1024, 1024): 0.9}


def _row(
    work: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], bar: Any = None
) -> Row:
    expected, answer = (getattr(r, "toarray", r.copy)() for r in (theirs(), ours()))
    np.testing.assert_allclose(answer, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    return speed_ratio(work, in_turn({"clnn": ours, peer: theirs}, 5), bar, 1)


def products() -> Iterator[Row]:
    random = np.random.default_rng(0)
    shapes = [
        (8, 8, 8),
        (64, 64, 64),
        (128, 128, 128),
        (1, 4096, 4096),
        (4096, 4096, 1),
        (100000, 16, 16),
        (16, 100000, 16),
    ]
    for (m, depth, n), dtype in [*((s, "float32") for s in shapes), ((1024,) * 3, "float64")]:
        if dtype == "float64" and not clnn.get_device().fp64:
            continue
        a, b = (
            random.standard_normal(shape, np.dtype(dtype)) for shape in ((m, depth), (depth, n))
        )
        work = f"matmul, {dtype}, {m} × {depth} × {n}"
        yield _row(
            work,
            partial(clnn.matmul, a, b),
            "NumPy",
            partial(np.matmul, a, b),
            _BARS.get((m, depth, n)),
        )
    yield from _tiny_sparse()


def _tiny_sparse() -> Iterator[Row]:
    small = matrices.signed_layer(1024, 4, 0).tocsr()
    vector, shape = np.ones(1024, np.float32), "1024 rows × 4"
    transposed = partial(clnn.sparse.transpose, small)
    yield _row(f"Transpose, {shape}", transposed, "SciPy", lambda: small.T.tocsr())
    for name, other in (("A @ A", small), ("Sparse × vector", vector)):
        ours = partial(clnn.sparse.matmul, small, other)
        yield _row(f"{name}, {shape}", ours, "SciPy", partial(small.__matmul__, other))


def networks() -> Iterator[Row]:
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)

    def fits(rows: int, dtype: str = "float32", **options: Any) -> tuple[Any, str, Any]:
        given = X[:rows].astype(dtype), y[:rows]
        options |= {"random_state": 0, "activation": "tanh", "n_iter_no_change": 1000}
        ours, theirs = (
            clnn.MLPClassifier(dtype=dtype, **options),
            neural_network.MLPClassifier(**options),
        )
        return (
            lambda: np.array(ours.fit(*given).loss_curve_),
            "scikit-learn",
            lambda: np.array(theirs.fit(*given).loss_curve_),
        )

    yield _row("One epoch on 20 rows of digits", *fits(20, max_iter=1))
    yield _row("An epoch of digits at batch 1, 64-100-10", *fits(len(X), max_iter=1, batch_size=1))
    if clnn.get_device().fp64:
        yield _row("20 epochs of digits in float64", *fits(len(X), "float64", max_iter=20))
    ours, theirs = (k.BernoulliRBM(100, n_iter=1).fit(X) for k in (clnn, neural_network))
    ours.components_[:], ours.intercept_hidden_[:] = theirs.components_, theirs.intercept_hidden_
    calls = partial(ours.transform, X[:1]), "scikit-learn", partial(theirs.transform, X[:1])
    yield _row("An RBM's `transform` of one row, 64-100", *calls)
    steps = {
        "clnn": partial(ours.partial_fit, X[:10]),
        "scikit-learn": partial(theirs.partial_fit, X[:10]),
    }
    yield speed_ratio("An RBM's `partial_fit` on 10 rows, 64-100", in_turn(steps, 5), None, 1)


def first_call() -> Iterator[Row]:
    """With bytecode and the kernels' caches filled. `compiling` has what an empty one adds.

    PoCL's cache is one of its own: each start checks all of it, and the tests leave a huge one.
    """
    seconds: dict[str, list[float]] = {"clnn": [], "scikit-learn": []}
    with tempfile.TemporaryDirectory() as cache:
        environment = {"PYTHONDONTWRITEBYTECODE": "", "POCL_CACHE_DIR": cache}
        for _ in range(8):
            for name, times in seconds.items():
                times.append(in_child(__name__, [name], environment))
    timings = {name: Timing(times[1:]) for name, times in seconds.items()}
    work = "A new process: 20 epochs of digits, with what scikit-learn has not imported"
    yield speed_ratio(work, timings, 1, 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, y = load_digits(return_X_y=True)
    start = time.perf_counter()
    kind = clnn.MLPClassifier if sys.argv[1] == "clnn" else neural_network.MLPClassifier
    kind(max_iter=20, random_state=0).fit(X / 16, y).predict(X)
    print(json.dumps(time.perf_counter() - start))
