"""What to say of a column that cannot be read as it stands, and what would likely settle it."""

import math
import re
from typing import Any

import numpy as np

from clnn.formats import numerals
from clnn.formats.doubts import Doubt, option
from clnn.formats.table import Place, Table, Words

FEW_CATEGORIES = 20
_FEW_STRAYS = 10


def stray_words(
    table: Table, at: int, cells: Words, stray: np.ndarray, as_words: str | None, labels: set[str]
) -> Doubt:
    """Word the doubt about words among numbers. The argument `as_words` would make them text.

    One of the target's `labels` cannot stand for no value, since its class would be lost.
    """
    bad, name = stray[cells.codes], table.names[at]
    place = table.place(row := int(bad.argmax()), at)
    words = [word for word, is_stray in zip(cells.distinct, stray, strict=True) if is_stray]
    answer: dict[str, Any] = {"missing": words} if len(words) <= _FEW_STRAYS else {}
    # In 0, 1, 2 and 3+, the stray is one more category.
    is_graded = len(cells.distinct) <= FEW_CATEGORIES and re.search(r"\d", words[0])
    advice = ""
    if as_words == "categorical":
        advice = f"If the column holds categories, give {option('categorical', name)}. "
        answer = {"categorical": [name]} if is_graded else answer or {"ignore": [name]}
    elif as_words == "labels":
        advice = f"If the target holds classes, give {option('labels', True)}. "
        answer = {"labels": True} if is_graded or not answer else answer
    if "missing" in answer and labels & {word.lower() for word in words}:
        lines = [table.place(int(each), at).line for each in np.flatnonzero(bad)]
        are_few = len(lines) <= _FEW_STRAYS and all(lines)
        answer = {"skip_lines": lines} if are_few else {"ignore": [name]}
    if row in (0, table.rows - 1) and bad.sum() == 1 and place.line and _is_note(table, row):
        answer = {"skip_lines": [place.line]}
    if (marks := numerals.decimals_of(place.cell)) and table.decimal not in marks:
        advice = f"The file's decimal mark is taken as {table.decimal!r}; "
        advice, answer = f"{advice}change it with {option('decimal', marks)}. ", {}
    elif marks and math.isfinite(numerals.to_numbers([place.cell], table.decimal)[0]):
        return Doubt(
            f"{place}: {place.cell!r} is not written with the currency or per cent sign of the "
            f"others.{more(bad)} Write the whole column in one unit."
        )
    return Doubt(_not_a_number(place, bad, advice), **answer)


def infinite(table: Table, at: int, values: np.ndarray) -> Doubt:
    bad = np.isinf(values)
    message = _not_a_number(table.place(int(bad.argmax()), at), bad, "")
    return Doubt(message, missing=[str(value) for value in np.unique(values[bad])])


def free_text(table: Table, at: int, row: int, kinds: int, like_amounts: bool) -> Doubt:
    place, name = table.place(row, at), table.names[at]
    sort = "dates, or numbers with units" if like_amounts else "names or free text"
    return Doubt(
        f"{place}: {place.cell[:40]!r} is one of {kinds} different texts in {table.rows} rows, "
        f"like {sort}. Leave the column out with {option('ignore', name)}, or give "
        f"{option('categorical', name)}.",
        ignore=[name],
    )


def no_values(table: Table, at: int) -> Doubt:
    name = table.names[at]
    return Doubt(
        f"{table.place(0, at)}: the value is missing, as are all in this column. "
        f"Leave it out with {option('ignore', name)}.",
        ignore=[name],
    )


def missing_features(table: Table, at: int, bad: np.ndarray) -> Doubt:
    return Doubt(
        f"{_missing(table.place(int(bad.argmax()), at), bad)} To fill such gaps, give "
        f"{option('fill', 'mean')}, median or a number.",
        fill="mean",
    )


def missing_targets(table: Table, at: int, bad: np.ndarray) -> Doubt:
    place = table.place(int(bad.argmax()), at)
    skip = f", or this line with {option('skip_lines', [place.line])}" if place.line else ""
    return Doubt(
        f"{_missing(place, bad)} A target is never filled. Leave out all such rows with "
        f"{option('drop_unlabelled', True)}{skip}.",
        drop_unlabelled=True,
    )


def more(bad: np.ndarray) -> str:
    others = int(bad.sum()) - 1
    return f" The column has {others} more like it." if others else ""


def _missing(place: Place, bad: np.ndarray) -> str:
    shown = f" ({place.cell!r})" if place.cell else ""
    return f"{place}: the value is missing{shown}.{more(bad)}"


def _not_a_number(place: Place, bad: np.ndarray, advice: str) -> str:
    cell = place.cell[:40]
    skip = f"; if the line is no data, {option('skip_lines', [place.line])}" if place.line else ""
    return (
        f"{place}: {cell!r} is not a finite number like the others.{more(bad)} {advice}"
        f"If it stands for no value, give {option('missing', cell)}{skip}."
    )


def _is_note(table: Table, row: int) -> bool:
    """Tell whether it has no number in its first columns, like a row of units or a footer."""
    return not any(numerals.is_number(table.place(row, at).cell) for at in table.columns[:20])
