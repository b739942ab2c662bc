"""`partial_fit` on one small batch after another, with the last call's checks and kernels."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.models.preprocessing.scaling import prepare
from clnn.network.gradient_descent import Epochs, GradientDescent
from clnn.network.solver import Problem, Solver
from clnn.runtime import discovery
from clnn.runtime.queue import Queue
from clnn.training.epochs import run_epochs
from clnn.training.learner import Supervision
from clnn.training.state import Stop


def can_repeat(solver: Solver, problem: Problem, supervision: Supervision) -> bool:
    """Tell whether a call was one step that drew no random number, and that nothing watched."""
    samples = problem.samples
    is_watched = supervision.callback or supervision.verbose or supervision.checkpoints
    if not isinstance(solver, GradientDescent) or solver.dropout or problem.network.keeps_zeros:
        return False
    if not problem.network.has_unit_kernels:  # a sparse layer's pattern may be edited in place
        return False
    is_plain = not (samples.sparse or samples.is_spread) and samples.weights is None
    if is_watched or not is_plain or problem.validation is not None:
        return False
    fits = solver.batch_size in ("auto", count := len(samples)) and solver.batch(count) == count
    return fits and discovery.is_in_thread(problem.devices[0])


class RepeatedStep:
    """It serves for as long as no attribute of the model is replaced and the shapes stay."""

    def __init__(self, solver: Any, problem: Problem, supervision: Supervision) -> None:
        # The in-thread device reads these two in place, so a new batch is copied into them.
        self._x, self._y = problem.samples.x.copy(), np.array(problem.samples.y, order="C")
        self._problem = replace(problem, samples=replace(problem.samples, x=self._x, y=self._y))
        self._solver, self._supervision = solver, supervision
        self._learner: Epochs | None = None
        self._attributes: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def note(self, model: Any) -> None:
        """Remember the model as a call has left it."""
        self._attributes = self._of(model)

    def _of(self, model: Any) -> list[Any]:
        return [value for value in vars(model).values() if value is not self]

    def __call__(self, model: Any, X: Any, y: Any, classes: Any) -> Stop | None:
        """Train, or return None if this call needs the full checks."""
        now, then = self._of(model), self._attributes
        if len(now) != len(then) or not all(map(operator.is_, now, then)):
            return None
        if classes is not None and not np.array_equal(classes, model.classes_):
            return None
        tensors, network = model._tensors(), self._problem.network
        sizes = tuple(layer["biases"].size for layer in tensors)
        if sizes != network.sizes[1:] or not self._load(model, X, y):
            return None
        self._attributes = []  # a step that fails leaves other weights on the device
        progress = replace(model._state.progress, epochs=0)
        start = replace(model._state, tensors=tensors, progress=progress, stop=None)
        if self._learner is None:
            problem = replace(self._problem, start=start)
            self._learner = Epochs(Queue(problem.devices[0]), self._solver, problem)
        with self._learner.queue:
            state = self._learner.again(start, self._supervision).run(run_epochs)
        model._adopt(state)
        model._pack_weights(network)
        if state.stop is not Stop.INTERRUPT:
            self.note(model)
        return state.stop

    def _load(self, model: Any, X: Any, y: Any) -> bool:
        """Copy a batch in, and tell whether it is plain, finite and shaped as the last."""
        if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype.kind not in "biuf":
            return False
        wanted = self._y.shape if self._y.shape[1] > 1 else self._y.shape[:1]
        if (X.shape, y.shape) != (self._x.shape, wanted) or hasattr(model, "feature_names_in_"):
            return False
        try:
            targets = model._encode(y, None)[0]
        except (TypeError, ValueError):
            return False
        self._x[...] = prepare(X, model._preprocessing.x_scaler, self._x.dtype)
        self._y[...] = targets
        return bool(np.isfinite(self._x).all() and np.isfinite(self._y).all())
