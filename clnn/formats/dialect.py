"""Work out from its first lines how a table of text is laid out."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from clnn.errors import InputError
from clnn.formats.files import FilePath

SPACES = " "  # as a separator: any run of blanks

_SEPARATORS = ("\t", ";", ",", "|", SPACES)  # a tie goes to the earlier, which is rarer in values
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass(frozen=True)
class Dialect:
    """`names` is the header, if there is one. The data begins after `skip` lines."""

    separator: str
    decimal: str
    width: int
    names: list[str] | None
    skip: int


def records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of the line it ends on."""
    lines: Iterator[str] = io.StringIO(text)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def sniff(text: str, path: FilePath, header: bool | None, known: set[str]) -> Dialect:
    """`header` settles whether the first row has names; so does finding a `known` name in it."""
    head = text[: text.find("\n", 2**20) + 1 or None]
    hint = re.match(r"sep=([^\w\s\"]|\t)\n", head)  # which Excel reads and some programs write
    samples = {}
    for separator in [hint[1]] if hint else _SEPARATORS:
        try:
            samples[separator] = list(islice(records(head, separator), bool(hint), _SAMPLE_ROWS))
        except csv.Error:
            continue
    separator = max(samples, key=lambda s: _regularity(samples[s]), default="")
    if not (rows := samples.get(separator)):
        raise InputError(f"{path} has no rows that can be read as a table.")
    rows = _uncommented(rows)
    width = max(_filled(cells) for _, cells in rows)
    # Above the table there may be titles: one cell of text where the table has more.
    while len(rows) > 1 and _is_title(rows[0][1], width):
        del rows[0]
    (line, first), body = rows[0], [cells for _, cells in rows[1:]]
    if header is None:
        header = _is_header(first, body, known, f"{path}, line {line}")
    width = _filled(first) if header else Counter(_filled(c) for _, c in rows).most_common(1)[0][0]
    cells = [cell for row in (body if header else [first, *body]) for cell in row]
    commas = [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    # If every one could be a thousands mark, they are left to be refused rather than guessed at.
    decimal = "." if all(map(_MAYBE_THOUSANDS.fullmatch, commas)) else ","
    return Dialect(
        separator, decimal, width, first[:width] if header else None, line - (not header)
    )


def _filled(cells: list[str]) -> int:
    """The number of cells, not counting empty ones at the end."""
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _regularity(rows: list[tuple[int, list[str]]]) -> tuple[bool, float]:
    """Whether most rows split into the same several cells, and the share that are numbers."""
    if not rows:
        return False, -1.0
    width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
    cells = [cell for _, row in rows[len(rows) // 2 :] for cell in row if cell]
    return width > 1 and 2 * count >= len(rows), sum(map(_is_number, cells)) / len(cells)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _uncommented(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Drop leading ``#`` lines, but keep the last as the names if it has one for each column."""
    count = next((i for i, (_, cells) in enumerate(rows) if not cells[0].startswith("#")), 0)
    if not count:
        return rows
    line, (first, *others) = rows[count - 1]
    names = [first.lstrip("#").strip(), *others]
    if not names[0] and len(names) > len(rows[count][1]):  # "# a b", as NumPy writes
        del names[0]
    fits = any(names) and _filled(names) == _filled(rows[count][1])
    return [(line, names)] * (fits and not all(map(_is_word, rows[count][1]))) + rows[count:]


def _is_word(cell: str) -> bool:
    return not _is_number(cell)


def _is_title(cells: list[str], width: int) -> bool:
    return _filled(cells) == 1 < width and _is_word(cells[0])


def _is_header(first: list[str], body: list[list[str]], known: set[str], where: str) -> bool:
    if any(cell.lower() in known and not _is_number(cell) for cell in first):
        return True
    # What the first row has above the columns that are mostly numbers.
    above = [
        cell
        for place, cell in enumerate(first)
        if cell
        and 2 * sum(place < len(row) and _is_number(row[place]) for row in body) >= len(body)
    ]
    numbers = [cell for cell in above if _is_number(cell)]
    words = [cell for cell in above if not _is_number(cell) and not is_missing(cell)]
    # pandas names columns 0, 1, 2, ..., which a row of small whole numbers could be too.
    counting = len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
    fractions = any(_is_number(cell) and not cell.isdecimal() for row in body for cell in row)
    named = any(cell and not _is_number(cell) for cell in first)
    if not numbers or (counting and (named or fractions or len(numbers) > 5)):
        return True
    if body and (words or counting):
        reason = f"mixes numbers with the text {words[0]!r}" if words else "counts up from 0"
        raise InputError(
            f"{where} {reason}, so it may be names or data. "
            "Say which with --header or --no-header (header=True or False)."
        )
    return False
