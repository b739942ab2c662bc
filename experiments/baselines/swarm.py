"""Swarm fitness of a logistic network in C, in NumPy and in PyTorch."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from experiments.baselines.compiled import function
from experiments.peers import import_torch, torch_device

Objective = Callable[[np.ndarray], np.ndarray]

_CHUNKS = (32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 32768)


def problem(
    sizes: tuple[int, ...], rows: int, particles: int = 64
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return inputs, targets that depend on them, and the particles' positions."""
    random = np.random.default_rng(0)
    X = random.random((rows, sizes[0]), np.float32)
    Y = (X[:, :1] * X[:, 1:2] > X[:, 2:3] ** 2).astype(np.float32)
    weights = sum((a + 1) * b for a, b in pairwise(sizes))
    return X, Y, random.uniform(-1, 1, (particles, weights))


def in_c(sizes: tuple[int, ...], X: np.ndarray, Y: np.ndarray, best: bool = False) -> Objective:
    fitness = function("fitness", "by_blocks" if best else "by_samples", best)

    def objective(positions: np.ndarray) -> np.ndarray:
        errors, single = np.empty(len(positions)), positions.astype(np.float32)
        network = (np.array(sizes, np.int64), len(sizes) - 1, max(sizes))
        fitness(*network, single, *single.shape, X, Y, len(X), errors)
        return errors

    return objective


def _layers(sizes: tuple[int, ...], positions: Any) -> Iterator[tuple[Any, Any]]:
    """Every particle's (fan_in, fan_out) weights and (1, fan_out) biases, layer by layer."""
    start = 0
    for fan_in, fan_out in pairwise(sizes):
        block = positions[:, start : start + (fan_in + 1) * fan_out].reshape(
            -1, fan_in + 1, fan_out
        )
        yield block[:, :-1], block[:, -1:]
        start += (fan_in + 1) * fan_out


def _numpy_outputs(
    sizes: tuple[int, ...], x: np.ndarray, chunk: int, positions: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Give each chunk of samples, and its outputs as (particles, outputs, samples).

    It is float32, batched over particles, and in place where it can be.
    """
    layers = [
        (-w.swapaxes(1, 2), -b.swapaxes(1, 2))
        for w, b in _layers(sizes, positions.astype(np.float32))
    ]
    with np.errstate(over="ignore"):
        for start in range(0, x.shape[1], chunk):
            a = x[:, start : start + chunk]
            for w, b in layers:
                a = w @ a
                a += b
                np.exp(a, out=a)
                a += 1
                np.reciprocal(a, out=a)
            yield slice(start, start + chunk), a


def _numpy(
    sizes: tuple[int, ...], x: np.ndarray, y: np.ndarray, chunk: int, positions: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(positions))
    for samples, a in _numpy_outputs(sizes, x, chunk, positions):
        a -= y[:, samples]
        total += np.einsum("pos,pos->p", a, a)
    return total / y.size


def _numpy_with(
    cost: Objective, sizes: tuple[int, ...], x: np.ndarray, chunk: int, positions: np.ndarray
) -> np.ndarray:
    outputs = np.empty((len(positions), sizes[-1], x.shape[1]), np.float32)
    for samples, a in _numpy_outputs(sizes, x, chunk, positions):
        outputs[..., samples] = a
    return cost(outputs.swapaxes(1, 2))


def _torch(
    sizes: tuple[int, ...], x: Any, y: Any, chunk: int, axis: int, positions: np.ndarray
) -> np.ndarray:
    """`baddbmm` on chunks of samples, which lie along `axis` of `x` and `y`."""
    torch = import_torch()
    with torch.inference_mode():
        layers = [
            [(part.mT if axis else part).contiguous() for part in layer]
            for layer in _layers(sizes, torch.from_numpy(positions).float().to(x.device))
        ]
        total = x.new_zeros(len(positions))
        for inputs, wanted in zip(x.split(chunk, axis), y.split(chunk, axis), strict=True):
            a = inputs.expand(len(positions), -1, -1)
            for w, b in layers:
                a = (torch.baddbmm(b, w, a) if axis else torch.baddbmm(b, a, w)).sigmoid_()
            total += a.sub_(wanted).square_().sum((1, 2))
        return (total / y.numel()).cpu().numpy()


def best_numpy(
    sizes: tuple[int, ...], X: np.ndarray, Y: np.ndarray, positions: np.ndarray
) -> Objective:
    x, y = X.T.copy(), Y.T.copy()
    return _quickest([partial(_numpy, sizes, x, y, chunk) for chunk in _CHUNKS], positions)[1]


def best_numpy_with(
    cost: Objective, sizes: tuple[int, ...], X: np.ndarray, positions: np.ndarray
) -> Objective:
    """Work out the outputs as `best_numpy` does, and give them all to a `cost`."""
    x = X.T.copy()
    return _quickest([partial(_numpy_with, cost, sizes, x, c) for c in _CHUNKS], positions)[1]


def best_torch(
    sizes: tuple[int, ...], X: np.ndarray, Y: np.ndarray, positions: np.ndarray
) -> Objective:
    """At the best of every chunk size, with the samples along either axis."""
    torch, place = import_torch(), torch_device()
    best = []
    for axis in (0, 1):
        x, y = (torch.as_tensor((a.T if axis else a).copy(), device=place) for a in (X, Y))
        best.append(_quickest([partial(_torch, sizes, x, y, c, axis) for c in _CHUNKS], positions))
    return min(best, key=lambda found: found[0])[1]


def _quickest(candidates: list[Objective], positions: np.ndarray) -> tuple[float, Objective]:
    """Go up the chunk sizes until they have become clearly worse."""
    timed: list[tuple[float, Objective]] = []
    for candidate in candidates:
        timed.append(
            (min(timeit.repeat(partial(candidate, positions), number=1, repeat=2)), candidate)
        )
        if timed[-1][0] > 1.6 * min(seconds for seconds, _ in timed):
            break
    return min(timed, key=lambda found: found[0])
