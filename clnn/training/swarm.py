"""Training by particle swarm. An iteration counts as an epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from clnn.ops.backprop import Result
from clnn.ops.fitness import from_position, to_position
from clnn.ops.swarm import Motion, Swarm
from clnn.runtime.queue import Queue
from clnn.training.epochs import run_epochs
from clnn.training.merging import merge_equal_rows
from clnn.training.progress import Progress, Standing, Stop
from clnn.training.run import Run, Training

# Below these seconds, the device's wait for the host costs a run more than one wasted iteration.
_SHORT_ITERATION = 0.05


@dataclass(frozen=True)
class SwarmOptions:
    """`bounds` is (2, weights). `seed` is for a new swarm; one that goes on keeps its own."""

    size: int
    bounds: np.ndarray
    alpha: float
    seed: int


def train(training: Training, options: SwarmOptions, motion: Callable[[], Motion]) -> Standing:
    """Train until a rule or Ctrl-C ends it. `motion` is asked again after each callback."""
    start, samples = training.start, training.samples
    earlier = start.swarm if _can_go_on(start, options.size) else None
    if earlier is None:
        start = replace(start, progress=replace(start.progress, steps=0, seed=options.seed))
    inside = np.clip(to_position(start.parameters), *options.bounds)
    start = replace(start, parameters=from_position(inside, start.parameters.sizes))
    merged = merge_equal_rows(samples)
    with Queue(training.device) as queue:
        swarm = Swarm(
            queue,
            training.recipe,
            training.variant,
            merged,
            options.alpha,
            start.parameters,
            earlier,
            options.size,
            options.bounds,
            motion(),
            start.progress.seed,
            training.helpers,
            training.team,
        )
        shared = swarm.feed.data if merged is samples else {}
        run = Run(swarm.network, replace(training, start=start), shared, swarm.unpack)
        try:
            swarm.enqueue_start()
            if start.progress.samples_seen and not training.resumed:
                run.carry_on(_resumed(run, swarm.loss(), is_new=earlier is None))
            stop = run_epochs(run, _Iterations(swarm, len(samples), motion))
        except KeyboardInterrupt:
            stop = Stop.INTERRUPT
        return run.outcome(stop)


def _resumed(run: Run, loss: float, is_new: bool) -> Progress:
    """An earlier fit's patience counts only if it has some left, for this swarm on these data."""
    progress = run.progress
    if run.rules.watch == "loss" and not math.isclose(loss, progress.best, rel_tol=1e-4):
        return replace(progress, best=min(math.inf, loss), stale=0)
    if is_new or run.rules.out_of_patience(progress.stale):
        return replace(progress, stale=0)
    return progress


def _can_go_on(start: Standing, size: int) -> bool:
    """Whether there is a swarm of this size, and the weights are still one of its bests."""
    if start.swarm is None or start.swarm.shape[1] != size:
        return False
    return bool((start.swarm[2] == to_position(start.parameters)).all(axis=1).any())


@dataclass(frozen=True)
class _Iterations:
    swarm: Swarm
    count: int
    motion: Callable[[], Motion]

    @property
    def runs_ahead(self) -> bool:
        return self.swarm.seconds < _SHORT_ITERATION

    def enqueue(self, progress: Progress) -> Result:
        return self.swarm.enqueue(progress.steps)

    def prepare_next(self) -> None:
        """The host has no part in an iteration."""

    def advanced(self, progress: Progress) -> Progress:
        seen = progress.samples_seen + self.count
        return replace(progress, samples_seen=seen, steps=progress.steps + 1)

    def adjust(self, progress: Progress) -> Progress:
        self.swarm.configure(self.motion())
        return progress

    def slowed(self, progress: Progress) -> Progress | None:
        return None
