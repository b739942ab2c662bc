"""The last step of a fit for a quantile or the median: set the output biases to their best values.

The slope of these losses does not shrink near the minimum, so at a constant rate the outputs never
settle. The share of the targets below them would depend on the batch that happened to come last.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.network.losses import quantile_of
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import joined
from clnn.runtime.samples import Samples
from clnn.runtime.strided import Strided


def can_refit(model: Any) -> bool:
    """Tell whether the best output biases are a quantile of the model's errors."""
    return model.loss in ("quantile", "absolute_error") and model.out_activation_ == "identity"


def refit(model: Any, samples: Samples, ranks: RankGroup) -> None:
    """Give a fitted model the output biases that minimise its loss on these encoded samples."""
    own, _ = samples.own()
    if own.rows is not None:
        own = replace(own, x=own.x.read() if isinstance(own.x, Strided) else own.x).taken(own.rows)
    errors = np.asarray(own.y)
    if len(errors):  # a rank may have no rows
        errors = errors - model._many_outputs(own.x, choices=False)
    errors, weights = (joined(ranks.gather(array)) for array in (errors, own.weights))
    model.intercepts_[-1] += quantile_of(model._head, errors, weights)
