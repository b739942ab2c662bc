"""Restricted Boltzmann machines in float64 NumPy. A machine is (components, hidden, visible)."""

import itertools

import numpy as np
from scipy.special import expit, logsumexp

from tests.reference.mlp import uniform


class Draws:
    """The kernels' draws for one pass. `closest` is the nearest that one came to its threshold."""

    def __init__(self, seed, used=0):
        self.seed, self.used, self.first, self.closest = seed, used, 0, np.inf

    def _uniform(self, draw, shape, counters):
        key = (self.seed + (self.used + draw) * 0x9E3779B9) % 2**32
        return uniform(key, self.first + np.arange(shape[0])[:, None], counters)

    def coins(self, draw, chances):
        numbers = self._uniform(draw, chances.shape, np.arange(chances.shape[1]))
        self.closest = min(self.closest, np.abs(numbers - chances).min())
        return (numbers < chances).astype(float)

    def noise(self, draw, shape):
        one, other = (self._uniform(draw, shape, 2 * np.arange(shape[1]) + i) for i in (0, 1))
        return np.sqrt(-2 * np.log(1 - one)) * np.cos(2 * np.pi * other)


def up(machine, v):
    return expit(v @ machine[0].T + machine[1])


def down(machine, h, gaussian=False):
    z = h @ machine[0] + machine[2]
    return z if gaussian else expit(z)


def _sample_down(machine, h, gaussian, draws, draw):
    mean = down(machine, h, gaussian)
    return mean + draws.noise(draw, mean.shape) if gaussian else draws.coins(draw, mean)


def gibbs(machine, v, steps, gaussian, draws):
    for step in range(steps):
        h = draws.coins(2 * step, up(machine, v))
        v = _sample_down(machine, h, gaussian, draws, 2 * step + 1)
    return v


def epoch(machine, velocity, chain, X, rule, gaussian, draws):
    """Returns the machine, its velocity and the persistent chains after one pass over X."""
    for draws.first in range(0, len(X), rule.batch):
        data = X[draws.first :][: rule.batch]
        if rule.persistent:
            model = _sample_down(machine, chain, gaussian, draws, 1)
            for step in range(1, rule.steps):
                h = draws.coins(2 * step, up(machine, model))
                model = _sample_down(machine, h, gaussian, draws, 2 * step + 1)
            chain = draws.coins(0, up(machine, model))
        else:
            model = gibbs(machine, data, rule.steps, gaussian, draws)
        means = [
            (up(machine, v).T @ v / len(v), up(machine, v).mean(0), v.mean(0))
            for v in (data, model)
        ]
        share = len(data) / min(rule.batch, len(X))
        gradient = [share * (a - b) for a, b in zip(*means, strict=True)]
        gradient[0] -= rule.decay * machine[0]
        velocity = [
            rule.momentum * v + rule.rate * g for v, g in zip(velocity, gradient, strict=True)
        ]
        machine = [w + v for w, v in zip(machine, velocity, strict=True)]
    draws.used += 2 * rule.steps
    return machine, velocity, chain


def free_energy(machine, v, gaussian=False):
    own = ((v - machine[2]) ** 2).sum(1) / 2 if gaussian else -v @ machine[2]
    return own - np.logaddexp(0, v @ machine[0].T + machine[1]).sum(1)


def states(units):
    return np.array(list(itertools.product((0.0, 1.0), repeat=units)))


def log_likelihood(machine, v, gaussian=False):
    """Exact, from every state of the hidden units."""
    components, hidden, visible = machine
    h = states(len(hidden))
    z = h @ components + visible
    summed = (z**2 - visible**2 + np.log(2 * np.pi)) / 2 if gaussian else np.logaddexp(0, z)
    return -free_energy(machine, v, gaussian) - logsumexp(h @ hidden + summed.sum(1))
