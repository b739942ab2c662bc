"""Decide from a column's training cells which kind it is."""

import re
from collections import Counter
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError, warn
from clnn.formats import numerals
from clnn.formats.column_doubts import FEW_CATEGORIES
from clnn.formats.features import TELLING_ROWS
from clnn.models.tabular import dates
from clnn.models.tabular.columns import (
    Categories,
    Dates,
    Ignored,
    Numbers,
    TableColumn,
    as_numbers,
    as_word,
    distinct,
    holds_times,
    is_blank,
)

_MOST_CATEGORIES = 50_000  # of one column; rarer ones share a code
_STRAY_SHARE = 0.1  # of the different values, that may be words in a column of numbers or dates
_IDENTIFIER = re.compile(r"(?i:(\b|_)id$|^(index$|row ?_?(n(o|r|umber))?$|unnamed\b))|[a-z]I[Dd]$")
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?([^\d.,]{1,12})")
_SAMPLE = 2000  # different values that show what a column holds


def detected(name: str, cells: Any, is_categorical: bool) -> TableColumn:
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {name!r} is {cells.dtype}.")
    if is_categorical or isinstance(cells.dtype, pd.CategoricalDtype):
        return _categories(name, *distinct(cells))
    if holds_times(cells) or cells.dtype.kind in "biufm":
        column = Dates(name) if holds_times(cells) else Numbers(name)
    else:
        codes, kinds = distinct(cells)
        if not (found := _dates(name, kinds) or _numbers(name, kinds)):
            _warn_of_units(name, kinds)
            return _categories(name, codes, kinds)
        column = found
        if found.blanks:
            warn(
                f"Column {name!r} holds {found.kind}s, so {list(found.blanks[:5])} are taken as "
                "missing. If it holds categories, name it in categorical_features (--categorical)."
            )
    values = column.values(cells).reshape(len(cells), -1)[:, 0].astype(np.float64)
    count = len(pd.unique(values))
    is_serial = count == len(values) >= TELLING_ROWS and (values == values.round()).all()
    is_identifier = is_serial and column.kind == "number" and _IDENTIFIER.search(name)
    return Ignored(name) if count == 1 or is_identifier else column


def _categories(name: str, codes: np.ndarray, kinds: list[Any]) -> TableColumn:
    """A word that only one row has teaches nothing about any other row, unless rows are few."""
    counts: Counter[str] = Counter()
    for cell, count in zip(kinds, np.bincount(codes).tolist(), strict=True):
        counts[as_word(cell)] += count
    fewest = 1 if len(codes) < TELLING_ROWS else 2
    words = sorted((w for w in counts if counts[w] >= fewest), key=lambda w: (-counts[w], w))
    is_telling = len(counts) > 1 and 50 * sum(counts[word] for word in words) >= len(codes)
    return Categories(name, tuple(words[:_MOST_CATEGORIES])) if is_telling else Ignored(name)


def _warn_of_units(name: str, kinds: list[Any]) -> None:
    words = _present(kinds[:_SAMPLE])[1]
    units = Counter(match[1] for word in words if (match := _WITH_UNIT.fullmatch(word)))
    if len(words) > FEW_CATEGORIES and 2 * max(units.values(), default=0) > len(words):
        warn(
            f"Column {name!r} is taken as categories, though it looks like amounts in "
            f"{units.most_common(1)[0][0]!r}. Strip the unit to have it taken as numbers."
        )


def _present(kinds: list[Any]) -> tuple[list[Any], list[str]]:
    """Leave out the cells that are blank. Return the others, and their words."""
    words = list(map(as_word, kinds))
    is_there = [not is_blank(word) for word in words]
    return list(compress(kinds, is_there)), list(compress(words, is_there))


def _strays(values: np.ndarray, words: list[str]) -> tuple[str, ...] | None:
    """Return the words that gave no value, or None if they are too many to stand for gaps.

    A few values with a word among them are categories, as 0, 1, 2 and 3+ are.
    """
    strays = tuple(sorted(compress(words, np.isnan(values))))
    are_few = len(words) > FEW_CATEGORIES and len(strays) <= _STRAY_SHARE * len(words)
    return strays if words and (are_few or not strays) else None


def _numbers(name: str, kinds: list[Any]) -> Numbers | None:
    cells, words = _present(kinds)
    texts = [cell.strip() for cell in cells[:_SAMPLE] if isinstance(cell, str)]
    if texts and (numerals.are_codes(texts) or numerals.are_long_labels(texts, 2 * len(texts))):
        return None
    decimal = numerals.decimal_of([texts]) or "."
    if np.isnan(as_numbers(cells[:_SAMPLE], decimal)).sum() > _SAMPLE / 2:
        return None
    blanks = _strays(as_numbers(cells, decimal), words)
    return None if blanks is None else Numbers(name, blanks, decimal)


def _dates(name: str, kinds: list[Any]) -> Dates | None:
    sample = _present(kinds[:_SAMPLE])[1]
    if 2 * sum(dates.is_written_as_date(w) and not numerals.is_number(w) for w in sample) <= len(
        sample
    ):
        return None
    day_first = dates.is_day_first(words := _present(kinds)[1], None, name)
    blanks = _strays(dates.parsed(words, bool(day_first)), words)
    return None if blanks is None else Dates(name, blanks, ".", day_first)
