"""Particles in device memory, with the best that each has found, and a swarm's way to move them."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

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
from clnn.training.solver import Problem, Solver
from clnn.training.state import Progress

_SORT_EVERY = 8  # iterations; the hard samples change slowly


def _lanes(device: Device, dtype: np.dtype) -> int:
    return lanes(device, dtype) if device.family == "cpu" else 1


def _plan(device: Device, dtype: np.dtype) -> Build:
    size = 1 if device.family == "cpu" else tiles.group_size(device)
    return Build("swarm/particles", {"dtype": dtype.name, "lanes": _lanes(device, dtype)}, size)


class Particles(ABC):
    """They lie behind their `network`'s parameters, so one snapshot holds both.

    They go on from the problem's extra of their `name` if there is one. That has so many `arrays`,
    of which the first has the positions and the third the bests. Else particle 0 starts at the
    problem's weights and any others at random. `bounds` is each weight's least and greatest, as
    (2, weights).

    Only the fitness is shared among devices or ranks. Each rank moves all particles of its own by
    the same draws, so that nothing else need be sent.
    """

    name: ClassVar[str]
    arrays: ClassVar[int]
    steps, guided_steps = 1, 0  # An iteration has so many steps, and the first may follow the loss.

    def __init__(self, queue: Queue, problem: Problem, bounds: np.ndarray, particles: int) -> None:
        solver, alpha = problem.solver, problem.solver.penalty(problem)
        variant, objective = solver.variant, solver.objective
        device, dtype, ranks = queue.device, problem.network.dtype, problem.ranks
        samples, start, earlier = (
            problem.samples,
            problem.start,
            problem.start.extras.get(self.name),
        )
        job = Job(problem.network, samples.sparse, particles, len(samples))
        self.feed, self._ranks = Feed(queue, samples), ranks
        self._pool = pool_for(tuple(problem.devices), 1, job, variant, measure_of(objective))
        self.seconds = ranks.from_first(job.seconds(device, job.rows)) / ranks.size
        self._queue, self._particles, self._size = queue, particles, job.weights
        stride = tiles.round_up(job.weights, _lanes(device, dtype))
        require_room(device, self.arrays * particles * stride * dtype.itemsize, "The swarm")
        if particles * stride >= 2**32:
            raise InputError(
                f"The swarm has {particles * job.weights} weights; the limit is 2**32."
            )
        arrays = np.zeros((self.arrays, particles, stride), dtype)
        if earlier is None:
            arrays[::2, 0, : job.weights] = to_position(start.tensors)
        else:
            arrays[..., : job.weights] = earlier
        self.network = network = DeviceNetwork(queue, problem.network, [start.tensors], tail=arrays)
        self._offset = network.layout.size

        self._mine = ranks.share(particles)

        def fitness_on(queue: Queue, feed: Feed) -> Fitness:
            count = max(1, self._mine.stop - self._mine.start)
            own = replace(job, particles=count, has_ceilings=particles > 1 and not feed.streams)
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
        arguments: dict[str, Any] = {
            "state": network.state,
            "offset": self._offset,
            "particles": particles,
            "size": job.weights,
            "stride": stride,
            "limits": (uploaded := queue.upload(limits)),
            "seed": start.progress.seed,
            "fitness": self._latest,
            "leader": self._leader,
            "loss": self.best_loss,
            "places": queue.upload(places),
        }
        self._limits = uploaded
        self._calls = {
            name: queue.bind(kernel, plan.group_size, **arguments)
            for name, kernel in program.kernels.items()
        }
        self._bests = self._offset + 2 * particles * stride
        self._start(fresh=earlier is None and self.name == "swarm")

    def _start(self, **rest: Any) -> None:
        self._queue.launch(self._calls["start"], self._particles, best_fitness=None, **rest)

    @abstractmethod
    def _move(self, solver: Any, progress: Progress) -> None:
        """Queue the way to the next positions, by the `solver`'s present settings."""

    def enqueue_start(self) -> None:
        """Measure the bests afresh, since the samples may not be those that they were found on."""
        self._measure(self._bests, None)
        self._keep(is_start=True)

    def loss(self) -> float:
        """Wait, and give the fitness of the best position so far."""
        return float(self._queue.read(self.best_loss)[0])

    def enqueue(self, solver: Solver, progress: Progress) -> None:
        """Queue one iteration. It leaves the fitness of the best position so far in `best_loss`."""
        self._move(solver, progress)
        self._measure(self._offset, progress.steps)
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
        """Return what lies behind the parameters in a snapshot, as (arrays, particles, weights)."""
        return tail.reshape(self.arrays, self._particles, -1)[..., : self._size].copy()


class Swarm(Particles):
    """Its arrays are the positions, the velocities and the bests."""

    name, arrays = "swarm", 3

    def __init__(self, queue: Queue, problem: Problem, bounds: np.ndarray) -> None:
        super().__init__(queue, problem, bounds, int(problem.solver.swarm_size))

    def _move(self, solver: Solver, progress: Progress) -> None:
        if progress.steps == progress.restarted > 0:
            self._start(fresh=True, seed=(progress.seed + progress.steps * 0x9E3779B9) % 2**32)
            self.enqueue_start()
        own = {name: getattr(solver, name) for name in ("inertia", "cognitive", "social")}
        own |= {"velocity_limit": solver.velocity_limit or math.inf, "step": progress.steps % 2**31}
        own |= {"ring": solver.neighborhood == "ring", "best_fitness": self._best_fitness}
        own["has_restarted"] = progress.restarted > 0
        self._queue.launch(self._calls["move"], self._particles, **own)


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
