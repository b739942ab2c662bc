"""The host's view of one model's fit: its curves, its callback, its checkpoints and its result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from clnn.errors import DivergenceError
from clnn.runtime.buffer import Buffer
from clnn.training.judge import CURVES, Log, Standing
from clnn.training.learner import Learner
from clnn.training.state import Checkpoint, Progress, Rules, Stop, TrainingState, updated

# Is shown each epoch. It says whether to stop, and which parameters have changed.
Callback = Callable[[TrainingState], tuple[bool, dict[str, Any]]]

_SHORTEST_ROUND = 8  # epochs, as far as the risk of wasting them decides


class CheckpointStore(Protocol):
    """Stores checkpoints of a fit. `earlier` is the one that it goes on from, if any."""

    @property
    def earlier(self) -> Checkpoint | None: ...

    def is_due(self, epochs: int) -> bool: ...

    def epochs_to_next(self, epochs: int) -> float: ...

    def store(self, checkpoint: Checkpoint) -> None: ...


class _Finished(NamedTuple):
    """The last finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one.

    Without a `best_epoch` of its own, a resumed fit still has the checkpoint's. If it `is_intact`,
    the learner's buffers hold it, and else the judge's snapshot does.
    """

    progress: Progress
    best_epoch: int | None
    is_intact: bool


class FitMonitor:
    """Follows one model's fit, round by round. It has ended once it has a `stop` or a `failure`."""

    def __init__(
        self,
        learner: Learner,
        start: TrainingState,
        rules: Rules,
        verbose: bool = False,
        callback: Callback | None = None,
        checkpoints: CheckpointStore | None = None,
    ) -> None:
        self.learner, self.rules, self._start, self._verbose = learner, rules, start, verbose
        self.callback, self.checkpoints = callback, checkpoints
        self.resumed = checkpoints.earlier if checkpoints else None
        self.stop: Stop | None = None
        self.failure: DivergenceError | None = None
        # A copy of a long history would take longer than the one epoch of an incremental fit.
        self._extends_start = rules.incremental and not callback
        self._earlier = {} if self._extends_start else start.curves
        self._curves = {name: list(curve) for name, curve in self._earlier.items()}
        best_epoch = None if self.resumed else start.progress.epochs
        self._finished = _Finished(start.progress, best_epoch, True)

    @property
    def progress(self) -> Progress:
        """The counters of the last finished epoch."""
        return self._finished.progress

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._finished = self._finished._replace(progress=progress)

    def goes_on(self) -> bool:
        """Apply the rules to the last finished epoch, and store a checkpoint if one is due."""
        if self.stop or self.failure:
            return False
        stop = self.rules.verdict(self.progress, losses := self._curves.get("loss", ()))
        if stop is Stop.NO_CHANGE and (slower := self.learner.slowed(self.progress)):
            self.progress, stop = slower, self.rules.verdict(slower, losses)
        if not stop:
            self.progress = self.learner.reviewed(self.progress, losses, self.rules.tol)
        if not stop and self.checkpoints and self.checkpoints.is_due(self.progress.epochs):
            self._store(self._best())
        self.stop = stop
        return not stop

    def round_length(self) -> int:
        """Count the epochs that may run before the host next looks."""
        learner, rules, progress = self.learner, self.rules, self.progress
        if self.callback or learner.needs_host:
            return 1
        limits: list[float] = [learner.judge.longest, rules.epochs - progress.epochs]
        limits.append(learner.epochs_to_review(progress))
        limits += [self.checkpoints.epochs_to_next(progress.epochs)] if self.checkpoints else []
        patience = max(1, rules.patience - max(0, progress.stale))  # A gain ends a reprieve.
        if learner.slowed(progress):  # It goes on from the very epoch at which it halts.
            limits.append(patience)
        if not learner.halts:  # The epochs after a halt are wasted, so they must be few.
            certain = patience if rules.target_loss is None else 0
            limits.append(max(certain, _SHORTEST_ROUND, progress.epochs // 2))
        return int(min(limits))

    def standing(self) -> Standing:
        learner, rules, (progress, best_epoch, _) = self.learner, self.rules, self._finished
        return Standing(
            learner.loss_divisor,
            learner.score_divisor,
            learner.limit,
            -math.inf if rules.target_loss is None else rules.target_loss,
            CURVES.index(rules.watch),
            rules.tol * (1 if rules.watch == "validation_score" else rules.loss_unit),
            rules.patience,
            learner.warm_up(progress),
            progress.best,
            progress.stale,
            best_epoch=0 if best_epoch == progress.epochs else -1,
            epochs=0,
            is_halted=0,
        )

    def record(self, before: Progress, log: Log) -> None:
        """Take in a round that began at `before`. After Ctrl-C it may be given a second time."""
        standing, learner, best_epoch = log.standing, self.learner, self._finished.best_epoch
        progress, known = before, before.epochs - self._start.progress.epochs
        if standing.epochs:
            progress = learner.advanced(before, int(standing.epochs))
            progress = replace(progress, best=standing.best, stale=int(standing.stale))
            for name in reversed(learner.curves):
                if name.endswith("loss") and not math.isfinite(log.values[name][-1]):
                    self.failure = learner.diverged(progress.epochs, name)
            for name in learner.curves:
                first = len(self._earlier.get(name, ())) + known
                self._curves.setdefault(name, [])[first:] = log.values[name]
        if standing.best_epoch > 0:
            best_epoch = before.epochs + int(standing.best_epoch)
        self._finished = _Finished(progress, best_epoch, log.is_intact)

    def announce(self, before: Progress, arrays: list[np.ndarray]) -> None:
        """Print the epochs since `before`, and call back with the last one's `arrays`."""
        learner, epochs = self.learner, self.progress.epochs
        for epoch in range(before.epochs + 1, epochs + (not self.failure)) if self._verbose else ():
            learner.report(epoch, {n: self._curves[n][epoch - epochs - 1] for n in learner.curves})
        if self.callback and not self.failure and epochs > before.epochs:
            stops, changes = self.callback(self._state(arrays))
            if changes:
                self.rules = updated(self.rules, changes)
                self.progress = learner.adjust(changes, self.progress)
            self.stop = Stop.CALLBACK if stops else None

    def result(self) -> TrainingState:
        """Return the best epoch's state, or else the last's. Without a `stop`, Ctrl-C has come."""
        if self.failure:
            raise self.failure
        self.stop = self.stop or Stop.INTERRUPT
        self._store(best := self._best(is_final=True))
        if self._extends_start:
            for name, curve in best.curves.items():
                self._start.curves.setdefault(name, []).extend(curve)
            best.curves.update(self._start.curves)
        return best

    def _store(self, best: TrainingState) -> None:
        if self.checkpoints and self.progress.epochs:
            self.checkpoints.store(
                Checkpoint(self._last() if self.rules.restores_best else best, best)
            )

    def _last(self, is_final: bool = False) -> TrainingState:
        return self._read(self.progress.epochs, lambda: self.learner.judge.last, is_final)

    def _best(self, is_final: bool = False) -> TrainingState:
        if not self.rules.restores_best:
            return self._last(is_final)
        if (epoch := self._finished.best_epoch) is not None:
            return self._read(epoch, lambda: self.learner.judge.best, is_final)
        assert self.resumed
        return replace(
            self.resumed.best, progress=self.progress, curves=self._curves, stop=self.stop
        )

    def _read(
        self, epoch: int, snapshot: Callable[[], Sequence[Buffer]], is_final: bool
    ) -> TrainingState:
        learner = self.learner
        if learner.starts_from_host and epoch == self._start.progress.epochs:
            arrays = learner.first_arrays(self._start)
        elif epoch == self.progress.epochs and self._finished.is_intact:
            arrays = learner.read(learner.judge.buffers, is_final)
        else:
            arrays = learner.read(snapshot(), is_final)
        return self._state(arrays)

    def _state(self, arrays: list[np.ndarray]) -> TrainingState:
        own = self._curves, self._start.solver, self._start.watch, self.stop
        return self.learner.restored(TrainingState([], [], {}, self.progress, *own), arrays)
