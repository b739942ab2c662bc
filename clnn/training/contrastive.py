"""Contrastive divergence: train restricted Boltzmann machines, one alone or each on the last."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import DivergenceError
from clnn.ops import rbm_steps
from clnn.ops.rbm import DeviceMachine, Machine, Pass, Rows, Rule, Weights, next_layer
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.training.epochs import SHORT_EPOCH

ERROR_ROWS = 1024  # the most that the reconstruction error is measured on
_ROUND_EPOCHS = 64  # the most that are queued between two waits
_RUNAWAY = 100  # times the error of answering zeros: Gaussian units this far off only go further


@dataclass(frozen=True)
class Standing:
    """All that training starts from and hands back. `draws` counts the keys used of `seed`."""

    machine: Machine
    chain: np.ndarray
    seed: int
    draws: int = 0
    velocity: Weights | None = None
    errors: tuple[float, ...] = ()
    epochs: int = 0
    interrupted: bool = False


@dataclass(frozen=True)
class Lesson:
    """What one machine is to learn. `watcher` gets each epoch's number, mean score and seconds."""

    start: Standing
    rule: Rule
    epochs: int
    shuffle: bool = False
    target_error: float | None = None
    watcher: Callable[[int, float, float], None] | None = None


class _Mark(NamedTuple):
    """A finished epoch. It is replaced in one assignment, so Ctrl-C never finds half of one."""

    epochs: int
    snapshot: list[Buffer]


def train(device: Device, x: Any, lessons: Sequence[Lesson]) -> list[Standing]:
    """Train each machine on the hidden units of the one before, kept on the device if they fit.

    After Ctrl-C, the machine in training keeps its last finished epoch and the rest their start.
    """
    standings = [replace(lesson.start, epochs=0, interrupted=True) for lesson in lessons]
    with Queue(device) as queue:
        rows, run = Rows.of(queue, x), None
        try:
            for number, lesson in enumerate(lessons):
                if run:
                    rows, run = next_layer(run.machine, rows), None
                limit = _runaway_error(x) if lesson.start.machine.gaussian else math.inf
                run = _Run(queue, rows, lesson, x.dtype, limit)
                run.go()
                standings[number] = run.outcome()
        except KeyboardInterrupt:
            if run and run.lesson is lessons[number]:
                standings[number] = replace(run.outcome(), interrupted=True)
    return standings


def error_rows(total: int) -> np.ndarray:
    """One row from each of even stretches. A fixed step could meet only one of cycling classes."""
    count = min(total, ERROR_ROWS)
    ends = np.arange(count + 1) * total // count
    if count == total:
        return ends[:-1].astype(np.int32)
    return np.random.default_rng(0).integers(ends[:-1], ends[1:], dtype=np.int32)


def _runaway_error(x: Any) -> float:
    rows = x[error_rows(x.shape[0])]
    with np.errstate(over="ignore"):
        return _RUNAWAY * max(1.0, float(np.square(rows).mean(dtype=np.float64)))


