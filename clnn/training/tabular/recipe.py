"""The recipe for an ensemble: its networks, their first weights, rates and epochs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
from tqdm.auto import tqdm

from clnn.errors import DivergenceError, warn
from clnn.network.description import Network
from clnn.network.tensors import Tensors
from clnn.parallel.ranks import RankGroup
from clnn.runtime.bfloat16 import PRECISIONS
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div
from clnn.sklearn_private import Interval, StrOptions
from clnn.training import many
from clnn.training.gradient_descent import GradientDescent
from clnn.training.scores import Score
from clnn.training.settings import (
    AUTO,
    FRACTION,
    Count,
    CountOrAuto,
    Devices,
    Dtype,
    Flag,
    FromZero,
    Positive,
    Scoring,
    Seed,
    Sizes,
    Verbose,
)
from clnn.training.solver import Problem
from clnn.training.state import Rules, TrainingState

# The rows that a network learns from and validates on, and what scores its outputs for the latter.
Split = tuple[np.ndarray, np.ndarray | None, Score | None]

_BATCHES = 32, 256  # the least and the most rows in a batch; between them an epoch has 16 steps
_USUAL_EPOCHS = 32
_STEPS = 1280, 40_000  # the fewest and the most, as far as _EPOCHS allows
_EPOCHS = 4, 200
_AVERAGED = 1 / 25  # of the steps: how far back the average of the weights reaches
_PATIENCE = 1 / 5  # of the epochs
_GLOROT = 6
DROPOUT = 0.03


@dataclass(eq=False, repr=False, kw_only=True)
class TabularSettings:
    """TabularClassifier's docstring describes them."""

    random_state: Seed = None
    n_estimators: Count = 8
    hidden_layer_sizes: Sizes = (128, 128, 128)
    max_iter: CountOrAuto = "auto"
    batch_size: CountOrAuto = "auto"
    learning_rate_init: Positive = 0.016
    alpha: FromZero = 0.02
    dropout: Annotated[float | str, AUTO, FRACTION] = "auto"
    early_stopping: Flag = True
    validation_fraction: Annotated[float, Interval(Real, 0, 1, closed="neither")] = 0.125
    scoring: Scoring = None
    categorical_features: Annotated[Any, "array-like", None] = None
    numeric_features: Annotated[Any, "array-like", None] = None
    verbose: Verbose = False
    device: Devices = None
    comm: Any = None
    dtype: Dtype = "float32"
    precision: Annotated[str, AUTO, StrOptions(set(PRECISIONS))] = "auto"


def answering_precision(precision: str) -> str:
    """By default, a row's answer does not depend on how many others are asked for with it."""
    return "float32" if precision == "auto" else precision


@dataclass(frozen=True)
class Recipe:
    """How networks with this `dropout` train, and where."""

    settings: TabularSettings
    dropout: float
    devices: list[Device]
    ranks: RankGroup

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
        ranks, rounds = self.ranks, self.settings.precision != "float32"
        network = replace(network, optimizer="averaged_adamw", precision=PRECISIONS[rounds])
        everyone = [self._problem(network, samples, split, biases, random) for split in splits]
        mine = everyone[ranks.rank :: ranks.size]
        is_hidden = not self.settings.verbose or ranks.rank
        total = max((problem.rules.epochs for problem in mine), default=0)
        with tqdm(total=total, unit="epoch", disable=bool(is_hidden)) as bar:
            results = many.train(mine, lambda epochs: bar.update(max(0, epochs - bar.n)))
        states = [own for own in results if isinstance(own, TrainingState)]
        if many.is_interrupted(results):
            if ranks.size > 1 or not any(results):
                raise KeyboardInterrupt
            warn("Training interrupted by user.")
        if any(isinstance(own, DivergenceError) for own in results):
            raise DivergenceError(
                "Training diverged: the loss is not finite. Lower learning_rate_init."
            )
        of_ranks = ranks.gather([replace(state, slots=[]) for state in states])
        return [of_ranks[n % ranks.size][n // ranks.size] for n in range(sum(map(len, of_ranks)))]

    def _problem(
        self, network: Network, samples: Samples, split: Split, biases: np.ndarray, random: Any
    ) -> Problem:
        (kept, held, score), own = split, np.random.RandomState(random.randint(2**31))
        solver, tensors = self._solver(len(kept)), _first_weights(network, biases, own)
        zeros = [{name: 0 * array for name, array in layer.items()} for layer in tensors]
        start, rules = TrainingState(tensors, [zeros, zeros, tensors]), Rules(solver.max_iter)
        problem = Problem(
            solver, network, start, replace(samples, rows=kept), rules, self.devices, own
        )
        if held is None:
            return problem
        is_auto = self.settings.max_iter == "auto"
        watch = "validation_score" if score else "validation_loss"
        patience = math.ceil(_PATIENCE * solver.max_iter) if is_auto else math.inf
        rules = replace(rules, n_iter_no_change=patience, watch=watch)
        return replace(problem, rules=rules, validation=replace(samples, rows=held), score=score)

    def _solver(self, rows: int) -> GradientDescent:
        given = self.settings
        usual = np.clip(rows // 16, *_BATCHES) if given.batch_size == "auto" else given.batch_size
        batches = ceil_div(rows, min(rows, int(usual)))
        epochs = np.clip(ceil_div(np.clip(_USUAL_EPOCHS * batches, *_STEPS), batches), *_EPOCHS)
        epochs = int(epochs if given.max_iter == "auto" else given.max_iter)
        return GradientDescent(
            solver="adamw",
            beta_2=0.95,
            learning_rate="cosine",
            learning_rate_init=given.learning_rate_init,
            batch_size=ceil_div(rows, batches),  # so that the last batch is no small one
            max_iter=epochs,
            alpha=given.alpha,
            dropout=self.dropout,
            momentum=max(0, 1 - 1 / (_AVERAGED * epochs * batches)),  # of the average
        )


def _first_weights(network: Network, biases: np.ndarray, random: np.random.RandomState) -> Tensors:
    """The last layer's weights start at zero, so that every member starts from the same answer."""
    *others, last = network.layers
    tensors = [layer.draw(random, _GLOROT) for layer in others]
    return [*tensors, {"weights": np.zeros((last.fan_in, last.fan_out)), "biases": biases}]
