"""Training without gradients: by particle swarm, and by an evolution strategy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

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
from clnn.swarm.particles import Swarm
from clnn.swarm.strategy import Strategy
from clnn.training.epochs import run_epochs, train_alone
from clnn.training.monitor import FitMonitor
from clnn.training.solver import STOPPING, NetworkLearner, Problem, Solver, Validation
from clnn.training.state import Progress, TrainingState, updated

_LOSS_BATCH, _OBJECTIVE_BATCH = 64, 128  # A count of mistakes needs more samples than a loss.
_RATE_GAIN, _STEADY_STEPS = 50, 300
# A swarm starts again after so many iterations without a gain, and the new one gets as many.
_PLATEAU = 30
_MOST_REPRIEVES = 4


class Search(Solver):
    """A solver that needs only the fitness of its `particles`, and so takes any objective."""

    particles: ClassVar[Any]
    variants = fitness_plans.VARIANTS
    needs_exact_loss = shares_devices = keeps_state = True
    follows_gradients = False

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
            progress = replace(
                start.progress, steps=0, passes=0, seed=seed, restarted=0, reprieves=0
            )
            start = replace(start, extras={}, progress=progress)
        inside = from_position(np.clip(position, *bounds), problem.network.sizes)
        samples = collected(problem.ranks, problem.samples)  # a particle needs every row
        samples = objectives.prepared(self.objective, problem.network, samples)
        problem = replace(problem, start=replace(start, tensors=inside), samples=samples)
        with Queue(problem.devices[0]) as queue:
            kind = _SwarmIterations if self.particles is Swarm else _Iterations
            monitor = (learner := kind(queue, self, problem, bounds)).monitor()
            return train_alone(monitor, lambda: learner.search(monitor))

    def _can_go_on(self, start: TrainingState, position: np.ndarray) -> bool:
        """Tell whether there are as many particles, and the weights are one of their bests."""
        arrays, count = (
            start.extras.get(self.particles.name),
            self.swarm_size if self.particles is Swarm else 1,
        )
        if arrays is None or arrays.shape != (self.particles.arrays, count, len(position)):
            return False
        return bool((arrays[2] == position).all(axis=1).any())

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


class ParticleSwarm(Search):
    """An iteration counts as an epoch."""

    particles = Swarm
    adjustable = STOPPING | {"inertia", "cognitive", "social", "velocity_limit", "neighborhood"}


class EvolutionStrategy(Search):
    particles, schedules = Strategy, ("cosine",)
    adjustable = STOPPING | {"learning_rate_init", "noise", "beta_1", "beta_2", "epsilon"}

    def step_rows(self, count: int) -> int:
        """An epoch of a small set still gets some steps, since patience is counted in epochs."""
        most = _LOSS_BATCH if self.objective is None else _OBJECTIVE_BATCH
        usual = min(most, max(count // 8, most // 4))
        return min(count, usual if self.batch_size == "auto" else int(self.batch_size))

    def rates(self, progress: Progress, batches: int) -> list[float]:
        """Give the rate of each step of an epoch, as a share of the spread of a layer's weights.

        Places in an order do not shrink near a minimum as a gradient does, so the rate must fall.
        """
        coming = np.arange(1.0, batches + 1)
        step, rate = progress.steps + coming, _RATE_GAIN * self.learning_rate_init
        if self.learning_rate == "cosine":
            share = self.cosine(progress.passes, coming[None])[0]
        else:
            share = (1 + step / _STEADY_STEPS) ** -self.power_t
        return list(rate * share * np.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step))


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
    starts_from_host, _who = False, "network that was tried"

    def __init__(self, queue: Queue, solver: Search, problem: Problem, bounds: np.ndarray) -> None:
        self._swarm = swarm = solver.particles(queue, problem, bounds)
        self._solver, self.steps = solver, swarm.steps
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
                monitor.progress = replace(progress, best=min(math.inf, loss), stale=0, reprieves=0)
            elif not self.problem.start.extras or progress.stale >= rules.patience:
                monitor.progress = replace(progress, stale=0, reprieves=0)
        run_epochs([monitor])

    def enqueue(self, progress: Progress) -> dict[str, float]:
        self._swarm.enqueue(self._solver, progress)
        return self.validate()

    def warm_up(self, progress: Progress) -> int:
        steps = self._swarm.guided_steps - progress.steps
        rising = self._solver.warmup_fraction * self._solver.max_iter - progress.passes
        return int(max(steps / self.steps, rising * (self._solver.learning_rate == "cosine")))

    def adjust(self, changes: dict[str, Any], progress: Progress) -> Progress:
        self._solver = updated(self._solver, changes)
        return progress

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        swarm = self._swarm.unpack(arrays[0][self.weights_size :])
        return replace(super().restored(state, arrays), extras={self._swarm.name: swarm})

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        if curve != "loss":
            return super().diverged(epoch, curve)
        if isinstance(self._solver.objective, UserObjective):
            return DivergenceError(f"The objective gave no {self._who} a finite cost.")
        return DivergenceError(  # its loss is the best that any particle has had
            f"No {self._who} has a finite loss in {self.network.dtype}. Scale the inputs "
            'and targets (scaling="standard" does), or narrow weight_bounds.'
        )


class _SwarmIterations(_Iterations):
    """A swarm that is stuck starts again at random, and one particle holds the best so far."""

    _who = "particle of the swarm"

    def epochs_to_review(self, progress: Progress) -> float:
        return _PLATEAU - (progress.steps - progress.restarted) % _PLATEAU

    def reviewed(self, progress: Progress, losses: Sequence[float], tol: float) -> Progress:
        is_due = self.epochs_to_review(progress) == _PLATEAU < len(losses)
        is_flat = is_due and abs(losses[-1] - losses[-1 - _PLATEAU]) <= tol * abs(losses[-1])
        return replace(progress, restarted=progress.steps) if is_flat else progress

    def slowed(self, progress: Progress) -> Progress | None:
        """An objective has wide plateaus, so that no change is weak evidence of a minimum."""
        solver, rules = self._solver, updated(self.problem.rules, vars(self._solver))
        is_perfect = isinstance(solver.objective, str) and progress.best <= rules.tol
        may_restart = solver.objective is not None and rules.watch == "loss" and not is_perfect
        if not may_restart or progress.reprieves >= _MOST_REPRIEVES or rules.incremental:
            return None
        again = {"restarted": progress.steps, "reprieves": progress.reprieves + 1}
        return replace(progress, stale=progress.stale - _PLATEAU, **again)
