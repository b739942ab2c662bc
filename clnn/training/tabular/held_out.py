"""What the rows that its networks have held out say of an ensemble.

Its probabilities are calibrated on them, its intervals come from their errors, and a column's
importance is what shuffling it there costs.

One network is more often wrong than the mean of all, and more sure of itself. So rows are held out
by pairs of networks, and the step from one to two is carried on, in proportion to 1 / networks.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from clnn.network.intervals import LEVELS, Errors
from clnn.network.tensors import Tensors

_SCALES = 0.05, 1.25  # the least and the most by which the logits are multiplied
_SCALE_SPREAD, _BIAS_SPREAD = 1.0, 1.0  # of the priors on the scale's logarithm and the biases
_FEWEST_OF_A_CLASS = 5  # with fewer held-out rows of any class, the biases stay
_TINY = 1e-300
_MOST_BINS, _ROWS_A_BIN = 8, 250
_SHUFFLED_CELLS = 2**22  # inputs that are predicted at a time


def calibration(
    pairs: np.ndarray, truth: np.ndarray, weights: np.ndarray, is_exclusive: bool, members: int
) -> Callable[[Tensors], Tensors]:
    """Fit a scale, and a bias for each output. Return what puts them into a network.

    `pairs` are logits as (2, rows, outputs), and `truth` has a 0 or 1 for each output.
    """
    has_biases = min(truth.sum(axis=0).min(), (1 - truth).sum(axis=0).min()) >= _FEWEST_OF_A_CLASS
    weights, centre = (weights / weights.mean())[:, None], pairs.mean(axis=(0, 1))
    spreads = np.array([_SCALE_SPREAD, *[_BIAS_SPREAD] * truth.shape[1]])

    def cost(moves: np.ndarray, together: bool) -> tuple[float, np.ndarray]:
        """Give the log loss, of each network or of their mean, with the priors' part."""
        z = (scaled := np.exp(moves[0]) * (pairs - centre)) + (centre + moves[1:])
        if is_exclusive:
            chances = softmax(z, axis=2)
            right = np.sum(chances * truth, axis=2, keepdims=True) + _TINY
        else:
            chances, right = expit(z), expit(z * (2 * truth - 1)) + _TINY
        judged = right.mean(axis=0) if together else right
        slopes = (chances - truth) * (weights * right / judged / 2)
        gradient = np.hstack([np.sum(slopes * scaled), slopes.sum(axis=(0, 1))])
        loss = -np.sum(np.log(judged) * weights) / (1 if together else 2)
        return loss + np.sum((moves / spreads) ** 2) / 2, gradient + moves / spreads**2

    def best(start: np.ndarray, scales: Any, together: bool) -> Any:
        bounds = [scales, *[(None, None) if has_biases else (0, 0)] * truth.shape[1]]
        return minimize(cost, start, together, jac=True, bounds=bounds, options={"maxiter": 12}).x

    one = best(0 * spreads, np.log(_SCALES), False)
    two = best(one, np.log(_SCALES), True)
    scale = np.clip(np.exp(one[0] + (two[0] - one[0]) * 2 * (1 - 1 / members)), *_SCALES)
    # Fitted to each network, the biases make the mean probabilities the classes' shares.
    biases = best(two, np.log([scale, scale]), False)[1:] + (1 - scale) * centre

    def calibrated(tensors: Tensors) -> Tensors:
        last = {name: array * scale for name, array in tensors[-1].items()}
        return [*tensors[:-1], last | {"biases": last["biases"] + biases}]

    return calibrated


def errors_of(pairs: np.ndarray, truth: np.ndarray, members: int) -> Errors:
    """Measure a regressor's errors. `pairs` are its outputs, as (2, rows, outputs)."""
    predicted, bins = pairs.mean(axis=0), np.clip(len(truth) // _ROWS_A_BIN, 1, _MOST_BINS)
    # Medians, since a few outliers can be most of a mean.
    own, whole = (np.median((predicted - a) ** 2, axis=0) + _TINY for a in (pairs[0], truth))
    errors = (truth - predicted) * np.sqrt(np.maximum(1 - (1 - 2 / members) * own / whole, 0.25))
    edges = np.quantile(predicted, np.arange(1, bins) / bins, axis=0).T
    quantiles = [
        [_quantiles(own[places == n], own) for n in range(bins)]
        for own, places in zip(errors.T, map(np.searchsorted, edges, predicted.T), strict=True)
    ]
    return Errors(edges, np.array(quantiles))


def _quantiles(errors: np.ndarray, everywhere: np.ndarray) -> np.ndarray:
    """Weibull's rule gives a new error the right chance to fall between two of them."""
    is_enough = 2 * len(errors) >= _ROWS_A_BIN
    return np.quantile(errors if is_enough else everywhere, LEVELS, method="weibull")


def shuffling_costs(
    x: np.ndarray, columns: Sequence[np.ndarray], losses: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Say by how much the loss rises when each row takes a column from the row before it.

    The rows are in a random order, and each of the `columns` is a mask. `losses` takes copies of
    `x` that are stacked, and gives a sum for each.
    """
    masks, step = np.array([np.zeros(x.shape[1], bool), *columns]), _SHUFFLED_CELLS // x.size + 1
    parts = (masks[first : first + step, None] for first in range(0, len(masks), step))
    sums = np.hstack([losses(np.where(part, np.roll(x, 1, axis=0), x)) for part in parts])
    return np.asarray(sums[1:] - sums[0])
