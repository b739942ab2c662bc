"""Restricted Boltzmann machines: speed on MNIST, and a stack as a memory."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

import clnn
from experiments import data, patterns
from experiments.baselines.rbm import torch_epoch
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import Timing, in_turn
from experiments.peers import import_torch

_UNITS = 256


def _pixels() -> np.ndarray:
    return data.mnist_images().reshape(60000, -1) / np.float32(255)


def _epochs(X: np.ndarray, batch: int, **more: Any) -> dict[str, Timing]:
    """Whole fits of one epoch. With small batches, scikit-learn may be quicker on one thread."""
    options: Any = {"batch_size": batch, "n_iter": 1, "random_state": 0}

    def alone(rows: np.ndarray) -> None:
        with threadpool_limits(1):
            BernoulliRBM(_UNITS, **options).fit(rows)

    fits = {
        "clnn": clnn.BernoulliRBM(_UNITS, **options).fit,
        "scikit-learn": BernoulliRBM(_UNITS, **options).fit,
        "scikit-learn on one thread": alone,
        **more,
    }
    calls = {name: partial(fit, X) for name, fit in fits.items()}
    return in_turn(calls, 3, warm_ups={name: partial(fit, X[:2000]) for name, fit in fits.items()})


def speed() -> Iterator[Row]:
    X = _pixels()
    import_torch()
    timings = _epochs(X, 64, PyTorch=partial(torch_epoch, units=_UNITS, batch=64))
    loop = {"clnn": timings["clnn"], "PyTorch": timings.pop("PyTorch")}
    yield speed_ratio("RBM on MNIST, 256 units, batch 64: an epoch", timings, 3, 6)
    yield speed_ratio("The same, beside a PyTorch loop", loop, None, None)
    yield speed_ratio("Batch 10, 10000 rows", _epochs(X[:10000], 10), None, None)
    grey = np.random.default_rng(0).random((10000, 784), np.float32)
    yield speed_ratio("Batch 64, 10000 rows with no zeros", _epochs(grey, 64), None, None)
    kinds = {"clnn": clnn.BernoulliRBM, "scikit-learn": BernoulliRBM}
    models = {name: kind(_UNITS, n_iter=1).fit(X[:2000]) for name, kind in kinds.items()}
    for method in ("transform", "score_samples"):
        calls = {name: partial(getattr(model, method), X) for name, model in models.items()}
        yield speed_ratio(f"RBM {method}, 60000 rows", in_turn(calls, 3), None, None)


def likelihood() -> Iterator[Row]:
    """Both machines are scored by scikit-learn's code. One seed's score varies by some percent."""
    X, means = _pixels(), []
    judge = BernoulliRBM(_UNITS, n_iter=0, random_state=0).fit(X[:1])
    for kind in (clnn.BernoulliRBM, BernoulliRBM):
        scores = []
        for seed in range(3):
            model = kind(_UNITS, batch_size=64, n_iter=3, random_state=seed).fit(X)
            for name in ("components_", "intercept_hidden_", "intercept_visible_"):
                setattr(judge, name, getattr(model, name))
            scores.append(judge.score_samples(X).mean())
        means.append(float(np.mean(scores)))
    ours, theirs = means
    work = "RBM on MNIST: pseudo-likelihood below scikit-learn's"
    detail = f"{ours:.1f} and {theirs:.1f} after 3 epochs, each the mean of 3 seeds"
    yield Row(work, 100 * (ours / theirs - 1), "{:.1f}%", 5, None, True, detail)


def stack() -> Iterator[Row]:
    sizes, right = (90, 80, 70, 60, 50, 40), []
    for seed in range(5):
        stored, damaged = patterns.stored_and_damaged(20, 100, 0.1, 50, seed)
        model = clnn.RBMStack(sizes, random_state=seed).fit(stored)
        restored = model.reconstruct(damaged.reshape(-1, 100)).reshape(damaged.shape)
        right.append(100 * float(np.mean(restored.round() == stored)))
    work = "Six-layer stack, 20 patterns of 100 bits, 10% flipped: bits right"
    detail = f"the worst of 5 seeds; layers of {sizes}, default parameters"
    yield Row(work, min(right), "{:.2f}%", 95, 99, detail=detail)
