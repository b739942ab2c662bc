"""Everyday calls of a network: a default fit, a few rows to predict, small batches."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, load_wine
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import clnn
from experiments import data
from experiments.baselines import backprop, swarm
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn
from experiments.peers import onnx_predictor


def _twins(hidden: tuple[int, ...]) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Return clnn's and scikit-learn's model after one epoch, and 10782 rows of digits."""
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    kinds = clnn.MLPClassifier, neural_network.MLPClassifier
    ours, theirs = (kind(hidden, "tanh", max_iter=1, random_state=0).fit(X, y) for kind in kinds)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    return ours, theirs, np.tile(X, (6, 1)), np.tile(y, 6)


def _compared(ours: Callable[..., Any], peer: str, theirs: Callable[..., Any], *given: Any) -> Any:
    return in_turn({"clnn": partial(ours, *given), peer: partial(theirs, *given)}, 5, 0.1)


def _everyday_sets() -> Iterator[tuple[Any, ...]]:
    for load in (load_iris, load_wine, load_breast_cancer, load_digits):
        yield load.__name__.removeprefix("load_"), "MLPClassifier", *load(return_X_y=True)
    X, y = load_diabetes(return_X_y=True)
    yield "diabetes", "MLPRegressor", X, scale(y)
    for name in ("spambase", "letter"):
        table = data.table(name)
        yield (
            name,
            "MLPClassifier",
            table.iloc[:, :-1].to_numpy(float),
            table.iloc[:, -1].to_numpy(str),
        )


def _fit(model: Any, X: np.ndarray, y: np.ndarray, threads: int | None = None) -> None:
    with threadpool_limits(threads, "blas") if threads else nullcontext():
        model.fit(X, y)


def fits() -> Iterator[Row]:
    """The default model on standardised float64 data, for the same 50 epochs."""
    options = {"max_iter": 50, "n_iter_no_change": 50, "random_state": 0}
    for name, kind, X, y in _everyday_sets():
        ours, theirs, X = (
            getattr(clnn, kind)(**options),
            getattr(neural_network, kind)(**options),
            scale(X),
        )
        calls = {
            "clnn": partial(_fit, ours, X, y),
            "scikit-learn": partial(_fit, theirs, X, y),
            "scikit-learn, 1 thread": partial(_fit, theirs, X, y, 1),
        }
        timings = in_turn(calls, 3)
        np.testing.assert_allclose(ours.loss_, theirs.loss_, rtol=0.05)
        yield speed_ratio(f"A default fit of {name}, {X.shape[0]} × {X.shape[1]}", timings, 1, None)


def iris() -> Iterator[Row]:
    """Nothing is set but the seed, and the data is as it is loaded."""
    X, y = load_iris(return_X_y=True)
    ours, theirs = (own.MLPClassifier(random_state=0) for own in (clnn, neural_network))
    timings = _compared(ours.fit, "scikit-learn", theirs.fit, X, y)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-3)
    yield speed_ratio(f"All {ours.n_iter_} epochs of a default fit of iris", timings, 6, 15)


def prediction() -> Iterator[Row]:
    for hidden in ((100,), (1024, 1024)):
        ours, theirs, X, _ = _twins(hidden)
        sizes = "-".join(map(str, (64, *hidden, 10)))
        for rows in (1, 10, 100, 1000, 10000):
            timings = _compared(ours.predict, "scikit-learn", theirs.predict, X[:rows])
            bars = (5, None) if (hidden, rows) == ((100,), 1) else (1.2, 2)
            count = "one row" if rows == 1 else f"{rows} rows"
            yield speed_ratio(f"Predicting {count}, {sizes}", timings, *bars)
    ours, theirs, X, _ = _twins((100,))
    runtime = onnx_predictor(theirs, X)
    np.testing.assert_array_equal(runtime(X[:100]), theirs.predict(X[:100]))
    timings = _compared(ours.predict, "ONNX Runtime", runtime, X[:1])
    yield speed_ratio("One row through 64-100-10, beside ONNX Runtime", timings, 0.5, 1)


def partial_fit() -> Iterator[Row]:
    ours, theirs, X, y = _twins((100,))
    timings = _compared(ours.partial_fit, "scikit-learn", theirs.partial_fit, X[:32], y[:32])
    yield speed_ratio("`partial_fit` on 32 rows, 64-100-10", timings, 5, 15)
    ours, theirs = (own.BernoulliRBM(32, random_state=0) for own in (clnn, neural_network))
    timings = _compared(ours.partial_fit, "scikit-learn", theirs.partial_fit, X[:10])
    yield speed_ratio("An RBM's `partial_fit` on 10 rows, 64 × 32", timings, 2, 5)


def online() -> Iterator[Row]:
    """Whole fits of one epoch, with enough samples for the C program to take over 20 ms."""
    for units, samples in ((10, 50000), (50, 12000), (150, 2500), (400, 500), (1800, 100)):
        X, Y, _ = swarm.problem((9, 1), samples)
        problem = backprop.Problem.of(X, Y, (units,) * 3, rate=min(0.1, 4 / units))
        calls = {
            "clnn": partial(backprop.on_device, problem, 1, batch_size=1),
            "best plain C": partial(backprop.online, problem, 1, best=True),
            "sequential C": partial(backprop.online, problem, 1),
        }
        ours, theirs, _ = (call() for call in calls.values())
        assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)
        work = f"Online backprop, 9-{units}-{units}-{units}-1, {samples} samples"
        yield speed_ratio(work, in_turn(calls, 5), *((1.5, 3) if units >= 50 else (None, 1)))
