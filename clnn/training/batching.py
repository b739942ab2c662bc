"""Each epoch's order of rows and its steps: the host plans a round, and the device deals it out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from clnn.network.backprop import STEP_SIZE, Batches, Rates
from clnn.network.losses import large_counts
from clnn.runtime.buffer import Buffer
from clnn.runtime.call import Call
from clnn.runtime.tiles import ceil_div
from clnn.training.judge import Judge
from clnn.training.learner import Learner
from clnn.training.solver import Problem
from clnn.training.state import Progress

if TYPE_CHECKING:
    from clnn.training.gradient_descent import GradientDescent

_SMALLEST_RATE = 1e-6
_DIVERGING_RATE = 0.05  # for sgd on counts near 1; a Poisson loss's slope grows with the counts
# scikit-learn's shuffle is serial. With more rows for each model, the host is quicker at it than a
# GPU's work-item, and shuffles while the GPU runs the epoch before.
_MOST_GPU_ROWS = 1024


class BatchLearner(Learner):
    """The host's side of one model's epochs: the order of its rows, its rates and its dropout."""

    def plan_batches(self, problem: Problem) -> None:
        self.solver = solver = cast("GradientDescent", problem.solver)
        self.random, samples = problem.random, problem.samples
        self.samples, self.batch = len(samples), solver.batch(len(samples))
        self.steps = ceil_div(len(samples), self.batch)
        self.table = Batches(samples, self.batch, problem.network.dtype)
        self.shuffles = self.host_shuffles = bool(solver.shuffle) and self.steps > 1
        self._dropout_seed = int(self.random.randint(2**31)) if solver.dropout else 0
        self.rewiring_seed = int(self.random.randint(2**31)) if solver.rewire else 0
        self.order = np.arange(len(samples), dtype="i4") if samples.rows is None else samples.rows
        self._is_prepared = False
        for _ in range(problem.start.progress.epochs):  # a resumed fit shuffles its way there
            self.next_order()
        counts = large_counts(problem.network.head, samples) if solver.solver == "sgd" else None
        self._mean_count = 0.0 if counts is None else float(counts.mean())

    def next_order(self) -> np.ndarray:
        """Shuffle in scikit-learn's own sequence."""
        if self.host_shuffles and not self._is_prepared:
            self.order = self.order[self.random.permutation(len(self.order))]
        self._is_prepared = False
        return self.order

    def prepare_next(self) -> None:
        self.next_order()
        self._is_prepared = True

    def rates(self, progress: Progress, epochs: int = 1) -> Rates:
        rates = self.solver.rates(progress, epochs, self.samples, self.steps)
        if (mean := self._mean_count) * self.solver.learning_rate_init > _DIVERGING_RATE:
            return Rates(rates.scheduled / mean, rates.corrected / mean)
        return rates

    def key(self, progress: Progress, later: int = 0) -> int:
        """Give dropout's key, which is new for every epoch, also over calls of ``partial_fit``."""
        if not self.solver.dropout:
            return 0
        seen = progress.samples_seen + later * self.samples
        return int(np.random.SeedSequence([self._dropout_seed, seen]).generate_state(1)[0])

    def advanced(self, progress: Progress, epochs: int) -> Progress:
        progress = super().advanced(progress, epochs)
        if self.solver.schedule != "invscaling":
            return progress
        return replace(progress, rate=self.solver.scaled_rate(progress.samples_seen))

    def warm_up(self, progress: Progress) -> int:
        passes = int(self.solver.warmup_fraction * self.solver.max_iter)
        return passes - progress.passes if self.solver.schedule == "cosine" else 0

    def slowed(self, progress: Progress) -> Progress | None:
        if self.solver.schedule != "adaptive" or progress.rate <= _SMALLEST_RATE:
            return None
        return replace(progress, rate=progress.rate / 5, stale=0)


