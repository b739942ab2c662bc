"""Where a table of text has its names and its data, and how wide it is."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from clnn.errors import InputError, warn
from clnn.formats.dialect import SEPARATORS, Dialect, Row, excel_hint, find_dialect
from clnn.formats.heading import filled, is_header, untitled, usual_width
from clnn.formats.limits import MOST_COLUMNS
from clnn.formats.numerals import is_number
from clnn.formats.request import Request
from clnn.formats.source import Source

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 2000


@dataclass(frozen=True)
class Layout:
    """`names` is the header, if there is one. The data begins after `skip` lines, with `sample`."""

    dialect: Dialect
    width: int
    names: list[str] | None
    skip: int
    sample: list[list[str]]

    @property
    def has_index(self) -> bool:
        """Whether the first column has no name, and numbers or names the rows, as pandas' does."""
        if self.names is None or self.names[0]:
            return False
        cells = [row[0] for row in self.sample if row[0]]
        are_names = len(set(cells)) == len(cells) and not all(map(is_number, cells))
        return are_names or all(map(str.isdecimal, cells))


def find_layout(source: Source, request: Request) -> Layout:
    _refuse_endless_lines(source, request.separator or excel_hint(source.head))
    dialect, head = find_dialect(source, request), source.head
    try:
        rows = _sample(islice(dialect.records(head), bool(excel_hint(head)), None))
    except csv.Error as error:
        raise InputError(
            f"{source.path} cannot be read as a table: {error}. If a quote is never closed, "
            "remove it, or give --quote none (quote='none')."
        ) from error
    if not rows:
        raise InputError(f"{source.path} has no rows that can be read as a table.")
    rows = untitled(rows, request)
    (line, first), body = rows[0], [cells for _, cells in rows[1:]]
    header = request.header
    if header is not False and _has_row_names(first, body, head.split("\n", line)[-1]):
        is_count = [row[0] for row in body] == [str(n + 1) for n in range(len(body))]
        if not (is_count or head.split("\n", line)[-1].startswith('"')):
            warn(
                f"{source.path}, line {line} has one name fewer than the rows have values, so the "
                f"first column ({body[0][0][:40]!r}, ...) is left out as R's row names. If it is "
                "data, add its name; if a value holds the separator, put quotes around it."
            )
        return Layout(dialect, len(first) + 1, ["", *first], line, body)
    if header is None:
        header = is_header(first, body, request, f"{source.path}, line {line}")
    if header:
        # Past the last name, only a column that every row fills is one.
        width = max(filled(first), min(len(first), min(map(filled, body), default=0)))
        return Layout(dialect, width, first[:width], line, body)
    start = line - 1 - sum(cell.count("\n") for cell in first)
    above = head.split("\n", start)[:start]
    if all(dialect.separator in own and not own.strip(dialect.separator) for own in above):
        start = 0  # they are empty rows, which a later file keeps
    return Layout(dialect, usual_width(rows), None, start, [first, *body])


def _refuse_endless_lines(source: Source, separator: str | None) -> None:
    """Before any parser sees them: each takes far more memory for a cell than the file does."""
    text, start = source.utf8, 0
    marks = [mark.encode().strip(b" ") or None for mark in separator or SEPARATORS]
    while start + MOST_COLUMNS <= len(text):
        if (end := text.rfind(b"\n", start, start + MOST_COLUMNS)) < 0:
            end = text.find(b"\n", start) % (len(text) + 1)
            if any(len(text[start:end].split(mark, MOST_COLUMNS)) > MOST_COLUMNS for mark in marks):
                line = text[:start].count(b"\n") + 1
                limit = f"the limit is {MOST_COLUMNS} columns"
                raise InputError(f"{source.path}, line {line} has too many separators: {limit}.")
        start = end + 1


def _sample(rows: Iterator[Row]) -> list[Row]:
    taken, cells = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        taken.append(row)
        cells += len(row[1])
        if cells > _SAMPLE_CELLS and len(taken) >= 8:
            break
    return taken


def _has_row_names(first: list[str], body: list[list[str]], below: str) -> bool:
    """Tell whether each row begins with a name that has no header, as R's write.table writes."""
    if not body or any(len(row) != len(first) + 1 or not row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    if len(first) < 2 or any(map(is_number, first)) or len(set(names)) < len(names):
        return False
    if all(name.isdecimal() and len(name) < 20 for name in names):  # a few may differ by chance
        are_names = len(body) >= 50 or all(a < b for a, b in pairwise(map(int, names)))
    else:
        are_names = not all(map(is_number, names))
    return below.startswith('"') or (len(body) > 2 and are_names)
