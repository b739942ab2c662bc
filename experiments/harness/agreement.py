"""No time counts until the answer behind it has been checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse


class WrongAnswer(Exception):
    """An implementation does not compute what the first one does."""


def require_same(answers: Mapping[str, Any], tolerance: float = 0.0) -> None:
    """Compare each answer with the first, by the length of their difference over its own length.

    Sparse matrices must also have the same indices, in the same order.
    """
    (first, expected), *others = answers.items()
    for name, answer in others:
        gap = _gap(answer, expected)
        if not gap <= tolerance:
            raise WrongAnswer(f"{name} differs from {first} by {gap:.2g}; {tolerance:g} is allowed")


def _gap(answer: Any, expected: Any) -> float:
    if np.shape(answer) != np.shape(expected):
        return np.inf
    if scipy.sparse.issparse(expected):
        parts = ("indptr", "indices")
        if not all(np.array_equal(getattr(answer, p), getattr(expected, p)) for p in parts):
            return np.inf
        answer, expected = answer.data, expected.data
    difference = np.linalg.norm(np.subtract(answer, expected))
    return float(difference and difference / max(float(np.linalg.norm(expected)), 1e-30))
