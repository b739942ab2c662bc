"""Columns of categories, which are found again in whatever type or spelling they arrive."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clnn.columns.column import Column, Misfit
from clnn.columns.times import readings
from clnn.formats import numerals
from clnn.formats.cells import EXACT_INTEGERS, Plain, Words, loosely

GAP = -1


@dataclass(frozen=True)
class Categories(Column):
    """If it `lists_gaps`, a gap is a category like any other. Otherwise its code is `GAP`."""

    lists_gaps: bool = False

    kind = "category"

    def parse(self, word: str, decimal: str | None = None) -> tuple[float, int]:
        if code := self._codes.get(word):
            return math.nan, code
        blanks = numerals.NO_NUMBER if self.lists_gaps else numerals.NO_WORD
        if word.lower() in blanks or word.lower() in self.blanks:
            return math.nan, self._gap_code
        if type(word) is Plain and "e+" in word and max(map(len, self.words)) > 16:
            raise Misfit("is a float, which has lost a long code's last digits. Give it as text")
        return math.nan, next(filter(None, map(self._by_meaning.get, _meanings(word))), 0)

    def odd_rows(self, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return codes == (self._gap_code or GAP), codes == 0

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, 1)}

    @cached_property
    def _by_meaning(self) -> dict[Hashable, int]:
        return {next(_meanings(word)): code for word, code in reversed(self._codes.items())}

    @cached_property
    def _gap_code(self) -> int:
        """Readers differ in what they take for a gap, so any is training's commonest."""
        blanks = (code for w, code in self._codes.items() if w.lower() in numerals.NO_NUMBER)
        return next(blanks, 0) if self.lists_gaps else GAP


def _meanings(word: str) -> Iterator[Hashable]:
    """Give what a word may mean, the likeliest first. Other spellings of it give the same."""
    if numerals.WHOLE_NUMBER.fullmatch(loose := loosely(word)):
        yield int(loose.partition(".")[0])
    for value, unit, bound in filter(None, (numerals.amount(loose, mark) for mark in ".,")):
        if abs(value) < EXACT_INTEGERS:
            value = float(f"{value:.7g}") if value % 1 else value  # it may have been a float32
            marks = bound + ("" if numerals.CURRENCY.fullmatch(unit) else unit)
            yield (value, marks) if marks else value
    if len(days := set(filter(None, readings(word)))) == 1:
        yield days.pop()
    yield numerals.TRUTHS.get(loose, loose)


def spelt_as(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return the labels as the `classes` spell them. One that is not among them stays as text."""
    cells, column = Words.of(labels), Categories("", words=tuple(classes))
    codes = {word: column.parse(str(word))[1] for word in cells.distinct}
    return np.array([classes[n - 1] if n > 0 else word for word, n in codes.items()])[cells.codes]
