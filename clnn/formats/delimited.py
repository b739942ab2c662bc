"""Parse a table of text: CSV, TSV and their relatives."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats import dialect, numerals
from clnn.formats.dataset import Request, option
from clnn.formats.source import Source
from clnn.formats.table import Cells, Place, Table, Words

# Before 3.1, pandas gets the last digit wrong unless asked not to; later, asking is deprecated.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_SPARE_COLUMNS = 16
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe):?", re.IGNORECASE)


class TextTable(Table):
    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._given_decimal = source, request.decimal
        self._layout = layout = dialect.sniff(source.head, source.path, request)
        super().__init__(source.path, layout.width, layout.names, _has_index(layout))
        earlier = request.like.marks if request.like else ""
        self._earlier_decimal = earlier[1] if earlier[:1] == layout.separator else None
        if not layout.sample:
            raise InputError(f"{self.path} has no rows of data.")

    def load(self, used: Collection[int], as_text: Collection[int]) -> None:
        samples = {column: self._sample(column) for column in used}
        numeric = [column for column in used if column not in as_text]
        shown = self._given_decimal or _decimal_of([samples[column] for column in numeric])
        self.decimal = shown or "."
        self.marks = self._layout.separator + shown if shown else ""
        # Where semicolons separate, 1.234 is as likely to be a thousand as not.
        doubted = ".," if self._layout.separator == ";" or self._earlier_decimal == "," else ","
        text = {*as_text, *(c for c in numeric if _needs_text(samples[c]))}
        frame = self._parse(text)
        suspect = "OSUbf" if not shown and "." in doubted else "OSUb"
        if more := {c for c in numeric if c not in text and frame[c].dtype.kind in suspect}:
            frame = self._parse(text := text | more)
        self._take(frame, used, text)
        if shown:
            return
        words = {c: cells for c in numeric if isinstance(cells := self._cells[c], Words)}
        shown = _decimal_of([cells.distinct for cells in words.values()])
        shown = shown or self._earlier_decimal
        self.marks = self._layout.separator + shown if shown else ""
        if shown == ",":
            self.decimal = shown
            text |= {c for c in numeric if frame[c].dtype.kind == "f"}
            self._take(self._parse(text), used, text)
        elif not shown:
            self._refuse_ambiguous(words, doubted)

    def cells(self, column: int) -> Cells:
        return self._cells[column]

    def block(self, columns: Sequence[int]) -> np.ndarray | None:
        if any(isinstance(self._cells[column], Words) for column in columns):
            return None
        is_run = list(columns) == list(range(columns[0], columns[-1] + 1))
        picked = slice(columns[0], columns[-1] + 1) if is_run else list(columns)
        values: np.ndarray = self._frame.iloc[:, picked].to_numpy(np.float64)
        values.setflags(write=True)  # it may be a view of the frame, which nobody else has
        return values

    def place(self, row: int, column: int) -> Place:
        try:
            line, cells = next(islice(self._rows(), row, None))
        except (StopIteration, csv.Error):
            return Place(f"{self.path}, row {row + 1}", self.names[column], "")
        cell = cells[column] if column < len(cells) else ""
        return Place(f"{self.path}, line {line}", self.names[column], cell, line)

    def _sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.sample if column < len(row) and row[column]]

    def _parse(self, as_text: Collection[int], spare: int = 0) -> pd.DataFrame:
        """`spare` columns let later rows end in more separators than the first, and cost time."""
        layout = self._layout
        # pandas reads a named file on several threads. It would count a title's lines otherwise.
        direct = self._source.is_plain and layout.skip <= 1 and layout.width > 1
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(
                    str(Path(self.path).resolve()) if direct else io.BytesIO(self._body()),
                    skiprows=layout.skip if direct else 0,
                    compression=None,
                    sep=r"\s+" if layout.separator == dialect.SPACES else layout.separator,
                    decimal=self.decimal if self.decimal != layout.separator else "!",
                    header=None,
                    names=range(self._longest_row() + spare),
                    dtype=dict.fromkeys(as_text, object) or None,  # with a dict, it is slower
                    skipinitialspace=self._source.may_have_quotes,  # numbers may follow blanks
                    keep_default_na=False,
                    na_values=[""],
                    **_EXACT_FLOATS,
                )
        except (pd.errors.ParserError, pd.errors.EmptyDataError, OverflowError) as error:
            if not spare:
                return self._parse(as_text, _SPARE_COLUMNS)
            self._refuse_long_row()
            if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                line = int(found[1]) + 1 + layout.skip * (not direct)
                raise InputError(f"{self.path}, line {line}: a quote is never closed.") from error
            raise InputError(f"{self.path} cannot be read as a table: {error}".strip()) from error

    def _longest_row(self) -> int:
        layout = self._layout
        first = self._source.head.split("\n", layout.skip)[-1].lstrip("\n").partition("\n")[0]
        marks = 0 if layout.separator == dialect.SPACES else first.count(layout.separator)
        return max(layout.width, marks + 1, *map(len, layout.sample))

    def _body(self) -> bytes:
        return self._source.text.split("\n", self._layout.skip)[-1].encode()

    def _take(self, frame: pd.DataFrame, used: Collection[int], text: Collection[int]) -> None:
        """Keep the used columns, without the rows that have nothing in any column."""
        if not isinstance(frame.index, pd.RangeIndex):  # pandas' answer to a long first row
            self._refuse_long_row(surely=True)
        for column in frame.columns[self._layout.width :]:
            if not _empty(frame[column]).all():
                self._refuse_long_row(surely=True)
        blank = np.ones(len(frame), bool)
        for column in range(self._layout.width):
            if blank.any():
                blank &= _empty(frame[column])
        # In a table of one column, that is how pandas writes a missing value.
        if self._layout.width == 1 and (gap := re.search(r'(?m)^""$', self._source.text)):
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

    def _rows(self) -> Iterator[dialect.Row]:
        rows = dialect.records(self._source.text, self._layout.separator)
        return dropwhile(lambda row: row[0] <= self._layout.skip, rows)

    def _refuse_long_row(self, surely: bool = False) -> None:
        width = self._layout.width
        try:
            line, cells = next(row for row in self._rows() if any(row[1][width:]))
        except (StopIteration, csv.Error):
            if surely:
                raise InputError(f"{self.path} has a row of more than {width} values.") from None
            return
        raise InputError(
            f"{self.path}, line {line}: {len(cells)} values in a table of {width} columns. "
            "Put quotes around a value that holds the separator, name another with --separator "
            f"(separator=), or pass over the line with {option('skip_lines', [line])}."
        )

    def _refuse_totals(self) -> None:
        last: Any = self._frame[0].iloc[-1]
        named = isinstance(last, str) and _TOTAL.fullmatch(last.strip())
        if named and self.rows > 2 and (self._frame[0] == last).sum() == 1:
            place = self.place(self.rows - 1, 0)
            raise InputError(
                f"{place.row} begins with {last!r}, like a row of totals. "
                f"Pass over it with {option('skip_lines', [place.line])}, or rename it."
            )

    def _refuse_swallowed_rows(self) -> None:
        """Two stray quotes make one value of all the rows between them."""
        separator, marks = self._layout.separator, self._layout.width - 1
        for column in range(self._layout.width) if self._source.may_have_quotes else ():
            cells = self._frame[column]
            for row, cell in enumerate(() if cells.dtype.kind in "biuf" else cells.tolist()):
                if not isinstance(cell, str) or "\n" not in cell or not marks:
                    continue
                first, *inner, last = (line.count(separator) for line in cell.split("\n"))
                if first + last == marks and all(count in (0, marks) for count in inner):
                    line = (self.place(row, column).line or 0) - len(inner) - 1
                    raise InputError(
                        f"{self.path}, line {line}: a quote opens here and closes {len(inner) + 1} "
                        "lines on, with what look like rows between. Remove or double the quotes."
                    )

    def _refuse_second_header(self) -> None:
        """Among numbers it is a stray word. In a table of text it would pass for data."""
        repeats = np.full(self.rows, self.named and len(self._cells) > 1)
        for column, cells in self._cells.items():
            if not isinstance(cells, Words) or self.names[column] not in cells.distinct:
                return
            repeats &= cells.codes == cells.distinct.index(self.names[column])
        if repeats.any():
            place = self.place(int(repeats.argmax()), 0)
            raise InputError(
                f"{place.row} repeats the header. "
                f"Pass over it with {option('skip_lines', [place.line])}."
            )

    def _refuse_ambiguous(self, words: dict[int, Words], marks: str) -> None:
        for column, cells in words.items():
            doubtful = [
                numerals.is_ambiguous(word) and any(mark in word for mark in marks)
                for word in cells.distinct
            ]
            if any(doubtful) and _are_numbers(cells.distinct):
                place = self.place(int(np.argmax(np.array(doubtful)[cells.codes])), column)
                raise InputError(
                    f"{place}: {place.cell!r} may have a decimal mark or a thousands mark, and no "
                    f"other number shows which. Name the decimal mark: {option('decimal', ',')} "
                    "or '.'."
                )


def _has_index(layout: dialect.Dialect) -> bool:
    """Whether the first column has no name, and numbers or names the rows as pandas and R do."""
    if layout.names is None or layout.names[0]:
        return False
    cells = [row[0] for row in layout.sample if row[0]]
    are_names = len(set(cells)) == len(cells) and not all(map(numerals.is_number, cells))
    return are_names or all(map(str.isdecimal, cells))


def _are_numbers(words: list[str]) -> bool:
    values = [word for word in words[:1000] if word.lower() not in numerals.NO_NUMBER]
    return 2 * sum(map(numerals.is_number, values)) >= len(values)


def _decimal_of(columns: list[list[str]]) -> str | None:
    return numerals.decimal_shown(w for words in columns if _are_numbers(words) for w in words)


def _needs_text(sample: list[str]) -> bool:
    """Whether pandas would surely fail on these cells, or lose the zeros that make them codes."""
    return any(re.match(r"[^-+.,\d]|0\d+$", word) for word in sample)


def _empty(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        return cells.isna().to_numpy()
    return (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()
