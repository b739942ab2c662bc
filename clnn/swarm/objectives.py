"""What a swarm may minimise in place of its network's loss. See swarm/objectives.mako."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.network.description import Network
from clnn.runtime.samples import Samples

NAMES = ("error_rate", "balanced_error_rate", "f1")
_MOST_F1_OUTPUTS = 64  # a work-item keeps two sums for each


@dataclass(frozen=True)
class UserObjective:
    """A caller's `function` of (targets, outputs). `restore` takes both to the caller's units."""

    function: Callable[..., Any]
    takes_class_numbers: bool = False
    restore: Callable[[np.ndarray], np.ndarray] | None = None

    def on(self, samples: Samples) -> Callable[[np.ndarray], np.ndarray]:
        """Return what gives the costs of some particles from their outputs for these samples."""
        rows = slice(None) if samples.rows is None else samples.rows
        restore, targets = self.restore or np.asarray, np.asarray(samples.y)[rows]
        targets = targets[:, 0].astype(int) if self.takes_class_numbers else restore(targets).copy()
        targets.flags.writeable = False
        more = {}
        if samples.weights is not None:
            if not any(
                own.name == "sample_weight" or own.kind is own.VAR_KEYWORD
                for own in inspect.signature(self.function).parameters.values()
            ):
                raise InputError(
                    "The samples or classes have weights, so the objective needs a parameter "
                    "named sample_weight."
                )
            more["sample_weight"] = samples.weights[rows].astype(np.float64) * samples.weight_unit
            more["sample_weight"].flags.writeable = False

        def costs(outputs: np.ndarray) -> np.ndarray:
            found = np.asarray(self.function(targets, restore(outputs), **more))
            if found.shape != outputs.shape[:1] or found.dtype.kind not in "biuf":
                raise InputError(
                    f"The objective must return a number for each particle. For targets of shape "
                    f"{targets.shape} and outputs of shape {outputs.shape} it returned "
                    f"{found.dtype} of shape {found.shape}, not {outputs.shape[:1]}."
                )
            is_sound = np.isfinite(found) & ~np.isnan(outputs.max(axis=(1, 2)))
            return np.where(is_sound, found.astype(np.float64), np.inf)

        return costs


Objective = str | UserObjective | None


def measure_of(objective: Objective) -> str:
    """Name what the kernels work out for it."""
    if isinstance(objective, UserObjective):
        return "outputs"
    return {None: "loss", "f1": "f1"}.get(objective, "errors")


def prepared(objective: Objective, network: Network, samples: Samples) -> Samples:
    """Refuse what the objective cannot measure. A balanced error rate is a weighted one."""
    if objective == "f1":
        if (outputs := network.sizes[-1]) > _MOST_F1_OUTPUTS:
            raise InputError(
                f"objective='f1' takes up to {_MOST_F1_OUTPUTS} classes, not {outputs}. Pass a "
                "function instead."
            )
        if not positives(network, samples).any():
            raise InputError(
                f"objective='f1' needs a sample of the positive class among the {len(samples)} "
                "that it is measured on."
            )
    if objective != "balanced_error_rate":
        return samples
    if (y := np.asarray(samples.y)).shape[1] > 1:
        raise InputError("objective='balanced_error_rate' is not defined for multilabel data.")
    classes, totals = y[:, 0].astype(int), _class_weights(samples, max(2, network.sizes[-1]))
    each = np.zeros_like(totals)
    np.divide(totals.sum() / np.count_nonzero(totals), totals, each, where=totals > 0)
    weights = each[classes] * (1 if samples.weights is None else samples.weights)
    return replace(samples, weights=weights.astype(network.dtype))


def positives(network: Network, samples: Samples) -> np.ndarray:
    """Weigh the samples of each output's class. Of two classes, F1 is the second's alone."""
    if not network.head.labels:
        rows = slice(None) if samples.rows is None else samples.rows
        y = np.asarray(samples.y)[rows].astype(np.float64)
        return y.sum(axis=0) if samples.weights is None else samples.weights[rows] @ y
    totals = _class_weights(samples, network.sizes[-1])
    return totals * [0, 1] if len(totals) == 2 else totals


def _class_weights(samples: Samples, count: int) -> np.ndarray:
    rows = slice(None) if samples.rows is None else samples.rows
    weights = None if samples.weights is None else samples.weights[rows]
    return np.bincount(np.asarray(samples.y)[rows, 0].astype(int), weights, count).astype(float)
