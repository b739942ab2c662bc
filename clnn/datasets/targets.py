"""A dataset's target: labels as they are written, or numbers."""

import math
import re
from typing import Any

import numpy as np

from clnn.columns import doubts, learning, one_hot
from clnn.columns.column import FEW_KINDS
from clnn.columns.numbers import Numbers
from clnn.errors import InputError
from clnn.formats import numerals
from clnn.formats.cells import EXACT_INTEGERS
from clnn.formats.limits import require_memory
from clnn.formats.table import Table

_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")


def read_target(tables: list[Table], outputs: Any, labels: bool, drop: bool) -> np.ndarray:
    """Read it from the first of the `tables`. With `drop`, all lose the rows that have none."""
    read = [_column(table := tables[0], at, labels, len(outputs) == 1) for at in outputs]
    columns, gaps = zip(*read, strict=True)
    if not len(kept := np.flatnonzero(~np.any(gaps, axis=0))):
        raise InputError(f"{table.path} has no row with a target. Is --target (target=) right?")
    for at, absent in zip(outputs, gaps, strict=True):
        if absent.any() and not drop:
            raise doubts.missing_targets(table, at, absent)
    if len(kept) < table.rows:
        for own in tables:
            own.hold(own.at_rows(kept), kept)
        return read_target(tables, outputs, labels, False)  # the rest may be of another type
    values = np.array(columns[0]) if len(columns) == 1 else np.column_stack(columns)
    is_whole = values.dtype.kind == "f" and (values == values.round()).all()
    return values.astype(np.int64) if is_whole and abs(values).max() < EXACT_INTEGERS else values


def _column(table: Table, at: int, labels: bool, is_alone: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and where they are missing. Only a target that `is_alone` can be text."""
    column = Numbers(table.names[at], table.blanks)
    if labels or not isinstance(table.cells(at), np.ndarray):
        cells, counts = table.words(at), learning.present(table, at)
        found = learning.numbers_in(table, at, counts)
        if labels:
            is_text = at in table.categorical or not all(map(_INTEGER.fullmatch, cells.distinct))
        else:
            is_text = not found or _are_labels(list(counts), found.unit or "", table.rows)
        if is_alone and is_text:
            size = 4 * table.rows * max(map(len, cells.distinct))
            require_memory(f"The labels in {table.path}", size)
            return cells.texts().astype(str), ~cells.where(one_hot.categories_in(table, at, labels))
        column = found or column
    values, codes = column.read(table, at)
    if codes.any():
        raise doubts.stray_words(table, at, codes > 0, None)
    doubts.refuse_infinite(table, at, values)
    return values, np.isnan(values)


def _are_labels(distinct: list[str], unit: str, rows: int) -> bool:
    """Tell whether what could be numbers are rather truths, codes, or a few amounts with a unit."""
    are_truths = all(word.lower() in numerals.TRUTHS for word in distinct)
    are_few = len(distinct) <= FEW_KINDS and not numerals.is_sign(unit)
    are_codes = learning.are_codes(distinct, math.inf) or numerals.are_long_labels(distinct, rows)
    return are_truths or are_few or are_codes
