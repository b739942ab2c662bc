"""The end of an epoch, for every solver: validate, keep a snapshot, report, decide."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import DivergenceError
from clnn.ops.backprop import Evaluation
from clnn.ops.network import DeviceNetwork, Samples
from clnn.runtime.buffer import Buffer
from clnn.training.progress import Progress, Rules, Standing, Stop


@dataclass(frozen=True)
class Watchers:
    """Who looks at each epoch. `score` rates the validation outputs; `callback` may stop the run."""

    validation: Samples | None = None
    score: Callable[[np.ndarray], float] | None = None
    callback: Callable[[Standing], Any] | None = None
    verbose: bool = False


class _Mark(NamedTuple):
    """A finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one."""

    progress: Progress
    last: Buffer
    best: Buffer


class Run:
    """Follows one call of fit. After each epoch: `enqueue_checks`, wait, `record`.

    Snapshots stay on the device. A new one never overwrites the last or the best, so the state of
    a finished epoch survives an interrupted one.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        start: Standing,
        rules: Rules,
        watchers: Watchers,
        samples: Samples,
        data: dict[str, Any],
    ) -> None:
        self.network, self.rules, self._watchers, self._start = network, rules, watchers, start
        self._queue = queue = network.queue
        self._curves = {name: list(curve) for name, curve in start.curves.items()}
        self._earlier = {name: len(curve) for name, curve in self._curves.items()}
        self._validation = None
        if (held_out := watchers.validation) is not None:
            shared = data if held_out.x is samples.x and held_out.y is samples.y else None
            self._validation = Evaluation(network, held_out, watchers.score is not None, shared)
        self._snapshots = [
            queue.empty(network.state.size, network.dtype) for _ in range(2 + rules.restores_best)
        ]
        self._host = np.empty(
            (network.state.size // network.layout.size, network.layout.size), network.dtype
        )
        self._coming = first = self._snapshots[0]
        queue.copy(first, network.state)
        progress = start.progress
        if self._validation and rules.watch == "validation_loss" and rules.restores_best:
            # The set may be new, so an earlier best says nothing. Trained weights are the one to beat.
            progress = replace(progress, best=math.inf, stale=0)
            if progress.samples_seen:
                self._validation.enqueue()
                queue.wait()
                progress = replace(progress, best=min(math.inf, self._validation.loss))
        self._mark = _Mark(progress, first, first)

    @property
    def progress(self) -> Progress:
        return self._mark.progress

    @property
    def reads_back(self) -> bool:
        """Whether `record` needs anything that `enqueue_checks` has queued."""
        return bool(self._validation or self._watchers.callback)

    def enqueue_checks(self) -> None:
        mark = self._mark
        self._coming = next(s for s in self._snapshots if s is not mark.last and s is not mark.best)
        self._queue.copy(self._coming, self.network.state)
        if self._validation:
            self._validation.enqueue()
        if self._watchers.callback:
            self._queue.read_later(self._coming, self._host[0])

    def record(self, loss: float, progress: Progress) -> Stop | None:
        """Take in a finished epoch, with the solver's counters already moved on. Say if it ends."""
        values = {"loss": loss}
        if self._validation:
            values["validation_loss"] = self._validation.loss
        if not all(map(math.isfinite, values.values())):
            raise diverged(progress.epochs + 1, self.network.dtype)
        if self._validation and self._watchers.score:
            values["validation_score"] = self._watchers.score(self._validation.outputs)
        for name, value in values.items():
            self._curves.setdefault(name, []).append(value)
            self._earlier.setdefault(name, 0)

        rules = self.rules
        watched = values[rules.watch] * (-1 if rules.watch == "validation_score" else 1)
        is_best = watched < progress.best or not rules.restores_best
        best = self._coming if is_best else self._mark.best
        self._mark = _Mark(progress.after(watched, rules.tol), self._coming, best)

        if self._watchers.verbose:
            print(f"Iteration {self.progress.epochs}, loss = {loss:.8f}")
            for name in list(values)[1:]:
                print(f"{name.replace('_', ' ').capitalize()}: {values[name]:f}")
        if self._watchers.callback and self._watchers.callback(self._standing(self._host[:1])):
            return Stop.CALLBACK
        if rules.target_loss is not None and loss <= rules.target_loss:
            return Stop.TARGET
        if rules.out_of_patience(self.progress.stale):
            return Stop.NO_CHANGE
        return Stop.MAX_ITER if self.progress.epochs >= rules.max_iter else None

    def carry_on(self, progress: Progress) -> None:
        """Change the counters of the last finished epoch."""
        self._mark = self._mark._replace(progress=progress)

    def outcome(self, stop: Stop) -> Standing:
        """The best epoch's state if the rules restore it, else the last finished one's."""
        self._queue.read(self._mark.best, self._host)
        if not np.isfinite(self._host).all():
            raise diverged(self.progress.epochs, self.network.dtype)
        if self._watchers.verbose:
            print(f"Training {'was ' if stop is Stop.INTERRUPT else ''}{stop.value}.")
        # An interrupted epoch may have reached some of the curves.
        for name, curve in self._curves.items():
            del curve[self._earlier.get(name, 0) + self.progress.epochs :]
        return replace(self._standing(self._host), stop=stop)

    def _standing(self, arrays: np.ndarray) -> Standing:
        parameters, *slots = map(self.network.layout.unpack, arrays)
        return replace(
            self._start,
            parameters=parameters,
            slots=slots,
            progress=self.progress,
            curves=self._curves,
        )


def diverged(epoch: int, dtype: np.dtype) -> DivergenceError:
    return DivergenceError(
        f"Training diverged in epoch {epoch}: the loss or the weights became non-finite in {dtype}. "
        'Scale the inputs and targets (scaling="standard" does), or lower learning_rate_init.'
    )
