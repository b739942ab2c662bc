"""A regressor's `loss`, and what follows from it: its head, and how its targets are scaled."""

from numbers import Real
from typing import Any

import numpy as np

from clnn.errors import InputError, warn
from clnn.models.parameters import POSITIVE
from clnn.models.preprocessing.scaling import Scaler, fit_scaler
from clnn.network.losses import ROBUST
from clnn.sklearn_private import Interval, StrOptions

CONSTRAINTS: dict[str, list[Any]] = {
    "loss": [StrOptions({"squared_error", "poisson", *ROBUST})],
    "quantile": [Interval(Real, 0, 1, closed="neither")],
    "huber_delta": [POSITIVE],
}
_QUARTILES_APART = 1.349  # standard deviations, in a normal distribution


def loss_parameter(model: Any) -> float:
    """Return the one of the model's parameters that its loss reads, or 0."""
    return float({"quantile": model.quantile, "huber": model.huber_delta}.get(model.loss, 0))


def warn_if_unused(model: Any) -> None:
    """Warn of a quantile that the loss passes over, since the model would learn the mean."""
    if model.quantile != 0.5 and model.loss != "quantile":
        warn(f"quantile={model.quantile} has no effect without loss='quantile'.")


def require_counts(model: Any, targets: np.ndarray) -> None:
    if model.loss == "poisson" and (targets < 0).any():
        raise InputError(f"loss='poisson' needs y >= 0; the least is {targets.min()}.")


def standard_scaler(model: Any, targets: np.ndarray) -> Scaler:
    """Bring the targets to a spread near 1, around the best constant answer.

    For a robust loss it goes by quantiles, since one outlier can set a standard deviation.
    """
    if model.loss not in ROBUST:
        return fit_scaler("standard", targets)
    level, values = model.quantile if model.loss == "quantile" else 0.5, targets.astype(np.float64)
    low, median, high, best = np.quantile(values, [0.25, 0.5, 0.75, level], axis=0)
    spread = np.maximum((high - low) / _QUARTILES_APART, np.abs(best - median))
    spread = np.where(spread > 0, spread, np.abs(values - median).mean(axis=0))
    return Scaler(best, np.where(spread > 0, spread, 1))
