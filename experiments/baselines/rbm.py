"""Restricted Boltzmann machines in C, around matrix products, and in PyTorch."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit

import clnn
from experiments.baselines.compiled import function
from experiments.peers import import_torch, torch_device

_RATE = 0.1


@dataclass(frozen=True)
class Stack:
    """Square machines that learn `X` row by row, from the toolkit's own weights and seeds.

    Each method takes it and a number of epochs, and returns how far the weights have moved.
    """

    X: np.ndarray
    start: np.ndarray  # layer, visible unit, hidden unit
    seeds: list[int]

    @classmethod
    def of(cls, X: np.ndarray, depth: int, device: Any) -> "Stack":
        rbms = _fitted(X, depth, 0, device)
        return cls(X, np.array([rbm.components_.T for rbm in rbms]), [rbm._seed for rbm in rbms])


def _fitted(X: np.ndarray, depth: int, epochs: int, device: Any) -> list[Any]:
    options = {"learning_rate": _RATE, "random_state": 0, "device": device}
    options |= {"batch_size": 1, "shuffle": False}
    return list(clnn.RBMStack([X.shape[1]] * depth, n_iter=epochs, **options).fit(X).rbms_)


def on_device(stack: Stack, epochs: int, device: Any) -> np.ndarray:
    rbms = _fitted(stack.X, len(stack.start), epochs, device)
    return np.array([rbm.components_.T for rbm in rbms]) - stack.start


def in_c(stack: Stack, epochs: int, best: bool = False) -> np.ndarray:
    layers, x, train = stack.start.copy(), stack.X, function("rbm", "train", best)
    for weights, seed in zip(layers, stack.seeds, strict=True):
        (hidden, visible), below = np.zeros((2, x.shape[1]), np.float32), x
        train(weights, hidden, visible, below, x := np.empty_like(x), *x.shape, _RATE, epochs, seed)
    return layers - stack.start


def by_products(stack: Stack, epochs: int, matmul: Any) -> np.ndarray:
    """The host does all but the products."""
    layers, x, sample = stack.start.copy(), stack.X, function("rbm", "sample")
    for weights, seed in zip(layers, stack.seeds, strict=True):
        hidden, visible = np.zeros((2, width := x.shape[1]), np.float32)
        for epoch, (number, row) in product(range(epochs), enumerate(x)):
            h = expit(matmul(row, weights) + hidden)
            sample(g := h.copy(), number, width, seed, 2 * epoch)
            sample(v := expit(matmul(weights, g) + visible), number, width, seed, 2 * epoch + 1)
            g = expit(matmul(v, weights) + hidden)
            weights += _RATE * (np.outer(row, h) - np.outer(v, g))
            hidden += _RATE * (h - g)
            visible += _RATE * (row - v)
        x = expit(matmul(x, weights) + hidden)
    return layers - stack.start


def torch_epoch(X: np.ndarray, units: int, batch: int, rate: float = _RATE) -> np.ndarray:
    """One epoch of persistent contrastive divergence, in place where it can be. Returns weights."""
    torch, place = import_torch(), torch_device()
    with torch.inference_mode():
        weights = torch.randn(X.shape[1], units, device=place) * 0.01
        hidden, visible, chain = map(weights.new_zeros, (units, X.shape[1], (batch, units)))
        for data in torch.as_tensor(X, device=place).split(batch):
            chances = torch.addmm(visible, chain, weights.T).sigmoid_()
            model = torch.rand_like(chances).lt_(chances)  # quicker than torch.bernoulli
            both = torch.cat([data, model])
            up = torch.addmm(hidden, both, weights).sigmoid_()
            chain = torch.rand_like(chain).lt_(up[len(data) :])
            up[: len(data)] *= rate / len(data)
            up[len(data) :] *= -rate / batch
            weights.addmm_(both.T, up)
            hidden += up.sum(0)
            visible += rate * (data.mean(0) - model.mean(0))
    return weights.cpu().numpy()
