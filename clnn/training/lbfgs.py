"""Training by SciPy's L-BFGS-B, on losses and gradients from the device."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from clnn.network.backprop import Rates, Result
from clnn.network.optimizers import Settings
from clnn.runtime.queue import Queue
from clnn.training.epochs import train_alone
from clnn.training.gradient_descent import learning_for
from clnn.training.learner import Measures
from clnn.training.monitor import FitMonitor
from clnn.training.solver import NetworkLearner, Problem, Solver
from clnn.training.state import Progress, Stop, TrainingState


class Lbfgs(Solver):
    needs_exact_loss = runs_on_host = True
    adjustable = frozenset({"n_iter_no_change", "target_loss"})

    def train(self, problem: Problem) -> TrainingState:
        with Queue(problem.devices[0]) as queue:
            monitor = (learner := _Iterations(queue, problem)).monitor()
            return train_alone(monitor, lambda: learner.minimize(monitor))


class _Iterations(NetworkLearner):
    """SciPy has the loop. Each of its iterations counts as an epoch."""

    steps = 0

    def __init__(self, queue: Queue, problem: Problem) -> None:
        count, settings = len(problem.samples), Settings(problem.solver.penalty(problem))
        network, self._learning = learning_for(queue, problem, count, settings)
        super().__init__(network, problem, self._learning.feed.data)
        self._max_fun, self._places = problem.solver.max_fun, network.layout.places()
        self._order, self._loss = np.arange(count, dtype=np.int32), np.zeros(1)

    def minimize(self, monitor: FitMonitor) -> None:
        def after_iteration(intermediate_result: Any) -> None:
            self._send(intermediate_result.x)
            self._loss = np.array([intermediate_result.fun])
            measures = self.enqueue(monitor.progress)
            monitor.enqueue_snapshot()
            if self.problem.validation is not None or monitor.callback:
                self.queue.wait()
            monitor.record([measures()])
            if not monitor.goes_on():
                raise StopIteration

        rules, start = monitor.rules, self.network.pack(self.problem.start.tensors)
        result = scipy.optimize.minimize(
            self._loss_and_gradient,
            start[self._places].astype(np.float64),
            method="L-BFGS-B",
            jac=True,
            callback=after_iteration,
            options={"maxfun": self._max_fun, "maxiter": rules.max_iter, "gtol": rules.tol},
        )
        if not (monitor.progress.epochs or monitor.failure):  # The start still has a loss.
            with suppress(StopIteration):
                after_iteration(result)
        if not (monitor.stop or monitor.failure or result.success):
            warnings.warn(
                f"lbfgs failed to converge after {result.nit} iterations: {result.message}. "
                'Raise max_fun, scale the data, or use dtype="float64" for a finer line search.',
                ConvergenceWarning,
                stacklevel=2,
            )
        monitor.stop = monitor.stop or (Stop.MAX_FUN if result.status == 1 else Stop.NO_CHANGE)

    def _send(self, vector: np.ndarray) -> None:
        flat = np.zeros(self.weights_size, self.network.dtype)
        with np.errstate(over="ignore"):
            flat[self._places] = vector
        self.queue.write(self.network.state, flat)

    def _loss_and_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        self._send(vector)
        result = self._learning.enqueue(self._order, Rates(0.0, 0.0))
        gradient = self.queue.read(self.network.state)[self.weights_size :]
        return result.loss, gradient[self._places].astype(np.float64)

    def enqueue(self, progress: Progress) -> Measures:
        return self.validated(Result(self._loss))
