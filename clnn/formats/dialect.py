"""Work out from its first lines how a table of text is laid out."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from clnn.errors import InputError
from clnn.formats.dataset import Request, Schema
from clnn.formats.files import FilePath
from clnn.formats.numerals import NO_NUMBER, is_number

SPACES = " "  # as a separator: any run of blanks

_SEPARATORS = ("\t", ";", ",", "|", SPACES)  # a tie goes to the earlier, which is rarer in values
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 2000

Row = tuple[int, list[str]]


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
    separator = max(samples, key=lambda s: _regularity(samples[s]), default="")
    if not (rows := samples.get(separator)):
        raise InputError(f"{path} has no rows that can be read as a table.")
    rows = _untitled(_uncommented(rows))
    (line, first), body = rows[0], [cells for _, cells in rows[1:]]
    header = request.header
    if header is None:
        header = _is_header(first, body, request.like, f"{path}, line {line}")
    if header:
        return Dialect(separator, _filled(first), first[: _filled(first)], line, body)
    start = line - 1 - sum(cell.count("\n") for cell in first)
    return Dialect(separator, _usual_width(rows), None, start, [first, *body])


def _sample(rows: Iterator[Row]) -> list[Row]:
    taken, cells = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        taken.append(row)
        cells += len(row[1])
        if cells > _SAMPLE_CELLS and len(taken) >= 8:
            break
    return taken


def _filled(cells: list[str]) -> int:
    """The number of cells, not counting empty ones at the end."""
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _usual_length(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, the latest among equals, and how many rows have it."""
    return Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0]


def _usual_width(rows: list[Row]) -> int:
    length, _ = _usual_length(rows)
    return max(_filled(cells) for _, cells in rows if len(cells) == length)


def _regularity(rows: list[Row]) -> tuple[bool, float]:
    """Whether most rows split into the same several cells, and the share that are numbers."""
    if not rows:
        return False, -1.0
    late = rows[len(rows) // 2 :] if len(rows) > 3 else rows
    length, count = _usual_length(late)
    cells = [cell for _, row in rows[len(rows) // 2 :] for cell in row if cell]
    return length > 1 and 2 * count >= len(late), sum(map(is_number, cells)) / len(cells)


def _uncommented(rows: list[Row]) -> list[Row]:
    """Drop leading ``#`` lines, but keep the last as the names if it has one for each column."""
    count = next((i for i, (_, cells) in enumerate(rows) if not _is_comment(cells[0])), 0)
    if not count:
        return rows
    line, (first, *others) = rows[count - 1]
    names = [first.lstrip("#").strip(), *others]
    if not names[0] and len(names) > len(rows[count][1]):  # "# a b", as NumPy writes
        del names[0]
    fits = any(names) and _filled(names) == _filled(rows[count][1])
    return [(line, names)] * (fits and any(map(is_number, rows[count][1]))) + rows[count:]


def _is_comment(cell: str) -> bool:
    """Neither a spreadsheet's error nor a colour is one."""
    return cell.startswith("#") and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|[0-9a-fA-F]{6})", cell)


def _untitled(rows: list[Row]) -> list[Row]:
    """Drop what stands above the names: narrower rows, and those that an empty line sets apart."""
    width = _usual_width(rows)
    for number, (line, cells) in enumerate(rows[:-1]):
        if _filled(cells) < width:
            continue
        if not _could_name(cells, rows[number + 1 :]):
            break
        following, next_cells = rows[number + 1]
        if following == line + 1 or not _could_name(next_cells, rows[number + 2 :], surely=True):
            return rows[number:]
    # Above data without names, only a single cell of text is surely a title.
    while len(rows) > 1 and _filled(rows[0][1]) == 1 < width and not is_number(rows[0][1][0]):
        rows = rows[1:]
    return rows


def _above_numbers(first: list[str], body: list[list[str]]) -> tuple[list[str], list[str]]:
    """The numbers and the words that a row has above the columns that are mostly numbers."""
    late = body[len(body) // 2 :] if len(body) > 4 else body
    above = []
    for place, cell in enumerate(first):
        below = [row[place] for row in late if place < len(row) and _is_value(row[place])]
        if _is_value(cell) and (below or not body) and 2 * sum(map(is_number, below)) >= len(below):
            above.append(cell)
    return [cell for cell in above if is_number(cell)], [c for c in above if not is_number(c)]


def _is_value(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER


def _could_name(cells: list[str], below: list[Row], surely: bool = False) -> bool:
    """`surely` asks for more than the one word that a stray value would give."""
    body = [row for _, row in below]
    numbers, words = _above_numbers(cells, body)
    if surely:
        return bool(body) and len(words) > 0 and not numbers and not _recurring(cells, body)
    return not numbers and (bool(words) or not _recurring(cells, body))


def _recurring(first: list[str], body: list[list[str]]) -> list[str]:
    """The row's cells that come again in their own column, as names would not."""
    return [c for at, c in enumerate(first) if c and any(row[at : at + 1] == [c] for row in body)]


def _is_header(first: list[str], body: list[list[str]], like: Schema | None, where: str) -> bool:
    if like is not None:
        names = {column.name.casefold() for column in like.columns if not is_number(column.name)}
        categories = {category for column in like.columns for category in column.categories}
        as_names = sum(cell.casefold() in names for cell in first)
        as_values = sum(cell in categories for cell in first)
        if as_names != as_values:
            return as_names > as_values
        if like.named and set(first) >= {column.name for column in like.columns}:
            return True
    numbers, words = _above_numbers(first, body)
    if not numbers and not words:  # the columns are text, so only what comes again can tell
        recurring = _recurring(first, body)
        if not recurring or 2 * len(recurring) >= _filled(first):
            return not recurring
        raise _undecided(where, f"has {recurring[0]!r} as later rows do, beside other text")
    # pandas names columns 0, 1, 2, ..., which a row of small whole numbers could be too.
    counting = len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
    fractions = any(is_number(cell) and not cell.isdecimal() for row in body for cell in row)
    named = any(cell and not is_number(cell) for cell in first)
    if not numbers or (counting and (named or fractions or len(numbers) > 5)):
        return True
    if body and (words or counting):
        reason = f"mixes numbers with the text {words[0]!r}" if words else "counts up from 0"
        raise _undecided(where, reason)
    return False


def _undecided(where: str, reason: str) -> InputError:
    return InputError(
        f"{where} {reason}, so it may be names or data. "
        "Say which with --header or --no-header (header=True or False)."
    )
