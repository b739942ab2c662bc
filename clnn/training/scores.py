"""Scores of a network's outputs for its validation rows, and which of them the device works out."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from clnn.network.backprop import Pass
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples


class Kind(IntEnum):
    """The kernels' kinds of score. BRIER is minus the error rate and half the Brier score."""

    ON_HOST = 0
    ACCURACY = 1
    R2 = 2
    BRIER = 3


class Score(NamedTuple):
    """`of_outputs` is for outputs that are on the host. Higher is better."""

    of_outputs: Callable[[np.ndarray], float]
    kind: Kind = Kind.ON_HOST


def targets_of(held_out: Samples) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the targets and the weights of the rows that are in use."""
    assert held_out.y is not None
    rows = slice(None) if held_out.rows is None else held_out.rows
    return held_out.y[rows], None if held_out.weights is None else held_out.weights[rows]


def spreads(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Give the units for each output's error in which R² is 1 minus the mean of their squares."""
    means = np.average(values := y.astype(np.float64), 0, weights)
    return np.asarray(np.sqrt(np.average((values - means) ** 2, 0, weights) * y.shape[1]), y.dtype)


def measures(
    queue: Queue, validation: Pass, score: Score | None, sets: Sequence[Samples], width: int
) -> dict[str, Any]:
    """Tell the judge where a pass over each model's set leaves its loss and so many outputs."""
    own: dict[str, Any] = {"held_losses": validation.tallies}
    if not (score and score.kind):
        return own
    answers = []
    for y, weights in map(targets_of, sets):
        answers.append(spreads(y, weights) if score.kind is Kind.R2 else np.ones(width, y.dtype))
        answers.append(
            np.column_stack([np.ones(len(y), y.dtype) if weights is None else weights, y]).ravel()
        )
    own |= {"score_kind": score.kind, "held_outputs": validation.arguments["outputs"]}
    own |= {"answers": queue.upload(np.concatenate(answers, dtype=y.dtype))}
    return own | {"held_rows": len(y), "width": width, "target_columns": y.shape[1]}
