"""The targets of a tabular fit, and how a network's outputs are measured against them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from clnn.coding.targets import Labels
from clnn.training.scores import Kind, Score

_MOST_COLUMNS = 16  # that features are judged by; more are mixed into so many


@dataclass(frozen=True)
class TargetRows:
    """The networks' `values` and any `weights`, for each row. A classifier has `labels`."""

    values: np.ndarray
    weights: np.ndarray | None
    labels: Labels | None

    def joined(self, other: Self) -> Self:
        is_weighted = self.weights is not None or other.weights is not None
        weights = [own.weights_of(slice(None)) for own in (self, other)]
        values = np.concatenate([self.values, other.values])
        return type(self)(values, np.hstack(weights) if is_weighted else None, self.labels)

    def classes(self, rows: Any) -> np.ndarray:
        """Number each row's class. Rows that have none, or several, are all of class 0."""
        has_one = self.labels is not None and not self.labels.multilabel
        return np.asarray(self.values[rows, 0] * has_one, int)

    def weights_of(self, rows: Any) -> np.ndarray:
        return np.ones_like(self.values[rows, 0]) if self.weights is None else self.weights[rows]

    def truth(self, rows: Any) -> np.ndarray:
        """Give the targets in the form of the outputs: for classes, a 0 or 1 for each."""
        values: np.ndarray = self.values[rows]
        if self.labels and self.labels.exclusive:
            return np.asarray(values == np.arange(self.labels.outputs), values.dtype)
        return values

    def errors(self, outputs: np.ndarray, rows: Any) -> np.ndarray:
        """Subtract the values, or the probabilities, of outputs whose last axes are the rows'."""
        if self.labels:
            chances = replace(self.labels, is_certain=False).expected(outputs)
            outputs = chances[..., -outputs.shape[-1] :]
        return np.asarray(self.truth(rows) - outputs)

    def standardised(self, order: np.ndarray) -> np.ndarray:
        """Give a few columns a mean of 0 and a spread of 1, as the rows in `order` have them."""
        values = mixed(self.truth(slice(None))).astype(np.float64)
        spread = np.sqrt(values[order].var(axis=0).mean())
        return np.asarray((values - values[order].mean(axis=0)) / (spread or 1))

    def biases(self, rows: np.ndarray) -> np.ndarray:
        """Give the outputs of a model that knows nothing. A regressor's targets are centred."""
        if not self.labels:
            return np.zeros(self.values.shape[1])
        weights = self.weights_of(rows) / self.weights_of(rows).mean()
        if self.labels.exclusive:
            counts = np.bincount(self.classes(rows), weights, self.labels.outputs) + 1
            return np.asarray(np.log(counts / counts.mean()))
        counts = weights @ self.values[rows]
        return np.asarray(np.log((counts + 1) / (len(rows) - counts + 1)))

    def usual_score(self, rows: np.ndarray) -> Score | None:
        """Score a classifier by its error rate plus half its Brier score, negated.

        Its log loss rises while its answers still improve, so that would stop it too soon. The
        error rate alone is noisy, and blind to a rare class.
        """
        if not (labels := self.labels):
            return None
        values, weights = self.values[rows], self.weights_of(rows)

        def score(logits: np.ndarray) -> float:
            squares = np.square(self.errors(logits, rows)).sum(axis=1) / (1 + labels.exclusive)
            wrong = (labels.choose(logits) != values).sum(axis=1)
            return -float(np.average(wrong + squares, weights=weights))

        return Score(score, Kind.BRIER)


def mixed(values: np.ndarray) -> np.ndarray:
    """Bring many columns down to a few, each the sum of all with fixed random signs."""
    if values.shape[1] <= _MOST_COLUMNS:
        return values
    signs = np.random.RandomState(0).choice([-1, 1], (values.shape[1], _MOST_COLUMNS))
    return np.asarray(values @ signs.astype(values.dtype))
