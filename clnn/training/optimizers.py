"""The host's part of each solver: the learning rate of every step. The rules are in the kernels."""

from dataclasses import dataclass, replace

import numpy as np

from clnn.ops.network import Settings
from clnn.training.progress import Progress

# Solver: how many arrays of state it keeps beside the parameters.
SLOTS = {"sgd": 1, "adam": 2, "rprop": 2, "lbfgs": 1}

_SMALLEST_RATE = 1e-6


@dataclass(frozen=True)
class Optimizer:
    """A solver and its parameters, under scikit-learn's names."""

    solver: str
    alpha: float
    dropout: float
    learning_rate: str
    learning_rate_init: float
    power_t: float
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    max_fun: int

    @property
    def settings(self) -> Settings:
        return Settings(
            self.alpha,
            self.dropout,
            self.momentum,
            self.nesterovs_momentum,
            1 - self.beta_1,
            1 - self.beta_2,
            self.epsilon,
        )

    @property
    def schedule(self) -> str:
        return self.learning_rate if self.solver == "sgd" else "constant"

    def rates(self, progress: Progress, batches: int) -> np.ndarray | float:
        """The rate for each batch of the coming epoch. Adam's includes its bias correction."""
        rate = self.learning_rate_init if self.schedule == "constant" else progress.rate
        if self.solver != "adam":
            return rate
        step = np.arange(progress.steps + 1.0, progress.steps + batches + 1.0)
        return rate * np.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)

    def after_epoch(self, progress: Progress, samples: int, batches: int) -> Progress:
        seen, rate = progress.samples_seen + samples, progress.rate
        if self.schedule == "invscaling":
            rate = self.learning_rate_init / (seen + 1) ** self.power_t
        return replace(progress, samples_seen=seen, steps=progress.steps + batches, rate=rate)

    def slowed(self, progress: Progress) -> Progress | None:
        """Where the adaptive schedule goes on from when improvement stops; None if it gives up."""
        if self.schedule != "adaptive" or progress.rate <= _SMALLEST_RATE:
            return None
        return replace(progress, rate=progress.rate / 5, stale=0)
