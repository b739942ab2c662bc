"""`partial_fit` on one small batch after another, with the last call's checks and kernels."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.coding.scaling import prepare
from clnn.network.fitted import FittedNetwork
from clnn.runtime import discovery
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.training.epochs import run_epochs
from clnn.training.gradient_descent import Epochs, GradientDescent
from clnn.training.job import Job
from clnn.training.monitor import FitMonitor
from clnn.training.solver import Problem
from clnn.training.state import Stop
from clnn.training.trained import Trained


def can_repeat(problem: Problem) -> bool:
    """Tell whether a call was one step that drew no random number, and that nothing watched."""
    samples, solver = problem.samples, problem.solver
    if not isinstance(solver, GradientDescent) or solver.dropout or problem.network.keeps_zeros:
        return False
    if not problem.network.has_unit_kernels:  # a sparse layer's pattern may be edited in place
        return False
    is_plain = not (samples.sparse or samples.is_spread) and samples.weights is None
    if solver.callback or solver.verbose or not is_plain or problem.validation is not None:
        return False
    fits = solver.batch_size in ("auto", count := len(samples)) and solver.batch(count) == count
    return fits and discovery.is_in_thread(problem.devices[0])


class RepeatedStep:
    """It serves for as long as the parameters, the shapes and its own last result stay."""

    def __init__(self, job: Job, problem: Problem, result: Trained) -> None:
        # The in-thread device reads these two in place, so a new batch is copied into them.
        self._x, self._y = problem.samples.x.copy(), np.array(problem.samples.y, order="C")
        self._problem = replace(problem, samples=replace(problem.samples, x=self._x, y=self._y))
        self._parameters, self._task = list(job.parameters.values()), job.task
        self._latest: FittedNetwork | None = result.fitted
        self._learner: Epochs | None = None

    def __call__(
        self, trained: Trained, parameters: dict[str, Any], X: Any, y: Any, classes: Any
    ) -> Trained | None:
        """Train, or return None if this call needs the full checks."""
        fitted, problem = trained.fitted, self._problem
        is_same = all(map(operator.is_, parameters.values(), self._parameters))
        if not (fitted is self._latest and is_same and self._load(fitted, X, y, classes)):
            return None
        self._latest = None  # A step that fails leaves other weights on the device.
        progress = replace(trained.state.progress, epochs=0)
        start = replace(trained.state, tensors=fitted.members[0], progress=progress, stop=None)
        if (learner := self._learner) is None:
            self._learner = learner = Epochs(
                Queue(problem.devices[0]), replace(problem, start=start)
            )
            learner.is_reused = True
        try:
            with learner.queue as queue:
                queue.write(learner.network.state, learner.network.pack(start.tensors))
                run_epochs([monitor := FitMonitor(learner, start, problem.rules)])
                state = monitor.result()
        except KeyboardInterrupt:  # which drops this one step
            state = replace(trained.state, stop=Stop.INTERRUPT)
            return replace(
                trained, state=state, warning=UserWarning("Training interrupted by user.")
            )
        self._latest = fitted = fitted.with_tensors(state.tensors)
        return Trained(fitted, replace(state, tensors=[]), trained.fitted_with, repeat=self)

    def _load(self, fitted: FittedNetwork, X: Any, y: Any, classes: Any) -> bool:
        """Copy a batch in, and tell whether it is plain, finite and shaped as the last."""
        encoder, targets = fitted.encoder, fitted.targets
        if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype.kind not in "biuf":
            return False
        wanted = self._y.shape if self._y.shape[1] > 1 else self._y.shape[:1]
        if (X.shape, y.shape) != (self._x.shape, wanted) or not encoder.is_ready(X):
            return False
        if classes is not None and not np.array_equal(classes, getattr(targets, "classes", ())):
            return False
        try:
            coded = self._task.encoded(targets, Samples(X, y), self._y.shape[1], self._y.dtype)
        except (TypeError, ValueError):
            return False
        self._x[...], self._y[...] = prepare(X, encoder.scaler, self._x.dtype), coded.y
        return bool(np.isfinite(self._x).all())
