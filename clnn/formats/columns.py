"""One column's cells as numbers, categories or labels, with its missing values."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from clnn.errors import warn
from clnn.formats import column_doubts, numerals
from clnn.formats.dataset import Column, Request
from clnn.formats.doubts import Doubt, option
from clnn.formats.table import Cells, Table, Words
from clnn.formats.words import find_words, loosely

_MOST_CATEGORIES = 1000  # unless the column is declared categorical
_CODE = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")
_INFINITY = re.compile(r"^([-+]?)inf(inity)?$", re.IGNORECASE)


class ColumnReader:
    """`missing` is the caller's own words for no value, and `filled` counts the cells filled."""

    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._fill = table, request.fill
        self._learning = request.like is None
        self.filled = 0
        self._labels: set[str] = set()
        self.missing = (*(request.like.missing if request.like else ()), *request.missing)
        self.takes_numbers_as_they_are = request.fill is None and not self.missing
        self._extra = {word.lower() for word in self.missing}
        words = [_INFINITY.sub(r"\g<1>1e999", word) for word in self.missing]
        own, plain = (
            np.array([numerals.to_numbers([word], mark)[0] for word in words])
            for mark in (table.decimal, ".")
        )
        sentinels = np.where(np.isnan(own), plain, own)
        self._sentinels = sentinels[~np.isnan(sentinels)]

    def feature(self, at: int, known: Column | None, declared: bool) -> tuple[Column, np.ndarray]:
        """Numbers, or for a categorical column each row's category, with -1 for none."""
        cells = self._table.cells(at)
        if isinstance(cells, Words):
            if known and known.categories:
                return known, self._codes(at, cells, known, numerals.NO_WORD)
            if declared or (self._learning and not self._is_numeric(cells, truth=True)):
                blanks = self._no_words(at, cells, declared)
                column = self._categorical(at, cells, blanks, declared)
                return column, self._codes(at, cells, column, blanks)
        values = self._numbers(at, cells, "categorical" if self._learning else None)
        return self._filled(at, values, known or Column(self._table.names[at]))

    def raw(self, at: int, known: Column | None, declared: bool) -> tuple[Column, np.ndarray]:
        """Numbers with NaN for no value, or else words and floats with None for it."""
        cells, column = self._table.cells(at), known or Column(self._table.names[at])
        if not isinstance(cells, Words):
            return self._gaps_filled(at, self._without_sentinels(cells), column)
        words = np.array(cells.distinct, object)
        if not declared and self._is_numeric(cells, truth=True):
            try:
                return self._gaps_filled(at, self._numbers(at, cells, "categorical"), column)
            except Doubt as doubt:  # the model decides whether stray words are gaps or categories
                if not doubt.answer.keys() & {"missing", "categorical", "ignore"}:
                    raise
            values = numerals.to_numbers(cells.distinct, self._table.decimal)
            words = np.where(np.isnan(values), words, self._without_sentinels(values))
        words[self._among(cells.distinct, frozenset({""}))] = None
        return known or replace(column, is_text=True), words[cells.codes]

    def _gaps_filled(
        self, at: int, values: np.ndarray, column: Column
    ) -> tuple[Column, np.ndarray]:
        is_asked = self._fill is not None or column.fill is not None
        return self._filled(at, values, column) if is_asked else (column, values)

    def _without_sentinels(self, values: np.ndarray) -> np.ndarray:
        if not self._sentinels.size:
            return values
        return np.where(np.isin(values, self._sentinels), math.nan, values)

    def target(self, at: int, as_labels: bool, alone: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and where they are missing.

        Only a target that is `alone` can be text.
        """
        cells = self._table.cells(at)
        if alone and isinstance(cells, Words) and self._is_text(at, cells, as_labels):
            absent = self._among(cells.distinct, self._no_words(at, cells, as_labels))
            self._warn_of_twins(at, labels := np.array(cells.distinct, object)[~absent])
            self._labels = {label.lower() for label in labels}
            return np.array(cells.distinct)[cells.codes], absent[cells.codes]
        values = self._numbers(at, cells, "labels" if alone else None)
        return values, np.isnan(values)

    def _is_text(self, at: int, cells: Words, as_labels: bool) -> bool:
        """Tell whether a target is text.

        Labels are, unless all are integers; others, if few are numbers.
        """
        words = cells.distinct
        if as_labels:
            is_integer = re.compile(r"0|-?[1-9]\d{0,14}").fullmatch
            return at in self._table.nominal or not all(map(is_integer, words))
        present = np.array(words, object)[~self._among(words, numerals.NO_NUMBER)].tolist()
        too_long = numerals.are_long_labels(present, self._table.rows)
        return numerals.are_codes(words) or too_long or not self._is_numeric(cells, truth=False)

    def _among(self, words: Iterable[str], blanks: frozenset[str]) -> np.ndarray:
        listed = blanks | self._extra
        return np.array([word.lower() in listed for word in words], bool)

    def _no_words(self, at: int, cells: Words, declared: bool) -> frozenset[str]:
        """Find the missing values in a column of text.

        Among codes such as EU and AS, NA is one too. A declared column of words keeps all of them.
        """
        doubtful = [word for word in cells.distinct if word.lower() in numerals.NO_WORD]
        others = [word for word in cells.distinct if word not in doubtful]
        if others and all(_CODE.fullmatch(word) for word in others):
            return numerals.NO_WORD - {"na"}
        if not declared or all(map(numerals.is_number, others)):
            return numerals.NO_WORD
        if kept := [w for w in doubtful if w.lower() not in numerals.NO_VALUE | self._extra]:
            warn(
                f"{self._table.path}, column {self._table.names[at]!r}: {kept[0]!r} is taken as it "
                f"is written. If it stands for no value, give {option('missing', kept[0])}."
            )
        return numerals.NO_VALUE

    def _is_numeric(self, cells: Words, truth: bool) -> bool:
        """Tell whether numbers outweigh words, by rows or by kinds.

        One word never outweighs any.
        """
        present = ~self._among(cells.distinct, numerals.NO_NUMBER)
        if not present.any():
            return not any(word.isalpha() and word.lower() == "none" for word in cells.distinct)
        if truth and _are_truths(np.array(cells.distinct, object)[present]):
            return True
        kinds = np.flatnonzero(present)[:5000]
        numeric = np.array([numerals.is_number(cells.distinct[kind]) for kind in kinds])
        counts = cells.counts()[kinds]
        return bool(2 * numeric.sum() >= len(kinds) or 2 * counts[numeric].sum() >= counts.sum())

    def _numbers(self, at: int, cells: Cells, as_words: str | None) -> np.ndarray:
        """Return the column, with NaN for no value.

        `as_words` is the argument that would make it text.
        """
        if isinstance(cells, Words):
            words = np.array(cells.distinct, object)
            absent = self._among(words, numerals.NO_NUMBER)
            if _are_truths(words[~absent]):
                values = np.array([numerals.TRUTHS.get(word.lower(), math.nan) for word in words])
            else:
                values = numerals.to_numbers(cells.distinct, self._table.decimal)
            if (stray := np.isnan(values) & ~absent).any():
                raise column_doubts.stray_words(
                    self._table, at, cells, stray, as_words, self._labels
                )
            cells = np.where(absent, math.nan, values)[cells.codes]
        cells = self._without_sentinels(cells)
        if np.isinf(cells).any():
            raise column_doubts.infinite(self._table, at, cells)
        return cells

    def _filled(self, at: int, values: np.ndarray, column: Column) -> tuple[Column, np.ndarray]:
        gaps = np.isnan(values)
        present = values[~gaps] if gaps.any() else values
        if not len(present) and self._learning:
            raise column_doubts.no_values(self._table, at)
        usual = column.usual
        if usual is None and len(present):
            with np.errstate(invalid="ignore", over="ignore"):
                usual = float(present.mean(dtype=np.float64))
            if gaps.any() or not math.isfinite(usual):  # to the bit, for a checkpoint's digest
                usual = float((present / len(present)).sum(dtype=np.float64))
        fill = column.fill if self._fill is None else usual if self._fill == "mean" else self._fill
        if fill == "median":
            own = float(np.median(present)) if len(present) else usual
            fill = own if column.fill is None else column.fill
        if gaps.any():
            self._count_filled(at, gaps, fill)
            values = np.where(gaps, float(fill or 0), values)
        return replace(column, usual=usual, fill=fill), values

    def _count_filled(self, at: int, gaps: np.ndarray, fill: object) -> None:
        if fill is None:
            raise column_doubts.missing_features(self._table, at, gaps)
        self.filled += int(gaps.sum())

    def _categorical(self, at: int, cells: Words, blanks: frozenset[str], declared: bool) -> Column:
        counts = np.where(self._among(cells.distinct, blanks), 0, cells.counts())
        words = [word for word, count in zip(cells.distinct, counts, strict=True) if count]
        if not words:
            raise column_doubts.no_values(self._table, at)
        amounts = 2 * sum(bool(re.match(r"\W*\d", word)) for word in words) > len(words) > 2
        many = amounts or len(words) > column_doubts.FEW_CATEGORIES
        each_its_own = many and 2 * len(words) > self._table.rows
        if not declared and (each_its_own or len(words) > _MOST_CATEGORIES):
            row = int(np.argmax(counts[cells.codes] > 0))
            raise column_doubts.free_text(self._table, at, row, len(words), amounts)
        self._warn_of_twins(at, words)
        usual = min(cells.distinct[kind] for kind in np.flatnonzero(counts == counts.max()))
        fill = None if self._fill is None else usual
        return Column(self._table.names[at], tuple(sorted(words)), usual, fill)

    def _codes(self, at: int, cells: Words, column: Column, blanks: frozenset[str]) -> np.ndarray:
        found, listed = find_words(cells.distinct, column.categories), set(column.categories)
        absent = self._among(cells.distinct, blanks) & [w not in listed for w in cells.distinct]
        if absent.any():
            fill = column.fill if self._fill is None else column.usual
            self._count_filled(at, absent[cells.codes], fill)
            found[absent] = column.categories.index(str(fill))
        codes: np.ndarray = found[cells.codes]
        if (unseen := codes < 0).any():
            place = self._table.place(int(unseen.argmax()), at)
            warn(
                f"{place}: the category {place.cell[:40]!r} was not in the training data, and "
                f"counts as none of its {len(listed)}.{column_doubts.more(unseen)}"
            )
        return codes

    def _warn_of_twins(self, at: int, words: Iterable[str]) -> None:
        first: dict[str, str] = {}
        for word in words:
            if (twin := first.setdefault(loosely(word), word)) != word:
                warn(
                    f"{self._table.path}, column {self._table.names[at]!r} has both {twin!r} and "
                    f"{word!r}, which are taken as different."
                )
                return


def _are_truths(words: np.ndarray) -> bool:
    return 0 < len(words) <= 6 and all(word.lower() in numerals.TRUTHS for word in words)
