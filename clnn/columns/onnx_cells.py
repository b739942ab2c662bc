"""A table's columns as a graph's inputs, and their reading as ONNX operators."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from clnn.columns.categories import GAP, Categories
from clnn.columns.column import Column, Misfit, Text
from clnn.columns.dates import Dates
from clnn.columns.numbers import Numbers
from clnn.formats.numerals import NO_NUMBER, amount
from clnn.formats.onnx_graph import Graph, Value, joined

_DAYS_TO_1970 = 719468  # from the 1st of March of the year 0
_SYNONYMS = ("True", "False", "0", "1", "NaN", "NaT", *sorted(NO_NUMBER))
_MIDNIGHT = " 00:00:00"
_NUMBER = r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?|inf)"


def file_features(graph: Graph, columns: Sequence[Column], dtype: np.dtype) -> Value:
    """Make a perceptron's features from an input for each column of its training file."""
    parts = []
    for column in columns:
        values, codes = column_input(graph, column, column.name, dtype)
        if values and codes:  # a word has the mean beside it, unless there is a fill
            values = values.replaced(values.apply("IsNaN").apply("And", codes > 0), column.usual)
        parts += [values] if values else []
        if codes and column.words:
            parts.append(codes.apply("Equal", 1 + np.arange(len(column.words))).astype(dtype))
    return joined(parts)


def column_input(graph: Graph, column: Column, name: str, dtype: np.dtype) -> tuple[Any, Any]:
    """Add a column's input. Return its values and its codes, with None for what it has not."""
    if isinstance(column, Categories):
        return None, _codes(graph.input(name, object, 1, "A category, or empty for none."), column)
    if isinstance(column, Text):
        return graph.input(name, object, 1, "Text with no capitals but A to Z, or empty."), None
    if isinstance(column, Dates):
        clock = "on its own clock" if column.offsets else "in UTC"
        seconds = graph.input(name, np.float64, 1, f"Seconds since 1970 {clock}, or NaN for none.")
        return _calendar(_on_the_clock(seconds, column)), None
    if not isinstance(column, Numbers):
        return None, None
    if column.code_count:
        text = graph.input(name, object, 1, "A number or a word as in training, or empty for none.")
        values, codes = _parsed(text, column)
    else:
        values, codes = graph.input(name, dtype, 1, "A number, or NaN for none."), None
    return without_gaps(values, [column]).astype(dtype), codes


def without_gaps(values: Value, columns: list[Any]) -> Value:
    """Turn the numbers that stand for no value into NaN, and fill the gaps where allowed."""
    each = [getattr(column, "sentinels", []) for column in columns]
    for n in range(max(map(len, each))):
        is_sentinel = values.apply("Equal", [[*own[n:], np.nan][0] for own in each])
        values = values.replaced(is_sentinel, np.nan)
    fills = np.array([own.fill if isinstance(own, Numbers) else None for own in columns], float)
    return values if np.isnan(fills).all() else values.replaced(values.apply("IsNaN"), fills)


def _codes(words: Value, column: Column, unknown: int = 0) -> Value:
    """Look words up. ONNX matches them exactly, so the table has other spellings too."""
    known = [*column.words, *column.blanks, *_SYNONYMS]
    known += [f for w in known for f in (w.strip("'"), w.lstrip("0"), w.removesuffix(_MIDNIGHT))]
    known += [form for w in known for form in (w.lower(), w.upper(), w.title())]
    known += [f for w in known if w[-1:].isdigit() for f in (f"{w}.0", w + _MIDNIGHT)]
    known += [normalize("NFD", word) for word in known]
    width = max(map(len, column.words), default=0)  # as in a database's column of fixed width
    filler = column.words.index(column.fill) + 1 if isinstance(column.fill, str) else 0
    table: dict[str, int] = {}
    for word in dict.fromkeys(known):
        with suppress(Misfit):
            if (code := column.parse(normalize("NFC", word))[1]) != unknown:
                keys = word, f" {word}", f"{word} ", word.ljust(width)
                table |= dict.fromkeys(keys, filler if code == GAP else code)
    given = {"keys_strings": list(table), "values_int64s": list(table.values())}
    return words.apply("LabelEncoder", dtype=np.int64, default_int64=unknown, **given)


