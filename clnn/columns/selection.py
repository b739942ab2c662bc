"""What a tabular model takes from each column, judged by what that tells about the targets."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clnn.columns.categories import Categories
from clnn.columns.column import TELLING_ROWS, Column, Ignored, Text
from clnn.columns.embedding import Cells, Encoding
from clnn.columns.text import WordWeights
from clnn.formats.table import Table

_MOST_CATEGORIES = 50_000  # of one column; rarer ones share a code
_RARE_ROWS, _MANY_RARE = 64, 50  # so many categories with fewer rows must earn their place
_FEWEST_LEVELS = 12  # with fewer, a number's bins keep its values apart
_SENTENCE, _SAMPLE = 4, 2000  # words; cells
_CATEGORY_ERRORS, _LEVEL_ERRORS = 3, 5  # standard errors that are beyond chance


class Evidence(NamedTuple):
    """For each row: a few standardised `targets`, its group, and a fold that keeps groups whole."""

    targets: np.ndarray
    groups: np.ndarray
    folds: np.ndarray


def selected(
    table: Table,
    columns: Sequence[Column],
    parsed: Sequence[Any],
    evidence: Evidence,
    residuals_of: Callable[[Encoding, Cells], np.ndarray],
    device: Any,
) -> tuple[Encoding, Cells]:
    """Return the encoding and the table's cells. Columns of numbers and dates come `parsed`.

    Text and codes are judged by the `residuals_of` a model that does without them.
    """
    kept, read = [], {}
    for at, (column, own) in enumerate(zip(columns, parsed, strict=True)):
        if isinstance(column, Categories | Text):
            column = _of_words(column, table, at, evidence)
            own = None if isinstance(column, Ignored) else column.read(table, at)
        if not isinstance(column, Ignored | Text):
            column = _unless_constant(column, *own)
        if not isinstance(column, Ignored):
            shares = tuple(float(rows.mean()) for rows in column.odd_rows(*own))
            column, read[at] = replace(column, shares=shares), own
        kept.append(column)
    plain = Encoding.of(kept, {}, {}, [*read.values()], [], table.rows)
    codes = [at for at in read if kept[at].width == 1 and len(_levels(read[at][0], evidence))]
    if not (worded := [at for at in read if isinstance(kept[at], Text)]) and not codes:
        return plain
    if len(worded) < len(read):
        evidence = evidence._replace(targets=residuals_of(*plain))
    levels = {at: own for at in codes if len(own := _levels(read[at][0], evidence))}
    texts, guesses = {}, []
    for at in worded:
        if found := WordWeights.of(table.words(at), evidence.targets, evidence.folds, device):
            texts[at] = found[0]
            guesses.append(found[1])
        else:
            kept[at] = Ignored(kept[at].name, reason="has text that tells nothing of the target")
            del read[at]
    return Encoding.of(kept, levels, texts, [*read.values()], guesses, table.rows)


def _of_words(column: Column, table: Table, at: int, evidence: Evidence) -> Column:
    """Choose between text and categories, and choose the categories.

    One that only one row has teaches nothing about any other row, unless rows are few. Many rare
    ones that tell nothing, such as names, would be learned by heart.
    """
    cells, counts, is_free = table.words(at), Counter[str](), at not in table.categorical
    for word, count in cells.counts().items():
        counts["" if word.lower() in column.blanks else str(word)] += count
    is_tiny = table.rows < TELLING_ROWS
    words = [w for w in counts if counts[w] > 1 or (is_tiny and _length(w) < _SENTENCE)]
    words.sort(key=lambda word: (-counts[word], word))
    if is_free and len(counts) > _MANY_RARE:
        length = np.mean(list(map(_length, sorted(counts)[:: len(counts) // _SAMPLE + 1])))
        if length >= _SENTENCE or (length > 1.25 and table.rows - counts[""] < 5 * len(counts)):
            return Text(column.name, column.blanks)
    if 50 * sum(counts[word] for word in words) < table.rows:
        return Ignored(column.name, reason="has text that hardly ever repeats")
    if is_free and len(rare := {w for w in words if counts[w] < _RARE_ROWS}) >= _MANY_RARE:
        rows = cells.where(rare)
        if _contrasts(cells.codes[rows], evidence, rows)[0].errors < _CATEGORY_ERRORS:
            words = [word for word in words if word not in rare]
    if counts.keys() - {""} and not any(words):
        return Ignored(column.name, reason="has rare categories that tell nothing of the target")
    return Categories(column.name, column.blanks, tuple(words[:_MOST_CATEGORIES]), lists_gaps=True)


def _length(text: str) -> int:
    return len(re.findall(r"\w+", text))


def _unless_constant(column: Column, values: np.ndarray, codes: np.ndarray) -> Column:
    if (codes != codes[0]).any() or not ((values == values[0]).all() or np.isnan(values).all()):
        return column
    is_empty = column.odd_rows(values, codes)[0].all()
    return Ignored(column.name, reason="has no values" if is_empty else "is constant")


def _levels(values: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Return the recurring whole numbers, if each has an effect unlike its neighbours'.

    A code differs from its neighbours as much as from all the others. A quantity differs far less,
    and is harmed by a category for each value, the more so the rarer those are.
    """
    rows = np.isfinite(values)
    if (values[rows] % 1).any():
        return np.empty(0)
    levels, codes, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
    recur = np.count_nonzero(counts > 1) >= _FEWEST_LEVELS and 2 * len(levels) <= len(codes)
    if not recur or abs(levels).max() >= 2**53:
        return np.empty(0)
    overall, near = _contrasts(codes, evidence, rows)
    roughness = min(0.8, 0.3 + 4 / counts.mean())
    if near.errors < _LEVEL_ERRORS or near.variance < roughness * overall.variance:
        return np.empty(0)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return np.sort(levels[commonest[counts[commonest] > 1]]).astype(np.float64)


class Contrast(NamedTuple):
    """The `variance` of some codes' effects, and by how many standard `errors` it is above 0."""

    variance: float = 0
    errors: float = 0


def _contrasts(codes: np.ndarray, evidence: Evidence, rows: np.ndarray) -> list[Contrast]:
    """Compare each code's mean targets with the mean of all, and with those of its neighbours.

    The rows of one group and code count as one.
    """
    pairs = pd.DataFrame(evidence.targets[rows]).groupby([codes, evidence.groups[rows]]).mean()
    by_code = pairs.groupby(level=0)
    means, shares = by_code.mean().to_numpy(), 1 / by_code.size().to_numpy()
    if not (spare := len(pairs) - len(means)) or len(means) < 3:
        return [Contrast()] * 2
    noise = ((pairs - by_code.transform("mean")) ** 2).to_numpy().sum() / spare
    noise += 1e-3 * means.shape[1]

    def contrast(gaps: np.ndarray, shares: np.ndarray, overlap: int) -> Contrast:
        excess = (gaps**2).sum(axis=1) / shares - noise
        error = noise * np.sqrt(2 / means.shape[1] * (overlap / len(gaps) + 1 / spare))
        return Contrast(excess.sum() / np.sum(1 / shares), excess.mean() / error)

    # A gap to the mean of two neighbours has 1.5 times the variance, and overlaps with the next.
    gaps = (means[1:-1] - (means[:-2] + means[2:]) / 2) / np.sqrt(1.5)
    near = contrast(gaps, (shares[1:-1] + (shares[:-2] + shares[2:]) / 4) / 1.5, 2)
    return [contrast(means - pairs.to_numpy().mean(axis=0), shares, 1), near]
