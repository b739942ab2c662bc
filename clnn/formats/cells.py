"""A column's cells, in the three forms that every table gives them: numbers, times or words."""

import datetime
import unicodedata
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

EXACT_INTEGERS = 2**53  # a float holds every whole number below this


class Plain(str):
    """A number that came typed. Its decimal mark is a point, whatever the text beside it has."""


class Words(NamedTuple):
    """A column of text: for each row, the number of its word among the `distinct` ones."""

    codes: np.ndarray
    distinct: list[str]

    @classmethod
    def of(cls, cells: Any) -> "Words":
        if isinstance(cells, Words):
            return cells
        # Objects that are equal may still be written differently, as 1 and True are.
        if cells.dtype.kind == "O" and infer_dtype(cells) not in ("string", "categorical"):
            cells = np.fromiter(map(as_word, cells), object, len(cells))
        codes, raw = pd.factorize(cells, use_na_sentinel=False)
        places: dict[str, int] = {}
        again = [places.setdefault(as_word(cell), len(places)) for cell in raw]
        return cls(np.array(again, int)[codes], list(places))

    def texts(self) -> np.ndarray:
        return np.array(self.distinct, object)[self.codes]

    def counts(self) -> dict[str, int]:
        return dict(zip(self.distinct, np.bincount(self.codes).tolist(), strict=True))

    def where(self, words: Any) -> np.ndarray:
        """Mark the rows that have one of these words."""
        return np.array([word in words for word in self.distinct])[self.codes]


def as_cells(vector: Any) -> np.ndarray | pd.DatetimeIndex | Words:
    """Take a vector or a Series. What would lose digits or zones otherwise becomes words."""
    kind, is_array = vector.dtype.kind, isinstance(vector, np.ndarray)
    if isinstance(vector.dtype, np.dtype) and kind in ("biuf" if is_array else "iuf"):
        return vector if is_array else vector.to_numpy()
    holds = vector.dtype == object and infer_dtype(vector)
    with suppress(OverflowError, ValueError):
        if kind == "M" or holds == "datetime":
            return pd.DatetimeIndex(vector)
        if kind in "iu" and not vector.hasnans:
            return np.asarray(vector)
        if kind in "iuf" or holds in ("floating", "integer", "mixed-integer-float"):
            values = pd.Series(vector, copy=False).to_numpy(np.float64, na_value=np.nan)
            if kind == "f" or not (np.abs(values) >= EXACT_INTEGERS).any():
                return np.asarray(values)
    return Words.of(vector)


def as_word(cell: Any) -> str:
    """Write a cell as a CSV file has it. A missing one is empty."""
    if isinstance(cell, str):
        return cell if type(cell) is Plain else unicodedata.normalize("NFC", cell.strip())
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, datetime.date | np.datetime64 | pd.Period):
        time = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        return "" if time is pd.NaT else str(time).removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return "" if pd.isna(cell) else str(pd.Timedelta(cell))
    if isinstance(cell, Real | Decimal):
        return "" if cell != cell else Plain(str(cell).removesuffix(".0"))
    return as_word(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))


def loosely(word: str) -> str:
    """Drop letter case, wide letters, repeated blanks, a full stop and single quotes."""
    folded = " ".join(unicodedata.normalize("NFKC", word).casefold().split())
    is_quoted = len(folded) > 2 and folded[0] == folded[-1] == "'"
    return (folded[1:-1] if is_quoted else folded).removesuffix(".")