def _parsed(text: Value, column: Numbers) -> tuple[Value, Value]:
    """Do as `Numbers.parse` does: take the unit and the marks off, and convert what is left."""
    marks = [word for word in column.words if amount(f"1{word}", ".") or amount(f"{word}1", ".")]
    marks.sort(key=len, reverse=True)
    pieces = [f for w in (*marks, column.unit or "$") for f in (w, w.upper(), w.title())]
    bare = text
    for piece in dict.fromkeys([*pieces, " ", "(", ")", ",."[column.decimal == ","]]):
        bare = _rejoined(bare, piece, "", 4)
    bare = _rejoined(bare, ",", ".", 2) if column.decimal == "," else bare
    is_number = bare.apply("RegexFullMatch", pattern=_NUMBER)
    values = text.alike("NaN").replaced(is_number, bare).astype(np.float64)
    codes = _codes(text, column, len(column.words) + 1 if column.is_open else -1).apply("Max", 0)
    beside = codes * 0
    for mark in reversed(marks):
        beside = beside.replaced(_has(text, mark), column.words.index(mark) + 1)
    return values.replaced(_has(text, "("), -values), codes.replaced(is_number, beside)


def _has(text: Value, piece: str) -> Value:
    return text.apply("RegexFullMatch", pattern=f"(?i).*{re.escape(piece)}.*")


def _rejoined(text: Value, old: str, new: str, count: int) -> Value:
    """Split at `old`, and join the first `count` pieces with `new`."""
    pieces = text.apply("StringConcat", old * count).apply("StringSplit", delimiter=old)
    text = pieces.take(0, axis=2)
    for at in range(1, count):
        text = text.apply("StringConcat", new).apply("StringConcat", pieces.take(at, axis=2))
    return text


def _on_the_clock(seconds: Value, column: Dates) -> Value:
    """Add the offset of the column's zone, with each of its changes from 1900 to 2100."""

    def offsets(times: np.ndarray) -> np.ndarray:
        there = pd.to_datetime(times, unit="s", utc=True).tz_convert(column.clock).tz_localize(None)
        return np.asarray((there - pd.Timestamp(0)).total_seconds()) - times

    daily = offsets(days := 86400 * np.arange(-25567, 47482))
    minutes = np.ravel(days[:-1][np.diff(daily) != 0, None] + np.arange(0, 86401, 60))
    if not len(at := np.flatnonzero(steps := np.diff(offsets(minutes)))):
        return seconds + daily[0]
    is_past = (seconds < minutes[at + 1]).apply("Not").astype(np.float64)
    return seconds + daily[0] + is_past @ steps[at, None]


def _calendar(seconds: Value) -> Value:
    """Do as `dates.calendar` does. Years count from March here, so a leap day comes last."""

    def over(value: Value, divisor: float) -> Value:
        return (value / divisor).apply("Floor")

    days = over(seconds, 86400)
    in_era = days + _DAYS_TO_1970 - over(days + _DAYS_TO_1970, 146097) * 146097  # of 400 years
    year = over(in_era - over(in_era, 1460) + over(in_era, 36524) - over(in_era, 146096), 365)
    since_march = in_era - (year * 365 + over(year, 4) - over(year, 100))
    of_month = since_march - over(over(since_march * 5 + 2, 153) * 153 + 2, 5)
    leap_day = sum(
        (
            (over(year, every) - over(year - 1, every)) * sign
            for every, sign in ((100, -1), (400, 1))
        ),
        start=over(year, 4) - over(year - 1, 4),
    )
    of_year = (since_march + 59 + leap_day).replaced(since_march > 305, since_march - 306)
    of_week = days + 3 - over(days + 3, 7) * 7
    return joined([seconds, of_year, of_month, of_week, (seconds - days * 86400) / 3600])
