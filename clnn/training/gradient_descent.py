"""Training by the optimisers that run on the device: its batches, and the rate of each."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from clnn.errors import InputError, warn
from clnn.network.backprop import Breaks, Learning, Rates
from clnn.network.backprop_ranks import SharedLearning
from clnn.network.device_network import DeviceNetwork
from clnn.network.losses import large_counts
from clnn.network.optimizers import OPTIMIZERS, Optimizer, Settings
from clnn.network.rewiring import Schedule, rewire
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.training.epochs import train_alone
from clnn.training.learner import Learner, Measures
from clnn.training.solver import STOPPING, NetworkLearner, Problem, Solver
from clnn.training.state import Progress, TrainingState, updated

_USUAL_BATCH = 200
_SMALLEST_RATE = 1e-6
_DIVERGING_RATE = 0.05  # for sgd on counts near 1; a Poisson loss's slope grows with the counts


class GradientDescent(Solver):
    @property
    def optimizer(self) -> Optimizer:
        return OPTIMIZERS[self.solver]

    @property
    def schedules(self) -> tuple[str, ...]:
        return self.optimizer.schedules

    @property
    def schedule(self) -> str:
        """As in scikit-learn, an optimiser passes over a schedule that it does not have."""
        return self.learning_rate if self.learning_rate in self.schedules else "constant"

    @property
    def adjustable(self) -> frozenset[str]:
        # Kernels that were built without dropout cannot begin it.
        return STOPPING | {"alpha", *["dropout"] * bool(self.dropout), *self.optimizer.parameters}

    def train(self, problem: Problem) -> TrainingState:
        with Queue(problem.devices[0]) as queue:
            return train_alone(Epochs(queue, problem).monitor())

    def settings(self, problem: Problem) -> Settings:
        decays = self.optimizer.decays_weights
        return Settings(
            0 if decays else self.penalty(problem),
            self.dropout,
            self.momentum,
            self.nesterovs_momentum,
            1 - self.beta_1,
            1 - self.beta_2,
            self.epsilon,
            self.alpha if decays else 0,
        )

    def step_rows(self, count: int) -> int:
        if self.optimizer.takes_whole_set:
            return count
        return min(_USUAL_BATCH if self.batch_size == "auto" else int(self.batch_size), count)

    def batch(self, count: int) -> int:
        """Do as `step_rows` does, and warn of a `batch_size` that is too large."""
        is_given = self.batch_size != "auto" and not self.optimizer.takes_whole_set
        if is_given and int(self.batch_size) > count:
            warn(
                f"Got `batch_size` {self.batch_size}, larger than the sample size {count}. "
                "It is going to be clipped."
            )
        return self.step_rows(count)

    def rates(self, progress: Progress, batches: int) -> Rates:
        """Return the rate for each batch of the coming epoch."""
        rate: Any = self.learning_rate_init
        step = np.arange(progress.steps + 1.0, progress.steps + batches + 1.0)
        if self.schedule == "cosine":
            rate = rate * self._cosine(progress.passes, batches)
        elif self.schedule != "constant":
            rate = progress.rate
        if not self.optimizer.corrects_bias:
            return Rates(rate, rate)
        return Rates(rate, rate * np.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step))

    def _cosine(self, passes: int, batches: int) -> np.ndarray:
        """Rise to 1 in a straight line, then fall along half a cosine."""
        step, total = passes * batches + np.arange(1.0, batches + 1), self.max_iter * batches
        if passes >= self.max_iter:
            raise InputError(
                f"learning_rate='cosine' has fallen to 0 after max_iter={self.max_iter} epochs. "
                "Set max_iter to the number of calls of partial_fit."
            )
        warmup = int(self.warmup_fraction * total)
        falling = 0.5 + 0.5 * np.cos(np.pi * (step - 1 - warmup) / (total - warmup))
        return np.where(step <= warmup, step / max(warmup, 1), falling)


def learning_for(
    queue: Queue, problem: Problem, batch: int, settings: Settings, has_breaks: bool = False
) -> tuple[DeviceNetwork, Learning | SharedLearning]:
    """Put the network on the device, and bind its backprop to the samples."""
    arrays, samples = [problem.start.tensors, *problem.start.slots], problem.samples
    slots, variant = OPTIMIZERS[problem.network.optimizer].slots, problem.solver.variant
    given = DeviceNetwork(queue, problem.network, arrays, slots), samples, batch, settings, variant
    if samples.is_spread:
        return given[0], SharedLearning(*given, problem.ranks)
    return given[0], Learning(*given, has_breaks)


class BatchLearner(Learner):
    """The host's side of one model's epochs: the order of its rows, its rates and its dropout."""

    def plan_batches(self, problem: Problem, shuffles: bool = True) -> None:
        """Unless it `shuffles`, the device does."""
        solver = cast(GradientDescent, problem.solver)
        self.solver, self._random, samples = solver, problem.random, problem.samples
        self.samples, self.batch = len(samples), solver.batch(len(samples))
        self.steps = ceil_div(len(samples), self.batch)
        self._shuffles = shuffles and solver.shuffle and self.steps > 1
        self._dropout_seed = int(self._random.randint(2**31)) if solver.dropout else 0
        self.rewiring_seed = int(self._random.randint(2**31)) if solver.rewire else 0
        self.order = np.arange(len(samples), dtype="i4") if samples.rows is None else samples.rows
        for _ in range(problem.start.progress.epochs):  # a resumed fit shuffles its way there
            self._shuffle()
        self._is_prepared = False
        counts = large_counts(problem.network.head, samples) if solver.solver == "sgd" else None
        self._mean_count = 0.0 if counts is None else float(counts.mean())

    def epoch(self, progress: Progress) -> tuple[np.ndarray, Rates, int]:
        """Return the order, the rates and the dropout's key for the epoch after `progress`."""
        if not self._is_prepared:
            self._shuffle()
        self._is_prepared, key = False, 0
        if self.solver.dropout:  # new for every epoch, also over calls of partial_fit
            seeds = np.random.SeedSequence([self._dropout_seed, progress.samples_seen])
            key = int(seeds.generate_state(1)[0])
        rates = self.solver.rates(progress, self.steps)
        if (mean := self._mean_count) * self.solver.learning_rate_init > _DIVERGING_RATE:
            rates = Rates(rates.scheduled / mean, rates.corrected / mean)
        return self.order, rates, key

    def prepare_next(self) -> None:
        self._shuffle()
        self._is_prepared = True

    def _shuffle(self) -> None:
        """Shuffle in scikit-learn's own sequence."""
        if self._shuffles:
            self.order = self.order[self._random.permutation(len(self.order))]

    def advanced(self, progress: Progress) -> Progress:
        solver, progress = self.solver, super().advanced(progress)
        if solver.schedule != "invscaling":
            return progress
        rate = solver.learning_rate_init / (progress.samples_seen + 1) ** solver.power_t
        return replace(progress, rate=rate)

    def is_warming_up(self, progress: Progress) -> bool:
        warmup = self.solver.warmup_fraction * self.solver.max_iter
        return self.solver.schedule == "cosine" and progress.passes <= warmup

    def slowed(self, progress: Progress) -> Progress | None:
        if self.solver.schedule != "adaptive" or progress.rate <= _SMALLEST_RATE:
            return None
        return replace(progress, rate=progress.rate / 5, stale=0)


