"""Training by the optimisers that run on the device, and the rate of each step."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, cast

import numpy as np

from clnn.errors import warn
from clnn.network.backprop import Breaks, Evaluation, Learning, Rates
from clnn.network.backprop_ranks import SharedLearning
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import OPTIMIZERS, Optimizer, Settings
from clnn.network.rewiring import Schedule, rewire
from clnn.runtime import signals
from clnn.runtime.queue import Queue
from clnn.training.batching import Batching, BatchLearner
from clnn.training.epochs import train_alone
from clnn.training.learner import SHORT_EPOCH
from clnn.training.solver import STOPPING, NetworkLearner, Problem, Solver
from clnn.training.state import Progress, TrainingState, updated

_USUAL_BATCH = 200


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
            state = train_alone((learner := Epochs(queue, problem)).monitor())
            if learner.batching and not isinstance(self.random_state, Integral):
                with signals.noted():
                    learner.batching.hand_back(learner)
            return state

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

    def rates(self, progress: Progress, epochs: int, samples: int, batches: int) -> Rates:
        """Return the rates of the coming epochs, which each have so many samples and batches."""
        rate: Any = self.learning_rate_init
        coming = np.arange(1.0, epochs * batches + 1).reshape(epochs, batches)
        if self.schedule == "cosine":
            rate = rate * self.cosine(progress.passes, coming)
        elif self.schedule == "invscaling":
            seen = (progress.samples_seen + number * samples for number in range(1, epochs))
            rate = np.array([progress.rate, *map(self.scaled_rate, seen)])[:, None]
        elif self.schedule == "adaptive":
            rate = progress.rate
        if not self.optimizer.corrects_bias:
            return Rates(rate, rate)
        step = progress.steps + coming
        return Rates(rate, rate * np.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step))

    def scaled_rate(self, samples_seen: int) -> float:
        return float(self.learning_rate_init / (samples_seen + 1) ** self.power_t)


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


class Epochs(BatchLearner, NetworkLearner):
    """Gradient descent at work on one set of samples.

    It has no `batching` where the host leads each epoch: over ranks, through a set that the device
    cannot hold, or between rewirings. Short epochs on a CPU run whole within a launch, and so it
    `halts`.
    """

    def __init__(self, queue: Queue, problem: Problem) -> None:
        self.plan_batches(problem)
        settings, rewires = self.solver.settings(problem), self.solver.rewire is not None
        network, learning = learning_for(queue, problem, self.batch, settings, rewires)
        is_spread = problem.samples.is_spread
        losses = {} if is_spread else {"losses": learning.tallies}
        super().__init__(network, problem, learning.feed.data, losses, learning.seconds, rewires)
        self._learning, self.batching = learning, None
        if not (is_spread or rewires or learning.feed.streams):
            self.batching = Batching(self.judge, [self], learning.arguments)
        self._loop = self._loop_arguments()
        self.halts = self._loop is not None

    def _loop_arguments(self) -> dict[str, Any] | None:
        """Return the arguments for training/loop_cpu.mako, if it can run these epochs."""
        learning, judge, batching, queue = self._learning, self.judge, self.batching, self.queue
        plan, held = learning.plan, self.problem.validation
        is_short = learning.seconds < SHORT_EPOCH and getattr(plan, "loops", False)
        if not (is_short and batching and batching.on_device) or self.needs_host:
            return None
        own = {"log": judge.log, "best": judge.best[0], "state_size": self.network.state.size}
        own |= {"generators": batching.generators, "planned": batching.planned}
        own |= {"loss_terms": learning.tallies.size}
        if held is None:
            return own
        if held.sparse or self.problem.samples.sparse or not plan.held_scratch:
            return None
        given, dtype = cast(Evaluation, self.validation).arguments, self.network.dtype
        own |= {f"held_{name}": given[name] for name in ("x", "y", "order")}
        own |= {"held_weights": given["sample_weights"], "held_share": 1 / held.total_weight()}
        own |= self.measures | {"held_rows": len(held)}
        scratch = queue.zeros(plan.held_scratch, dtype)
        return own | {"held_scratch": scratch, "held_losses": queue.zeros(plan.tallies, dtype)}

    def enqueue_round(self, starts: Mapping[int, Progress], count: int) -> None:
        if not (batching := self.batching):
            return super().enqueue_round(starts, count)
        queue, start, launch = self.queue, starts[0], self._learning.launch
        batching.plan_round(live := {0: (self, start)}, count)
        if self._loop:
            keys = (
                [self.key(start, number) for number in range(count)] if self.solver.dropout else []
            )
            own = {"keys": queue.upload(np.array(keys, np.uint32)) if keys else None, "key": 0}
            self.judge.begun = None
            return launch(queue, self.samples, True, epochs=count, **self._loop, **own)
        for number in range(count):
            self.begin_epoch(start, number)
            batching.begin_epoch(live, number)
            launch(queue, self.samples, True, key=self.key(start, number))
            self.judge.end_epoch({0: self.validate()})
        return None

    def enqueue(self, progress: Progress) -> dict[str, float]:
        epoch = self.next_order(), self.rates(progress), self.key(progress)
        result = self._learning.enqueue(*epoch, self._rewirings(progress))
        return ({"loss": result.loss} if self.problem.samples.is_spread else {}) | self.validate()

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
