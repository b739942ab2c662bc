"""What to say of a column that cannot be read as it stands, and what would likely settle it."""

import re
from typing import Any

import numpy as np

from clnn.columns.column import FEW_KINDS, TELLING_ROWS, Column, is_note, misfit_error
from clnn.columns.numbers import BOUNDS
from clnn.errors import InputError
from clnn.formats.doubts import Doubt, more, option
from clnn.formats.table import Table

_FEW_STRAYS = 10
_NO_NUMBER = "is not a finite number like the others"


def refuse_slips(column: Column, table: Table, at: int, labels: set[str], is_raw: bool) -> None:
    """Refuse a row of units or a footer among numbers, and for a matrix any word of one row."""
    codes, is_small = column.read(table, at)[1], table.rows < TELLING_ROWS
    bounds = [code for code, word in enumerate(column.words, 1) if not word.strip(BOUNDS)]
    is_lone = (np.bincount(codes)[codes] == 1) & ~np.isin(codes, [0, *bounds])
    bad = is_lone | (codes > (0 if is_small else len(column.words)))
    if notes := [row for row in (0, table.rows - 1) if is_lone[row] and is_note(table, row)]:
        raise stray_words(table, at, np.arange(table.rows) == notes[0], labels)
    if bad.any() and not is_raw:
        raise stray_words(table, at, bad, labels)


def stray_words(table: Table, at: int, bad: np.ndarray, labels: set[str] | None) -> InputError:
    """Word the doubt about words among numbers. `labels` are the target's, unless this is it.

    A label cannot stand for no value, since its class would be lost.
    """
    cells, name, rows = table.words(at), table.names[at], np.flatnonzero(bad)
    words = [cells.distinct[code] for code in np.unique(cells.codes[bad])]
    lines = [table.place(row, at).line for row in rows] if len(rows) <= _FEW_STRAYS else [None]
    as_words: Any = ("labels", True) if labels is None else ("categorical", [name])
    answer: Any = "missing", words
    if len(cells.distinct) <= FEW_KINDS and re.search(r"\d", words[0]):  # as in 0, 1, 2 and 3+
        answer = as_words
    elif len(words) > _FEW_STRAYS:
        answer = as_words if labels is None else ("ignore", [name])
    elif labels and labels & {word.lower() for word in words}:
        answer = ("skip_lines", lines) if all(lines) else ("ignore", [name])
    advice = f"If the column holds categories, give {option(*as_words)}"
    return misfit_error(table, at, bad, f"{_NO_NUMBER}. {advice}", **dict([answer]))


def refuse_infinite(table: Table, at: int, values: np.ndarray) -> None:
    if (bad := np.isinf(values)).any():
        words = list(map(str, np.unique(values[bad])))
        raise misfit_error(table, at, bad, _NO_NUMBER, missing=words)


def free_text(table: Table, at: int, counts: dict[str, int], sort: str) -> Doubt:
    place, name = table.place(table.words(at).where(counts).argmax(), at), table.names[at]
    return Doubt(
        f"{place}: {place.cell[:40]!r} is one of {len(counts)} different {sort} in {table.rows} "
        f"rows. Leave it out with {option('ignore', name)}, or give {option('categorical', name)}.",
        ignore=[name],
    )


def no_values(table: Table, at: int) -> Doubt:
    advice = f"Leave it out with {option('ignore', name := table.names[at])}."
    message = f"{table.place(0, at)}: the value is missing, as are all in this column. {advice}"
    return Doubt(message, ignore=[name])


def missing_features(table: Table, at: int, bad: np.ndarray) -> Doubt:
    advice = f"To fill such gaps, read files with {option('fill', 'mean')}, median or a number."
    return Doubt(f"{_missing(table, at, bad)} {advice}", fill="mean")


def missing_targets(table: Table, at: int, bad: np.ndarray) -> Doubt:
    line = table.place(bad.argmax(), at).line
    skip = f", or this line with {option('skip_lines', [line])}" if line else ""
    advice = f"A target is never filled. Leave out such rows with {option('drop_unlabelled', True)}"
    is_no_row = bad.sum() == 1 and is_note(table, bad.argmax())
    answer = {"skip_lines": [line]} if is_no_row else {"drop_unlabelled": True}
    return Doubt(f"{_missing(table, at, bad)} {advice}{skip}.", **answer)


def _missing(table: Table, at: int, bad: np.ndarray) -> str:
    place = table.place(bad.argmax(), at)
    return f"{place}: the value is missing{f' ({place.cell!r})' if place.cell else ''}.{more(bad)}"
