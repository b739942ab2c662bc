"""Which rows each member of an ensemble learns from, and which it stops on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

_MOST_REPEATED = 2000  # rows that whole weights may become
_TOGETHER = 8  # equal rows that stay on one side of a split


def weighted_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that have weight, and those weights.

    On a small table, a whole weight repeats its row instead. It then counts in the encoding too.
    """
    if (weights == weights.round()).all() and weights.sum() <= _MOST_REPEATED:
        return np.arange(len(weights)).repeat(weights.astype(int)), None
    return np.flatnonzero(weights), weights[weights > 0]


def dealt(
    arrays: list[np.ndarray], classes: np.ndarray, random: np.random.RandomState
) -> np.ndarray:
    """Shuffle the rows of the `arrays` so that any stretch has the `classes` in proportion.

    The order that they came in has no say. A few equal rows stay together, so that a network is not
    judged on rows that it has learned; many are spread, so that every network sees some.
    """
    hashes = np.zeros(len(classes), np.uint64)
    for array in arrays:
        for column in array.reshape(len(array), -1).T:
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + pd.util.hash_array(column)
    order = hashes.argsort()
    groups = np.cumsum(_places_within(hashes[order]) % _TOGETHER == 0) - 1
    shuffled = np.lexsort((random.permutation(groups[-1] + 1)[groups], classes[order]))
    order, groups = order[shuffled], groups[shuffled]
    firsts = _places_within(classes[order]) - _places_within(groups)
    through_class = (firsts + 0.5) / np.bincount(classes)[classes[order]]
    return order[through_class.argsort(kind="stable")]


def splits(order: np.ndarray, share: float, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give so many splits into rows to learn and a `share` to validate, a stretch each in turn."""
    held = int(share * len(order))
    for member in range(count):
        turned = np.roll(order, -member * held).astype(np.int32)
        yield turned[held:], turned[:held]


def _places_within(values: np.ndarray) -> np.ndarray:
    """Number each value from 0 within its run of equal ones."""
    places, begins = np.arange(len(values)), np.hstack([True, values[1:] != values[:-1]])
    return places - np.maximum.accumulate(places * begins)
