"""An RBM's `partial_fit` on one small batch after another, with the last call's bound kernel."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from clnn.coding.scaling import Scaler, prepare
from clnn.rbm.machine import Rows, Weights
from clnn.rbm.solver import RUNAWAY, Epochs, Job, device_for
from clnn.runtime import discovery
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec
from clnn.training.judge import Standing
from clnn.training.state import Stop, TrainingState


class RepeatedEpoch:
    """Runs the `job` again on rows like `x`. The kernel works on the host's arrays in place.

    It keeps nothing of one call for the next, so the caller may edit the weights between them.
    """

    def __init__(self, spec: DeviceSpec, job: Job, x: np.ndarray, scaler: Scaler | None) -> None:
        self._device, self._job, self._scaler = device_for(spec, x, [job]), job, scaler
        self._dtype, (units, inputs) = x.dtype, job.shape
        self._shapes = [x.shape, (job.rule.batch, units), job.shape, (units,), (inputs,)]
        self._serves = discovery.is_in_thread(self._device) and not job.verbose

    @cached_property
    def _bound(self) -> tuple[Epochs, np.ndarray, np.ndarray]:
        """The learner, the array that it reads its rows from, and what begins its log."""
        job, x = self._job, np.zeros(self._shapes[0], self._dtype)
        with Queue(self._device) as queue:
            limit = RUNAWAY if job.gaussian else math.inf
            learner = Epochs(queue, Rows.of(queue, x), job, job.start(job.shape), x.dtype, limit)
        self._serves = learner.halts
        return (
            learner,
            x,
            np.array(Standing(learner.loss_divisor, limit=limit, epochs=0, is_halted=0)),
        )

    def __call__(self, start: TrainingState, X: np.ndarray) -> TrainingState | None:
        """Train, or return None if this call needs the full checks. Any NaN ends in that too."""
        given = X, start.extras["chain"], *start.tensors[0].values()
        if not self._serves or [array.shape for array in given] != self._shapes:
            return None
        learner, x, standing = self._bound
        arrays: list[Any] = [buffer.host for buffer in (learner.judge.log, *learner.judge.buffers)]
        (log, state, chain, *velocity), layout = arrays, learner.layout
        if not (self._serves and (self._job.gaussian or (X.min() >= 0 and X.max() <= 1))):
            return None
        x[...] = prepare(X, self._scaler, x.dtype) if self._job.gaussian else X
        for array, (tensors,) in zip(
            (state, *velocity), (start.tensors, *start.slots), strict=False
        ):
            layout.pack(Weights(**tensors), array)
        chain[:] = layout.pack_chain(start.extras["chain"])
        log[: len(standing)] = standing
        try:
            learner.enqueue_round({0: start.progress}, 1)
        finally:
            learner.queue.wait()
        error = float(log[len(standing)])
        if not (math.isfinite(error) and np.isfinite(state).all()):
            return None
        start.curves["loss"].append(error)
        progress = learner.advanced(start.progress, 1)
        return TrainingState(
            *learner.unpacked(arrays[1:]), progress, start.curves, stop=Stop.MAX_ITER
        )
