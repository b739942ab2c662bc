"""Training by SciPy's L-BFGS-B, on losses and gradients from the device."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from clnn.network.backprop import Rates
from clnn.network.optimizers import Settings
from clnn.runtime.queue import Queue
from clnn.training.epochs import Rounds, train_alone
from clnn.training.gradient_descent import learning_for
from clnn.training.monitor import FitMonitor
from clnn.training.solver import NetworkLearner, Problem, Solver
from clnn.training.state import Stop, TrainingState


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
        super().__init__(network, problem, self._learning.feed.data, {}, self._learning.seconds)
        self._max_fun, self._places = problem.solver.max_fun, network.layout.places()
        self._order, self._count = np.arange(count, dtype=np.int32), 0

    def minimize(self, monitor: FitMonitor) -> None:
        def goes_on() -> bool:
            self._count = rounds.open()
            self.judge.begin_epoch(keeps=False)
            return self._count > 0

        def after_iteration(intermediate_result: Any) -> None:
            self._send(intermediate_result.x)
            self.judge.end_epoch({0: {"loss": intermediate_result.fun} | self.validate()})
            self.judge.begin_epoch()  # since the line search is about to change the weights
            self._count -= 1
            if not self._count:
                rounds.close()
                if not goes_on():
                    raise StopIteration

        rules, start = monitor.rules, self.network.pack(self.problem.start.tensors)
        with Rounds([monitor]) as rounds:
            goes_on()
            result = scipy.optimize.minimize(
                self._loss_and_gradient,
                start[self._places].astype(np.float64),
                method="L-BFGS-B",
                jac=True,
                callback=after_iteration,
                options={"maxfun": self._max_fun, "maxiter": rules.max_iter, "gtol": rules.tol},
            )
            if not result.nit:  # The start still has a loss.
                with suppress(StopIteration):
                    after_iteration(result)
            if rounds.starts:
                rounds.close()
                monitor.goes_on()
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
