"""`fit_many`: fit a list of perceptrons at once."""

import warnings
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, check_array, indexable

from clnn.errors import DivergenceError, InputError
from clnn.models.fitting import Fit
from clnn.models.mlp import BaseMLP
from clnn.models.parameters import AIMS
from clnn.models.preprocessing import resident
from clnn.models.preprocessing.scaling import prepare
from clnn.models.validation import input_errors
from clnn.network import many
from clnn.network.gradient_descent import GradientDescent
from clnn.network.solver import Problem
from clnn.parallel.ranks import RankGroup
from clnn.public import public
from clnn.runtime.samples import Samples
from clnn.training.state import Stop, TrainingState

_OF_X = ("n_features_in_", "feature_names_in_")
_OWN = ("device", "comm", "callback", *AIMS)  # the parameters that each rank keeps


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
    ranks = RankGroup.of(comm)
    with ranks.together(), input_errors():
        models = _listed(models, ranks)
        data = _Data(X, y, sample_weight)
        subsets = data.subsets(rows, len(models))
        ranks.require_same({"number of models": len(models), "number of rows": data.count})
        mine = {n: models[n] for n in range(ranks.rank, len(models), ranks.size)}
        # The ranks of a node choose their devices together.
        devices = [
            ranks.devices(m.device, m._dtype) if ranks.size > 1 else m.device for m in models
        ]
        failures = _fit_all(mine, data, subsets, like, devices)
        if ranks.size > 1:
            failures = _exchange(models, mine, failures, ranks)
    if failures:
        first = min(failures)
        more = f" So did models {sorted(failures)[1:]}." * (len(failures) > 1)
        raise DivergenceError(f"Model {first}: {failures[first]}{more} The others are fitted.")
    return models


def _listed(models: Any, ranks: RankGroup) -> list[Any]:
    if not isinstance(models, Iterable):
        raise InputError(f"models must be a list of perceptrons; got a {type(models).__name__}.")
    models = list(models)
    for number, model in enumerate(models):
        if not isinstance(model, BaseMLP):
            raise InputError(
                f"Model {number} is a {type(model).__name__}; fit_many takes clnn's MLPClassifier "
                "and MLPRegressor."
            )
        if ranks.size > 1 and model.comm is not None:
            raise InputError(f"Model {number} has a comm of its own. Give it only to fit_many.")
    if len(set(map(id, models))) < len(models):
        raise InputError("One model is in the list twice. Make copies with sklearn.base.clone.")
    return models


