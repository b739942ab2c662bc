"""The recipe for an ensemble: its networks, their first weights, rates and epochs."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from clnn.errors import DivergenceError, InputError, warn
from clnn.models import scoring
from clnn.models.parameters import MLPParameters
from clnn.models.tabular import folds
from clnn.network import many
from clnn.network.description import Network
from clnn.network.gradient_descent import GradientDescent
from clnn.network.solver import Problem
from clnn.parallel.ranks import RankGroup
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div
from clnn.training.state import Rules, Tensors, TrainingState

_BATCHES = 32, 256  # the least and the most rows in a batch; between them an epoch has 16 steps
_USUAL_EPOCHS = 32
_STEPS = 1280, 40_000  # the fewest and the most, as far as _EPOCHS allows
_EPOCHS = 4, 200
_GLOROT = 6
_DROPOUT = 0.08
_FEWEST_VALIDATED = 2


def train(
    model: Any,
    network: Network,
    samples: Samples,
    given: Samples,
    devices: list[Device],
    ranks: RankGroup,
) -> list[TrainingState]:
    """Train the model's members, and return each at its best epoch. Ranks share them out.

    `given` has the same rows as the caller gave them, for a scorer.
    """
    everyone = list(_members(model, network, samples, given, devices, ranks))
    members = everyone[ranks.rank :: ranks.size]
    total = max((member.rules.epochs for member in members), default=0)
    with tqdm(total=total, unit="epoch", disable=not model.verbose or ranks.rank > 0) as bar:

        def show() -> None:
            bar.update(sum(member.progress.epochs for member in members) // len(members) - bar.n)

        try:
            many.train(members, show if model.verbose else None)
        except KeyboardInterrupt:
            members = [member for member in members if member.result]
            if ranks.size > 1 or not members:
                raise
            warnings.warn("Training interrupted by user.", stacklevel=4)
    states = [m.result for m in members if isinstance(m.result, TrainingState)]
    if len(states) < len(members):
        raise DivergenceError(
            "Training diverged: the loss is not finite. Lower learning_rate_init."
        )
    of_ranks = ranks.gather([replace(state, slots=[]) for state in states])
    return [of_ranks[n % ranks.size][n // ranks.size] for n in range(sum(map(len, of_ranks)))]


def _members(
    model: Any,
    network: Network,
    samples: Samples,
    given: Samples,
    devices: list[Device],
    ranks: RankGroup,
) -> Iterator[many.Member]:
    random = ranks.from_first(check_random_state(model.random_state))
    targets, weights = np.asarray(samples.y), samples.weights
    is_one_label = is_classifier(model) and targets.shape[1] == 1
    classes = targets[:, 0].astype(int) if is_one_label else np.zeros(len(targets), int)
    order = folds.dealt(
        [a for a in (samples.x, targets, weights) if a is not None], classes, random
    )
    order = order if weights is None else order[weights[order] > 0]
    stops = model.early_stopping and model.validation_fraction * len(order) >= _FEWEST_VALIDATED
    has_scorer = scoring.scorer_of(model.scoring) is not None
    if has_scorer and not stops:
        warn("scoring has no validation set to score, without early_stopping or enough rows.")
    for kept, held in folds.splits(order, model.validation_fraction * stops, model.n_estimators):
        own, solver = np.random.RandomState(random.randint(2**31)), _solver(model, len(kept))
        start = TrainingState(_first_weights(network, own))
        problem, watch = Problem(network, start, replace(samples, rows=kept), devices, own), "loss"
        if stops:
            score = _by_scorer(model, given, held) if has_scorer else None
            if model.scoring is None and is_classifier(model):
                score = _usual_score(model, samples.taken(held))
            problem = replace(problem, validation=replace(samples, rows=held), score=score)
            watch = "validation_score" if score else "validation_loss"
        yield many.Member(solver, problem, Rules(solver.max_iter, watch=watch))


def _by_scorer(model: Any, given: Samples, rows: np.ndarray) -> Callable[[np.ndarray], float]:
    """Let the scorer ask a copy of the model, which answers with one member's outputs."""
    X, y = given.x.at_rows(rows), np.asarray(given.y)[rows]
    twin, weights = copy(model), None if given.weights is None else given.weights[rows]

    def score(outputs: np.ndarray) -> float:
        def answer(asked: Any) -> np.ndarray:
            if asked is not X:
                raise InputError(
                    "a tabular model's scorer can predict only the X that it is given."
                )
            return outputs[None].astype(np.float64)

        twin._outputs = answer
        return scoring.score(twin, X, y, weights)

    return score


def _usual_score(model: Any, held_out: Samples) -> Callable[[np.ndarray], float]:
    """Score a classifier by its error rate plus half its Brier score, negated.

    Its log loss rises while its answers still improve, so that would stop it too soon. The error
    rate alone is noisy, and blind to a rare class.
    """
    labels, targets, weights = model._preprocessing.targets, held_out.y, held_out.weights
    truth = targets if labels.multilabel else targets == np.arange(max(labels.outputs, 2))

    def score(logits: np.ndarray) -> float:
        squares = np.square(labels.probabilities(logits) - truth).sum(axis=1)
        wrong = (labels.choose(logits) != targets).sum(axis=1)
        return -float(np.average(wrong + squares / 2, weights=weights))

    return score


def dropout_of(model: Any) -> float:
    """Dropout adds noise to the errors, so a quantile that is learned with it lies too far out."""
    usual = 0 if getattr(model, "loss", None) == "quantile" else _DROPOUT
    return float(usual if model.dropout == "auto" else model.dropout)


def _solver(model: Any, rows: int) -> GradientDescent:
    def chosen(name: str, usual: Any) -> Any:
        return usual if (given := getattr(model, name)) == "auto" else given

    batch = min(rows, chosen("batch_size", int(np.clip(rows // 16, *_BATCHES))))
    batches = ceil_div(rows, batch)
    epochs = ceil_div(np.clip(_USUAL_EPOCHS * batches, *_STEPS), batches)
    own = {
        "solver": "adamw",
        "beta_2": 0.95,
        "learning_rate": "cosine",
        "learning_rate_init": model.learning_rate_init,
        "batch_size": ceil_div(rows, batches),  # so that the last batch is no small one
        "max_iter": chosen("max_iter", int(np.clip(epochs, *_EPOCHS))),
        "alpha": model.alpha,
        "dropout": dropout_of(model),
    }
    return GradientDescent.of(vars(MLPParameters()) | own)


def _first_weights(network: Network, random: np.random.RandomState) -> Tensors:
    """The last layer starts at zero, so that every member starts from the same answer."""
    *others, last = network.layers
    tensors = [layer.draw(random, _GLOROT) for layer in others]
    zeros = {"weights": np.zeros((last.fan_in, last.fan_out)), "biases": np.zeros(last.fan_out)}
    return [*tensors, zeros]
