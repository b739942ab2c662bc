"""Training by particle swarm. An iteration counts as an epoch."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from clnn.coding.targets import Labels, Targets
from clnn.errors import DivergenceError, InputError
from clnn.network.backprop import Result
from clnn.network.device_network import DeviceNetwork
from clnn.parallel.rows import collected
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.swarm import fitness_plans, objectives
from clnn.swarm.fitness import from_position, to_position
from clnn.swarm.fitness_plans import Job
from clnn.swarm.objectives import UserObjective
from clnn.swarm.outputs import fitness_for
from clnn.swarm.particles import Motion, Swarm
from clnn.training.epochs import run_epochs, train_alone
from clnn.training.monitor import FitMonitor
from clnn.training.solver import STOPPING, NetworkLearner, Problem, Solver, Validation
from clnn.training.state import Progress, TrainingState, updated


class ParticleSwarm(Solver):
    """Its state is the extra ``"swarm"``: positions, velocities and bests, for each particle."""

    variants = fitness_plans.VARIANTS
    needs_exact_loss = shares_devices = keeps_state = True
    adjustable = STOPPING | {"inertia", "cognitive", "social", "velocity_limit", "neighborhood"}

    @property
    def motion(self) -> Motion:
        limit, ring = self.velocity_limit or math.inf, self.neighborhood == "ring"
        return Motion(self.inertia, self.cognitive, self.social, limit, ring)

    def for_targets(self, targets: Targets) -> Solver:
        """Let a function see class numbers, or a regressor's values as the caller has them."""
        if isinstance(self.objective, str) and not isinstance(targets, Labels):
            raise InputError(f"objective={self.objective!r} is for classes. Pass a function.")
        if not callable(self.objective):
            return self
        has_numbers = isinstance(targets, Labels) and not targets.multilabel
        restore = targets.scaler.restore if targets.scaler else None
        return replace(self, objective=UserObjective(self.objective, has_numbers, restore))

    def train(self, problem: Problem) -> TrainingState:
        start, position = problem.start, to_position(problem.start.tensors)
        bounds, seed = self._bounds(len(position)), int(problem.random.randint(2**31))
        if problem.network.keeps_zeros:
            biased = [layer | {"biases": np.ones_like(layer["biases"])} for layer in start.tensors]
            bounds[:, to_position(biased) == 0] = 0
        if not self._can_go_on(start, position):
            progress = replace(start.progress, steps=0, seed=seed)
            start = replace(start, extras={}, progress=progress)
        inside = from_position(np.clip(position, *bounds), problem.network.sizes)
        samples = collected(problem.ranks, problem.samples)  # a particle needs every row
        samples = objectives.prepared(self.objective, problem.network, samples)
        problem = replace(problem, start=replace(start, tensors=inside), samples=samples)
        with Queue(problem.devices[0]) as queue:
            monitor = (learner := _Iterations(queue, self, problem, bounds)).monitor()
            return train_alone(monitor, lambda: learner.search(monitor))

    def _can_go_on(self, start: TrainingState, position: np.ndarray) -> bool:
        """Tell whether there is a swarm of this size, and the weights are one of its bests."""
        swarm = start.extras.get("swarm")
        if swarm is None or swarm.shape[1:] != (self.swarm_size, len(position)):
            return False
        return bool((swarm[2] == position).all(axis=1).any())

    def _bounds(self, weights: int) -> np.ndarray:
        """Return the least and the greatest value of each weight, as (2, weights)."""
        given = self.weight_bounds
        if given is None or isinstance(given, Real):
            reach = math.inf if given is None else float(given)
            given = (-reach, reach)
        try:
            sides = (
                end if side is None else side
                for side, end in zip(given, (-np.inf, np.inf), strict=True)
            )
            low, high = (np.broadcast_to(np.asarray(side, np.float64), weights) for side in sides)
        except (TypeError, ValueError):
            raise InputError(
                "weight_bounds must be a number b, for -b..b, or (low, high), each a number or one "
                f"for each of the {weights} weights."
            ) from None
        if not (valid := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
            at = np.argmin(valid)
            raise InputError(f"weight_bounds leaves weight {at} no value: {low[at]}..{high[at]}.")
        return np.array([low, high])


class _ObjectiveValidation:
    """The objective on the validation set, with the outputs of any other validation given."""

    def __init__(
        self, network: DeviceNetwork, problem: Problem, outputs: Validation | None
    ) -> None:
        assert problem.validation is not None
        solver = problem.solver
        self._network, self._ranks, self._outputs = network, problem.ranks, outputs
        samples = collected(problem.ranks, problem.validation)
        feed = Feed(network.queue, objectives.prepared(solver.objective, problem.network, samples))
        job = Job(problem.network, samples.sparse, 1, len(samples))
        given = network.queue, job, solver.variant, feed, job.weights
        self._fitness = fitness_for(solver.objective, *given)

    def enqueue(self) -> Result:
        network, outputs = self._network, self._outputs and self._outputs.enqueue().outputs
        weights = network.queue.read(network.state, np.empty(network.layout.size, network.dtype))
        position = to_position(network.unpack(weights))
        cost = self._fitness.evaluate(position[None], np.full(1, np.inf, network.dtype), None)
        return Result(self._ranks.from_first(cost), *() if outputs is None else [outputs])


class _Iterations(NetworkLearner):
    steps, starts_from_host = 1, False

    def __init__(
        self, queue: Queue, solver: ParticleSwarm, problem: Problem, bounds: np.ndarray
    ) -> None:
        self._swarm = swarm = Swarm(queue, problem, bounds, solver.motion)
        self._solver = solver
        shares_data = solver.objective != "balanced_error_rate"  # which has weights of its own
        data = swarm.feed.data if shares_data else {}
        super().__init__(swarm.network, problem, data, {"lasting": swarm.best_loss}, swarm.seconds)
        self.needs_host |= isinstance(solver.objective, UserObjective)

    def _validation_on(self, held_out: Samples, data: dict[str, Any]) -> Validation:
        if self._solver.objective is None:
            return super()._validation_on(held_out, data)
        outputs = super()._validation_on(held_out, data) if self.problem.score else None
        return _ObjectiveValidation(self.network, self.problem, outputs)

    def search(self, monitor: FitMonitor) -> None:
        """Run the iterations.

        An earlier fit's patience counts only if it has some left, on this data.
        """
        self._swarm.enqueue_start()
        progress, rules = monitor.progress, monitor.rules
        if progress.samples_seen and not monitor.resumed:
            loss = self._swarm.loss()
            if rules.watch == "loss" and not math.isclose(loss, progress.best, rel_tol=1e-4):
                monitor.progress = replace(progress, best=min(math.inf, loss), stale=0)
            elif not self.problem.start.extras or progress.stale >= rules.patience:
                monitor.progress = replace(progress, stale=0)
        run_epochs([monitor])

    def enqueue(self, progress: Progress) -> dict[str, float]:
        self._swarm.enqueue(progress.steps)
        return self.validate()

    def adjust(self, changes: dict[str, Any], progress: Progress) -> Progress:
        self._solver = updated(self._solver, changes)
        self._swarm.configure(self._solver.motion)
        return progress

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        swarm = self._swarm.unpack(arrays[0][self.weights_size :])
        return replace(super().restored(state, arrays), extras={"swarm": swarm})

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        if curve != "loss":
            return super().diverged(epoch, curve)
        if isinstance(self._solver.objective, UserObjective):
            return DivergenceError("The objective gave no particle of the swarm a finite cost.")
        return DivergenceError(  # its loss is the best that any particle has had
            f"No particle of the swarm has a finite loss in {self.network.dtype}. Scale the inputs "
            'and targets (scaling="standard" does), or narrow weight_bounds.'
        )
