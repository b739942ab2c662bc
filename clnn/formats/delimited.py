"""Parse a table of text: CSV, TSV and their relatives."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats import numerals
from clnn.formats.dataset import Request
from clnn.formats.dialect import SPACES, Row
from clnn.formats.doubts import Doubt, option
from clnn.formats.layout import find_layout
from clnn.formats.limits import MOST_EMPTY_COLUMNS, require_memory
from clnn.formats.source import Source
from clnn.formats.table import Cells, Place, Table, Words

# Before 3.1, pandas gets the last digit wrong unless asked not to; later, asking is deprecated.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_SPARE_COLUMNS = 16
_MOST_SKIPPED = 100  # with more long rows than this, the marks are wrong rather than the rows
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe):?", re.IGNORECASE)
_NO_QUOTES = f"If quotes are part of the values, give {option('quote', 'none')}."


class TextTable(Table):
    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._given_decimal = source, request.decimal
        self._layout = layout = find_layout(source, request)
        self._separator, quote, _ = layout.dialect
        self._has_quotes = bool(quote and source.utf8.find(quote.encode()) >= 0)
        super().__init__(source.path, layout.width, layout.names, layout.has_index)
        earlier = request.like.marks if request.like else ""
        self._earlier_decimal = earlier[1] if earlier[:1] == self._separator else None
        self._seen: list[tuple[int, Any]] = []
        if not layout.sample:
            raise InputError(f"{self.path} has no rows of data.")

    def load(self, used: Collection[int], as_text: Collection[int]) -> None:
        numeric = [column for column in used if column not in as_text]
        samples = {column: self._sample(column) for column in numeric}
        shown = self._given_decimal or numerals.decimal_of(samples.values())
        self.decimal = shown or "."
        # Where semicolons separate, 1.234 is as likely to be a thousand as not.
        doubted = ".," if self._separator == ";" or self._earlier_decimal == "," else ","
        text = {*as_text, *(c for c in numeric if _needs_text(samples[c]))}
        frame = self._parse(text)
        kinds = [dtype.kind for dtype in frame.dtypes]
        suspect = "OSUbf" if not shown and "." in doubted else "OSUb"
        if more := {c for c in numeric if c not in text and kinds[c] in suspect}:
            frame = self._parse(text := text | more)
        self._take(frame, used, text)
        if not shown:
            words = {c: cells for c in numeric if isinstance(cells := self._cells[c], Words)}
            shown = numerals.decimal_of(w.distinct for w in words.values()) or self._earlier_decimal
            if shown == ",":
                self.decimal = shown
                text |= {c for c in numeric if kinds[c] == "f"}
                self._take(self._parse(text), used, text)
            elif not shown:
                self._refuse_ambiguous(words, doubted)
        self.marks = self._separator + shown if shown else ""

    def holds_codes(self, column: int) -> bool:
        return numerals.are_codes(
            [word for word in self._sample(column) if word.lower() not in numerals.NO_NUMBER]
        )

    def _all_cells(self, column: int) -> Cells:
        return self._cells[column]

    def _all_block(self, columns: Sequence[int]) -> np.ndarray | None:
        if any(isinstance(self._cells[column], Words) for column in columns):
            return None
        is_run = list(columns) == list(range(columns[0], columns[-1] + 1))
        picked = slice(columns[0], columns[-1] + 1) if is_run else list(columns)
        values: np.ndarray = self._frame.iloc[:, picked].to_numpy(np.float64)
        values.setflags(write=True)  # it may be a view of the frame, which nobody else has
        return values

    def _place(self, row: int, column: int) -> Place:
        # A row stays joined until it is asked for, since as a list it takes ten times the memory.
        passed = islice(self._unseen, max(0, row + 1 - len(self._seen)))
        self._seen += [(line, "\0".join(values)) for line, values in passed]
        if row >= len(self._seen):
            return Place(f"{self.path}, row {row + 1}", self.names[column], "")
        line, cells = self._seen[row]
        if isinstance(cells, str):
            self._seen[row] = line, (cells := cells.split("\0"))
        cell = cells[column] if column < len(cells) else ""
        return Place(f"{self.path}, line {line}", self.names[column], cell, line)

    @cached_property
    def _unseen(self) -> Iterator[Row]:
        """The rows past those that `_place` has needed so far."""
        return self._rows()

    def _rows(self) -> Iterator[Row]:
        rows = self._layout.dialect.records(self._source.text)
        with suppress(csv.Error):
            yield from dropwhile(lambda row: row[0] <= self._layout.skip, rows)

    def _sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.sample if column < len(row) and row[column]]

    def _parse(self, as_text: Collection[int], spare: int = 0) -> pd.DataFrame:
        """Parse the rows. `spare` columns let later rows end in more separators, and cost time."""
        layout, dialect = self._layout, self._layout.dialect
        # pandas reads a named file on several threads. It would count a title's lines otherwise.
        direct = self._source.is_plain and layout.skip <= 1 and layout.width > 1 and not spare
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    str(Path(self.path).resolve()) if direct else io.BytesIO(self._body()),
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
        if longest > 32:
            lines = self._source.utf8[:].count(b"\n")
            require_memory(f"{self.path}, as {lines} rows of {longest},", 16 * lines * longest)
        return longest

    def _body(self) -> bytes:
        return self._source.text.split("\n", self._layout.skip)[-1].encode()

    def _take(self, frame: pd.DataFrame, used: Collection[int], text: Collection[int]) -> None:
        """Keep the used columns, without the rows that have nothing in any column."""
        width = self._layout.width
        has_index = not isinstance(frame.index, pd.RangeIndex)  # pandas' answer to a long first row
        if has_index or not all(_empty(frame[column]).all() for column in frame.columns[width:]):
            self._refuse_long_rows()
            raise InputError(f"{self.path} has a row of more than {width} values.")
        blank = np.ones(len(frame), bool)
        for column in range(width):
            if blank.any():
                blank &= _empty(frame[column])
        # In a table of one column, that is how pandas writes a missing value.
        if width == 1 and (gap := re.search(r'(?m)^""$', self._source.text)):
            line = self._source.text.count("\n", 0, gap.start()) + 1
            raise InputError(f"{self.path}, line {line}: the only value is missing.")
        frame = frame[~blank] if blank.any() else frame
        self.rows, self._frame = len(frame), frame
        self._cells: dict[int, Cells] = {
            c: Words.of(frame[c].to_numpy()) if c in text else frame[c].to_numpy() for c in used
        }
        if not self.rows:
            raise InputError(f"{self.path} has no rows of data.")
        self._refuse_totals()
        self._refuse_swallowed_rows()
        self._refuse_second_header()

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
        last: Any = self._frame[0].iloc[-1]
        named = isinstance(last, str) and _TOTAL.fullmatch(last.strip())
        if named and self.rows > 2 and (self._frame[0] == last).sum() == 1:
            raise self.no_data([self.rows - 1], f"begins with {last!r}, like a row of totals")

    def _refuse_swallowed_rows(self) -> None:
        """Refuse two stray quotes that have made one value of all the rows between them."""
        marks = self._layout.width - 1
        for column in range(self._layout.width) if self._has_quotes and marks else ():
            cells = self._frame[column]
            for row, cell in enumerate(() if cells.dtype.kind in "biuf" else cells.tolist()):
                if not isinstance(cell, str) or "\n" not in cell:
                    continue
                first, *inner, last = (line.count(self._separator) for line in cell.split("\n"))
                if first + last == marks and all(count in (0, marks) for count in inner):
                    line = (self.place(row, column).line or 0) - len(inner) - 1
                    raise Doubt(
                        f"{self.path}, line {line}: a quote opens here and closes {len(inner) + 1} "
                        f"lines on, with what look like rows between. {_NO_QUOTES}",
                        quote="none",
                    )

    def _refuse_second_header(self) -> None:
        """Refuse joined files, in which the names come again in every column."""
        repeats = np.full(self.rows, self.named and len(self._cells) > 1)
        for column, cells in self._cells.items():
            if not isinstance(cells, Words) or self.names[column] not in cells.distinct:
                return
            repeats &= cells.codes == cells.distinct.index(self.names[column])
        if repeats.any():
            raise self.no_data(np.flatnonzero(repeats).tolist(), "repeats the header")

    def _refuse_ambiguous(self, words: dict[int, Words], marks: str) -> None:
        for column, cells in words.items():
            doubtful = [
                numerals.is_ambiguous(word) and any(mark in word for mark in marks)
                for word in cells.distinct
            ]
            if any(doubtful) and numerals.are_numbers(cells.distinct):
                place = self.place(int(np.argmax(np.array(doubtful)[cells.codes])), column)
                # Where a comma is quoted, it marks thousands. Elsewhere take the mark for decimal.
                likely, other = ",." if "," in place.cell and self._separator != "," else ".,"
                raise Doubt(
                    f"{place}: {place.cell!r} may have a decimal mark or a thousands mark, and no "
                    f"other number shows which. Name the decimal mark: "
                    f"{option('decimal', likely)} or {other!r}.",
                    decimal=likely,
                )


def _needs_text(sample: list[str]) -> bool:
    """Tell whether pandas would fail on these cells, or lose the zeros that make them codes."""
    return any(re.match(r"[^-+.,\d]|0\d+$", word) for word in sample)


def _empty(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        return cells.isna().to_numpy()
    return (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()
