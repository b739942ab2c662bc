"""Free text as a few numbers: a linear model's guess at the target from its hashed words."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import HashingVectorizer

from clnn.formats.cells import Words
from clnn.sparse import matmul

BUCKETS = 2**20
_HASHING = HashingVectorizer(
    token_pattern=r"\w+", n_features=BUCKETS, norm=None, alternate_sign=False, dtype=np.float32
)
_MOST_STEPS, _PATIENCE = 40, 3
_BEYOND_CHANCE = 2.5  # standard errors


@dataclass(frozen=True)
class WordWeights:
    """A row of `weights` for each of the `buckets` that two training rows had a word in.

    A text's numbers are the sum of its words' rows, over the root of how many words it has.
    """

    buckets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, cells: Words, targets: np.ndarray, folds: np.ndarray, device: Any) -> Any:
        """Return the weights, and each row's numbers from those that its fold had no part in.

        It is None if the words tell nothing about the `targets`.
        """
        counts = _counted(cells)[cells.codes]
        buckets, rows = np.unique(counts.indices, return_counts=True)
        buckets, rarity = buckets[rows > 1], np.log(len(targets) / rows[rows > 1], dtype=np.float32)
        if not len(buckets):
            return None
        x = _narrowed(counts, buckets)
        x.data *= rarity[x.indices]
        weights, guesses = _least_squares(x, targets.astype(np.float32), folds, device)
        gains = np.sum(targets**2 - (targets - guesses) ** 2, axis=1)
        if gains.sum() <= _BEYOND_CHANCE * np.sqrt(len(gains)) * gains.std():
            return None
        return cls(buckets, weights * rarity[:, None]), guesses

    def numbers(self, cells: Words, device: Any) -> np.ndarray:
        x = _narrowed(_counted(cells), self.buckets)
        return np.asarray(matmul(x, self.weights, device=device))[cells.codes]

    def checked(self) -> Self:
        if self.weights.ndim != 2 or self.buckets.shape != self.weights.shape[:1]:
            raise ValueError("the weights of its words are not shaped as their buckets are")
        return self


def _counted(cells: Words) -> Any:
    counts = scipy.sparse.csr_array(_HASHING.transform(cells.distinct))
    counts.data /= np.sqrt(counts.sum(axis=1)).repeat(np.diff(counts.indptr))
    return counts


def _narrowed(counts: Any, buckets: np.ndarray) -> Any:
    """Keep only the columns of these buckets."""
    places = buckets.searchsorted(counts.indices).clip(max=len(buckets) - 1)
    values = counts.data * (buckets[places] == counts.indices)
    x = scipy.sparse.csr_array((values, places, counts.indptr), (counts.shape[0], len(buckets)))
    x.eliminate_zeros()
    return x


def _least_squares(x: Any, y: np.ndarray, folds: np.ndarray, device: Any) -> Any:
    """Run conjugate gradients for all folds at once. Stopping early stands in for a penalty.

    Return the folds' mean weights, and each row's prediction by its own fold.
    """
    count, width, turned = int(folds.max()) + 1, y.shape[1], x.T.tocsr()
    learns = (folds[:, None] != np.arange(count)).repeat(width, axis=1)
    weights, direction = np.zeros((2, x.shape[1], count * width), np.float32)
    residuals, before = np.tile(y, count), np.inf
    best, least, stale = (weights[:, :width].copy(), np.zeros_like(y)), np.sum(y**2), 0
    for _ in range(_MOST_STEPS):
        slopes = matmul(turned, residuals * learns, device=device)
        norms = np.einsum("ij,ij->j", slopes, slopes) + 1e-20
        direction, before = slopes + direction * (norms / before), norms
        moved = matmul(x, direction, device=device)
        step = norms / (np.einsum("ij,ij->j", moved, moved * learns) + 1e-20)
        weights += step * direction
        residuals -= step * moved
        errors, stale = residuals[~learns].reshape(y.shape), stale + 1
        if (error := np.sum(errors**2)) < least:
            best, least, stale = (weights.reshape(-1, count, width).mean(1), y - errors), error, 0
        if stale == _PATIENCE:
            break
    return best
