"""Fit many perceptrons on one set of data, with one copy of each form that they give it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing, check_array, indexable

from clnn.coding.checks import float_dtype, input_errors, unwrapped
from clnn.coding.scaling import Scaler, prepare
from clnn.errors import DivergenceError, InputError
from clnn.parallel.ranks import RankGroup
from clnn.runtime.samples import Samples
from clnn.training import many
from clnn.training.fitting import Fit
from clnn.training.job import Data, Job
from clnn.training.solver import Problem
from clnn.training.state import TrainingState
from clnn.training.trained import Trained

Result = Trained | DivergenceError | None


class Entry(NamedTuple):
    """A model's `job`, and what is to `adopt` its result.

    It has its `own_fit` if it cannot be trained together with others.
    """

    job: Job
    adopt: Callable[[Trained], None]
    own_fit: Callable[[Data], Trained] | None


def fit_many(
    comm: Any, entries_of: Callable[[], list[Entry]], given: Data, rows: Any
) -> list[Result]:
    """Give each model its result, or why it has none. Ctrl-C leaves None for those without one.

    The ranks share the models out, and each gets all results.
    """
    with (ranks := RankGroup.of(comm)).together(), input_errors():
        entries, data = entries_of(), _Data(*given)
        subsets = data.subsets(rows, len(entries))
        ranks.require_same({"number of models": len(entries), "number of rows": data.count})
        mine = range(ranks.rank, len(entries), ranks.size)
        fits: dict[int, Fit] = {}
        for number, (job, _, own_fit) in enumerate(entries):
            if ranks.size > 1 and job.solver.comm is not None:
                raise InputError(f"Model {number} has a comm of its own. Give it only to fit_many.")
            # The ranks of a node choose their devices together.
            devices = ranks.devices(job.solver.device, float_dtype(job.solver.dtype))
            if number in mine and not own_fit:
                with input_errors(f"Model {number}: "):
                    shared = devices if len(entries) > 1 or ranks.size > 1 else None
                    own_rows = data.taken(subsets[number])
                    fit = fits[number] = Fit(job, RankGroup(), own_rows, devices=shared)
                fit.problem = data.shared(fit.problem, fit.fitted.encoder.scaler, subsets[number])
        results = _trained_together(fits, entries)
        goes_on = not is_interrupted(results.values())
        for number in mine:
            if goes_on and (own_fit := entries[number].own_fit):
                results[number] = _trained_alone(number, own_fit, data.taken(subsets[number]))
                goes_on = not is_interrupted([results[number]])
        for theirs in ranks.gather(results):
            for number in theirs.keys() - mine:
                own = results[number] = theirs[number]
                if isinstance(own, Trained):
                    entries[number].adopt(replace(own, fitted=own.fitted.packed()))
        return [results.get(number) for number in range(len(entries))]


def is_interrupted(results: Iterable[Result]) -> bool:
    return many.is_interrupted([own.state if isinstance(own, Trained) else own for own in results])


def _trained_together(fits: dict[int, Fit], entries: list[Entry]) -> dict[int, Result]:
    results: dict[int, Any] = dict(
        zip(fits, many.train([f.problem for f in fits.values()]), strict=True)
    )
    for number, state in results.items():
        if isinstance(state, TrainingState):
            try:
                results[number] = fits[number].finish(state)
                entries[number].adopt(results[number])
            except DivergenceError as error:
                results[number] = error
    return results


def _trained_alone(number: int, own_fit: Callable[[Data], Trained], data: Data) -> Result:
    try:
        return own_fit(data)
    except DivergenceError as error:
        return error
    except InputError as error:
        raise InputError(f"Model {number}: {error}") from error


class _Data:
    """The caller's arrays, and the one copy of each encoded form that the models share."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        X, y = unwrapped(X), unwrapped(y)
        if np.isscalar(weights):
            weights = np.full(len(y), weights)
        self._arrays = indexable(X, y, weights)
        self.count = X.shape[0] if hasattr(X, "shape") else len(X)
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

    def taken(self, rows: np.ndarray | None) -> Data:
        X, y, weights = (
            array if array is None or rows is None else _safe_indexing(array, rows)
            for array in self._arrays
        )
        return X, y, weights

    def shared(self, problem: Problem, scaler: Scaler | None, rows: np.ndarray | None) -> Problem:
        """Make a model's problem read the same inputs as all others that code them alike."""
        own, dtype = problem.samples, problem.network.dtype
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
