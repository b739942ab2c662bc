"""A particle swarm in device memory, and one iteration of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import InputError
from clnn.network.device_network import DeviceNetwork
from clnn.network.losses import starting_biases
from clnn.parallel.pool import pool_for
from clnn.runtime import tiles
from clnn.runtime.device import Device, lanes, require_room
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Build, Queue
from clnn.runtime.samples import Samples
from clnn.swarm.fitness import Fitness, from_position, to_position
from clnn.swarm.fitness_plans import Job
from clnn.swarm.objectives import measure_of
from clnn.swarm.outputs import fitness_for
from clnn.training.solver import Problem

_SORT_EVERY = 8  # iterations; the hard samples change slowly


class Motion(NamedTuple):
    """How particles move, under the kernel's names."""

    inertia: float
    cognitive: float
    social: float
    velocity_limit: float
    ring: bool


def _lanes(device: Device, dtype: np.dtype) -> int:
    return lanes(device, dtype) if device.family == "cpu" else 1


def _plan(device: Device, dtype: np.dtype) -> Build:
    size = 1 if device.family == "cpu" else tiles.group_size(device)
    return Build("swarm/particles", {"dtype": dtype.name, "lanes": _lanes(device, dtype)}, size)


class Swarm:
    """The swarm lies behind its `network`'s parameters, so one snapshot holds both.

    It goes on from the problem's swarm if there is one. Else particle 0 starts at the problem's
    weights and the rest at random. `bounds` is each weight's least and greatest, as (2, weights).

    Only the fitness is shared among devices or ranks. Each rank moves a whole swarm of its own by
    the same draws, so that nothing else need be sent.
    """

    def __init__(self, queue: Queue, problem: Problem, bounds: np.ndarray, motion: Motion) -> None:
        solver, alpha = problem.solver, problem.solver.penalty(problem)
        variant, particles, objective = solver.variant, int(solver.swarm_size), solver.objective
        device, dtype, ranks = queue.device, problem.network.dtype, problem.ranks
        samples, start, earlier = problem.samples, problem.start, problem.start.extras.get("swarm")
        job = Job(problem.network, samples.sparse, particles, len(samples))
        self.feed, self._ranks = Feed(queue, samples), ranks
        self._pool = pool_for(tuple(problem.devices), 1, job, variant, measure_of(objective))
        self.seconds = ranks.from_first(job.seconds(device, job.rows)) / ranks.size
        self._queue, self._particles, self._size = queue, particles, job.weights
        stride = tiles.round_up(job.weights, _lanes(device, dtype))
        require_room(device, 3 * particles * stride * dtype.itemsize, "The swarm")
        if particles * stride >= 2**32:
            raise InputError(
                f"The swarm has {particles * job.weights} weights; the limit is 2**32."
            )
        arrays = np.zeros((3, particles, stride), dtype)
        if earlier is None:
            arrays[0, 0, : job.weights] = to_position(start.tensors)
        else:
            arrays[..., : job.weights] = earlier
        self.network = network = DeviceNetwork(queue, problem.network, [start.tensors], tail=arrays)
        self._offset = network.layout.size

        self._mine = ranks.share(particles)

        def fitness_on(queue: Queue, feed: Feed) -> Fitness:
            count = max(1, self._mine.stop - self._mine.start)
            own = replace(job, particles=count, has_ceilings=not feed.streams)
            return fitness_for(objective, queue, own, variant, feed, stride, alpha)

        self._fitness_on, self._stride = fitness_on, stride
        self._fitness = fitness_on(queue, self.feed)
        self._evaluators = {device: self._fitness}
        self._sorted_at: dict[Device, int] = {}
        self._latest = queue.empty(particles, dtype)
        self.best_loss = queue.empty(1, dtype)
        self._leader = queue.empty(1, np.int32)
        self._best_fitness, self._spare_fitness = (queue.empty(particles, dtype) for _ in range(2))

        limits = np.zeros((4, stride), dtype)
        with np.errstate(over="ignore"):
            limits[:, : job.weights] = [*bounds, *_starting_range(job, samples, bounds)]
        plan, program = queue.plan_and_build(lambda limits: _plan(limits, dtype))
        places = to_position(network.layout.views(np.arange(network.layout.size, dtype=np.int64)))
        arguments: dict[str, Any] = motion._asdict() | {
            "state": network.state,
            "offset": self._offset,
            "particles": particles,
            "size": job.weights,
            "stride": stride,
            "limits": queue.upload(limits),
            "seed": start.progress.seed,
            "fitness": self._latest,
            "leader": self._leader,
            "loss": self.best_loss,
            "places": queue.upload(places),
        }
        self._arguments = arguments
        self._calls = {
            name: queue.bind(kernel, plan.group_size, **arguments)
            for name, kernel in program.kernels.items()
        }
        self._bests = self._offset + 2 * particles * stride
        queue.launch(self._calls["start"], particles, fresh=earlier is None, best_fitness=None)

    def configure(self, motion: Motion) -> None:
        """Move in another way from the next iteration on."""
        move, arguments = self._calls["move"], self._arguments | motion._asdict()
        self._calls["move"] = self._queue.bind(move.kernel, move.group_size, **arguments)

    def enqueue_start(self) -> None:
        """Measure the bests afresh, since the samples may not be those that they were found on."""
        self._measure(self._bests, None)
        self._keep(is_start=True)

    def loss(self) -> float:
        """Wait, and give the fitness of the best position so far."""
        return float(self._queue.read(self.best_loss)[0])

    def enqueue(self, step: int) -> None:
        """Queue one iteration. It leaves the fitness of the best position so far in `best_loss`."""
        queue = self._queue
        own = {"step": step % 2**31, "best_fitness": self._best_fitness}
        queue.launch(self._calls["move"], self._particles, **own)
        self._measure(self._offset, step)
        self._keep(is_start=False)

    def _measure(self, offset: int, step: int | None) -> None:
        """Measure the positions at `offset`. Before any step there are no bests to beat."""
        queue, state, mine = self._queue, self.network.state, self._mine
        if not self._pool.skips(self._particles):
            queue.write(self._latest, self._measure_with_helpers(offset, step))
            return
        if self._sorts_now(queue.device, step):
            self._fitness.put_hardest_first(state, self._bests, self._leader)
        if mine.stop > mine.start:
            ceilings = None if step is None else self._best_fitness
            self._fitness.enqueue(self._latest, state, offset, ceilings, mine)
        if self._ranks.size > 1:
            fitness = np.zeros(self._particles, self.network.dtype)
            queue.read(self._latest, fitness[mine])
            queue.write(self._latest, self._ranks.sum(fitness))

    def _sorts_now(self, device: Device, step: int | None) -> bool:
        if step is None or step < self._sorted_at.get(device, -_SORT_EVERY) + _SORT_EVERY:
            return False
        self._sorted_at[device] = step
        return True

    def _measure_with_helpers(self, offset: int, step: int | None) -> np.ndarray:
        queue = self._queue
        ceilings = np.full(self._particles, np.inf, self.network.dtype)
        if step is not None:
            queue.read_later(self._best_fitness, ceilings)
        state = queue.read(self.network.state)
        positions = state[offset:].reshape(-1, self._stride)
        leader = state[self._bests :].reshape(-1, self._stride)[ceilings.argmin()]

        def work(device: Device, first: int, end: int) -> np.ndarray:
            if device not in self._evaluators:
                other = Queue(device)
                self._evaluators[device] = self._fitness_on(other, Feed(other, self.feed.samples))
            taken = slice(first, end)
            sorts_by = leader if self._sorts_now(device, step) else None
            return self._evaluators[device].evaluate(positions[taken], ceilings[taken], sorts_by)

        return np.concatenate(self._pool.run(self._particles, work))

    def _keep(self, is_start: bool) -> None:
        old, new = self._best_fitness, self._spare_fitness
        own = {"best_fitness": old, "new_fitness": new, "is_start": is_start}
        self._queue.launch(self._calls["keep"], self._particles, **own)
        self._best_fitness, self._spare_fitness = new, old

    def unpack(self, tail: np.ndarray) -> np.ndarray:
        """Return what lies behind the parameters in a snapshot, as (3, particles, weights)."""
        return tail.reshape(3, self._particles, -1)[..., : self._size].copy()


def _starting_range(job: Job, samples: Samples, bounds: np.ndarray) -> np.ndarray:
    """Return Glorot's range for each layer, moved and cut as far as the bounds demand."""
    reach = np.empty(job.weights)
    for layer in from_position(reach, job.sizes):
        layer["weights"][...] = layer["biases"][...] = np.sqrt(6 / sum(layer["weights"].shape))
    (low, high), centre = bounds, np.zeros(job.weights)
    if (biases := starting_biases(job.network.head, samples)) is not None:
        centre[-len(biases) :] = biases
    centre = np.clip(centre, low, high)
    return np.array([np.maximum(centre - reach, low), np.minimum(centre + reach, high)])