class _Run:
    def __init__(
        self, queue: Queue, rows: Rows, lesson: Lesson, dtype: np.dtype, limit: float
    ) -> None:
        start, rule = lesson.start, lesson.rule
        self.lesson, self._queue, self._rows, self._limit = lesson, queue, rows, limit
        self.machine = machine = DeviceMachine(queue, start.machine, dtype)
        layout = machine.layout
        chain, velocity = queue.upload(layout.pack_chain(start.chain)), None
        if rule.momentum and start.velocity:
            velocity = queue.upload(layout.pack(start.velocity))
        elif rule.momentum:
            velocity = queue.zeros(layout.size, dtype)
        self._live = [buffer for buffer in (machine.state, chain, velocity) if buffer]
        steps = rbm_steps.learning(rule.steps, rule.persistent)
        self._shuffles = lesson.shuffle and rows.total > rule.batch
        dealt = rows.ordered(queue, np.arange(rows.total, dtype="i4")) if self._shuffles else rows
        self._dealt = dealt
        self._learning = Pass(machine, steps, dealt, rule, chain=chain, velocity=velocity)

        # The host waits after each round: one epoch, or several short ones that nobody watches.
        watched = lesson.watcher or lesson.target_error is not None
        fitting = int(SHORT_EPOCH / self._learning.seconds)
        self._round = 1 if watched else max(1, min(fitting, _ROUND_EPOCHS, lesson.epochs))
        sample = rows.ordered(queue, error_rows(rows.total))
        self._row_errors = queue.empty(self._round * sample.total, dtype)
        self._measuring = Pass(machine, rbm_steps.ERROR, sample, out=self._row_errors)
        self._errors: list[float] = []
        self._snapshots = [[queue.empty(b.size, dtype) for b in self._live] for _ in range(2)]
        self._mark = _Mark(0, [])

    def go(self) -> None:
        lesson, queue, sampled = self.lesson, self._queue, self._measuring.total
        while (done := self._mark.epochs) < lesson.epochs:
            count, began = min(self._round, lesson.epochs - done), time.perf_counter()
            for epoch in range(count):
                self._enqueue(done + epoch)
                self._measuring.enqueue(out_start=epoch * sampled)
            snapshot = self._snapshots[self._mark.snapshot is self._snapshots[0]]
            for target, source in zip(snapshot, self._live, strict=True):
                queue.copy(target, source)
            for error in self._read_errors(count):
                self._errors.append(error)
                if not error < self._limit:
                    raise self._diverged(len(self._errors))
            self._mark = _Mark(done + count, snapshot)
            if lesson.watcher:
                seconds = time.perf_counter() - began
                lesson.watcher(done + count, self._score(), seconds)
            if lesson.target_error is not None and self._errors[-1] <= lesson.target_error:
                break

    def _enqueue(self, epoch: int) -> None:
        key = rbm_steps.key(self.lesson.start.seed, self._draws(epoch))
        if self._shuffles:
            order = np.arange(self._rows.total, dtype=np.int32)
            np.random.default_rng(key).shuffle(order)
            self._dealt.reorder(self._queue, order)
        self._learning.enqueue(key)

    def _read_errors(self, epochs: int) -> list[float]:
        each = np.empty((epochs, self._measuring.total), self._row_errors.dtype)
        return list(map(float, self._queue.read(self._row_errors, each).mean(1, np.float64)))

    def _draws(self, epochs: int) -> int:
        return self.lesson.start.draws + 2 * self.lesson.rule.steps * epochs

    def _score(self) -> float:
        queue, layout, count = self._queue, self.machine.layout, self._rows.total
        flips = None
        if not self.machine.gaussian:
            random = np.random.default_rng(self.lesson.start.seed)
            flips = queue.upload(random.integers(layout.inputs, size=count, dtype=np.int32))
        out = queue.empty(count, layout.dtype)
        Pass(self.machine, rbm_steps.SCORE, self._rows, out=out, flips=flips).enqueue()
        return float(queue.read(out).mean(dtype=np.float64))

    def outcome(self) -> Standing:
        (epochs, snapshot), start = self._mark, self.lesson.start
        if not epochs:
            return replace(start, epochs=0, interrupted=False)
        layout = self.machine.layout
        state, chain, *velocity = map(self._queue.read, snapshot)
        if not np.isfinite(state).all():
            raise self._diverged(epochs)
        return Standing(
            start.machine._replace(weights=layout.unpack(state)),
            layout.unpack_chain(chain, len(start.chain)),
            start.seed,
            self._draws(epochs),
            layout.unpack(velocity[0]) if velocity else None,
            (*start.errors, *self._errors[:epochs]),
            epochs,
        )

    def _diverged(self, epoch: int) -> DivergenceError:
        return DivergenceError(
            f"Training diverged in epoch {epoch}: the reconstruction error or weights ran away. "
            "Lower learning_rate or momentum, and scale the inputs if they are not."
        )
