"""Columns of dates. A cell's value is the seconds since 1970 on the clock of the column's zone."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from clnn.columns.column import Column, Misfit, Parsed
from clnn.columns.times import readings
from clnn.errors import warn
from clnn.formats.numerals import NO_NUMBER, is_number
from clnn.formats.table import Table

_EPOCH = datetime(1970, 1, 1)
_DOTTED = re.compile(r"\D*\d\d?\.")
_VERSION = re.compile(r"\d\.\d+\.\d\d")
_OFFSET = re.compile(r"UTC([-+].+)?")
_ORDER_ADVICE = "Write dates as year-month-day, or for a file give --day-first or --no-day-first"


@dataclass(frozen=True)
class Dates(Column):
    """`day_first` is the order of 01/02/2024 if it is known, and `dotted_day_first` of 01.02.2024.

    Times with a zone are brought to the `zone`, which is empty if training's had none. If they had
    several `offsets` and no zone's name, each keeps its own clock. A `zone` of None takes times
    without one as they are, and others in UTC.
    """

    day_first: bool | None = None
    dotted_day_first: bool = True
    zone: str | None = ""
    offsets: tuple[str, ...] = ()
    has_year_one: bool = False  # release 2 read Mar-05 as the 5th of March of that year

    kind = "date"
    width = 5

    def learned(self, counts: dict[str, int]) -> Self | None:
        """Learn from the cells that have a value, unless more than a few are not dates."""
        found = {word: readings(word) for word in counts if "." not in word or not is_number(word)}
        valid = {word: own for word, own in found.items() if any(own)}
        is_text = len(counts) - len(valid) > max(min(len(valid) - 1, 1), len(counts) / 10)
        if is_text or all(map(_VERSION.fullmatch, valid)):
            return None
        # An impossible day is left for `parse` to refuse, unless it is a database's 0000-00-00.
        if gaps := sorted(w for w in counts if not (found.get(w) and w.strip("0-/.: "))):
            warn(f"Column {self.name!r} holds dates, so {gaps[:5]} are taken as missing.")
        zones = Counter(next(filter(None, own)).tzname() or "" for own in valid.values())
        named = sorted(zones.keys() - {""}) if 2 * zones[""] < len(valid) else []
        zone = named.pop() if len(named) == 1 and _OFFSET.fullmatch(named[0]) else ""
        blanks = (*self.blanks, *map(str.lower, gaps))
        column = replace(self, blanks=blanks, zone=zone, offsets=tuple(named))
        return column._with_order({word: own for word, own in valid.items() if len(own) == 2})

    def _with_order(self, doubtful: dict[str, list[Any]]) -> Self:
        """Find whether the day comes first. Dates that all begin a month show that too."""
        if self.day_first is not None or not doubtful:
            return self
        each = list(zip(*doubtful.values(), strict=True))
        day, month = ((sum(map(bool, own)), all(t and t.day == 1 for t in own)) for own in each)
        if any(map(_DOTTED.match, doubtful)):
            return replace(self, dotted_day_first=day >= month)
        if day == month and all(each[0]):
            warn(
                f"Column {self.name!r} does not show whether dates such as {min(doubtful)!r} begin "
                f"with the day or the month. The month is assumed. {_ORDER_ADVICE}."
            )
        return replace(self, day_first=day > month)

    @cached_property
    def clock(self) -> tzinfo | None:
        if offset := _OFFSET.fullmatch("UTC" if self.zone is None else self.zone):
            return datetime.strptime(offset[1] or "Z", "%z").tzinfo
        return ZoneInfo(self.zone) if self.zone else None

    def time(self, word: str) -> datetime | None:
        """Return a cell's time in its own zone, or None for a gap."""
        if (lower := word.lower()) in NO_NUMBER or lower in self.blanks:
            return None
        if len(found := readings(word)) == 1 and found[0]:
            if self.has_year_one and (day := re.fullmatch(r"\D+(0[1-9]|[12]\d|3[01])", word)):
                return found[0].replace(year=1) + timedelta(int(day[1]) - 1)
            return found[0]
        order = self.dotted_day_first if _DOTTED.match(word) else self.day_first
        if len(found) == 2 and order is not None:
            if time := found[not order]:
                return time
            first = "day" if order else "month"
            raise Misfit(f"is no date with the {first} first. {_ORDER_ADVICE}")
        if len(times := set(filter(None, found))) == 2:
            raise Misfit(f"may begin with the day or the month. {_ORDER_ADVICE}")
        if not times:
            raise Misfit("is not a date like the others")
        return times.pop()

    def parse(self, word: str, decimal: str | None = None) -> tuple[float, int]:
        if (time := self.time(word)) is None:
            return math.nan, 0
        if not ((zone := time.tzname() or "") or self.zone or self.offsets):
            return (time - _EPOCH).total_seconds(), 0
        if _OFFSET.fullmatch(zone) and self.clock:
            with suppress(OverflowError):  # the last day of all often stands for "never"
                time = time.astimezone(self.clock)
        elif zone not in (known := self.offsets or [self.zone or ""]):
            theirs = ", ".join(known) or "none"
            raise Misfit(f"has the zone {zone or 'none'}, and training's times have {theirs}")
        return (time.replace(tzinfo=None) - _EPOCH).total_seconds(), 0

    def read(self, table: Table, at: int) -> Parsed:
        is_typed = isinstance(cells := table.cells(at), pd.DatetimeIndex)
        if not is_typed or self.offsets or self.blanks or bool(cells.tz) != bool(self.zone):
            return super().read(table, at)
        clock = cells.tz_convert(self.clock).tz_localize(None) if cells.tz else cells
        since = clock.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")
        return since / np.timedelta64(1, "s"), np.zeros(len(cells), np.int8)


def zone_of(times: pd.DatetimeIndex) -> str | None:
    """Name the zone of typed times, or return None if only their offsets can tell."""
    name = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None)  # zoneinfo's; pytz's
    return name or (str(times.tz or "") if _OFFSET.fullmatch(str(times.tz or "UTC")) else None)


def calendar(seconds: np.ndarray) -> np.ndarray:
    """Give the time itself, the day of the year, of the month and of the week, and the hour."""
    days, rest = np.divmod(np.where(gaps := np.isnan(seconds), 0, seconds), 86400)
    dates = days.astype(np.int64).astype("datetime64[D]")
    within = [(dates - dates.astype(f"datetime64[{unit}]")).astype(float) for unit in "YM"]
    table = np.array([seconds, *within, (days + 3) % 7, rest / 3600])  # 1970 began on a Thursday
    table[:, gaps] = np.nan
    return table
