"""How far training has come, and the rules that end it. Nothing here touches a device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clnn.network.tensors import Tensors

T = TypeVar("T")


class Stop(Enum):
    """Why training ended. A name in lower case is a value of `stop_reason_`."""

    MAX_ITER = "reached the most epochs allowed"
    MAX_FUN = "reached the most evaluations allowed"
    NO_CHANGE = "stopped improving"
    TARGET = "reached the target loss"
    CALLBACK = "stopped by the callback"
    INTERRUPT = "was interrupted"


@dataclass(frozen=True)
class Rules:
    """When to stop. `watch` is ``"loss"``, ``"validation_loss"`` or ``"validation_score"``.

    An `incremental` fit has one epoch. Unless it `counts_stale`, a lack of progress never ends it.
    The tolerance for a loss is `tol` times `loss_unit`.
    """

    max_iter: int
    target_loss: float | None = None
    tol: float = 0.0
    n_iter_no_change: float = math.inf
    watch: str = "loss"
    incremental: bool = False
    counts_stale: bool = True
    loss_unit: float = 1.0

    @property
    def epochs(self) -> int:
        return 1 if self.incremental else self.max_iter

    @property
    def patience(self) -> float:
        # scikit-learn waits one epoch longer than n_iter_no_change. Its own criteria keep that.
        waited = self.n_iter_no_change + (self.watch != "validation_loss")
        return waited if self.counts_stale else math.inf

    @property
    def restores_best(self) -> bool:
        return self.watch != "loss" and not self.incremental

    def verdict(self, progress: "Progress", losses: Sequence[float]) -> Stop | None:
        """Say whether the fit ends after its last finished epoch."""
        if progress.epochs:
            if self.target_loss is not None and losses[-1] <= self.target_loss:
                return Stop.TARGET
            if progress.stale >= self.patience:
                return Stop.NO_CHANGE
        return Stop.MAX_ITER if progress.epochs >= self.epochs else None


@dataclass(frozen=True)
class Progress:
    """The counters after a finished epoch.

    `best` is the lowest value of the watched curve, with a score negated, and `stale` counts the
    epochs since it last fell by more than the tolerance. `steps`, `rate` and `seed` are the
    solver's. `passes` counts the epochs that took those steps, over calls of ``partial_fit``.
    A swarm last `restarted` after so many steps, and has had so many `reprieves` from a lack of
    progress.
    """

    epochs: int = 0
    samples_seen: int = 0
    steps: int = 0
    rate: float = 0.0
    seed: int = 0
    best: float = math.inf
    stale: int = 0
    passes: int = 0
    restarted: int = 0
    reprieves: int = 0

    def advanced(self, epochs: int, samples: int, steps: int) -> "Progress":
        """Count more epochs, which each have so many `samples` and `steps`."""
        seen, steps = self.samples_seen + epochs * samples, self.steps + epochs * steps
        same = self.rate, self.seed, self.best, self.stale
        return Progress(
            self.epochs + epochs,
            seen,
            steps,
            *same,
            self.passes + epochs,
            self.restarted,
            self.reprieves,
        )


@dataclass(frozen=True)
class TrainingState:
    """All that training starts from and hands back.

    The state of `solver` is in `slots`, which are shaped as the `tensors` are, and in `extras`.
    `curves` has a value for each epoch under each name that the rules can `watch`.
    """

    tensors: Tensors
    slots: list[Tensors] = field(default_factory=list)
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    curves: dict[str, list[float]] = field(default_factory=dict)
    solver: str = ""
    watch: str = ""
    stop: Stop | None = None


class Checkpoint(NamedTuple):
    """A fit after one of its epochs. `best` is what it would hand back if it ended there."""

    last: TrainingState
    best: TrainingState


def updated(settings: T, changes: Mapping[str, Any]) -> T:
    """Return a dataclass with those of the changes that name its fields."""
    copy: Any = settings
    names = changes.keys() & {own.name for own in fields(copy)}
    return replace(copy, **{name: changes[name] for name in names}) if names else settings
