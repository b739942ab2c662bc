"""The last step of a fit for a quantile or the median: set the output biases to their best values.

The slope of these losses does not shrink near the minimum, so at a constant rate the outputs never
settle. The share of the targets below them would depend on the batch that happened to come last.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.network.gradient_descent import GradientDescent
from clnn.network.losses import quantile_of
from clnn.network.solver import Problem, Solver, divergence
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import joined
from clnn.runtime.samples import Samples
from clnn.runtime.strided import on_host


def needs_refit(solver: Solver, problem: Problem) -> bool:
    """Tell whether the solver takes steps that never settle, and a quantile of the errors cures it.

    The epoch that a scorer has chosen is kept as it was scored.
    """
    head = problem.network.head
    is_quantile = head.loss in ("quantile", "absolute_error") and head.output == "identity"
    return is_quantile and isinstance(solver, GradientDescent) and not problem.score_weights


def refit(model: Any, problem: Problem) -> None:
    """Move a fitted model's output biases to the least training loss.

    They go only as far as the validation loss falls too, since the model may be overfitted.
    """
    shift = _best_shift(model, problem.samples, problem.ranks)
    if problem.validation is not None:
        limit = _best_shift(model, problem.validation, problem.ranks)
        shift = np.clip(shift, np.minimum(limit, 0), np.maximum(limit, 0))
    model.intercepts_[-1] += shift


def _best_shift(model: Any, samples: Samples, ranks: RankGroup) -> np.ndarray:
    own, _ = samples.own()
    if own.rows is not None:
        own = replace(own, x=on_host(own.x)).taken(own.rows)
    errors = np.asarray(own.y)
    if len(errors):  # a rank may have no rows
        try:
            errors = errors - model._many_outputs(own.x, choices=False)
        except InputError as overflow:  # no loss has been measured since the last step
            raise divergence(model._dtype, model.n_iter_) from overflow
    errors, weights = (joined(ranks.gather(array)) for array in (errors, own.weights))
    return quantile_of(model._head, errors, weights)
