"""Parse a table of text: CSV, TSV and their relatives."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats import numerals
from clnn.formats.cells import EXACT_INTEGERS, Words, as_word
from clnn.formats.dialect import SPACES, Row
from clnn.formats.doubts import Doubt, option
from clnn.formats.layout import find_layout
from clnn.formats.limits import MOST_EMPTY_COLUMNS, require_memory
from clnn.formats.request import Request
from clnn.formats.source import Source
from clnn.formats.table import Table

# Before 3.1, pandas gets the last digit wrong unless asked not to; later, asking is deprecated.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_SPARE_COLUMNS = 16
_MOST_SKIPPED = 100  # with more long rows than this, the marks are wrong rather than the rows
_TEXT = re.compile(r"[^-+.,\d]|0\d+$")  # pandas would fail on it, or lose the zeros of a code
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe):?", re.IGNORECASE)
_NO_QUOTES = f"If quotes are part of the values, give {option('quote', 'none')}."


class TextTable(Table):
    """It knows its names from the start, and has its cells after `load`."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._given_decimal = source, request.decimal
        self._layout = layout = find_layout(source, request)
        self._separator, quote, _ = layout.dialect
        self._has_quotes = bool(quote and source.utf8.find(quote.encode()) >= 0)
        header = layout.names and list(map(as_word, layout.names))
        super().__init__(np.empty((0, layout.width)), header, source.path)
        self.columns = self.columns[layout.has_index :]
        earlier = request.like.marks if request.like else ""
        self._earlier_decimal = earlier[1] if earlier[:1] == self._separator else None
        self._lines: list[int] = []  # of the rows that messages have needed so far
        self._unseen = self._rows()

    def load(self, numeric: Collection[int], as_text: Collection[int], keep_empty: bool) -> None:
        samples = {column: self._sample(column) for column in numeric}
        shown = self._given_decimal or numerals.decimal_of(samples.values())
        earlier = self._given_decimal or self._earlier_decimal
        self.decimal, self._keeps_empty = shown or ".", keep_empty
        # Where semicolons separate, 1.234 is as likely to be a thousand as not.
        doubted = ".," if self._separator == ";" or earlier == "," else ","
        is_open = shown != (earlier or shown) if shown else "." in doubted
        text = {*as_text, *(c for c in numeric if any(map(_TEXT.match, samples[c])))}
        frame = self._parse(text)
        if more := {c for c in {*numeric} - text if _is_misread(frame[c], samples[c], is_open)}:
            frame = self._parse(text := text | more)
        self._take(frame)
        words = {c: Words.of(self.cells(c)) for c in numeric if c in text}
        shown = shown or numerals.decimal_of(own.distinct for own in words.values())
        if shown and shown != (earlier or shown):  # one odd number must not change the others
            self._refuse_ambiguous(words, ".,", "others show another mark than training's did")
        if not (shown := shown or earlier):
            self._refuse_ambiguous(words, doubted, "no other number shows which")
        elif shown != self.decimal:
            self.decimal = shown
            self._take(self._parse(text | {c for c in numeric if frame[c].dtype.kind == "f"}))
        self.marks = self._separator + shown if shown else ""
        self._refuse_totals()
        self._refuse_swallowed_rows()
        self._refuse_second_header([*numeric, *as_text])

    def line(self, row: int, column: int) -> int | None:
        self._lines += (own for own, _ in islice(self._unseen, max(0, row + 1 - len(self._lines))))
        return self._lines[row] if row < len(self._lines) else None

    def _rows(self) -> Iterator[Row]:
        rows = self._layout.dialect.records(self._source.text, self._keeps_empty)
        with suppress(csv.Error):
            yield from dropwhile(lambda row: row[0] <= self._layout.skip, rows)

    def _sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.sample if column < len(row) and row[column]]

    def _parse(self, as_text: Collection[int], spare: int = 0) -> pd.DataFrame:
        """Parse the rows. `spare` columns let later rows end in more separators, and cost time."""
        layout, dialect = self._layout, self._layout.dialect
        # pandas reads a named file on several threads. It would count a title's lines otherwise.
        direct = self._source.is_plain and layout.skip <= 1 and layout.width > 1 and not spare
        body = "" if direct else self._source.text.split("\n", layout.skip)[-1].rstrip("\n")
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    str(Path(self.path).resolve()) if direct else io.BytesIO(body.encode()),
                    skiprows=layout.skip if direct else 0,
                    compression=None,
                    sep=r"\s+" if self._separator == SPACES else self._separator,
                    quotechar=dialect.quote or '"',
                    quoting=dialect.quoting,
                    escapechar=dialect.escape,
                    decimal=self.decimal if self.decimal != self._separator else "!",
                    header=None,
                    names=range(self._longest_row + spare),
                    dtype=dict.fromkeys(as_text, object) or None,  # with a dict, it is slower
                    skip_blank_lines=layout.width > 1 or not self._keeps_empty,
                    skipinitialspace=self._has_quotes,  # numbers may follow blanks
                    keep_default_na=False,
                    na_values=[""],
                    **_EXACT_FLOATS,
                )
        except InputError:
            raise
        except (ValueError, OverflowError) as error:
            if not spare:
                return self._parse(as_text, _SPARE_COLUMNS)
            self._refuse_long_rows()
            if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                where = f"{self.path}, line {int(found[1]) + 1 + layout.skip}"
                raise InputError(f"{where}: a quote is never closed. {_NO_QUOTES}") from error
            raise InputError(f"{self.path} cannot be read as a table: {error}".strip()) from error

    @cached_property
    def _longest_row(self) -> int:
        """Among the first ones. pandas pads every row to it."""
        layout = self._layout
        first = self._source.head.split("\n", layout.skip)[-1].lstrip("\n").partition("\n")[0]
        marks = 0 if self._separator == SPACES else first.count(self._separator)
        longest = max(layout.width, marks + 1, *map(len, layout.sample))
        if longest > layout.width + MOST_EMPTY_COLUMNS:
            raise InputError(
                f"{self.path} has {layout.width} columns, and a row with {longest - 1} separators. "
                f"The limit is {MOST_EMPTY_COLUMNS} past the last column."
            )
        if longest > 32 or not self._source.is_plain:
            lines = self._source.utf8[:].count(b"\n")
            require_memory(f"{self.path}, as {lines} rows of {longest},", 24 * lines * longest)
        return longest

    def _take(self, frame: pd.DataFrame) -> None:
        """Keep the rows that count."""
        self.hold(frame)
        width = self._layout.width
        has_index = not isinstance(frame.index, pd.RangeIndex)  # pandas' answer to a long first row
        if has_index or not all(self.gaps(column).all() for column in frame.columns[width:]):
            self._refuse_long_rows()
            raise InputError(f"{self.path} has a row of more than {width} values.")
        blank = np.full(len(frame), not self._keeps_empty)
        for column in range(width):
            blank &= blank.any() and self.gaps(column)
        if blank.any():
            self.hold(frame[~blank])

    def _refuse_long_rows(self) -> None:
        width = self._layout.width
        long = list(islice((row for row in self._rows() if any(row[1][width:])), _MOST_SKIPPED + 1))
        if not long:
            return
        lines = [line for line, _ in long]
        message = (
            f"{self.path}, line {lines[0]}: {len(long[0][1])} values in a table of {width} "
            "columns. Put quotes around a value that holds the separator, name the file's marks "
            "with --separator, --quote or --escape (separator=, quote=, escape=), or pass over "
            f"the line with {option('skip_lines', lines[:1])}."
        )
        raise InputError(message) if len(long) > _MOST_SKIPPED else Doubt(message, skip_lines=lines)

    def _refuse_totals(self) -> None:
        last: Any = self.data[0].iloc[-1] if self.rows > 2 else None
        named = isinstance(last, str) and _TOTAL.fullmatch(last.strip())
        if named and (self.data[0] == last).sum() == 1:
            raise self._no_data([self.rows - 1], f"begins with {last!r}, like a row of totals")

    def _refuse_swallowed_rows(self) -> None:
        """Refuse two stray quotes that have made one value of all the rows between them."""
        marks = self._layout.width - 1
        for column in range(self._layout.width) if self._has_quotes and marks else ():
            cells = self.data[column]
            for row, cell in enumerate(() if cells.dtype.kind in "biuf" else cells.tolist()):
                if not isinstance(cell, str) or "\n" not in cell:
                    continue
                first, *inner, last = (line.count(self._separator) for line in cell.split("\n"))
                if first + last == marks and all(count in (0, marks) for count in inner):
                    line = (self.line(row, column) or 0) - len(inner) - 1
                    raise Doubt(
                        f"{self.path}, line {line}: a quote opens here and closes {len(inner) + 1} "
                        f"lines on, with what look like rows between. {_NO_QUOTES}",
                        quote="none",
                    )

    def _refuse_second_header(self, used: list[int]) -> None:
        """Refuse joined files, in which the names come again in every column."""
        repeats = np.full(self.rows, self.named and len(used) > 1)
        for column in used:
            if not (repeats.any() and isinstance(cells := self.cells(column), Words)):
                return
            repeats &= cells.where({self.names[column]})
        if repeats.any():
            raise self._no_data(np.flatnonzero(repeats).tolist(), "repeats the header")

    def _no_data(self, rows: list[int], reason: str) -> Doubt:
        lines = [self.line(row, 0) or 0 for row in rows]
        advice = f"Pass over it with {option('skip_lines', lines[:1])}."
        return Doubt(f"{self.path}, line {lines[0]} {reason}. {advice}", skip_lines=lines)

    def _refuse_ambiguous(self, words: dict[int, Words], marks: str, reason: str) -> None:
        for column, cells in words.items():
            marked = (word for word in cells.distinct if any(mark in word for mark in marks))
            doubtful = set(filter(numerals.is_ambiguous, marked))
            if doubtful and numerals.are_numbers(cells.distinct):
                place = self.place(cells.where(doubtful).argmax(), column)
                # Where a comma is quoted, it marks thousands. Elsewhere take the mark for decimal.
                likely, other = ",." if "," in place.cell and self._separator != "," else ".,"
                raise Doubt(
                    f"{place}: {place.cell!r} may have a decimal mark or a thousands mark, and "
                    f"{reason}. Name the decimal mark: {option('decimal', likely)} or {other!r}.",
                    decimal=likely,
                )


def _is_misread(cells: pd.Series, sample: list[str], is_mark_open: bool) -> bool:
    """Tell whether pandas found no numbers, may have taken the wrong mark, or lost long digits."""
    if cells.dtype.kind != "f":
        return cells.dtype.kind not in "iu"
    are_whole = all(map(numerals.WHOLE_NUMBER.fullmatch, sample))
    return is_mark_open or (are_whole and bool(cells.abs().max() >= EXACT_INTEGERS))
