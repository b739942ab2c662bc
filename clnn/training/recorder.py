"""The end of an epoch, for every solver: keep a snapshot, extend the curves, report, decide."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clnn.runtime import signals
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import require_total_room
from clnn.training.learner import Learner, Supervision
from clnn.training.state import Checkpoint, Progress, Stop, TrainingState, updated

_COPIES = 5  # of the state: itself, the last, the best, and two that wait to be recorded


class Snapshot(NamedTuple):
    """Copies of a learner's buffers. For a callback, the `weights` also come to the host."""

    buffers: list[Buffer]
    weights: np.ndarray | None = None


class _Finished(NamedTuple):
    """The last finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one.

    Without a `best` of its own, a resumed fit still has the checkpoint's. An empty list of buffers
    stands for the start, where the host has that.
    """

    progress: Progress
    last: list[Buffer]
    best: list[Buffer] | None


class Recorder:
    """Follows one call of fit. After each epoch: `enqueue_snapshot`, wait, `record`.

    Snapshots stay on the device. A new one never overwrites the last, the best or one that is yet
    to be recorded, so the state of a finished epoch survives those that were queued after it.
    """

    def __init__(self, learner: Learner, start: TrainingState, supervision: Supervision) -> None:
        nbytes = sum(buffer.size * buffer.dtype.itemsize for buffer in learner.buffers)
        require_total_room(learner.queue.device, _COPIES * nbytes, "The model, with its snapshots,")
        self.learner, self.supervision, self.rules = learner, supervision, supervision.rules
        self._start, self._queue = start, learner.queue
        self._curves = {name: list(curve) for name, curve in start.curves.items()}
        self._copies: list[list[Buffer]] = []
        self._pending: deque[list[Buffer]] = deque()
        first = [] if learner.starts_from_host else self._copy([])
        self._finished = _Finished(start.progress, first, None if supervision.resumed else first)

    @property
    def progress(self) -> Progress:
        """The counters of the last finished epoch."""
        return self._finished.progress

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._finished = self._finished._replace(progress=progress)

    def run(self, loop: Callable[["Recorder"], Stop]) -> TrainingState:
        """Train by `loop`, or until Ctrl-C. Return the best epoch's state, or else the last's."""
        try:
            stop = loop(self)
        except KeyboardInterrupt:
            stop = Stop.INTERRUPT
        epochs = self.progress.epochs - self._start.progress.epochs
        for name, curve in self._curves.items():  # an interrupted epoch may have reached some
            del curve[len(self._start.curves.get(name, ())) + epochs :]
        with signals.noted() as heard:  # a late or second Ctrl-C must not cost the model
            self._store(best := replace(self._best(is_final=True), stop=stop))
        return replace(best, stop=Stop.INTERRUPT) if heard else best

    def enqueue_snapshot(self, is_final: bool = False) -> Snapshot:
        """If no epoch can follow, the learner's own buffers serve."""
        if is_final and not self.supervision.callback:
            buffers = list(self.learner.buffers)
        else:
            buffers = self._copy([self._finished.last, self._finished.best, *self._pending])
        self._pending.append(buffers)
        if not self.supervision.callback:
            return Snapshot(buffers)
        weights = np.empty(self.learner.weights_size, buffers[0].dtype)
        self._queue.read_later(buffers[0], weights)
        return Snapshot(buffers, weights)

    def _copy(self, taken: list[list[Buffer] | None]) -> list[Buffer]:
        live = self.learner.buffers
        if not (free := next((copy for copy in self._copies if copy not in taken), None)):
            on_host = self._queue.device.kind == "cpu"
            self._copies.append(free := [self._queue.empty(b.size, b.dtype, on_host) for b in live])
        for target, source in zip(free, live, strict=True):
            self._queue.copy(target, source)
        return free

    def record(self, epochs: list[dict[str, float]], snapshot: Snapshot) -> Stop | None:
        """Take in the values of the epochs up to a snapshot, and say whether training ends."""
        rules, learner, progress = self.rules, self.learner, self.progress
        for values in epochs:
            progress = learner.advanced(progress)
            for name, value in values.items():
                if name.endswith("loss") and not math.isfinite(value):
                    raise learner.diverged(progress.epochs, name)
                self._curves.setdefault(name, []).append(value)
            progress, is_best = rules.judged(progress, values)
            if learner.is_warming_up(progress):
                progress = replace(progress, stale=0)
            if self.supervision.verbose:
                learner.report(progress.epochs, values)
        best = snapshot.buffers if is_best else self._finished.best
        self._finished = _Finished(progress, snapshot.buffers, best)
        self._pending.popleft()

        if self.supervision.callback and snapshot.weights is not None:
            shown = replace(self._state(), tensors=learner.unpack(snapshot.weights))
            stops, changes = self.supervision.callback(shown)
            if changes:
                self.rules = updated(rules, changes)
                self.progress = learner.adjust(changes, progress)
            if stops:
                return Stop.CALLBACK
        return self.verdict()

    def verdict(self) -> Stop | None:
        """Say whether the rules end the fit after its last finished epoch."""
        return self.rules.verdict(self.progress, self._curves.get("loss", ()))

    def store_if_due(self) -> None:
        checkpoints = self.supervision.checkpoints
        if checkpoints and checkpoints.is_due(self.progress.epochs):
            self._store(self._best())

    def _store(self, best: TrainingState) -> None:
        if self.supervision.checkpoints and self.progress.epochs:
            last = self._read(self._finished.last) if self.rules.restores_best else best
            self.supervision.checkpoints.store(Checkpoint(last, best))

    def _best(self, is_final: bool = False) -> TrainingState:
        if self._finished.best is None and (resumed := self.supervision.resumed):
            return replace(resumed.best, progress=self.progress, curves=self._curves, stop=None)
        _, last, best = self._finished
        return self._read(last if best is None else best, is_final)

    def _read(
        self, buffers: list[Buffer], is_final: bool = False, stop: Stop | None = None
    ) -> TrainingState:
        read = self._queue.take if is_final else self._queue.read
        arrays = [read(buffer) for buffer in buffers] or self.learner.first_arrays(self._start)
        return self.learner.restored(self._state(stop), arrays)

    def _state(self, stop: Stop | None = None) -> TrainingState:
        start, progress = self._start, self.progress
        return TrainingState([], [], {}, progress, self._curves, start.solver, start.watch, stop)


class StepRecorder(Recorder):
    """Follows one short step, which Ctrl-C drops."""

    def run(self, loop: Callable[[Recorder], Stop]) -> TrainingState:
        try:
            return self._read(list(self.learner.buffers), stop=loop(self))
        except KeyboardInterrupt:
            return replace(self._start, stop=Stop.INTERRUPT)
