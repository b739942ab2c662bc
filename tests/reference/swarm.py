"""Swarm fitness and a particle swarm in plain float64 NumPy."""

from itertools import pairwise

import numpy as np
from scipy.special import log_expit, log_softmax, softmax

from tests.reference.mlp import ACTIVATIONS, uniform


def length(sizes):
    return sum((a + 1) * b for a, b in pairwise(sizes))


def fitness(
    sizes,
    X,
    Y,
    positions,
    activation="logistic",
    output_activation="logistic",
    loss="squared_error",
    sample_weight=None,
):
    result = []
    for position in np.asarray(positions, float):
        a = np.asarray(X, float)
        for fan_in, fan_out in pairwise(sizes):
            weights, biases, position = np.split(position, np.cumsum([fan_in * fan_out, fan_out]))
            z = a @ weights.reshape(fan_in, fan_out) + biases
            a = ACTIVATIONS[activation][0](z)
        exclusive = output_activation == "softmax"
        if loss == "squared_error":
            out = softmax(z, 1) if exclusive else ACTIVATIONS[output_activation][0](z)
            losses = ((out - Y) ** 2).mean(1)
        elif exclusive:
            losses = -(Y * log_softmax(z, 1)).sum(1)
        else:
            losses = -(Y * log_expit(z) + (1 - Y) * log_expit(-z)).sum(1)
        result.append(np.average(losses, weights=sample_weight))
    return np.array(result)


def iterate(model, objective, swarm, seed, step, low, high):
    """The positions, velocities and bests one iteration on, under the parameters of `model`."""
    positions, velocities, bests = swarm
    best_fitness, count = objective(bests), len(bests)
    guides = [best_fitness.argmin()] * count
    if model.neighborhood == "ring":
        circles = ([p, (p - 1) % count, (p + 1) % count] for p in range(count))
        guides = [min(circle, key=best_fitness.__getitem__) for circle in circles]
    numbers = np.arange(positions.size).reshape(positions.shape)
    own, social = (uniform(seed, np.array([2 * step + k]), numbers) for k in (2, 3))
    velocities = (
        model.inertia * velocities
        + model.cognitive * own * (bests - positions)
        + model.social * social * (bests[guides] - positions)
    ).clip(-model.velocity_limit, model.velocity_limit)
    free = positions + velocities
    positions = free.clip(low, high)
    better = objective(positions) < best_fitness
    return np.array(
        [positions, velocities * (positions == free), np.where(better[:, None], positions, bests)]
    )
