"""The recipe for an ensemble: its networks, their first weights, rates and epochs."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from clnn.errors import DivergenceError
from clnn.models.parameters import MLPParameters
from clnn.network import many
from clnn.network.description import Network
from clnn.network.gradient_descent import GradientDescent
from clnn.network.solver import Problem
from clnn.parallel.ranks import RankGroup
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div
from clnn.training.state import Rules, Tensors, TrainingState

# The rows that a network learns from and validates on, and what scores its outputs for the latter.
Split = tuple[np.ndarray, np.ndarray | None, Callable[[np.ndarray], float] | None]

_BATCHES = 32, 256  # the least and the most rows in a batch; between them an epoch has 16 steps
_USUAL_EPOCHS = 32
_STEPS = 1280, 40_000  # the fewest and the most, as far as _EPOCHS allows
_EPOCHS = 4, 200
_AVERAGED = 1 / 25  # of the steps: how far back the average of the weights reaches
_PATIENCE = 1 / 5  # of the epochs
_GLOROT = 6
DROPOUT = 0.03


@dataclass(frozen=True)
class Recipe:
    """The estimator's parameters of these names, and where the networks train."""

    max_iter: int | str
    batch_size: int | str
    learning_rate_init: float
    alpha: float
    dropout: float
    verbose: bool
    devices: list[Device]
    ranks: RankGroup

    @property
    def device(self) -> Device:
        return self.devices[0]

    def train(
        self,
        network: Network,
        samples: Samples,
        splits: Sequence[Split],
        biases: np.ndarray,
        random: np.random.RandomState,
    ) -> list[TrainingState]:
        """Train a network for each split, from these output `biases`. Ranks share them out.

        Each is returned at its best epoch. After Ctrl-C, some may be missing.
        """
        ranks, network = self.ranks, replace(network, optimizer="averaged_adamw")
        everyone = [self._member(network, samples, split, biases, random) for split in splits]
        members = everyone[ranks.rank :: ranks.size]
        total = max((member.rules.epochs for member in members), default=0)
        with tqdm(total=total, unit="epoch", disable=not self.verbose or ranks.rank > 0) as bar:

            def show() -> None:
                bar.update(max(member.progress.epochs for member in members) - bar.n)

            try:
                many.train(members, show if self.verbose else None)
            except KeyboardInterrupt:
                members = [member for member in members if member.result]
                if ranks.size > 1 or not members:
                    raise
                warnings.warn("Training interrupted by user.", stacklevel=5)
        states = [m.result for m in members if isinstance(m.result, TrainingState)]
        if len(states) < len(members):
            raise DivergenceError(
                "Training diverged: the loss is not finite. Lower learning_rate_init."
            )
        of_ranks = ranks.gather([replace(state, slots=[]) for state in states])
        return [of_ranks[n % ranks.size][n // ranks.size] for n in range(sum(map(len, of_ranks)))]

    def _member(
        self, network: Network, samples: Samples, split: Split, biases: np.ndarray, random: Any
    ) -> many.Member:
        (kept, held, score), own = split, np.random.RandomState(random.randint(2**31))
        solver, tensors = self._solver(len(kept)), _first_weights(network, biases, own)
        zeros = [{name: 0 * array for name, array in layer.items()} for layer in tensors]
        start = TrainingState(tensors, [zeros, zeros, tensors])
        problem = Problem(network, start, replace(samples, rows=kept), self.devices, own)
        if held is None:
            return many.Member(solver, problem, Rules(solver.max_iter))
        problem = replace(problem, validation=replace(samples, rows=held), score=score)
        patience = math.ceil(_PATIENCE * solver.max_iter) if self.max_iter == "auto" else math.inf
        watch = "validation_score" if score else "validation_loss"
        return many.Member(solver, problem, Rules(solver.max_iter, None, 0, patience, watch))

    def _solver(self, rows: int) -> GradientDescent:
        usual = np.clip(rows // 16, *_BATCHES) if self.batch_size == "auto" else self.batch_size
        batches = ceil_div(rows, min(rows, int(usual)))
        epochs = np.clip(ceil_div(np.clip(_USUAL_EPOCHS * batches, *_STEPS), batches), *_EPOCHS)
        epochs = int(epochs if self.max_iter == "auto" else self.max_iter)
        own = {
            "solver": "adamw",
            "beta_2": 0.95,
            "learning_rate": "cosine",
            "learning_rate_init": self.learning_rate_init,
            "batch_size": ceil_div(rows, batches),  # so that the last batch is no small one
            "max_iter": epochs,
            "alpha": self.alpha,
            "dropout": self.dropout,
            "momentum": max(0, 1 - 1 / (_AVERAGED * epochs * batches)),  # of the average
        }
        return GradientDescent.of(vars(MLPParameters()) | own)


def _first_weights(network: Network, biases: np.ndarray, random: np.random.RandomState) -> Tensors:
    """The last layer's weights start at zero, so that every member starts from the same answer."""
    *others, last = network.layers
    tensors = [layer.draw(random, _GLOROT) for layer in others]
    return [*tensors, {"weights": np.zeros((last.fan_in, last.fan_out)), "biases": biases}]
