"""Work out from its first lines how a table of text is laid out."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from clnn.errors import InputError
from clnn.formats.dataset import Request, numbered
from clnn.formats.files import FilePath
from clnn.formats.heading import Row, filled, is_header, untitled, usual_length, usual_width
from clnn.formats.numerals import is_number

SPACES = " "  # as a separator: any run of blanks

_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # a tie goes to the earlier, which is rarer in values
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 2000


@dataclass(frozen=True)
class Dialect:
    """`names` is the header, if there is one. The data begins after `skip` lines, with `sample`."""

    separator: str
    width: int
    names: list[str] | None
    skip: int
    sample: list[list[str]]


def records(text: str, separator: str) -> Iterator[Row]:
    """Each row that is not blank, with the number of the line it ends on."""
    lines: Iterator[str] = io.StringIO(text)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def sniff(head: str, path: FilePath, request: Request) -> Dialect:
    hint = re.match(r"sep=([^\w\s\"]|\t)\n", head, re.ASCII)  # Excel reads it; some programs write
    given = request.separator or (hint[1] if hint and hint[1].isascii() else None)
    samples = {}
    for separator in [given] if given else [s for s in _SEPARATORS if s in head] or [","]:
        try:
            samples[separator] = _sample(islice(records(head, separator), bool(hint), None))
        except csv.Error:
            continue
    separator = _likeliest(samples)
    if not (rows := samples.get(separator)):
        raise InputError(f"{path} has no rows that can be read as a table.")
    rows = untitled(rows, request.like)
    (line, first), body = rows[0], [cells for _, cells in rows[1:]]
    header = request.header
    if header is not False and _has_row_names(first, body, head.split("\n", line)[-1]):
        return Dialect(separator, len(first) + 1, ["", *first], line, body)
    if header is None:
        header = is_header(first, body, request.like, f"{path}, line {line}")
    if header:
        # Past the last name, only a column that every row fills is one.
        width = max(filled(first), min(len(first), min(map(filled, body), default=0)))
        return Dialect(separator, width, first[:width], line, body)
    start = line - 1 - sum(cell.count("\n") for cell in first)
    return Dialect(separator, usual_width(rows), None, start, [first, *body])


def _sample(rows: Iterator[Row]) -> list[Row]:
    taken, cells = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        taken.append(row)
        cells += len(row[1])
        if cells > _SAMPLE_CELLS and len(taken) >= 8:
            break
    return taken


def _likeliest(samples: dict[str, list[Row]]) -> str:
    """The separator that splits most rows alike. Blanks are one only where no mark could be."""
    regular = [separator for separator, rows in samples.items() if _is_regular(rows)]
    if regular == [",", SPACES]:  # or the commas are all in numbers
        cells = [cell for _, row in _later(samples[SPACES]) for cell in row if "," in cell]
        if all(is_number(cell) and not cell.endswith(",") for cell in cells):
            return SPACES
    marks = [separator for separator in regular if separator != SPACES]
    candidates = marks or regular or [s for s in samples if s != SPACES and samples[s]] or samples
    return max(candidates, key=lambda separator: _evenness(samples[separator]), default="")


def _later(rows: list[Row]) -> list[Row]:
    """Those that are past any title."""
    return rows[len(rows) // 2 :] if len(rows) > 3 else rows


def _is_regular(rows: list[Row]) -> bool:
    if not rows:
        return False
    length, count = usual_length(_later(rows))
    return length > 1 and 2 * count >= len(_later(rows))


def _evenness(rows: list[Row]) -> float:
    if not rows:
        return 0.0
    length, width = usual_length(rows)[0], usual_width(rows)
    return sum(len(cells) == length or filled(cells) == width for _, cells in rows) / len(rows)


def _has_row_names(first: list[str], body: list[list[str]], below: str) -> bool:
    """R's write.table begins each row with its name, in quotes or counting, and has none above."""
    if not body or any(len(row) != len(first) + 1 or not row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    counting = len(body) > 2 and names == numbered(len(body))
    quoted = below.startswith('"') and len(set(names)) == len(names)
    return len(first) > 1 and not any(map(is_number, first)) and (counting or quoted)
