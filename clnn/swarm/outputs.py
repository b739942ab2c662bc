"""The particles' outputs on the host, and a fitness that a Python function works out from them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.device import budget
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import even_step, round_up
from clnn.swarm.fitness import Fitness
from clnn.swarm.fitness_plans import Job
from clnn.swarm.objectives import Objective, UserObjective, measure_of

GROUP_BYTES = 2**21  # of outputs; the function's own arrays of that size then stay near the cache


class OutputFitness(Fitness):
    """It takes a group of particles at a time, whose outputs the host gives to `costs`."""

    def __init__(
        self,
        queue: Queue,
        job: Job,
        variant: str,
        feed: Feed,
        stride: int,
        scale: float = 1.0,
        alpha: float = 0.0,
        costs: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._width, self._costs = job.sizes[-1], costs
        each = len(feed.samples) * self._width * job.itemsize
        most = max(1, budget(queue.device, 16, GROUP_BYTES) // each)
        self._group = even_step(job.particles, most)
        own = replace(job, particles=self._group, has_ceilings=False, measure="outputs")
        super().__init__(queue, own, variant, feed, stride, scale, alpha)
        self._particles = job.particles

    def outputs(self, positions: Buffer, offset: int, count: int) -> Iterator[np.ndarray]:
        """Give an array of (particles, samples, outputs) for each group of `count` positions."""
        queue, feed = self._queue, self._feed
        output_stride = round_up(self._rows, self._plan.panel)
        for first in range(0, count, self._group):
            size, windows = min(self._group, count - first), []
            shared = {"positions": positions, "offset": offset + first * self._stride}
            for start, end in feed.windows():
                buffer = queue.empty(size * self._width * output_stride, self._dtype, on_host=True)
                self._enqueue_window(
                    end - start, size, shared | {"outputs": buffer, "ceilings": None}
                )
                windows.append(
                    queue.take(buffer).reshape(size, -1, output_stride)[..., : end - start]
                )
            yield (np.concatenate(windows, 2) if feed.streams else windows[0]).swapaxes(1, 2)

    def costs(self, positions: Buffer, offset: int, count: int) -> np.ndarray:
        assert self._costs
        return np.concatenate(list(map(self._costs, self.outputs(positions, offset, count))))

    def enqueue(
        self,
        fitness: Buffer,
        positions: Buffer,
        offset: int = 0,
        ceilings: Buffer | None = None,
        taken: slice | None = None,
    ) -> None:
        taken = taken or slice(0, self._particles)
        count, offset = taken.stop - taken.start, offset + taken.start * self._stride
        costs = self.costs(positions, offset, count)
        with np.errstate(over="ignore"):
            self._queue.write(fitness, costs.astype(self._dtype))
        own = {"positions": positions, "offset": offset, "fitness": fitness}
        self._queue.launch(self._calls["finish"], count, **own)


def fitness_for(
    objective: Objective,
    queue: Queue,
    job: Job,
    variant: str,
    feed: Feed,
    stride: int,
    alpha: float = 0.0,
) -> Fitness:
    """Bind an objective's mean over the feed's samples, which `objectives.prepared` has seen."""
    job = replace(job, rows=feed.window, measure=measure_of(objective))
    given = queue, job, variant, feed, stride, 1 / feed.samples.total_weight(), alpha
    if isinstance(objective, UserObjective):
        return OutputFitness(*given, objective.on(feed.samples))
    return Fitness(*given)
