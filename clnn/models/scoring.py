"""The parameter `scoring`: find the scorer that it names, and call it."""

import math
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names

from clnn.errors import InputError

# The scorers that take the label 1 for the positive class, and what each asks of the model.
_OF_THE_POSITIVE_CLASS = dict.fromkeys(("f1", "jaccard", "precision", "recall"), "predict")
_OF_THE_POSITIVE_CLASS["average_precision"] = "decision_function"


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


def score(model: BaseEstimator, X: Any, y: Any, weights: np.ndarray | None) -> float:
    """Call the model's scorer, and refuse an answer that cannot rank epochs."""
    scorer, name = scorer_of(model.scoring), f"scoring={model.scoring!r}"
    assert scorer
    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    if len(classes) == 2 and 1 not in classes and str(model.scoring) in _OF_THE_POSITIVE_CLASS:
        metric = getattr(metrics, f"{model.scoring}_score")
        asks = _OF_THE_POSITIVE_CLASS[model.scoring]
        scorer = metrics.make_scorer(metric, response_method=asks, pos_label=classes[1])
    try:
        value = float(scorer(model, X, y, **{} if weights is None else {"sample_weight": weights}))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{name} failed on the validation set: {error}") from error
    if math.isnan(value) or value == -math.inf:
        raise InputError(f"{name} gave {value} on the {X.shape[0]} validation rows.")
    return value
