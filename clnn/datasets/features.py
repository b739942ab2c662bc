"""A file's features: how its columns are read, and their cells as a raw frame."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clnn.columns import doubts, learning, one_hot
from clnn.columns.column import Column, Ignored, misfit_error
from clnn.columns.dates import Dates
from clnn.columns.numbers import SECONDS, Numbers
from clnn.formats.cells import Words
from clnn.formats.numerals import is_sign
from clnn.formats.request import Request
from clnn.formats.table import Table

_SWAPPED_MARKS = str.maketrans(".,", ",.")


def first(table: Table, request: Request, labels: set[str], is_alone: bool, at: int) -> Column:
    """Learn a column of a training file, whose target has these `labels`."""
    most_codes = math.inf if request.as_frame else one_hot.MOST_CATEGORIES
    column = learning.learned(table, at, is_alone, most_codes)
    if column.width and column.code_count:
        doubts.refuse_slips(column, table, at, labels, request.as_frame)
    if request.fill == "median" and column.usual is not None:
        values = column.read(table, at)[0]
        column = replace(column, fill=float(np.median(values[np.isfinite(values)])))
    return _filling(column if request.as_frame else one_hot.fitted(column, table, at), request.fill)


def later(table: Table, request: Request, column: Column, at: int) -> Column:
    """Add what the caller says of this file to what training has learned of a column."""
    if isinstance(column, Dates) and (order := table.day_first) is not None:
        column = replace(column, day_first=order, dotted_day_first=order)
    is_scaled = request.format == "xlsx" and getattr(column, "unit", "") in ("%", SECONDS)
    if is_scaled and isinstance(cells := table.cells(at), np.ndarray) and (abs(cells) > 0).any():
        reason = "may be in another unit: a sheet stores 5% as 0.05, and a day as 1. Make it text"
        raise misfit_error(table, at, abs(cells) > 0, reason)
    blanks = tuple(dict.fromkeys(column.blanks + table.blanks))
    return _filling(replace(column, blanks=blanks), request.fill)


def _filling(column: Column, fill: Any) -> Column:
    """A gap gets only what training has shown, so that no row depends on the others."""
    is_usual = fill == "mean" or (fill is not None and not column.width)
    if is_usual or (isinstance(fill, float) and isinstance(column, Numbers)):
        return replace(column, fill=column.usual if is_usual else fill)
    return column


def raw_cells(table: Table, is_first: bool, column: Column, at: int | None) -> tuple[Any, int]:
    """Return cells that a model reads as the file's, and how many were filled."""
    if at is None:
        return np.full(table.rows, np.nan), 0
    cells, filled = table.cells(at), 0
    if column.width:
        values, codes = column.read(table, at)
        filled = 0 if column.fill is None else int(column.odd_rows(values, codes)[0].sum())
    unit = getattr(column, "unit", None) or ""
    keeps_unit = is_first and (unit == "%" or not is_sign(unit))  # for a fit without `like`
    if column.width == 1 and not (column.code_count or keeps_unit):
        return np.where(np.isnan(values), column.fill, values) if filled else values, filled
    if isinstance(cells, Words):
        cells = cells._replace(distinct=[_cell(w, column, table) for w in cells.distinct]).texts()
    is_category = is_first and at in table.categorical and not isinstance(column, Ignored)
    return pd.Categorical(cells) if is_category else cells, filled


def _cell(word: str, column: Column, table: Table) -> Any:
    """Write a word so that it means to the column what it means in its own file."""
    if not word or word.lower() in table.blanks:
        return None
    if isinstance(column, Dates) and table.day_first is not None:
        return str(column.time(word) or "")
    is_foreign = isinstance(column, Numbers) and column.decimal != (table.decimal or column.decimal)
    is_number = is_foreign and not math.isnan(column.parse(word, table.decimal)[0])
    return word.translate(_SWAPPED_MARKS) if is_number else word
