"""Decide from a column's training cells which kind it is. Nothing else decides that, or again."""

import math
import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from clnn.columns.categories import Categories
from clnn.columns.column import FEW_KINDS, TELLING_ROWS, Column, Ignored
from clnn.columns.dates import Dates, zone_of
from clnn.columns.numbers import Numbers, quantity
from clnn.columns.times import readings
from clnn.errors import warn
from clnn.formats import numerals
from clnn.formats.cells import Plain, Words
from clnn.formats.table import Table

_SAMPLE = 2000  # different cells that show whether a column is text
_LONG = 10**11  # a whole number from here on may be a code
_ID = re.compile(r"(?i:(\b|_)(id|no|nr|number)\.?$|^(index|row ?(n\w*)?|unnamed\b.*)$)|[a-z]I[Dd]$")


def learned(table: Table, at: int, is_alone: bool, most_codes: float = math.inf) -> Column:
    """Learn how a column's cells are read. Which categories it keeps is for an encoder to say.

    Digits with zeros in front are categories if they recur, and are no more than `most_codes`.
    """
    name, cells, is_free = table.names[at], table.cells(at), at not in table.numeric
    categories = Categories(name, table.blanks)
    order = table.day_first
    dates = Dates(name, table.blanks, day_first=order, dotted_day_first=order is not False)
    if at in table.categorical and is_free:
        return categories
    if isinstance(cells, pd.DatetimeIndex) and (zone := zone_of(cells)) is not None:
        return replace(dates, zone=zone)
    numbers = Numbers(name, table.blanks, decimal=table.decimal or ".")
    if not isinstance(cells, np.ndarray):
        counts = present(table, at)
        sample = list(islice(counts, _SAMPLE))
        n_text = sum(not (quantity(w, ".") or quantity(w, ",") or readings(w)) for w in sample)
        is_text = not counts or n_text > 0.9 * _SAMPLE
        if is_free and (is_text or are_codes(list(counts), min(table.rows / 2, most_codes))):
            return categories
        if is_free and any(map(readings, sample)) and (column := dates.learned(counts)):
            return column
        if not (found := numbers_in(table, at, counts)) and is_free:
            return categories
        numbers = found or numbers
        if lone := [word for word in numbers.words if counts.get(word) == 1]:
            warn(f"Column {name!r} holds numbers, but one row each has {lone[:5]}. Is that meant?")
    return _measured(numbers, table, at, is_free, is_alone)


def _measured(column: Numbers, table: Table, at: int, is_free: bool, is_alone: bool) -> Column:
    """Find the mean, unless the numbers turn out to be long codes or the rows' own numbers."""
    values = column.read(table, at)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(mean := values.mean(dtype=np.float64)):
            values = values[np.isfinite(values)]
            mean = (values / len(values)).sum(dtype=np.float64)
    if is_free and len(values) and not ((start := values[:TELLING_ROWS]) % 1).any():
        if abs(start).max() >= _LONG and _are_long_codes(table.cells(at), table.rows):
            return Categories(column.name, column.blanks)
        differ = len(values) == table.rows and len(set(start)) == TELLING_ROWS and not column.unit
        if differ and _numbers_the_rows(column.name, values, table.named, is_alone):
            keep = "--numeric (numeric=)" if table.is_file else "numeric_features"
            return Ignored(column.name, reason=f"only numbers the rows ({keep} keeps it)")
    usual = float(mean) if len(values) else None
    return replace(column, usual=usual, shares=(1 - len(values) / table.rows, 0))


def present(table: Table, at: int) -> dict[str, int]:
    """Count the cells of each word that stands for a value."""
    gaps, counts = numerals.NO_NUMBER.union(table.blanks), table.words(at).counts()
    return {word: count for word, count in counts.items() if word.lower() not in gaps}


def numbers_in(table: Table, at: int, counts: dict[str, int]) -> Numbers | None:
    name, texts = table.names[at], [w for w in islice(counts, _SAMPLE) if type(w) is not Plain]
    odd = next(filter(numerals.is_ambiguous, texts), "") if numerals.are_numbers(texts) else ""
    shown = table.decimal or numerals.decimal_of([texts])
    if odd and not shown:  # the caller's other columns of text may show it
        others = filter(lambda own: isinstance(own, Words), map(table.cells, table.columns))
        shown = numerals.decimal_of([w for w in o.distinct if type(w) is not Plain] for o in others)
    column = Numbers(name, table.blanks, decimal=shown or ".").learned(counts)
    if column and not shown and "," in odd:
        warn(f"Column {name!r} does not show its decimal mark, so {odd!r} is over a thousand.")
    return column


def are_codes(distinct: list[str], most: float) -> bool:
    """Tell whether these are few, mostly digits, and some begin with 0, as postal codes do."""
    digits = list(filter(str.isdecimal, distinct)) if len(distinct) <= max(most, FEW_KINDS) else []
    return 2 * len(digits) > len(distinct) and any(re.match(r"0\d", word) for word in digits)


def _are_long_codes(cells: Any, rows: int) -> bool:
    """Tell whether they would merge as floats: most in float64, or recurring ones in float32."""
    if isinstance(cells, Words):
        cells = np.array([w for w in cells.distinct if numerals.WHOLE_NUMBER.fullmatch(w)])
    values = np.sort(pd.unique(cells).astype(np.float64))
    values = values[np.isfinite(values) & (abs(values) >= _LONG)]
    if len(values) < 2 or (values % 1).any():
        return False
    steps, recur = np.diff(values), len(values) <= rows / 2
    are_times = any(0.6 * unit < values[0] < values[-1] < 2.2 * unit for unit in (1e12, 1e15, 1e18))
    are_close = steps.min() <= (0 if are_times else steps.sum() / 2**24)
    return bool((steps == 0).mean() > 0.5 or (are_close and recur))


def _numbers_the_rows(name: str, values: np.ndarray, is_named: bool, is_alone: bool) -> bool:
    """Whole numbers that all differ do, if their name says so or they leave few numbers out.

    In a sorted table they would give the target away. Years do not count, nor a table's only input.
    """
    rows, low, high = len(values), float(values.min()), float(values.max())
    is_sorted = np.count_nonzero(values[1:] > values[:-1]) in (0, rows - 1)
    is_suspect = high - low < 2 * rows and (is_sorted or not is_named or 0 <= low <= 1 + rows / 20)
    if _ID.search(name) or (is_suspect and not (is_alone or 1700 <= low <= high <= 2200)):
        return not (values % 1).any() and len(pd.unique(values)) == rows
    return False
