"""Gradient descent on a logistic network, in each of the ways that the papers compare.

Each method takes a `Problem` and a number of epochs, and returns how far the weights have moved.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

import clnn
from experiments.baselines.compiled import function


@dataclass(frozen=True)
class Problem:
    """All float32. `start` has each layer's (fan_in, fan_out) weights by row, then its biases."""

    sizes: tuple[int, ...]
    X: np.ndarray
    Y: np.ndarray
    start: np.ndarray
    rate: float

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray, hidden: tuple[int, ...], rate: float) -> "Problem":
        """With weights large enough for a gradient to reach the first of many layers."""
        sizes, random = (X.shape[1], *hidden, Y.shape[1]), np.random.default_rng(0)
        layers = [random.uniform(-4, 4, (a + 1) * b) / np.sqrt(a) for a, b in pairwise(sizes)]
        X, Y, start = (np.ascontiguousarray(a, "f") for a in (X, Y, np.concatenate(layers)))
        return cls(sizes, X, Y, start, rate)

    @property
    def network(self) -> tuple[np.ndarray, int]:
        return np.array(self.sizes, np.int64), len(self.sizes) - 1

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        ends = np.cumsum([(a + 1) * b for a, b in pairwise(self.sizes)])
        parts = zip(np.split(flat, ends[:-1]), self.sizes[1:], strict=True)
        return [(part[:-width].reshape(-1, width), part[-width:]) for part, width in parts]


def online(problem: Problem, epochs: int, best: bool = False) -> np.ndarray:
    """C, with a step after each sample."""
    weights, samples = problem.start.copy(), (problem.X, problem.Y, len(problem.X))
    train = function("backprop", "online_epochs", best)
    train(*problem.network, weights, *samples, problem.rate, epochs)
    return weights - problem.start


def batch_by_blocks(problem: Problem, epochs: int) -> np.ndarray:
    """The best plain C for a step after all samples."""
    weights, samples = problem.start.copy(), (problem.X, problem.Y, len(problem.X))
    train = function("backprop", "batch_epochs_by_blocks", best=True)
    train(*problem.network, weights, *samples, problem.rate, epochs)
    return weights - problem.start


def batch(problem: Problem, epochs: int, threads: int = 1, maps: bool = False) -> np.ndarray:
    """C, with a step after all samples. Threads add their gradients, or with `maps` emit them."""
    weights, samples = problem.start.copy(), (problem.X, problem.Y, len(problem.X))
    train = function("backprop", "batch_epochs")
    train(*problem.network, weights, *samples, problem.rate, epochs, threads, maps)
    return weights - problem.start


def by_products(
    problem: Problem, epochs: int, matmul: Any = np.matmul, batch_size: int | None = None
) -> np.ndarray:
    """NumPy on the host, around matrix products by `matmul`. By default a batch is all samples."""
    flat, size = problem.start.copy(), batch_size or len(problem.X)
    layers = problem.layers(flat)
    for first in [*range(0, len(problem.X), size)] * epochs:
        outputs, Y = [problem.X[first : first + size]], problem.Y[first : first + size]
        for weights, biases in layers:
            sums = matmul(outputs[-1], weights)
            sums += biases
            outputs.append(expit(sums, out=sums))
        delta = (outputs[-1] - Y) * np.float32(problem.rate / len(Y))
        for weights, biases in reversed(layers):
            output = outputs.pop()
            delta *= output * (1 - output)
            # For one sample this is no sum, and Rao and Ramana leave it to the host.
            step = outputs[-1].T * delta if size == 1 else matmul(outputs[-1].T, delta)
            biases -= np.ones(len(delta), np.float32) @ delta  # far quicker than sum(axis=0)
            delta = matmul(delta, weights.T) if len(outputs) > 1 else None
            weights -= step
    return flat - problem.start


def on_device(problem: Problem, epochs: int, **options: Any) -> np.ndarray:
    """The toolkit's whole fit, copies included. `options` name a device, variant or batch size."""
    model = clnn.MLPRegressor(
        hidden_layer_sizes=problem.sizes[1:-1],
        activation="logistic",
        output_activation="logistic",
        solver="sgd",
        momentum=0,
        alpha=0,
        shuffle=False,
        learning_rate_init=problem.rate,
        max_iter=epochs,
        n_iter_no_change=np.inf,
        initial_weights=problem.layers(problem.start),
        **dict[str, Any](batch_size=len(problem.X)) | options,
    ).fit(problem.X, problem.Y.squeeze(1) if problem.sizes[-1] == 1 else problem.Y)
    layers = zip(model.coefs_, model.intercepts_, strict=True)
    return np.concatenate([array.ravel() for layer in layers for array in layer]) - problem.start
