"""SciPy's L-BFGS-B on losses and gradients from the device."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from clnn.ops.backprop import Learning
from clnn.ops.backprop_ranks import SharedLearning
from clnn.training.progress import Standing, Stop
from clnn.training.run import Run


def minimize(
    run: Run, learning: Learning | SharedLearning, order: np.ndarray, start: Standing, max_fun: int
) -> Stop:
    """Iterate until SciPy or a rule stops. An iteration counts as an epoch."""
    network, queue, layout = run.network, learning.queue, run.network.layout
    # Where each entry of SciPy's vector lies on the device, in scikit-learn's order.
    coefs, intercepts = layout.views(np.arange(layout.size))
    places = np.concatenate([view.ravel() for view in coefs + intercepts])
    state = np.empty((2, layout.size), network.dtype)
    stops: list[Stop] = []

    def send(vector: np.ndarray) -> None:
        flat = np.zeros(layout.size, network.dtype)
        with np.errstate(over="ignore"):
            flat[places] = vector
        queue.write(network.state, flat)

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        send(vector)
        result = learning.enqueue(order, 0.0)
        queue.read(network.state, state)
        return result.loss, state[1, places].astype(np.float64)

    def after_iteration(intermediate_result: Any) -> None:
        send(intermediate_result.x)
        checks = run.enqueue_checks()
        if checks.reads_back:
            queue.wait()
        seen = run.progress.samples_seen + len(order)
        progress = replace(run.progress, samples_seen=seen)
        stop = run.record(float(intermediate_result.fun), checks, progress)
        if stop:
            stops.append(stop)
            raise StopIteration

    first = layout.pack([start.parameters])[0, places].astype(np.float64)
    result = scipy.optimize.minimize(
        loss_and_gradient,
        first,
        method="L-BFGS-B",
        jac=True,
        callback=after_iteration,
        options={"maxfun": max_fun, "maxiter": run.rules.max_iter, "gtol": run.rules.tol},
    )
    if not run.progress.epochs:  # it stayed where it stood, which still has a loss to report
        with suppress(StopIteration):
            after_iteration(result)
    if stops:
        return stops[0]
    if not result.success:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iterations: {result.message}. "
            'Raise max_fun, scale the data, or use dtype="float64" for a finer line search.',
            ConvergenceWarning,
            stacklevel=2,
        )
    return Stop.NO_CHANGE
