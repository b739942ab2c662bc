"""How far training has come, and the rules that end it. Nothing here touches a device."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from clnn.ops.network import Parameters


class Stop(Enum):
    MAX_ITER = "reached the most epochs allowed"
    NO_CHANGE = "stopped improving"
    TARGET = "reached the target loss"
    CALLBACK = "stopped by the callback"
    INTERRUPT = "interrupted"


@dataclass(frozen=True)
class Rules:
    """When to stop. `watch` is ``"loss"``, ``"validation_loss"`` or ``"validation_score"``."""

    max_iter: int
    tol: float
    patience: float
    target_loss: float | None
    watch: str
    restores_best: bool

    def out_of_patience(self, stale: int) -> bool:
        # scikit-learn waits one epoch longer than n_iter_no_change. Its own criteria keep that.
        return stale >= self.patience + (self.watch != "validation_loss")


@dataclass(frozen=True)
class Progress:
    """The counters after a finished epoch.

    `best` is the lowest value of the watched curve, with a score negated, and `stale` counts the
    epochs since it last fell by more than the tolerance. `steps`, `rate` and `seed` are the
    solver's.
    """

    epochs: int = 0
    samples_seen: int = 0
    steps: int = 0
    rate: float = 0.0
    seed: int = 0
    best: float = math.inf
    stale: int = 0

    def after(self, value: float, tol: float) -> "Progress":
        """Count an epoch that ended with this value on the watched curve."""
        stale = 0 if value <= self.best - tol else self.stale + 1
        return replace(self, epochs=self.epochs + 1, best=min(self.best, value), stale=stale)


@dataclass(frozen=True)
class Standing:
    """All that training starts from and hands back.

    The state of `solver` is in `slots`, or in `swarm`: positions, velocities and best positions,
    as (3, particles, weights). `curves` has a value per epoch under each watchable name.
    """

    parameters: Parameters
    slots: list[Parameters] = field(default_factory=list)
    progress: Progress = field(default_factory=Progress)
    curves: dict[str, list[float]] = field(default_factory=dict)
    solver: str = ""
    watch: str = ""
    swarm: np.ndarray | None = None
    stop: Stop | None = None


@dataclass(frozen=True)
class Checkpoint:
    """A fit after one of its epochs. `best` is what it would hand back if it ended there."""

    last: Standing
    best: Standing