class _Data:
    """The caller's arrays, and the one copy of each encoded form that the models share."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        X, y = resident.unwrapped(X, False), resident.unwrapped(y, False)
        if np.isscalar(weights):
            weights = np.full(len(y), weights)
        self._arrays = indexable(X, y, weights)
        self.count = X.shape[0] if hasattr(X, "shape") else len(X)
        self._checked: dict[type, tuple[Any, dict[str, Any]]] = {}
        self._encoded: dict[Hashable, np.ndarray] = {}

    def subsets(self, rows: Any, models: int) -> list[np.ndarray | None]:
        """Return each model's row numbers, or None for all rows."""
        listed = [None] * models if rows is None else list(rows)
        if len(listed) != models:
            raise InputError(f"rows has {len(listed)} sets of rows for {models} models.")
        return [own if own is None else self._numbers(own, n) for n, own in enumerate(listed)]

    def _numbers(self, rows: Any, model: int) -> np.ndarray:
        try:
            numbers = np.arange(self.count, dtype=np.int32)[
                rows if type(rows) is slice else np.asarray(rows)
            ]
        except (IndexError, ValueError) as error:
            problem = str(error)
        else:
            if numbers.ndim == 1 and numbers.size:
                return numbers
            problem = f"it selects an array of shape {numbers.shape}"
        raise InputError(
            f"rows[{model}] must hold row numbers or a mask for the {self.count} rows: {problem}."
        )

    def taken(self, rows: np.ndarray | None) -> tuple[Any, Any, Any]:
        X, y, weights = (
            array if array is None or rows is None else _safe_indexing(array, rows)
            for array in self._arrays
        )
        return X, y, weights

    def check(self, model: Any, X: Any, y: Any, weights: Any, reset: bool) -> Any:
        """Do as the model's `_checked` does, but once for all that start on the whole set."""
        if X is not self._arrays[0] or not reset:
            return model._checked(X, y, weights, reset)
        if (kind := type(model)) not in self._checked:
            arrays = model._checked(X, y, weights, reset)
            self._checked[kind] = arrays, {n: v for n, v in vars(model).items() if n in _OF_X}
        arrays, attributes = self._checked[kind]
        vars(model).pop("feature_names_in_", None)
        vars(model).update(attributes)
        return arrays

    def shared(self, problem: Problem, model: Any, rows: np.ndarray | None) -> Problem:
        """Make a model's problem read the same inputs as all others that code them alike."""
        own, scaler, dtype = problem.samples, model._preprocessing.x_scaler, problem.network.dtype
        if own.sparse:
            return problem
        if scaler or rows is None:
            arrays = (scaler.shift, scaler.scale, rows) if scaler else ()
            key = dtype, *(None if array is None else array.tobytes() for array in arrays)
            changes: dict[str, Any] = {"x": self._encoded.setdefault(key, own.x)}
            rows = None
        else:
            if (dtype,) not in self._encoded:
                whole = check_array(self._arrays[0], ensure_all_finite=False)
                self._encoded[dtype,] = prepare(whole, None, dtype)
            changes = {"x": self._encoded[dtype,]}
            changes |= {name: self._spread(getattr(own, name), rows) for name in ("y", "weights")}

        def moved(samples: Samples) -> Samples:
            picked = samples.rows
            if rows is not None:  # from places among the model's rows to places in the whole
                picked = rows if picked is None else rows[picked]
            return replace(samples, rows=picked, **changes)

        held_out = None if problem.validation is None else moved(problem.validation)
        return replace(problem, samples=moved(own), validation=held_out)

    def _spread(self, values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
        if values is None:
            return None
        whole = np.zeros((self.count, *values.shape[1:]), values.dtype)
        whole[rows] = values
        return whole


def _needs_own_fit(model: Any) -> bool:
    """Tell whether something must follow its epochs, or it has no kernels for a stack."""
    is_followed = model.verbose or any(
        getattr(model, name) is not None for name in ("callback", "checkpoint", "comm", "scoring")
    )
    is_plain = (
        type(model).fit is BaseMLP.fit and model.variant == "auto" and model.resume in (True, False)
    )
    return is_followed or not is_plain or model.solver in ("lbfgs", "pso")


def _fit_all(
    models: dict[int, Any], data: _Data, subsets: list[Any], like: Any, devices: list[Any]
) -> dict[int, str]:
    """Fit the models, and return the messages of those that diverge, by their numbers."""
    fits, members, failures = {}, {}, {}
    for number, model in models.items():
        twin = copy(model)  # so that a model changes only when its fit has ended well
        twin.device = devices[number]
        with input_errors(f"Model {number}: "), twin._fitting():
            if not _needs_own_fit(model):
                fit = fits[number] = Fit(twin, RankGroup(), among=len(models) > 1)
                given, check = data.taken(subsets[number]), partial(data.check, twin)
                solver, problem, supervision = fit.prepare(given, like=like, check=check)
                assert isinstance(solver, GradientDescent)
                problem = data.shared(problem, twin, subsets[number])
                members[number] = many.Member(solver, problem, supervision.rules)
    try:
        many.train(list(members.values()))
    finally:
        for number, member in members.items():
            if isinstance(member.result, TrainingState):
                try:
                    fits[number].finish(member.result, member.problem)
                    _become(models[number], fits[number].model)
                except DivergenceError as error:
                    failures[number] = str(error)
            elif member.result:
                failures[number] = str(member.result)
    if unfinished := [n for n, member in members.items() if member.stop is Stop.MAX_ITER]:
        warnings.warn(
            f"Maximum iterations reached and the optimization hasn't converged yet, in "
            f"{len(unfinished)} of the {len(models)} models. See their stop_reason_.",
            ConvergenceWarning,
            stacklevel=3,
        )
    for number in sorted(models.keys() - members.keys()):
        X, y, weights = data.taken(subsets[number])
        more = {"sample_weight": weights, "like": like}
        try:
            models[number].fit(X, y, **{name: v for name, v in more.items() if v is not None})
        except DivergenceError as error:
            failures[number] = str(error)
        except InputError as error:
            raise InputError(f"Model {number}: {error}") from error
        if getattr(models[number], "stop_reason_", None) == "interrupt":
            raise KeyboardInterrupt
    return failures


def _become(model: Any, twin: Any) -> None:
    """Give a model its fitted twin's attributes."""
    model.__dict__ = vars(twin) | {name: getattr(model, name) for name in _OWN}


def _exchange(
    models: list[Any], mine: dict[int, Any], failures: dict[int, str], ranks: RankGroup
) -> dict[int, str]:
    """Give every rank all models, and return all failures."""
    sent = {number: copy(model) for number, model in mine.items() if number not in failures}
    for twin in sent.values():
        vars(twin).update(dict.fromkeys(_OWN))
    for theirs, their_failures in ranks.gather((sent, failures)):
        failures = failures | their_failures
        for number in theirs.keys() - mine.keys():
            _become(models[number], theirs[number])
    return failures
