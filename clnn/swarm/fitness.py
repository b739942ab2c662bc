"""The loss of many networks of one shape on the same samples. See swarm/fitness.mako."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from clnn.network.tensors import Tensors
from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import round_up
from clnn.swarm import objectives
from clnn.swarm.fitness_plans import Job, Scratch, plan


def layer_table(sizes: tuple[int, ...]) -> list[tuple[int, int, int, int]]:
    """List each layer's fan-in and fan-out, and where its weights and biases begin."""
    starts = accumulate(((a + 1) * b for a, b in pairwise(sizes)), initial=0)
    return [(a, b, at, at + a * b) for (a, b), at in zip(pairwise(sizes), starts, strict=False)]


def to_position(tensors: Tensors) -> np.ndarray:
    names = "weights", "biases"
    return np.concatenate([layer[name].ravel() for layer in tensors for name in names])


def from_position(position: np.ndarray, sizes: tuple[int, ...]) -> Tensors:
    return [
        {"weights": position[weights:biases].reshape(a, b), "biases": position[biases : biases + b]}
        for a, b, weights, biases in layer_table(sizes)
    ]


class Fitness:
    """A job bound to its buffers. A fitness is a cost plus `scale` times the L2 penalty.

    The cost is 1 − F1, or else `scale` times a sum over the samples. Positions are `stride`
    elements apart.
    """

    def __init__(
        self,
        queue: Queue,
        job: Job,
        variant: str,
        feed: Feed,
        stride: int,
        scale: float,
        alpha: float = 0.0,
    ) -> None:
        self._queue, self._particles, self._stride = queue, job.particles, stride
        self._dtype = dtype = job.network.dtype
        self._staged: list[Buffer] = []
        self._plan, program = queue.plan_and_build(lambda limits: plan(limits, job, variant))
        self._scratch = [queue.empty(size, dtype) for size in self._plan.scratch]
        arguments = feed.arguments | self._resolved(self._plan.arguments)
        arguments |= {
            "table": queue.upload(np.array(layer_table(job.sizes), np.int64)),
            "depth": len(job.sizes) - 1,
            "positions": None,
            "first_ceiling": 0,
            "stride": stride,
            "particles": job.particles,
            "tallies": queue.zeros(2 * job.particles * self._plan.parts * job.measures, dtype),
            "loss_parameter": job.network.head.parameter,
            "positives": None,
            "outputs": None,
            "output_stride": round_up(job.rows, self._plan.panel),
            "parts": self._plan.parts,
            "room": Local(self._plan.group_size),
            "scale": scale,
            "alpha": alpha,
        }
        if job.measure == "f1":
            weights = objectives.positives(job.network, feed.samples)
            counted = np.hstack([weights, np.count_nonzero(weights)])
            arguments["positives"] = queue.upload(counted.astype(dtype))
        self._calls = {
            name: queue.bind(kernel, self._plan.group_size, **arguments)
            for name, kernel in program.kernels.items()
        }
        self._feed, self._rows, self._order = feed, job.rows, feed.arguments["order"]
        if self._plan.sorters:
            self._sorted = [queue.empty(job.rows, np.int32) for _ in range(2)]
            queue.launch(self._calls["pack"], self._plan.sorters, offset=0)

    def _resolved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._scratch[value.number] if isinstance(value, Scratch) else value
            for name, value in arguments.items()
        }

    def enqueue(
        self,
        fitness: Buffer,
        positions: Buffer,
        offset: int = 0,
        ceilings: Buffer | None = None,
        taken: slice | None = None,
    ) -> None:
        """Fill `fitness` for the job's number of positions from `offset` on.

        Or fill its start for those that are `taken`, which are at most as many.
        A fitness above its entry in `ceilings` may come out as any value that is also above it.
        """
        taken = taken or slice(0, self._particles)
        count, offset = taken.stop - taken.start, offset + taken.start * self._stride
        shared: dict[str, Any] = {"positions": positions, "offset": offset}
        shared |= {"ceilings": ceilings, "first_ceiling": taken.start}
        for first, end in self._feed.windows():
            self._enqueue_window(end - first, count, shared)
        self._queue.launch(self._calls["finish"], count, **shared, fitness=fitness)

    def _enqueue_window(self, rows: int, count: int, shared: dict[str, Any]) -> None:
        for kernel, groups, seconds, own in self._plan.launches(rows, count):
            rest = shared | self._resolved(own)
            self._queue.launch(self._calls[kernel], groups, seconds, particles=count, **rest)

    def evaluate(
        self, positions: np.ndarray, ceilings: np.ndarray, leader: np.ndarray | None
    ) -> np.ndarray:
        """Measure positions from the host. A `leader` is a position to sort the samples by."""
        queue, count = self._queue, len(positions)
        if not self._staged:
            sizes = self._particles * self._stride, self._particles, self._particles
            self._staged = [*(queue.empty(n, self._dtype) for n in sizes), queue.zeros(1, np.int32)]
        room, limits, fitness, zero = self._staged
        if leader is not None:
            queue.write(room, leader)
            self.put_hardest_first(room, 0, zero)
        queue.write(room, positions)
        queue.write(limits, ceilings)
        self.enqueue(fitness, room, 0, limits, slice(0, count))
        return queue.read(fitness, np.empty(count, self._dtype))

    def put_hardest_first(self, positions: Buffer, offset: int, leader: Buffer) -> None:
        """Where the plan gains by it, order the samples by their loss at one position.

        `leader` holds its number among those that begin at `offset`. No fitness changes.
        """
        queue, calls, groups = self._queue, self._calls, self._plan.sorters
        if not groups:
            return
        whole = {"first": 0, "last": self._rows, "ceilings": None, "positions": positions}
        queue.launch(calls["evaluate"], groups, offset=offset, leader=leader, **whole)
        self._sorted.reverse()
        queue.launch(calls["sort_by_loss"], 1, order=self._order, sorted=self._sorted[0])
        self._order = self._sorted[0]
        queue.launch(calls["pack"], groups, offset=0, order=self._order)
