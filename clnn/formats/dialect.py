"""The marks with which a table of text separates, quotes and escapes its values."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from clnn.formats.request import Request
from clnn.formats.source import Source

Row = tuple[int, list[str]]  # the number of the line that it ends on, and its cells

SPACES = " "  # as a separator: any run of blanks
SEPARATORS = ["\t", ";", "|", ",", SPACES]

_SAMPLE_LINES, _SAMPLE_LENGTH = 60, 2**16


class Dialect(NamedTuple):
    separator: str
    quote: str | None
    escape: str | None

    def records(self, text: str, with_empty: bool = False) -> Iterator[Row]:
        """Yield each row that has a value, or `with_empty` each that has a cell."""
        lines: Iterator[str] = io.StringIO(text)
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() for line in lines)
        marks: Any = {"delimiter": self.separator, "quotechar": self.quote, "quoting": self.quoting}
        reader = csv.reader(lines, **marks, escapechar=self.escape, skipinitialspace=True)
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]) or (with_empty and cells[1:]):
                yield reader.line_num, stripped

    @property
    def quoting(self) -> Any:
        return csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE


def excel_hint(head: str) -> str | None:
    """Return the separator in a first line such as ``sep=;``."""
    hint = re.match(r"sep=([!#-\-/:-@\[-^`{-~\t.])\n", head)
    return hint[1] if hint else None


def find_dialect(source: Source, request: Request) -> Dialect:
    """Let CleverCSV find the marks that are not given.

    It sees the first lines, and the first with an escaped quote.
    """
    from clevercsv import Detector

    separator = request.separator or excel_hint(source.head)
    sample = "".join(islice(io.StringIO(source.head), _SAMPLE_LINES))[:_SAMPLE_LENGTH]
    if (text := source.utf8).find(b"\\") >= 0 and (at := text.find(b'\\"')) > len(sample):
        line = text[text.rfind(b"\n", 0, at) + 1 : text.find(b"\n", at) + 1 or None]
        sample += line[:_SAMPLE_LENGTH].decode(errors="replace")
    separators = [separator] if separator else SEPARATORS
    found = Detector().detect(sample, separators, method="consistency")
    marks = (found.delimiter, found.quotechar, found.escapechar) if found else ("", "", "")
    quote = request.quote or ("'" if marks[1] == "'" else '"')
    escape = request.escape or ("\\" if marks[2] == "\\" else "none")
    given = (None if mark == "none" else mark for mark in (quote, escape))
    return Dialect(separator or marks[0] or ",", *given)
