"""Contrastive divergence: train restricted Boltzmann machines, one alone or each on the last."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clnn.errors import DivergenceError
from clnn.rbm import steps
from clnn.rbm.machine import DeviceMachine, Machine, Pass, Rows, Rule, Weights, next_layer
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.training.epochs import run_epochs
from clnn.training.learner import Learner, Measures, Supervision
from clnn.training.recorder import Recorder
from clnn.training.state import Progress, Stop, Tensors, TrainingState

ERROR_ROWS = 1024  # the most that the reconstruction error is measured on
_RUNAWAY = 100  # times the error of answering zeros: Gaussian units this far off only go further


@dataclass(frozen=True)
class RBMTrainingConfig:
    """How one machine is to be trained. `name` begins the lines of a verbose fit.

    A state's one layer of tensors is the `Weights`, and so is its slot if there is a velocity.
    Its extra is the ``"chain"``, its loss the reconstruction error, and its steps count the draws.
    """

    start: TrainingState
    gaussian: bool
    rule: Rule
    shuffle: bool
    supervision: Supervision
    name: str


def train(device: Device, x: Any, configs: Sequence[RBMTrainingConfig]) -> list[TrainingState]:
    """Train each machine on the hidden units of the one before, kept on the device if they fit.

    After Ctrl-C, the machine in training keeps its last finished epoch and the rest their start.
    """
    states = [replace(config.start, stop=Stop.INTERRUPT) for config in configs]
    with Queue(device) as queue, suppress(KeyboardInterrupt):
        rows, learner = Rows.of(queue, x), None
        for number, config in enumerate(configs):
            rows = next_layer(learner.machine, rows) if learner else rows
            limit = _runaway_error(x) if config.gaussian else math.inf
            learner = _Epochs(queue, rows, config, x.dtype, limit)
            state = Recorder(learner, config.start, config.supervision).run(run_epochs)
            states[number] = (
                state if state.progress.epochs else replace(config.start, stop=state.stop)
            )
            if state.stop is Stop.INTERRUPT:
                break
    return states


def error_rows(total: int) -> np.ndarray:
    """Pick a row from each of even stretches. A fixed step could meet one of cycling classes."""
    count = min(total, ERROR_ROWS)
    ends = np.arange(count + 1) * total // count
    if count == total:
        return ends[:-1].astype(np.int32)
    return np.random.default_rng(0).integers(ends[:-1], ends[1:], dtype=np.int32)


def _runaway_error(x: Any) -> float:
    rows = x[error_rows(x.shape[0])]
    with np.errstate(over="ignore"):
        return _RUNAWAY * max(1.0, float(np.square(rows).mean(dtype=np.float64)))


class _Epochs(Learner):
    """A reconstruction error from `limit` on counts as divergence."""

    def __init__(
        self, queue: Queue, rows: Rows, config: RBMTrainingConfig, dtype: np.dtype, limit: float
    ) -> None:
        start, rule = config.start, config.rule
        self.queue, self._config, self._rows, self._limit = queue, config, rows, limit
        machine = Machine(Weights(**start.tensors[0]), config.gaussian)
        self.machine = DeviceMachine(queue, machine, dtype)
        self._layout = layout = self.machine.layout
        chain, velocity = queue.upload(layout.pack_chain(start.extras["chain"])), None
        if rule.momentum and start.slots:
            velocity = queue.upload(layout.pack(Weights(**start.slots[0][0])))
        elif rule.momentum:
            velocity = queue.zeros(layout.size, dtype)
        self.buffers = [buffer for buffer in (self.machine.state, chain, velocity) if buffer]
        self._shuffles = config.shuffle and rows.total > rule.batch
        order = np.arange(rows.total, dtype=np.int32)
        self._dealt = dealt = rows.ordered(queue, order) if self._shuffles else rows
        learning = steps.learning(rule.steps, rule.persistent)
        self._learning = Pass(self.machine, learning, dealt, rule, chain=chain, velocity=velocity)
        self.weights_size, self.seconds = layout.size, self._learning.seconds
        sample = rows.ordered(queue, error_rows(rows.total))
        self._errors = queue.empty(sample.total, dtype)
        self._measuring = Pass(self.machine, steps.ERROR, sample, out=self._errors)

    @property
    def runs_ahead(self) -> bool:
        return super().runs_ahead and not self._config.supervision.verbose  # see `report`

    def enqueue(self, progress: Progress) -> Measures:
        self._began, key = time.perf_counter(), steps.key_after(progress.seed, progress.steps)
        if self._shuffles:
            order = np.arange(self._rows.total, dtype=np.int32)
            np.random.default_rng(key).shuffle(order)
            self._dealt.reorder(self.queue, order)
        self._learning.enqueue(key)
        self._measuring.enqueue()
        errors = self.queue.take_later(self._errors)

        def measures() -> dict[str, float]:
            error = float(errors.sum(dtype=np.float64)) / len(errors)
            return {"loss": error if error < self._limit else math.inf}

        return measures

    def advanced(self, progress: Progress) -> Progress:
        return progress.advanced(self._rows.total, 2 * self._config.rule.steps)

    def unpack(self, weights: np.ndarray) -> Tensors:
        return [self._layout.unpack(weights)._asdict()]

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        weights, chain, *velocity = arrays
        if not np.isfinite(weights).all():
            raise self.diverged(state.progress.epochs)
        extras = {"chain": self._layout.unpack_chain(chain, self._config.rule.batch)}
        slots = list(map(self.unpack, velocity))
        return replace(state, tensors=self.unpack(weights), slots=slots, extras=extras)

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        return DivergenceError(
            f"Training diverged in epoch {epoch}: the reconstruction error or weights ran away. "
            "Lower learning_rate or momentum, and scale the inputs if they are not."
        )

    def report(self, epoch: int, values: dict[str, float]) -> None:
        """Print a line as scikit-learn does, with the score of the weights on the device."""
        queue, config, count = self.queue, self._config, self._rows.total
        seconds, flips, measure = time.perf_counter() - self._began, None, "negative free energy"
        if not config.gaussian:
            random, measure = np.random.default_rng(config.start.progress.seed), "pseudo-likelihood"
            flips = queue.upload(random.integers(self._layout.inputs, size=count, dtype=np.int32))
        out = queue.empty(count, self._layout.dtype)
        Pass(self.machine, steps.SCORE, self._rows, out=out, flips=flips).enqueue()
        score = queue.read(out).mean(dtype=np.float64)
        print(f"[{config.name}] Iteration {epoch}, {measure} = {score:.2f}, time = {seconds:.2f}s")
