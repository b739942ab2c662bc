"""The last step of a fit for a quantile or the median: set the output biases to their best values.

The slope of these losses does not shrink near the minimum, so at a constant rate the outputs never
settle. The share of the targets below them would depend on the batch that happened to come last.
"""

from dataclasses import replace

import numpy as np

from clnn.errors import InputError
from clnn.network.fitted import FittedNetwork
from clnn.network.losses import quantile_of
from clnn.parallel.rows import joined
from clnn.runtime.samples import Samples
from clnn.runtime.strided import on_host
from clnn.training.gradient_descent import GradientDescent
from clnn.training.solver import Problem, divergence


def needs_refit(problem: Problem) -> bool:
    """Tell whether the solver takes steps that never settle, and a quantile of the errors cures it.

    The epoch that a scorer has chosen is kept as it was scored.
    """
    head = problem.network.head
    is_quantile = head.loss in ("quantile", "absolute_error") and head.output == "identity"
    return is_quantile and isinstance(problem.solver, GradientDescent) and not problem.score_weights


def refit(fitted: FittedNetwork, problem: Problem, epochs: int) -> None:
    """Move a fitted network's output biases to the least training loss.

    They go only as far as the validation loss falls too, since the model may be overfitted.
    """

    def best_shift(samples: Samples) -> np.ndarray:
        own, _ = samples.own()
        if own.rows is not None:
            own = replace(own, x=on_host(own.x)).taken(own.rows)
        errors = np.asarray(own.y)
        if len(errors):  # a rank may have no rows
            try:
                errors = errors - fitted.outputs(own.x, problem.solver.device)[0]
            except InputError as overflow:  # no loss has been measured since the last step
                raise divergence(fitted.network.dtype, epochs) from overflow
        errors, weights = (joined(problem.ranks.gather(array)) for array in (errors, own.weights))
        return quantile_of(fitted.network.head, errors, weights)

    shift = best_shift(problem.samples)
    if problem.validation is not None:
        limit = best_shift(problem.validation)
        shift = np.clip(shift, np.minimum(limit, 0), np.maximum(limit, 0))
    fitted.members[0][-1]["biases"] += shift
