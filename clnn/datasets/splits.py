"""Which rows are held out: never some of a group without the rest, and classes in proportion."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.cells import Words

_BEYOND_CHANCE = 20  # times as many equal rows as independent columns would give
_LARGEST_SHARE = 0.1  # of the rows that copies of one may be


def hashed(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Give each row a number that depends on its cells alone."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + pd.util.hash_array(column)
    return hashes


def given_groups(groups: Any, rows: int, name: str = "groups") -> np.ndarray:
    """Number the caller's groups, in an order that does not depend on that of the rows."""
    if np.shape(labels := np.asarray(groups, object)) != (rows,):
        raise InputError(f"{name} must have a label for each of {rows} rows; got {labels.shape}.")
    if (gaps := (cells := Words.of(labels)).where({""})).any():
        raise InputError(f"{name} has no label in {gaps.sum()} of its {rows} rows.")
    return np.unique(cells.distinct, return_inverse=True)[1][cells.codes]


def copies(columns: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Give each row a group, which its copies share.

    Rows also come out equal by chance, as those of a few categories do. They are no copies, and
    holding them all out would hide a category from training. It shows in that the columns'
    frequencies explain them, or that their targets differ.
    """
    rows, inputs = len(y), hashed(columns, len(y))
    whole = hashed([inputs, *y.reshape(rows, -1).T], rows)
    order = whole.argsort().argsort()
    _, groups, sizes = np.unique(inputs, return_inverse=True, return_counts=True)
    repeats = (sizes := sizes[groups]) > 1
    if not repeats.any() or np.mean(_counts(whole)[repeats] < sizes[repeats]) > 0.5:
        return order
    chance = np.log(rows) + sum(np.log(_counts(column) / rows) for column in columns)
    is_copy = (chance < np.log(sizes / _BEYOND_CHANCE)) & (sizes <= _LARGEST_SHARE * rows)
    return np.where(is_copy & repeats, rows + groups, order)


def _counts(values: np.ndarray) -> np.ndarray:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return np.bincount(codes)[codes]


def held_out(
    groups: np.ndarray,
    classes: np.ndarray,
    share: float,
    count: int,
    random: np.random.RandomState,
    overlap: int = 1,
) -> list[np.ndarray]:
    """Mark `count` sets of about a `share` of the rows each. A row in one is in `overlap` of them.

    It is in more if rows are too few for that. A class that lies in one group is never held out.
    """
    _, firsts, codes, sizes = np.unique(groups, True, True, True)
    kinds = classes[firsts]
    order = np.lexsort((random.permutation(len(sizes)), kinds))
    if not len(order := order[np.bincount(kinds)[kinds[order]] > 1]):
        return [np.zeros(len(groups), bool)] * count
    totals = np.bincount(kinds[order], sizes[order])
    before = (totals.cumsum() - totals)[kinds[order]]
    through_class = (sizes[order].cumsum() - sizes[order] / 2 - before) / totals[kinds[order]]
    order = order[through_class.argsort(kind="stable")]
    middles, total = sizes[order].cumsum() - sizes[order] / 2, sizes[order].sum()
    length, marks = share * total, []
    pool = np.clip(count * length / overlap, length, total)
    for number in range(count):
        is_held = (middles < pool) & ((middles - number * pool / count) % pool < length)
        if is_held.all() or not is_held.any():  # the groups are few or uneven
            is_held = np.arange(len(order)) == number % len(order)
        marks.append(np.isin(codes, order[is_held]))
    return marks
