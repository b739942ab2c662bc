"""The end of an epoch, for every solver: validate, keep a snapshot, report, decide."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from clnn.errors import DivergenceError
from clnn.ops.backprop import Evaluation, Result
from clnn.ops.backprop_ranks import SharedEvaluation
from clnn.ops.network import DeviceNetwork, Recipe, Samples
from clnn.runtime import signals
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_total_room
from clnn.runtime.team import Team
from clnn.training.progress import Checkpoint, Progress, Rules, Standing, Stop

_COPIES = 5  # of the state: itself, the last, the best, and two that wait to be recorded


class Keeper(Protocol):
    """Stores checkpoints of a fit. `earlier` is the one to go on from, if any."""

    @property
    def earlier(self) -> Checkpoint | None: ...

    def is_due(self, epochs: int) -> bool: ...

    def keep(self, checkpoint: Checkpoint) -> None: ...


@dataclass(frozen=True)
class Watchers:
    """Who looks at each epoch. `score` rates the validation outputs.

    `callback` may stop training or change its settings. Either every rank has one, or none.
    """

    validation: Samples | None = None
    score: Callable[[np.ndarray], float] | None = None
    callback: Callable[[Standing], bool] | None = None
    verbose: bool = False


@dataclass(frozen=True)
class Training:
    """What one call of fit asks for, whatever its solver. `helpers` are further devices.

    `rules` is asked again after each callback.
    """

    device: Device
    recipe: Recipe
    variant: str
    start: Standing
    samples: Samples
    rules: Callable[[], Rules]
    watchers: Watchers
    keeper: Keeper | None = None
    helpers: Sequence[Device] = ()
    team: Team = field(default_factory=Team)

    @property
    def resumed(self) -> Checkpoint | None:
        """If there is one, `start` is its last epoch."""
        return self.keeper.earlier if self.keeper else None


class _Mark(NamedTuple):
    """A finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one.

    Without a `best` of its own, a resumed fit still has the checkpoint's.
    """

    progress: Progress
    last: Buffer
    best: Buffer | None


class Checks(NamedTuple):
    """What `Run.enqueue_checks` has queued after one epoch."""

    snapshot: Buffer
    validation: Result | None
    parameters: np.ndarray | None

    @property
    def reads_back(self) -> bool:
        return self.validation is not None or self.parameters is not None


class Run:
    """Follows one call of fit. After each epoch: `enqueue_checks`, wait, `record`.

    Snapshots stay on the device. A new one never overwrites the last, the best or one that is yet
    to be recorded, so the state of a finished epoch survives those that were queued after it.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        training: Training,
        data: dict[str, Any],
        unpack_swarm: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """`data` is the training samples on the device, if validation may use the same."""
        start, samples = training.start, training.samples
        rules, watchers = training.rules(), training.watchers
        self._unpack_swarm, self._keeper = unpack_swarm, training.keeper
        self._resumed = training.resumed
        nbytes = network.state.size * network.dtype.itemsize
        require_total_room(training.device, _COPIES * nbytes, "The network, with its snapshots,")
        self.network, self.rules, self._watchers, self._start = network, rules, watchers, start
        self._queue = queue = network.queue
        self._curves = {name: list(curve) for name, curve in start.curves.items()}
        self._team, self._current_rules = training.team, training.rules
        self.is_steered = watchers.callback is not None
        self._validation: Evaluation | SharedEvaluation | None = None
        if (held_out := watchers.validation) is not None and held_out.first is not None:
            self._validation = SharedEvaluation(network, held_out, bool(watchers.score), self._team)
        elif held_out is not None:
            shared = data if held_out.x is samples.x and held_out.y is samples.y else None
            self._validation = Evaluation(network, held_out, bool(watchers.score), shared)
        self._snapshots: list[Buffer] = []
        self._pending: deque[Buffer] = deque()
        first = self._snapshot([])
        progress = start.progress
        if self._resumed:
            self._mark = _Mark(progress, first, None)
            return
        if self._validation and rules.watch == "validation_loss" and rules.restores_best:
            # The set may be new, so an earlier best says nothing. Trained weights set the mark.
            progress = replace(progress, best=math.inf, stale=0)
            if progress.samples_seen:
                result = self._validation.enqueue()
                queue.wait()
                progress = replace(progress, best=min(math.inf, result.loss))
        self._mark = _Mark(progress, first, first)

    @property
    def progress(self) -> Progress:
        return self._mark.progress

    def _snapshot(self, taken: list[Buffer | None]) -> Buffer:
        free = next((buffer for buffer in self._snapshots if buffer not in taken), None)
        if free is None:
            free = self._queue.empty(self.network.state.size, self.network.dtype)
            self._snapshots.append(free)
        self._queue.copy(free, self.network.state)
        return free

    def enqueue_checks(self) -> Checks:
        snapshot = self._snapshot([self._mark.last, self._mark.best, *self._pending])
        self._pending.append(snapshot)
        parameters = None
        if self._watchers.callback:
            parameters = np.empty((1, self.network.layout.size), self.network.dtype)
            self._queue.read_later(snapshot, parameters)
        return Checks(
            snapshot, self._validation.enqueue() if self._validation else None, parameters
        )

    def record(self, loss: float, checks: Checks, progress: Progress) -> Stop | None:
        """Take in a finished epoch, with the solver's counters already moved on. Say if it ends."""
        rules, watchers = self.rules, self._watchers
        values = {"loss": loss}
        if not math.isfinite(loss):
            raise self._diverged(progress.epochs + 1)
        if checks.validation:
            values["validation_loss"] = checks.validation.loss
            if not math.isfinite(checks.validation.loss):
                raise DivergenceError(
                    f"The validation loss is not finite in epoch {progress.epochs + 1}: training "
                    "diverged, or the validation data is far larger than the training data. "
                    "Scale the inputs and targets, or lower learning_rate_init."
                )
        if checks.validation and watchers.score:
            values["validation_score"] = watchers.score(checks.validation.outputs)
        for name, value in values.items():
            self._curves.setdefault(name, []).append(value)

        watched = values[rules.watch] * (-1 if rules.watch == "validation_score" else 1)
        is_best = watched < progress.best or not rules.restores_best
        best = checks.snapshot if is_best else self._mark.best
        self._mark = _Mark(progress.after(watched, rules.tol), checks.snapshot, best)
        self._pending.popleft()

        if watchers.verbose:
            print(f"Iteration {self.progress.epochs}, loss = {loss:.8f}")
            for name in list(values)[1:]:
                print(f"{name.replace('_', ' ').capitalize()}: {values[name]:f}")
        if watchers.callback and checks.parameters is not None:
            if watchers.callback(self._standing(checks.parameters)):
                return Stop.CALLBACK
            self.rules = self._current_rules()
        return self.verdict()

    def verdict(self) -> Stop | None:
        """Whether the rules end the fit after its last finished epoch."""
        rules, progress = self.rules, self.progress
        if not progress.epochs:
            return None
        if rules.target_loss is not None and self._curves["loss"][-1] <= rules.target_loss:
            return Stop.TARGET
        if rules.out_of_patience(progress.stale):
            return Stop.NO_CHANGE
        return Stop.MAX_ITER if progress.epochs >= rules.max_iter else None

    def carry_on(self, progress: Progress) -> None:
        """Change the counters of the last finished epoch."""
        self._mark = self._mark._replace(progress=progress)

    def keep_if_due(self) -> None:
        if self._keeper and self._keeper.is_due(self.progress.epochs):
            self._keep(self._best())

    def _keep(self, best: Standing) -> None:
        if self._keeper and self.progress.epochs:
            last = self._read(self._mark.last) if self.rules.restores_best else best
            self._keeper.keep(Checkpoint(last, best))

    def outcome(self, stop: Stop) -> Standing:
        """The best epoch's state if the rules restore it, else the last finished one's."""
        # An interrupted epoch may have reached some of the curves.
        epochs = self.progress.epochs - self._start.progress.epochs
        for name, curve in self._curves.items():
            del curve[len(self._start.curves.get(name, ())) + epochs :]
        with signals.noted() as heard:  # a late or second Ctrl-C must not cost the model
            self._keep(best := self._best())
        stop = Stop.INTERRUPT if heard else stop
        if self._watchers.verbose:
            print(f"Training {'was ' if stop is Stop.INTERRUPT else ''}{stop.value}.")
        return replace(best, stop=stop)

    def _best(self) -> Standing:
        if self._mark.best is None and self._resumed:
            return replace(self._resumed.best, progress=self.progress, curves=self._curves)
        return self._read(self._mark.best or self._mark.last)

    def _read(self, snapshot: Buffer) -> Standing:
        state, end = self._queue.read(snapshot), self.network.arrays * self.network.layout.size
        arrays = state[:end].reshape(self.network.arrays, -1)
        if not np.isfinite(arrays).all():
            raise self._diverged(self.progress.epochs)
        swarm = self._unpack_swarm(state[end:]) if self._unpack_swarm else None
        return replace(self._standing(arrays), swarm=swarm)

    def _standing(self, arrays: np.ndarray) -> Standing:
        parameters, *slots = map(self.network.layout.unpack, arrays)
        return replace(
            self._start,
            parameters=parameters,
            slots=slots,
            progress=self.progress,
            curves=self._curves,
        )

    def _diverged(self, epoch: int) -> DivergenceError:
        dtype, advice = self.network.dtype, 'Scale the inputs and targets (scaling="standard" does)'
        if self._unpack_swarm:  # its loss is the best that any particle has had
            return DivergenceError(
                f"No particle of the swarm has a finite loss in {dtype}. "
                f"{advice}, or narrow weight_bounds."
            )
        return DivergenceError(
            f"Training diverged in epoch {epoch}: the {dtype} loss or weights became non-finite. "
            f"{advice}, or lower learning_rate_init."
        )
