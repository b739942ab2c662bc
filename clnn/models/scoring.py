"""The parameter `scoring`: what training watches on a validation set, and how that is scored."""

import math
from collections.abc import Callable
from copy import copy
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.metrics import get_scorer, get_scorer_names

from clnn.errors import InputError
from clnn.network.losses import ROBUST
from clnn.parallel.ranks import RankGroup
from clnn.runtime.samples import Samples
from clnn.training.state import Tensors

# The scorers that take the label 1 for the positive class, and what each asks of the model.
_OF_THE_POSITIVE_CLASS = dict.fromkeys(("f1", "jaccard", "precision", "recall"), "predict")
_OF_THE_POSITIVE_CLASS["average_precision"] = "decision_function"


def watched(model: Any, has_own_set: bool, holds_out: bool) -> str:
    """Name the curve that ends a perceptron's training."""
    if not (has_own_set or holds_out):
        return "loss"
    if model.scoring is not None:
        return "validation_loss" if model.scoring == "loss" else "validation_score"
    # R² is best near the mean and accuracy is blind to rare classes, whatever is being learned.
    has_own_aim = model.loss in ROBUST or model.objective is not None
    return "validation_loss" if has_own_set or has_own_aim else "validation_score"


def scorer_of(scoring: Any) -> Callable[..., float] | None:
    """Return the scorer that the parameter names. It is None for the default and for the loss."""
    if scoring is None or scoring == "loss":
        return None
    if isinstance(scoring, str) and scoring not in (names := get_scorer_names()):
        near = "".join(f" Did you mean {name!r}?" for name in get_close_matches(scoring, names, 1))
        raise InputError(
            f"scoring must be 'loss' or one of sklearn.metrics.get_scorer_names(); got "
            f"{scoring!r}.{near}"
        )
    if str(getattr(scoring, "__module__", "")).startswith("sklearn.metrics") and hasattr(
        scoring, "__name__"
    ):
        raise InputError(
            f"scoring takes a scorer, and {scoring.__name__} is a metric. Pass "
            f"sklearn.metrics.make_scorer({scoring.__name__})."
        )
    scorer: Callable[..., float] = get_scorer(scoring)
    return scorer


def score(model: Any, X: Any, y: Any, weights: np.ndarray | None) -> float:
    """Call the model's scorer, and refuse an answer that cannot rank epochs."""
    scorer, name = scorer_of(model.scoring), f"scoring={model.scoring!r}"
    assert scorer
    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    if len(classes) == 2 and 1 not in classes and str(model.scoring) in _OF_THE_POSITIVE_CLASS:
        metric, asks = (
            getattr(metrics, f"{model.scoring}_score"),
            _OF_THE_POSITIVE_CLASS[model.scoring],
        )
        scorer = metrics.make_scorer(metric, response_method=asks, pos_label=classes[1])
    try:
        value = float(scorer(model, X, y, **{} if weights is None else {"sample_weight": weights}))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{name} failed on the validation set: {error}") from error
    if math.isnan(value) or value == -math.inf:
        raise InputError(f"{name} gave {value} on the {X.shape[0]} validation rows.")
    return value


def of_outputs(model: Any, held_out: Samples) -> Callable[[np.ndarray], float]:
    """Return what works out accuracy or R² from the network's outputs for encoded samples."""
    rows, targets = slice(None) if held_out.rows is None else held_out.rows, held_out.y
    assert targets is not None
    y, weights = targets[rows], None if held_out.weights is None else held_out.weights[rows]
    coding = model._preprocessing.targets
    return lambda outputs: coding.score(y, outputs, weights)


def of_weights(model: Any, given: Samples, ranks: RankGroup) -> Callable[[Tensors], float]:
    """Return what scores a perceptron with other weights on the caller's rows."""
    twin, X = copy(model), given.x
    vars(twin).pop("_predictor", None)
    if hasattr(model, "feature_names_in_"):
        frame = pd.DataFrame if isinstance(X, np.ndarray) else pd.DataFrame.sparse.from_spmatrix
        X = frame(X, columns=model.feature_names_in_)

    def scored(tensors: Tensors) -> float:
        twin._set_tensors(tensors)
        twin._pack_weights()
        return ranks.from_first(score(twin, X, given.y, given.weights))

    return scored
