"""Dates as numbers: read them from text, and split them into a trend and a calendar."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import warn

FEATURES = 5

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?([-/.]\d|$)")
_QUARTER = re.compile(r"(\d{4})-?Q([1-4])$")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = re.compile(
    rf"(?i)([a-z]+,? )?(\d\d?\w*[- ])?{_MONTH}[-., ]+(\d\d?\w*,? )?\d{{2,4}}\b"
)


def is_written_as_date(word: str) -> bool:
    return any(form.match(word) for form in (_YEAR_FIRST, _QUARTER, _DAY_AND_MONTH, _MONTH_NAME))


def is_day_first(words: Sequence[str], earlier: bool | None, column: str) -> bool | None:
    """Tell whether 01/02/2020 is in February: as the words show, or else as `earlier` ones did.

    It is None if no word is written so, or with a warning if nothing settles it.
    """
    found = [match for word in words if (match := _DAY_AND_MONTH.match(word))]
    days, months = (sum(int(match[field]) > 12 for match in found) for field in (1, 3))
    if days != months:
        return days > months
    if earlier is not None or not found:
        return earlier
    if found[0][2] == ".":
        return True
    warn(
        f"Column {column!r} does not show whether its dates, such as {found[0][0]!r}, begin with "
        "the day or the month. The month is assumed. Write them as year-month-day to be sure."
    )
    return None


def parsed(words: Sequence[str], day_first: bool) -> np.ndarray:
    """Return each word's seconds since 1970, or NaN."""
    texts = np.array(list(map(_without_quarter, words)), object)
    values = seconds(pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True))
    if left := [at for at in np.flatnonzero(np.isnan(values)) if is_written_as_date(texts[at])]:
        given = {"format": "mixed", "dayfirst": day_first, "errors": "coerce", "utc": True}
        values[left] = seconds(pd.to_datetime(texts[left], **given))
    return values


def _without_quarter(word: str) -> str:
    match = _QUARTER.match(word)
    return f"{match[1]}-{3 * int(match[2]) - 2:02}" if match else word


def seconds(times: Any) -> np.ndarray:
    """Convert pandas' times or periods. Those with a time zone count in UTC."""
    index = pd.Index(times)
    index = index.start_time if isinstance(index, pd.PeriodIndex) else index
    index = index if index.tz is None else index.tz_convert(None)
    since = index.to_numpy().astype("datetime64[ms]") - np.datetime64(0, "ms")
    return np.asarray(since / np.timedelta64(1, "s"))


def features(times: np.ndarray) -> np.ndarray:
    """Give the time itself, the day of the year, of the month and of the week, and the hour."""
    days, rest = np.divmod(np.nan_to_num(times), 86400)
    dates = days.astype(np.int64).astype("datetime64[D]")
    within = [(dates - dates.astype(f"datetime64[{unit}]")).astype(float) for unit in "YM"]
    table = np.column_stack([times, *within, (days + 3) % 7, rest / 3600])  # 1970 began on Thursday
    table[np.isnan(times)] = np.nan
    return table
