"""An evolution strategy: one particle, which its members' costs move batch by batch."""

import math
import time
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from clnn.runtime.costs import rough_seconds
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div, round_up
from clnn.swarm.fitness_plans import Job
from clnn.swarm.members import PAIR_UNIT, Mean, Members, flops
from clnn.swarm.objectives import UserObjective, measure_of, prepared
from clnn.swarm.particles import Particles
from clnn.training.solver import Problem
from clnn.training.state import Progress

_MOST_PAIRS = 256
# A count of mistakes does not lead to a class that the network never answers. So a classifier's
# loss takes every other one of its first steps, on balanced classes if a rare one may matter.
_GUIDED_STEPS = 200
_LAUNCH_SECONDS = 1e-4  # The host takes this long to queue a step.


def _drawn(
    samples: Samples, weights: np.ndarray | None, random: np.random.Generator, shuffle: bool
) -> np.ndarray:
    """Draw an epoch's rows, each as often as its weight says, to within one.

    Places in an order take no account of a batch's weight, so all batches must weigh the same.
    """
    rows = np.arange(len(samples), dtype=np.int32) if samples.rows is None else samples.rows.copy()
    if weights is not None:
        ends = np.cumsum(weights[rows], dtype=np.float64)
        marks = (np.arange(len(rows)) + random.uniform(0.001, 0.999)) * (ends[-1] / len(rows))
        rows = rows[np.searchsorted(ends, marks)]
    return random.permutation(rows) if shuffle else rows


class Strategy(Particles):
    """Its arrays are the mean, Adam's first moment, the best mean so far and Adam's second moment.

    Every device and rank has all of them, measures some of the pairs, and takes the same steps.
    """

    name, arrays = "strategy", 4

    def __init__(self, queue: Queue, problem: Problem, bounds: np.ndarray) -> None:
        super().__init__(queue, problem, bounds, 1)
        solver, samples, self._seed = problem.solver, problem.samples, problem.start.progress.seed
        wanted = (
            min(math.isqrt(self._size), _MOST_PAIRS)
            if solver.pairs == "auto"
            else int(solver.pairs)
        )
        self._problem, self._pairs = problem, round_up(wanted, PAIR_UNIT)
        feeds = [self.feed, *(Feed(Queue(device), samples) for device in problem.devices[1:])]
        most = min(solver.step_rows(len(samples)), *(feed.window for feed in feeds))
        self.steps = ceil_div(len(samples), most)
        rows, measure = ceil_div(len(samples), self.steps), measure_of(solver.objective)
        job = Job(problem.network, samples.sparse, 2 * self._pairs, rows, measure=measure)
        mean = Mean(self.network.state, self._offset, self._stride, self._limits)
        self._members = [Members(queue, job, self.feed, mean, self._seed)]
        for feed in feeds[1:]:
            state, limits = (
                feed.queue.upload(queue.read(own)) for own in (mean.state, mean.limits)
            )
            copy = mean._replace(state=state, limits=limits)
            self._members.append(Members(feed.queue, job, feed, copy, self._seed))
        self.guided_steps = _GUIDED_STEPS * (
            solver.objective is not None and problem.network.head.logits
        )
        self._evenly, self._guide_weights = samples, samples.weights
        if samples.weights is not None:
            even = np.full_like(samples.weights, samples.total_weight() / len(samples))
            self._evenly = replace(samples, weights=even)
        is_single = self.guided_steps and np.asarray(samples.y).shape[1] == 1
        if is_single and solver.objective != "error_rate":
            self._guide_weights = prepared("balanced_error_rate", problem.network, samples).weights
        self._mine_of_pairs = self._ranks.share(self._pairs)
        self._shares = [1.0] * len(feeds)
        each = rough_seconds(queue.device, sum(flops(job).values())) + _LAUNCH_SECONDS
        self.seconds += self.steps * each

    def _move(self, solver: Any, progress: Progress) -> None:
        samples = self._problem.samples
        ends = (len(samples) * number // self.steps for number in range(self.steps + 1))
        batches = dict(enumerate((slice(*own) for own in pairwise(ends)), progress.steps))
        random = np.random.default_rng([self._seed, progress.steps])
        order = _drawn(samples, samples.weights, random, solver.shuffle)
        if progress.steps < self.guided_steps:
            guides = _drawn(samples, self._guide_weights, random, shuffle=True)
            for step in filter(self._is_guided, batches):
                order[batches[step]] = guides[batches[step]]
        for members in self._members:
            members.begin_epoch(order)
        settings = {
            "noise": solver.noise,
            "alpha": solver.penalty(self._problem) / samples.total_weight(),
        }
        settings |= {
            "decay_1": 1 - solver.beta_1,
            "decay_2": 1 - solver.beta_2,
            "epsilon": solver.epsilon,
        }
        for step, rate in zip(batches, solver.rates(progress, self.steps), strict=True):
            costs = self._costs(order, batches[step], step, solver)
            for members in self._members:
                members.update(costs, rate=rate, **settings)
        for members in self._members[1:]:
            members.queue.wait()

    def _is_guided(self, step: int) -> bool:
        return step < self.guided_steps and step % 2 == 0

    def _costs(self, order: np.ndarray, batch: slice, step: int, solver: Any) -> np.ndarray | None:
        """Measure the members. Return their costs, unless they can stay on the one device."""
        mine, objective = self._mine_of_pairs, solver.objective
        count, shares = mine.stop - mine.start, self._shares
        ends = (
            mine.start + round(count * end / sum(shares)) for end in accumulate(shares, initial=0)
        )
        parts = [slice(*own) for own in pairwise(ends)]
        by_loss = self._is_guided(step)
        for members, pairs in zip(self._members, parts, strict=True):
            members.enqueue(order, batch, pairs, step, solver.noise, by_loss)
        is_users = isinstance(objective, UserObjective) and not by_loss
        if len(parts) == self._ranks.size == 1 and not is_users:
            return None
        function = objective.on(replace(self._evenly, rows=order[batch])) if is_users else None
        costs, waits = np.zeros(2 * self._pairs, self.network.dtype), []
        for members in self._members:
            members.queue.flush()
        for members, pairs in zip(self._members, parts, strict=True):
            began, found = time.perf_counter(), members.costs(pairs, function)
            waits.append(time.perf_counter() - began)
            with np.errstate(over="ignore"):
                costs[2 * pairs.start : 2 * pairs.stop] = found
        self._rebalance(waits)
        return self._ranks.sum(costs)

    def _rebalance(self, waits: list[float]) -> None:
        """A device that keeps the first waiting gets less, and leaves if that is very little."""
        for number in reversed(range(1, len(waits))):
            self._shares[number] *= 0.9 if waits[number] > waits[0] / 4 else 1.05
            self._shares[number] = min(self._shares[number], 16)
            if self._shares[number] < 1 / 16:
                del self._shares[number], self._members[number]
