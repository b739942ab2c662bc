"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

CLOCK = re.compile(r"(?<![\d:+])(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?")

_LONGEST = 60
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = re.compile(rf"(?<![a-z])({_MONTHS})(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber)?(?![a-z])")
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_ZONE = re.compile(r" ?(z|utc|gmt|[a-z]{1,3}t\b)? ?(?:([-+])([01][0-9]):?([0-5][0-9])?)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)t?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(?:(\d\d?)\2 ?(\d{4}|\d\d)|(\d{4}))")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- /](\d{4})")


def seconds_of_day(clock: re.Match[str]) -> float:
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    return 3600 * hour + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))


def readings(word: str) -> list[datetime | None]:
    """Read a word with the day first, and with the month first.

    A form that leaves no doubt has one reading, and what is no date has none. None stands for a
    day that does not exist. A zone that is only named, such as EST, has no offset.
    """
    try:
        if _ISO.fullmatch(word):
            return [datetime.fromisoformat(word)]
    except ValueError:  # the slower way may still read it
        pass
    text, seconds, zone = word.lower() if len(word) <= _LONGEST else "", 0.0, None
    if (clock := CLOCK.search(text)) and (written := _ZONE.match(text, clock.end())):
        text, seconds = f"{text[: clock.start()]} {text[written.end() :]}", seconds_of_day(clock)
        name, sign, hours, minutes = written.groups("")
        if sign:
            zone = datetime.strptime(sign + hours + (minutes or "00"), "%z").tzinfo
        elif name:
            zone = UTC if name in ("z", "utc", "gmt") else timezone(timedelta(), name.upper())
    return [_time(day, seconds, zone) for day in _days(_FILLER.sub(" ", text).strip(" ,"))]


def _days(text: str) -> list[tuple[int, int, int]]:
    if found := _YEAR_FIRST.fullmatch(text):
        return [(int(found[1]), int(found[2]), int(found[3] or 1))]
    if found := _QUARTER.fullmatch(text):
        return [(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)]
    if (found := _YEAR_LAST.fullmatch(text)) and found[5]:
        return [(int(found[5]), int(found[1]), 1)]
    if found:
        year, first, second = _year(found[4]), int(found[1]), int(found[3])
        return [(year, second, first), (year, first, second)]
    rest = re.findall(r"[^-\s,./']+", _MONTH.sub(" ", text, 1))
    if not ((name := _MONTH.search(text)) and all(map(str.isdecimal, rest))):
        return []
    month = _MONTHS.split("|").index(name[1]) + 1
    match sorted(rest, key=lambda number: len(number) == 4):
        case [day, last] if len(day) <= 2 and len(last) in (2, 4):
            return [(_year(last), month, int(day))]
        case [last] if len(last) == 4 or (len(last) == 2 and not name.start()):  # Excel's Mar-05
            return [(_year(last), month, 1)]
    return []


def _year(digits: str) -> int:
    """Two digits are a year from 1969 to 2068, as POSIX has it."""
    return int(digits) if len(digits) > 2 else 1969 + (int(digits) - 69) % 100


def _time(day: tuple[int, int, int], seconds: float, zone: tzinfo | None) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if seconds <= 86400:
            return datetime(*day, tzinfo=zone) + timedelta(seconds=seconds)
    return None
