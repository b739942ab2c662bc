"""The end of each epoch, for every solver: keep a snapshot, extend the curves, report, decide."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from clnn.errors import DivergenceError
from clnn.network.tensors import Tensors
from clnn.training.learner import Learner, Snapshot
from clnn.training.state import Checkpoint, Progress, Rules, Stop, TrainingState, updated

# Is shown each epoch. It says whether to stop, and which parameters have changed.
Callback = Callable[[TrainingState], tuple[bool, dict[str, Any]]]


class CheckpointStore(Protocol):
    """Stores checkpoints of a fit. `earlier` is the one that it goes on from, if any."""

    @property
    def earlier(self) -> Checkpoint | None: ...

    def is_due(self, epochs: int) -> bool: ...

    def store(self, checkpoint: Checkpoint) -> None: ...


class _Finished(NamedTuple):
    """The last finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one.

    Without a `best` of its own, a resumed fit still has the checkpoint's.
    """

    progress: Progress
    last: Snapshot
    best: Snapshot | None


class FitMonitor:
    """Follows one model's fit. After each epoch: `enqueue_snapshot`, wait, `record`.

    Snapshots stay on the device. A new one never overwrites the last, the best or one that is yet
    to be recorded, so the state of a finished epoch survives those that were queued after it.
    The fit has ended once it has a `stop` or a `failure`.
    """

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
        self._pending: deque[Snapshot] = deque()
        self._weights: Callable[[], Tensors] = list
        first = [] if learner.starts_from_host else learner.snapshot([])
        best = None if self.resumed else learner.kept(first)
        self._finished = _Finished(start.progress, first, best)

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
        if not stop and self.checkpoints and self.checkpoints.is_due(self.progress.epochs):
            self._store(self._best())
        self.stop = stop
        return not stop

    def enqueue_snapshot(self, is_final: bool = False) -> None:
        """If no epoch can follow, the learner's own buffers serve."""
        if is_final and not self.callback:
            self._pending.append(list(self.learner.buffers))
        else:
            self._pending.append(self.learner.snapshot([*self._finished[1:], *self._pending]))
        if self.callback:
            self._weights = self.learner.weights_later(self._pending[-1])

    def record(self, epochs: list[dict[str, float]]) -> None:
        """Take in the values of the epochs up to the oldest snapshot."""
        rules, learner, progress = self.rules, self.learner, self.progress
        for values in epochs:
            progress = learner.advanced(progress)
            for name, value in values.items():
                if name.endswith("loss") and not math.isfinite(value):
                    self.failure = learner.diverged(progress.epochs, name)
                    return
                self._curves.setdefault(name, []).append(value)
            progress, is_best = rules.judged(progress, values)
            if learner.is_warming_up(progress):
                progress = replace(progress, stale=0)
            if self._verbose:
                learner.report(progress.epochs, values)
        best = learner.kept(self._pending[0]) if is_best else self._finished.best
        self._finished = _Finished(progress, self._pending[0], best)
        self._pending.popleft()
        if self.callback:
            stops, changes = self.callback(self._state(self._weights()))
            if changes:
                self.rules = updated(rules, changes)
                self.progress = learner.adjust(changes, progress)
            self.stop = Stop.CALLBACK if stops else None

    def result(self) -> TrainingState:
        """Return the best epoch's state, or else the last's. Without a `stop`, Ctrl-C has come."""
        if self.failure:
            raise self.failure
        epochs = self.progress.epochs - self._start.progress.epochs
        for name, curve in self._curves.items():  # an interrupted epoch may have reached some
            del curve[len(self._earlier.get(name, ())) + epochs :]
        self.stop = self.stop or Stop.INTERRUPT
        self._store(best := self._best(is_final=True))
        if self._extends_start:
            for name, curve in best.curves.items():
                self._start.curves.setdefault(name, []).extend(curve)
            best.curves.update(self._start.curves)
        return best

    def _store(self, best: TrainingState) -> None:
        if self.checkpoints and self.progress.epochs:
            last = self._read(self._finished.last) if self.rules.restores_best else best
            self.checkpoints.store(Checkpoint(last, best))

    def _best(self, is_final: bool = False) -> TrainingState:
        _, last, best = self._finished
        if best is None and self.resumed:
            resumed = self.resumed.best
            return replace(resumed, progress=self.progress, curves=self._curves, stop=self.stop)
        return self._read(last if best is None else best, is_final)

    def _read(self, snapshot: Snapshot, is_final: bool = False) -> TrainingState:
        arrays = self.learner.read(snapshot, is_final) or self.learner.first_arrays(self._start)
        return self.learner.restored(self._state([]), arrays)

    def _state(self, tensors: Tensors) -> TrainingState:
        own = self._start.solver, self._start.watch, self.stop
        return TrainingState(tensors, [], {}, self.progress, self._curves, *own)
