"""The perceptron's encoder: a matrix with each number, and a 0 or 1 for each category or word."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from clnn.columns import doubts
from clnn.columns.categories import Categories
from clnn.columns.column import FEW_KINDS, Column, Ignored
from clnn.columns.numbers import Numbers
from clnn.errors import warn
from clnn.formats.cells import loosely
from clnn.formats.doubts import each, more, option
from clnn.formats.limits import require_memory
from clnn.formats.numerals import NO_VALUE, NO_WORD, is_number
from clnn.formats.table import Table

MOST_CATEGORIES = 1000  # unless the column is declared categorical
_CODE = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")


def fitted(column: Column, table: Table, at: int) -> Column:
    """Give a column that is no number its categories. Dates can only be categories here."""
    if isinstance(column, Ignored) or column.usual is not None:
        return column
    is_declared, are_dates = at in table.categorical, column.kind == "date"
    if isinstance(column, Numbers) or not (counts := categories_in(table, at, is_declared)):
        raise doubts.no_values(table, at)
    most = min(MOST_CATEGORIES, max(2 if are_dates else FEW_KINDS, table.rows / 2))
    if len(counts) > most and not is_declared:
        raise doubts.free_text(table, at, counts, "dates" if are_dates else "texts")
    words, gaps = tuple(sorted(map(str, counts))), 1 - sum(counts.values()) / table.rows
    if gaps > 0.5:
        warn(f"Column {column.name!r} is mostly gaps, and filling them hides which rows had one.")
    usual = max(words, key=counts.__getitem__)
    return Categories(column.name, table.blanks, words, usual, shares=(gaps, 0))


def categories_in(table: Table, at: int, is_declared: bool) -> dict[str, int]:
    """Count the cells of each category or label.

    Among codes such as EU and AS, NA is one too. So is any such word among declared words.
    """
    counts, where = table.words(at).counts(), f"{table.path}, column {table.names[at]!r}"
    others = [word for word in counts if word.lower() not in NO_WORD]
    are_codes = bool(others) and all(map(_CODE.fullmatch, others))
    are_words = is_declared and not are_codes and not all(map(is_number, others))
    gaps = (NO_WORD - {"na"} if are_codes else NO_VALUE if are_words else NO_WORD) | {*table.blanks}
    counts = {word: count for word, count in counts.items() if word.lower() not in gaps}
    if are_words and (kept := next((word for word in counts if word.lower() in NO_WORD), None)):
        advice = f"If it stands for no value, give {option('missing', kept)}."
        warn(f"{where}: {kept!r} is taken as it is written. {advice}")
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault(loosely(word).removesuffix(".0"), word), word) for word in counts)
    if twins := next((pair for pair in pairs if pair[0] != pair[1]), None):
        warn(f"{where} has both {twins[0]!r} and {twins[1]!r}, which are taken as different.")
    return counts


def encoded(table: Table, columns: Sequence[Column], places: list[Any], empty: Any) -> Any:
    """Return the features, and how many cells were filled. A matrix of numbers keeps its type.

    The rows that are marked as `empty` get the usual features, whether or not gaps are filled.
    """
    used = [(c, at) for c, at in zip(columns, places, strict=True) if not isinstance(c, Ignored)]
    is_plain = not any(column.code_count for column, _ in used)
    matrix = table.matrix([at for _, at in used]) if is_plain else None
    with np.errstate(over="ignore", invalid="ignore"):
        if matrix is not None and not table.blanks and np.isfinite(matrix.sum()):
            return matrix, 0
    dtype = np.result_type(np.float64 if matrix is None else matrix, np.float32)
    ends = np.cumsum([column.width + len(column.words) for column, _ in used]).tolist()
    what = f"{table.path}, as {table.rows} rows of {ends[-1]} features,"
    require_memory(what, dtype.itemsize * table.rows * ends[-1], "See --ignore (ignore=).")
    data = np.zeros((table.rows, ends[-1]), dtype, order="F")
    parts = np.split(data, ends[:-1], axis=1)
    return data, sum(each(partial(_write, table, empty), *zip(*used, strict=True), parts))


def _write(table: Table, empty: np.ndarray, column: Column, at: int, features: np.ndarray) -> int:
    """Write one column's features. A word among numbers has the fill, or the mean, beside it."""
    values, codes = column.read(table, at)
    if not column.code_count and np.isfinite(values).all():
        features[:, 0] = values
        return 0
    doubts.refuse_infinite(table, at, values)
    gaps, unseen = column.odd_rows(values, codes)
    if column.fill is None and (bad := gaps if column.usual is None else gaps & ~empty).any():
        raise doubts.missing_features(table, at, bad)
    if unseen.any():
        place = table.place(unseen.argmax(), at)
        warn(
            f"{place}: the category {place.cell[:40]!r} was not in the training data, and counts "
            f"as none of its {len(column.words)}.{more(unseen)}"
        )
    column.warn_of_drift((gaps, unseen[:0]))
    fill = column.usual if column.fill is None else column.fill
    if column.width:
        features[:, 0] = np.where(np.isnan(values), fill, values)
    else:
        codes = np.where(gaps, column.words.index(fill) + 1, codes)
    rows = np.flatnonzero((codes > 0) & ~unseen)
    features[rows, column.width + codes[rows] - 1] = 1
    return int(gaps.sum())
