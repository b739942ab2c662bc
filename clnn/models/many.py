"""`fit_many`: fit a list of perceptrons at once."""

import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from clnn.coding.checks import input_errors
from clnn.errors import DivergenceError, InputError
from clnn.models.mlp import BaseMLP
from clnn.public import public
from clnn.training import fit_many as training
from clnn.training.job import Data, Job
from clnn.training.trained import Trained


@public
def fit_many(
    models: Iterable[Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    rows: Any = None,
    like: Any = None,
    comm: Any = None,
) -> list[Any]:
    """Fit many perceptrons at once, each to the result that its own `fit` would reach.

    Models with the same layers, activation, solver and numbers of rows share every launch. Each
    has its own seed, rate, penalty and stopping. Any other model is fitted in its turn.

    Parameters
    ----------
    models : list of MLPClassifier or MLPRegressor
        They are fitted in place. If their `device` names several, those share the models out.
    X, y, sample_weight
        As for `MLPClassifier.fit`.
    rows : list of arrays, default=None
        For each model, the numbers of the rows that it learns from, or a mask of them.
    like : result of `clnn.read_dataset`, default=None
        As for `MLPClassifier.fit`.
    comm : mpi4py communicator, default=None
        Its ranks share the models out. Each passes the same arguments, and gets every model.

    Returns
    -------
    list
        The fitted models. If one diverges, the others are fitted before its error is raised.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import StratifiedKFold
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = zip(*StratifiedKFold(5).split(X, y))
    >>> models = [clnn.MLPClassifier(max_iter=1000, random_state=0) for _ in train]
    >>> models = clnn.fit_many(models, X, y, rows=train)
    >>> min(model.score(X[rows], y[rows]) for model, rows in zip(models, test)) > 0.8
    True
    """
    if not isinstance(models, Iterable):
        raise InputError(f"models must be a list of perceptrons; got a {type(models).__name__}.")
    models = list(models)

    def own_fit(model: BaseMLP, data: Data) -> Trained:
        more = {"sample_weight": data[2], "like": like}
        model.fit(*data[:2], **{name: value for name, value in more.items() if value is not None})
        return model.__clnn_trained__()

    def entries() -> list[training.Entry]:
        if len(set(map(id, models))) < len(models):
            raise InputError("One model is in the list twice. Make copies with sklearn.base.clone.")
        jobs = [_job(number, model, like) for number, model in enumerate(models)]
        fits = [partial(own_fit, model) if _needs_own_fit(model) else None for model in models]
        return list(map(training.Entry, jobs, (model.__clnn_adopt__ for model in models), fits))

    results = training.fit_many(comm, entries, (X, y, sample_weight), rows)
    if training.is_interrupted(results):
        raise KeyboardInterrupt
    if unfinished := sum(isinstance(own, Trained) and bool(own.warning) for own in results):
        warnings.warn(
            f"Maximum iterations reached and the optimization hasn't converged yet, in "
            f"{unfinished} of the {len(models)} models. See their stop_reason_.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if failed := [n for n, own in enumerate(results) if isinstance(own, DivergenceError)]:
        more = f" So did models {failed[1:]}." if failed[1:] else ""
        raise DivergenceError(
            f"Model {failed[0]}: {results[failed[0]]}{more} The others are fitted."
        )
    return models


def _job(number: int, model: object, like: Any) -> Job:
    if not isinstance(model, BaseMLP):
        raise InputError(
            f"Model {number} is a {type(model).__name__}; fit_many takes clnn's MLPClassifier and "
            "MLPRegressor."
        )
    with input_errors(f"Model {number}: "):
        return model.__clnn_job__(like)


def _needs_own_fit(model: BaseMLP) -> bool:
    """Tell whether something must follow its epochs, or it has no kernels for a cohort."""
    is_followed = model.verbose or any(
        getattr(model, name) is not None for name in ("callback", "checkpoint", "comm", "scoring")
    )
    is_plain = (
        type(model).fit is BaseMLP.fit and model.variant == "auto" and model.resume in (True, False)
    )
    return is_followed or not is_plain or model.solver in ("lbfgs", "pso", "es")