class Epochs(BatchLearner, NetworkLearner):
    """Gradient descent at work on one set of samples."""

    starts_from_host = True

    def __init__(self, queue: Queue, problem: Problem) -> None:
        self.plan_batches(problem)
        settings, rewires = self.solver.settings(problem), self.solver.rewire is not None
        network, self._learning = learning_for(queue, problem, self.batch, settings, rewires)
        super().__init__(network, problem, self._learning.feed.data, rewires)
        self.seconds = self._learning.seconds

    def first_arrays(self, start: TrainingState) -> list[np.ndarray]:
        return self.network.host_arrays([start.tensors, *start.slots])

    @property
    def runs_ahead(self) -> bool:
        is_adaptive = self.solver.schedule == "adaptive"  # and so waits for the epoch before
        return super().runs_ahead and not (is_adaptive or self.waits_within_epochs)

    def enqueue(self, progress: Progress) -> Measures:
        epoch = self.epoch(progress)
        return self.validated(self._learning.enqueue(*epoch, self._rewirings(progress)))

    def _rewirings(self, progress: Progress) -> Breaks:
        solver, order, batches, problem = self.solver, self.order, self.steps, self.problem
        if not (rule := solver.rewire):
            return {}
        is_fit = progress.passes == progress.epochs  # partial_fit goes on counting its steps
        earlier = (progress.samples_seen // len(order) - progress.passes) * batches * is_fit
        given = solver.rewire_fraction, solver.rewire_every, solver.max_iter, earlier
        breaks = {}
        for number, share in Schedule(rule, *given).shares(progress.steps, batches).items():
            batch = replace(problem.samples, rows=order[number * self.batch :][: self.batch])
            key = self.rewiring_seed << 64 | earlier + progress.steps + number
            breaks[number] = partial(rewire, self.network, rule, share, key, batch, problem.ranks)
        return breaks

    def adjust(self, changes: dict[str, Any], progress: Progress) -> Progress:
        """A schedule goes on from where it is, in proportion to a new initial rate."""
        before = self.solver
        self.solver = solver = updated(before, changes)
        self._learning.configure(self.queue, solver.settings(self.problem))
        ratio = solver.learning_rate_init / before.learning_rate_init
        return replace(progress, rate=progress.rate * ratio)
