"""Contrastive divergence: train restricted Boltzmann machines, one alone or each on the last."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.tensors import Tensors
from clnn.rbm import steps
from clnn.rbm.machine import DeviceMachine, Machine, Pass, Rows, Rule, Weights, next_layer
from clnn.runtime.costs import small_work_device
from clnn.runtime.device import Device, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, model_devices, only_device
from clnn.runtime.strided import Strided
from clnn.training.epochs import train_alone
from clnn.training.learner import SHORT_EPOCH, Learner, new_judge
from clnn.training.monitor import FitMonitor
from clnn.training.state import Progress, Rules, Stop, TrainingState

ERROR_ROWS = 1024  # the most that the reconstruction error is measured on
RUNAWAY = 100  # times the error of answering zeros: Gaussian units this far off only go further


class Job(NamedTuple):
    """How to train a machine whose weights have this `shape`. `start` makes its first state.

    A state's one layer of tensors is the `Weights`, and so is its slot if there is a velocity.
    Its extra is the ``"chain"``, its loss the reconstruction error, and its steps count the draws.
    `name` begins the lines of a verbose fit.
    """

    shape: tuple[int, int]
    start: Callable[[tuple[int, int]], TrainingState]
    gaussian: bool
    rule: Rule
    rules: Rules
    shuffle: bool
    verbose: bool
    name: str


def train(spec: DeviceSpec, x: Any, jobs: Sequence[Job]) -> list[TrainingState]:
    """Train each machine on the hidden units of the one before, kept on the device if they fit.

    After Ctrl-C, the machine in training keeps its last finished epoch and the rest their start.
    """
    device = device_for(spec, x, jobs)
    states = [replace(job.start(job.shape), stop=Stop.INTERRUPT) for job in jobs]
    with Queue(device) as queue, suppress(KeyboardInterrupt):
        rows, learner = Rows.of(queue, x), None
        for number, (job, start) in enumerate(zip(jobs, states, strict=True)):
            rows = next_layer(learner.machine, rows) if learner else rows
            limit = _runaway_error(x) if job.gaussian else math.inf
            learner = Epochs(queue, rows, job, start, x.dtype, limit)
            state = train_alone(FitMonitor(learner, start, job.rules, job.verbose))
            states[number] = state if state.progress.epochs else replace(start, stop=state.stop)
            if state.stop is Stop.INTERRUPT:
                break
    return states


def device_for(spec: DeviceSpec, x: Any, jobs: Sequence[Job]) -> Device:
    """Choose where to train, and refuse machines that do not fit there."""
    rule, itemsize = jobs[0].rule, x.dtype.itemsize
    row_flops = 2 * (3 + 2 * rule.steps) * math.prod(jobs[0].shape) if len(jobs) == 1 else math.inf
    flops = max(1, jobs[0].rules.epochs) * max(x.shape[0], rule.batch) * row_flops
    small = small_work_device(
        spec, flops, math.inf if isinstance(x, Strided) else rule.batch * row_flops
    )
    device = small or only_device(model_devices(spec, x.dtype), "Training a Boltzmann machine")
    for job in jobs:
        require_room(device, math.prod(job.shape) * itemsize, "The machine")
        require_room(device, 2 * rule.batch * max(job.shape) * itemsize, f"A batch of {rule.batch}")
    return device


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
        return RUNAWAY * max(1.0, float(np.square(rows).mean(dtype=np.float64)))


class Epochs(Learner):
    """A reconstruction error from `limit` on counts as divergence."""

    def __init__(
        self,
        queue: Queue,
        rows: Rows,
        job: Job,
        start: TrainingState,
        dtype: np.dtype,
        limit: float,
    ) -> None:
        rule, self._seed = job.rule, start.progress.seed
        self.samples, self.steps = rows.total, 2 * rule.steps
        self.queue, self._job, self._rows, self.limit = queue, job, rows, limit
        machine = Machine(Weights(**start.tensors[0]), job.gaussian)
        self.machine = DeviceMachine(queue, machine, dtype)
        self.layout = layout = self.machine.layout
        chain, velocity = queue.placed(layout.pack_chain(start.extras["chain"])), None
        if rule.momentum and start.slots:
            velocity = queue.placed(layout.pack(Weights(**start.slots[0][0])))
        elif rule.momentum:
            velocity = queue.placed(np.zeros(layout.size, dtype))
        learning, shuffles = (
            steps.learning(rule.steps, rule.persistent),
            job.shuffle and rows.total > rule.batch,
        )
        self._learning = Pass(
            self.machine, learning, rows, rule, shuffles, chain=chain, velocity=velocity
        )
        sample = rows.ordered(queue, error_rows(rows.total))
        self.loss_divisor, errors = sample.total, queue.empty(sample.total, dtype)
        self.needs_host = job.verbose  # see `report`
        buffers, seconds = (
            list(filter(None, (self.machine.state, chain, velocity))),
            self._learning.seconds,
        )
        self.judge = new_judge(queue, buffers, {"losses": errors}, seconds, [job.rules])
        self.halts = self._learning.loops and seconds < SHORT_EPOCH
        if self.halts:
            self._loop = {"log": self.judge.log, "draws": self.steps, "out": errors}
            self._loop |= {"error_order": sample.order, "error_rows": sample.total}
            self._loop["error_chain"] = queue.zeros(layout.side * layout.padded_units, dtype)
        else:
            self._measuring = Pass(self.machine, steps.ERROR, sample, out=errors)

    def enqueue_round(self, starts: Mapping[int, Progress], count: int) -> None:
        self._began, start = time.perf_counter(), starts[0]
        if self.halts:
            self.judge.begun = None
            self._learning.enqueue_epochs(
                count, steps.key_after(start.seed, start.steps), self._loop
            )
        else:
            super().enqueue_round(starts, count)

    def enqueue(self, progress: Progress) -> dict[str, float]:
        self._learning.enqueue(steps.key_after(progress.seed, progress.steps))
        self._measuring.enqueue()
        return {}

    def _unpack(self, weights: np.ndarray) -> Tensors:
        return [self.layout.unpack(weights)._asdict()]

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        if not np.isfinite(arrays[0]).all():
            raise self.diverged(state.progress.epochs)
        tensors, slots, extras = self.unpacked(arrays)
        return replace(state, tensors=tensors, slots=slots, extras=extras)

    def unpacked(self, arrays: list[np.ndarray]) -> tuple[Tensors, list[Tensors], dict[str, Any]]:
        weights, chain, *velocity = arrays
        extras = {"chain": self.layout.unpack_chain(chain, self._job.rule.batch)}
        return self._unpack(weights), list(map(self._unpack, velocity)), extras

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        return DivergenceError(
            f"Training diverged in epoch {epoch}: the reconstruction error or weights ran away. "
            "Lower learning_rate or momentum, and scale the inputs if they are not."
        )

    def report(self, epoch: int, values: dict[str, float]) -> None:
        """Print a line as scikit-learn does, with the score of the weights on the device."""
        queue, job, count = self.queue, self._job, self._rows.total
        seconds, flips, measure = time.perf_counter() - self._began, None, "negative free energy"
        if not job.gaussian:
            random, measure = np.random.default_rng(self._seed), "pseudo-likelihood"
            flips = queue.upload(random.integers(self.layout.inputs, size=count, dtype=np.int32))
        out = queue.empty(count, self.layout.dtype)
        Pass(self.machine, steps.SCORE, self._rows, out=out, flips=flips).enqueue()
        score = queue.read(out).mean(dtype=np.float64)
        print(f"[{job.name}] Iteration {epoch}, {measure} = {score:.2f}, time = {seconds:.2f}s")
