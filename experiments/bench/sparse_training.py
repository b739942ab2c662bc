"""Learning at sparse cost: text beside scikit-learn, and sparse weights beside dense ones."""

import json
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import neural_network

import clnn
from experiments import data
from experiments.baselines import sparse_training as peers
from experiments.bench.row import Row, speed_ratio
from experiments.child import in_child, peak_bytes
from experiments.harness.timing import duration, in_turn

_HIDDEN, _BATCH = (1024, 1024), 128


def _fit(model: Any, X: Any, y: np.ndarray, rows: int | None = None) -> None:
    model.fit(*((X[:rows], y[:rows]) if rows else (X, y)))


def _fits_in_turn(calls: dict[str, Any], few: int) -> Any:
    """Each call takes a number of rows, and warms up on a `few`."""
    return in_turn(calls, 3, warm_ups={name: partial(call, few) for name, call in calls.items()})


def text() -> Iterator[Row]:
    (X, y), (X_test, y_test) = data.newsgroups()
    ours, theirs = (k.MLPClassifier(max_iter=3, random_state=0) for k in (clnn, neural_network))
    fits = {"clnn": partial(_fit, ours, X, y), "scikit-learn": partial(_fit, theirs, X, y)}
    timings = _fits_in_turn(fits, 400)
    np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-4)
    yield speed_ratio("20 Newsgroups TF-IDF, 130107-100-20, 3 epochs", timings, 10, 25)
    np.testing.assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(X_test), atol=1e-4)
    for name, rows, bars in (
        ("its test set", X_test, (2, 4)),
        ("one row of it", X_test[:1], (1, 5)),
    ):
        calls = {"clnn": partial(ours.predict, rows), "scikit-learn": partial(theirs.predict, rows)}
        yield speed_ratio(f"Predicting {name}", in_turn(calls, 5), *bars)
    lazy = clnn.MLPClassifier(max_iter=3, random_state=0, lazy_updates=True)
    fits = {
        "clnn": partial(_fit, lazy, X, y),
        "PyTorch": partial(peers.embedding_bag, X, y, 100, 3),
    }
    timings = _fits_in_turn(fits, 400)
    scores = (model.score(X_test, y_test) for model in (lazy, ours))
    note = "test accuracy {:.1%}, and {:.1%} if not lazy".format(*scores)
    yield speed_ratio("The same fit with lazy updates, beside EmbeddingBag", timings, None, 3, note)


def _network(**options: Any) -> Any:
    return clnn.MLPClassifier(_HIDDEN, batch_size=_BATCH, random_state=0, **options)


def densities() -> Iterator[Row]:
    X, y = data.fashion_mnist("train")
    shares = {f"{share:.0%}": share for share in (0.01, 0.05, 0.1)}
    fits = {
        name: partial(_fit, _network(max_iter=1, density=share), X, y)
        for name, share in shares.items()
    }
    fits["clnn's dense"] = partial(_fit, _network(max_iter=1), X, y)
    fits["masked PyTorch"] = partial(peers.masked, X, y, _HIDDEN, _BATCH, 0.05)
    timings = _fits_in_turn(fits, 3000)
    for name in shares:
        work = f"Fashion-MNIST, 784-1024-1024-10 at {name}, batch 128, an epoch"
        own = {"clnn": timings[name], "clnn's dense": timings["clnn's dense"]}
        yield speed_ratio(work, own, *((4, 8) if name == "5%" else (None, None)))
    own = {"clnn": timings["5%"], "masked PyTorch": timings["masked PyTorch"]}
    yield speed_ratio("The same at 5%, beside masked PyTorch", own, None, None)


def rewiring() -> Iterator[Row]:
    train, test = data.fashion_mnist("train"), data.fashion_mnist("t10k")
    for name, options, bar in (
        ("48 connections and SET", {"connections": 48, "rewire": "set"}, 0.88),
        ("48 connections and RigL", {"connections": 48, "rewire": "rigl"}, 0.88),
        ("48 fixed connections", {"connections": 48}, None),
        ("dense layers", {}, None),
    ):
        start = time.perf_counter()
        model = _network(max_iter=20, **options).fit(*train)
        detail = f"trained in {duration(time.perf_counter() - start)}"
        work = f"Fashion-MNIST, 784-1024-1024-10 with {name}, 20 epochs: test accuracy"
        yield Row(work, model.score(*test), "{:.1%}", bar, detail=detail)


def huge() -> Iterator[Row]:
    data.fashion_mnist("t10k")  # so that its absence is reported here
    peak, seconds, accuracy = in_child(__name__, [])
    detail = f"2 epochs on 5000 rows with SET in {duration(seconds)}; accuracy {accuracy:.1%}"
    work = "784-100000-100000-10 with 32 connections: peak memory"
    yield Row(work, peak / 2**30, "{:.2f} GiB", 4, None, True, detail)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, y = data.fashion_mnist("t10k")
    model = clnn.MLPClassifier((100000, 100000), connections=32, rewire="set", batch_size=128)
    start = time.perf_counter()
    model.set_params(max_iter=2, random_state=0).fit(X[:5000], y[:5000])
    seconds, accuracy = time.perf_counter() - start, model.score(X[5000:7000], y[5000:7000])
    print(json.dumps([peak_bytes(), seconds, accuracy]))