class Batching:
    """Fills the `order` and the `steps` among a pass's `arguments`, for each of the `learners`.

    `weight_starts` says where each one's sample weights begin, if they are not all the same.
    Unless it is `on_device`, the host shuffles, and sends both for every epoch.
    """

    def __init__(
        self,
        judge: Judge,
        learners: Sequence[BatchLearner],
        arguments: dict[str, Any],
        weight_starts: Sequence[int] = (),
    ) -> None:
        self._judge, self._queue, first = judge, judge.queue, learners[0]
        self._order, self._steps = arguments["order"], arguments["steps"]
        self._weights, self._weight_starts = arguments["sample_weights"], weight_starts
        self._rows, self._batch, self._batches = first.samples, first.batch, first.steps
        self.generators: Buffer | None = None
        self._first_words = self._words_of(learners)
        self.on_device = self._first_words is not None or not any(own.shuffles for own in learners)
        if self.on_device:
            on_host = self._queue.device.kind == "cpu"
            self._queue.write(self._order, np.stack([own.order for own in learners]))
            self.planned = self._queue.empty(
                judge.longest * self._steps.size, self._steps.dtype, on_host
            )
        if self._first_words is not None:
            self.generators = self._queue.upload(self._first_words)
            for own in learners:
                own.host_shuffles = False

    def _words_of(self, learners: Sequence[BatchLearner]) -> Any:
        """Return the states of the generators, if the device is to go on from them."""
        is_few = self._rows <= _MOST_GPU_ROWS * len(learners)
        if not (is_few or self._queue.device.kind == "cpu") or not all(
            own.shuffles for own in learners
        ):
            return None
        randoms = [own.random for own in learners]
        if len(set(map(id, randoms))) < len(randoms):  # copies of one would all shuffle alike
            randoms = [np.random.RandomState(random.randint(2**31)) for random in randoms]
        words = list(map(_words, randoms))
        return None if any(own is None for own in words) else np.array(words)

    @cached_property
    def _beginning(self) -> Call:
        queue, starts = self._queue, np.array(self._weight_starts, np.int64)
        return queue.bind(
            self._judge.program[1]["begin"],
            1,
            log=self._judge.log,
            order=self._order,
            rows=self._rows,
            batch=self._batch,
            generators=self.generators,
            sample_weights=self._weights,
            weight_starts=queue.upload(starts) if starts.any() else None,
            planned=self.planned,
            steps=self._steps,
        )

    def _planned(self, epochs: int) -> np.ndarray:
        return np.zeros((epochs, self._judge.models, self._batches, STEP_SIZE), self._steps.dtype)

    def plan_round(self, live: Mapping[int, tuple[BatchLearner, Progress]], count: int) -> None:
        if self.on_device:
            planned = self._planned(count)
            for number, (own, start) in live.items():
                planned[:, number] = own.table.steps(own.order, own.rates(start, count), count)
            self._queue.write(self.planned, planned)

    def begin_epoch(self, live: Mapping[int, tuple[BatchLearner, Progress]], epoch: int) -> None:
        if self.on_device:
            self._queue.launch(self._beginning, self._judge.models, epoch=epoch)
            return
        orders, (steps,) = np.zeros((self._judge.models, self._rows), np.int32), self._planned(1)
        for number, (own, start) in live.items():
            orders[number], rates = (
                own.next_order(),
                own.rates(own.advanced(start, epoch) if epoch else start),
            )
            steps[number] = own.table.steps(own.order, rates)
        self._queue.write(self._order, orders)
        self._queue.write(self._steps, steps)

    def hand_back(self, learner: BatchLearner) -> None:
        """Leave the caller's generator where scikit-learn would, unless another has drawn on it."""
        if not self.generators:
            return
        words, state = self._queue.read(self.generators), learner.random.get_state(legacy=False)
        if np.array_equal([_words(learner.random)], self._first_words):
            learner.random.set_state(state | {"state": {"key": words[:-1], "pos": int(words[-1])}})


def _words(random: np.random.RandomState) -> Any:
    """Return a Mersenne Twister's state as the kernels hold it, or None for another generator."""
    if (state := random.get_state(legacy=False))["bit_generator"] != "MT19937":
        return None
    return np.append(state["state"]["key"], np.uint32(state["state"]["pos"]))
