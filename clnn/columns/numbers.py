"""Columns of numbers: amounts, truth values, durations and times of day, with any words beside."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from clnn.columns.column import FEW_KINDS, Column, Misfit, Parsed
from clnn.columns.times import CLOCK, seconds_of_day
from clnn.formats import numerals
from clnn.formats.cells import Plain, loosely
from clnn.formats.numerals import Amount, amount, is_sign
from clnn.formats.table import Table

SECONDS = ":"  # the unit of durations and times of day
BOUNDS = "<>=≤≥~+"
_DURATION = re.compile(r"-?\d{1,5} days?(,? \+?\d\d?:[0-5]\d:[0-5]\d(\.\d+)?)?")
_NAMED = numerals.TRUTHS | {"inf": math.inf, "infinity": math.inf}
_VOCABULARY = 3  # with so many different words in training, a new one is no surprise


def quantity(word: str, decimal: str) -> Amount | None:
    if "day" in word and _DURATION.fullmatch(word):
        return Amount(pd.Timedelta(word).total_seconds(), SECONDS)
    if found := amount(word, decimal):
        return found
    if clock := CLOCK.fullmatch(word.lower()):
        return Amount(seconds_of_day(clock), SECONDS)
    value = _NAMED.get(word.lower().lstrip("+-"))
    return None if value is None else Amount(-value if word[0] == "-" else value)


@dataclass(frozen=True)
class Numbers(Column):
    """Its `words` are those that stand in place of a number, and the marks that stand beside one.

    A mark is a bound, such as ``<``, or another unit than the column's `unit`. That is None if it
    is not known, and any sign is then dropped. If it `is_open`, unseen words share one more code.
    """

    decimal: str = "."
    unit: str | None = ""
    is_open: bool = False

    kind = "number"
    width = 1

    def learned(self, counts: dict[str, int]) -> Self | None:
        """Learn from the `counts` of the cells that have a value, unless most are not numbers."""
        other = ",."[self.decimal == ","]  # a number with that mark counts, so that it is refused
        found = {w: own for w in counts if (own := quantity(w, self.decimal) or amount(w, other))}
        units = Counter(own.unit for own in found.values() if own.value)  # 0 needs none
        column = replace(self, unit=(unit := max(sorted(units), key=units.__getitem__, default="")))
        marks = {word: column._mark(own) for word, own in found.items()}
        bounds = BOUNDS if len(counts) > FEW_KINDS else ""  # a few, as in <18 and 65+, are bands
        numbers = [counts[word] for word, mark in marks.items() if not mark.strip(bounds)]
        are_most = 2 * len(numbers) >= len(counts) or 2 * sum(numbers) >= sum(counts.values())
        if not are_most or (len(counts) <= 2 and unit != SECONDS and not is_sign(unit)):
            return None
        strays = counts.keys() - marks.keys()
        listed = {word for word in strays if counts[word] > 1 or len(strays) <= FEW_KINDS}
        words = {loosely(w): str(w) for w in sorted(listed.union(marks.values()) - {""})}
        return replace(column, words=tuple(words.values()), is_open=len(strays) >= _VOCABULARY)

    @property
    def code_count(self) -> int:
        return len(self.words) + 2 if self.is_open else super().code_count

    def parse(self, word: str, decimal: str | None = None) -> tuple[float, int]:
        if (lower := word.lower()) in numerals.NO_NUMBER or lower in self.blanks:
            return math.nan, 0
        if found := quantity(word, decimal := decimal or self.decimal):
            if not (mark := self._mark(found)):
                return math.nan if found.value in self.sentinels else found.value, 0
            if code := self._codes.get(loosely(mark)):
                return found.value, code
            raise Misfit(f"has the mark or unit {mark!r}, which training's numbers did not have")
        if numerals.decimals_of(word):
            raise Misfit(f"is not a number with the decimal mark {decimal!r} (a file's --decimal)")
        if code := self._codes.get(loosely(word), self.is_open and len(self.words) + 1):
            return math.nan, code
        raise Misfit("is not a finite number like the others")

    def read(self, table: Table, at: int) -> Parsed:
        if not isinstance(values := table.cells(at), np.ndarray):
            return super().read(table, at)
        if self.sentinels:
            values = np.where(np.isin(values, self.sentinels), math.nan, values)
        return values, np.zeros(len(values), np.int8)

    def _mark(self, found: Amount) -> str:
        """A bare number is in the column's unit, and a column of bare ones takes any currency."""
        unit, own = found.unit, self.unit
        is_dropped = own is None if unit in ("%", SECONDS) else not own and is_sign(unit)
        return found.bound + ("" if unit == own or is_dropped or not found.value else unit)

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers among the `blanks`."""
        found = (quantity(word, self.decimal) or quantity(Plain(word), ".") for word in self.blanks)
        return [own.value for own in found if own and not own.bound]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {loosely(word): code for code, word in enumerate(self.words, 1)}
