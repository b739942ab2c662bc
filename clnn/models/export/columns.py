"""A table's columns as a graph's inputs, and their encodings as ONNX operators."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from clnn.formats import numerals
from clnn.formats.dataset import Column, Schema
from clnn.formats.words import find_words, unquoted
from clnn.models.export.graph import Graph, Value, joined
from clnn.models.tabular.columns import Categories, Dates, Numbers

_NUMBER, _CATEGORY = "A number, or NaN for none.", "A category, or empty for none."
_DATE = "Seconds since 1970 in UTC, or NaN for none."
_GAPS = (*sorted(numerals.NO_NUMBER), "NaN", "NaT")
_DAYS_TO_1970 = 719468  # from the 1st of March of the year 0


def file_features(graph: Graph, schema: Schema, dtype: np.dtype) -> Value:
    """Make a perceptron's features from an input for each column of its training file."""
    parts = []
    for column in schema.columns:
        if column.categories:
            words = graph.input(column.name, object, 1, _CATEGORY)
            codes = _codes(words, column.categories, partial(_places, column), -1)
            parts.append(codes.apply("Equal", np.arange(len(column.categories))).astype(dtype))
        else:
            values = graph.input(column.name, dtype, 1, _NUMBER if column.fill is not None else "")
            is_filled = column.fill is not None
            parts.append(
                values.replaced(values.apply("IsNaN"), column.fill) if is_filled else values
            )
    return joined(parts)


def _places(column: Column, words: list[str]) -> list[int]:
    """Find words among a column's categories. A gap takes the one that fills it, or none."""
    places = find_words(words, column.categories)
    filler = (
        -1 if column.fill is None else int(find_words([str(column.fill)], column.categories)[0])
    )
    is_gap = np.array([word.lower() in numerals.NO_WORD for word in words]) & (places < 0)
    return list(np.where(is_gap, filler, places).tolist())


def table_inputs(
    graph: Graph, columns: Sequence[Any], dtype: np.dtype
) -> tuple[list[Value], list[Value]]:
    """Give a tabular model an input for each column that it uses. Return numbers and codes."""
    numbers, codes = [], []
    for column in columns:
        if isinstance(column, Dates):
            numbers.append(_calendar(graph.input(column.name, np.float64, 1, _DATE)))
        elif isinstance(column, Numbers):
            numbers.append(graph.input(column.name, dtype, 1, _NUMBER).astype(np.float64))
        elif isinstance(column, Categories):
            words = graph.input(column.name, object, 1, _CATEGORY)
            codes.append(_codes(words, column.words, partial(map, column._code), 0))
    return numbers, codes


def _codes(
    words: Value, known: Sequence[str], code: Callable[[list[str]], Iterable[int]], unknown: int
) -> Value:
    """Look words up. ONNX matches them exactly, so the table has other spellings too."""
    plain = [form for word in (*known, *_GAPS) for form in (word, unquoted(word))]
    forms = [form for w in plain for form in (w, w.lower(), w.upper(), w.title(), f"{w}.0")]
    width = max(map(len, known))  # as in a database's column of fixed width
    keys = list(dict.fromkeys(key for w in forms for key in (w, f" {w}", f"{w} ", w.ljust(width))))
    table = dict(zip(keys, code([key.strip() for key in keys]), strict=True))
    table = {key: own for key, own in table.items() if own != unknown}
    given = {"keys_strings": list(table), "values_int64s": list(table.values())}
    return words.apply("LabelEncoder", dtype=np.int64, default_int64=unknown, **given)


def _calendar(seconds: Value) -> Value:
    """Do as `dates.features` does. Years count from March here, so a leap day comes last."""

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
