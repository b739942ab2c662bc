"""Tell a table's titles and names from its data, by its first rows."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from clnn.formats.dialect import Row
from clnn.formats.doubts import Doubt
from clnn.formats.numerals import NO_NUMBER, amount, is_number
from clnn.formats.request import Request

_TELLING_ROWS = 10  # in fewer, it says nothing that a value does not come again


def filled(cells: list[str]) -> int:
    """Count the cells, without the empty ones at the end."""
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _usual_length(rows: list[Row]) -> int:
    """Return the commonest number of cells, and the latest among equals."""
    return Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]


def usual_width(rows: list[Row]) -> int:
    length = _usual_length(rows)
    return max(filled(cells) for _, cells in rows if len(cells) == length)


def untitled(rows: list[Row], request: Request) -> list[Row]:
    """Drop what stands above the names: narrower rows, and those that an empty line sets apart."""
    rows = _uncommented(rows)
    width, length = usual_width(rows), _usual_length(rows)
    for number, (line, cells) in enumerate(rows[:-1]):
        if _known(cells, request)[1]:
            break
        if filled(cells) < width:
            continue
        body = [row for _, row in rows[number + 1 :]]
        if not _names(cells, body, surely=False):
            break
        is_apart = rows[number + 1][0] > line + 1
        if not (is_apart and _names(body[0], body[1:], surely=True)):
            return rows[number:]
    # Above data without names, a title is one cell of text that could not begin a row of it.
    while len(rows) > 1 and filled(first := rows[0][1]) == 1 < width and not is_number(first[0]):
        is_short = len(first) < length or rows[1][0] > rows[0][0] + 1
        if _known(first, request)[1] or not (is_short or is_number(rows[-1][1][0])):
            break
        rows = rows[1:]
    return rows


def is_header(first: list[str], body: list[list[str]], request: Request, where: str) -> bool:
    as_names, as_values = _known(first, request)
    if as_names != as_values:
        return as_names > as_values
    like = request.like
    if like and like.named and set(first) >= {column.name for column in like.columns}:
        return True
    numbers, words = _above_numbers(first, body)
    above_text = {cell for cell in first if _is_value(cell) and not is_number(cell)} - set(words)
    texts = [cell for cell in first if cell in above_text]
    recurring = [cell for cell in _recurring(first, body) if cell in above_text]
    if not numbers and not words:  # the columns are text, so only what comes again can tell
        if like and like.columns:
            return False
        if recurring and (2 * len(recurring) >= len(texts) or first in body):
            return False
        pairs = zip(first[1:], body[-1][1:] if body else (), strict=False)
        if any(not above and is_number(below) for above, below in pairs):
            raise _undecided(where, "has nothing above the columns of numbers")
        if recurring or first in body:
            raise _undecided(where, f"has {(recurring or first)[0]!r} as later rows do", False)
        return True
    if recurring and len(recurring) == len(texts):
        return False
    # pandas names columns 0, 1, 2, ..., which a row of small whole numbers could be too.
    counting = len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
    fractions = any(is_number(cell) and not cell.isdecimal() for row in body for cell in row)
    if not numbers or (counting and (words or texts or fractions or len(numbers) > 5)):
        return True
    is_series = _is_lone_series(first, body)
    if is_series and len(numbers) > 2 and _are_years(_values(numbers)):
        return True
    if body and (words or counting):
        reason = f"mixes numbers with the text {words[0]!r}" if words else "counts up from 0"
        raise _undecided(where, reason)
    if is_series or _stands_out(first, numbers, body):
        raise _undecided(where, "has numbers, but is unlike the rows below")
    return False


def _known(cells: list[str], request: Request) -> tuple[int, int]:
    """Count the cells that are an earlier file's names, and those that are its categories."""
    columns = request.like.columns if request.like else ()
    names = {column.name.casefold() for column in columns if not is_number(column.name)}
    values = {word.casefold() for column in columns for word in column.words if word}
    folded = [cell.casefold() for cell in cells]
    return sum(c in names for c in folded), sum(c in values - names for c in folded)


def _uncommented(rows: list[Row]) -> list[Row]:
    """Drop leading ``#`` lines, but keep the last as the names if it has one for each column."""
    width = usual_width(rows)
    count = next((i for i, (_, cells) in enumerate(rows) if not _is_comment(cells, width)), 0)
    if not count:
        return rows
    line, (first, *others) = rows[count - 1]
    names = [first.lstrip("#").strip(), *others]
    if not names[0] and len(names) > len(rows[count][1]):  # "# a b", as NumPy writes
        del names[0]
    fits = any(names) and filled(names) == filled(rows[count][1])
    return [(line, names)] * (fits and any(map(is_number, rows[count][1]))) + rows[count:]


def _is_comment(cells: list[str], width: int) -> bool:
    """Tell a comment from a row that begins with a tag, a colour or a spreadsheet's error."""
    is_tag = re.fullmatch(r"#\S+", cells[0]) and filled(cells) == width
    is_value = re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|[0-9a-fA-F]{6})", cells[0])
    return cells[0].startswith("#") and not (is_value or (is_tag and any(map(is_number, cells))))


def _above_numbers(first: list[str], body: list[list[str]]) -> tuple[list[str], list[str]]:
    """Return the numbers and the words that a row has above the columns that are mostly numbers."""
    late = body[len(body) // 2 :] if len(body) > 4 else body
    above = []
    for place, cell in enumerate(first):
        below = [row[place] for row in late if place < len(row) and _is_value(row[place])]
        if _is_value(cell) and (below or not body) and 2 * sum(map(is_number, below)) >= len(below):
            above.append(cell)
    return [cell for cell in above if is_number(cell)], [c for c in above if not is_number(c)]


def _is_value(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER


def _names(cells: list[str], body: list[list[str]], surely: bool) -> bool:
    """Tell whether the row could name the columns, or whether it `surely` does."""
    numbers, words = _above_numbers(cells, body)
    tells = not surely or len(body) >= (1 if words else _TELLING_ROWS)
    return tells and not numbers and (bool(words and not surely) or not _recurring(cells, body))


def _recurring(first: list[str], body: list[list[str]]) -> list[str]:
    """Find the row's cells that recur in their column, as names do only in a repeated header."""
    others = [row for row in body if row != first]
    return [c for at, c in enumerate(first) if c and any(row[at : at + 1] == [c] for row in others)]


def _stands_out(first: list[str], numbers: list[str], body: list[list[str]]) -> bool:
    """Tell whether two signs set it apart: rising numbers, the only whole ones, a lone word."""
    if len(body) < _TELLING_ROWS:
        return False
    rising = len(numbers) > 1 and all(a < b for a, b in pairwise(_values(numbers)))
    whole = (all(c.isdecimal() for c in row if is_number(c)) for row in (first, *body))
    alone_whole = next(whole) and not any(whole)
    lone_word = False
    for place, cell in enumerate(first):
        below = {row[place] for row in body if place < len(row)}
        is_word = _is_value(cell) and not is_number(cell)
        lone_word |= is_word and cell not in below and 4 * len(below) <= len(body)
    return (lone_word and (rising or alone_whole)) or (rising and alone_whole and len(numbers) > 2)


def _is_lone_series(first: list[str], body: list[list[str]]) -> bool:
    """Tell whether it alone has a run of years, or even steps outside every column's range."""
    places = [at for at, cell in enumerate(first) if is_number(cell)]
    if len(places) < 2 or not (rows := [row for row in body if len(row) > places[-1]]):
        return False
    top, *below = (_values([row[at] for at in places]) for row in (first, *rows))
    if _are_years(top):
        return not any(map(_are_years, below))
    with np.errstate(invalid="ignore", over="ignore"):
        outside = ((top > np.fmax.reduce(below)) | (top < np.fmin.reduce(below))).all()
        is_lone = _are_even(top) and 2 * sum(map(_are_even, below)) < len(below)
    return bool(is_lone and outside and len(below) >= _TELLING_ROWS)


def _values(cells: list[str]) -> np.ndarray:
    return np.array([(amount(cell, ".") or [np.nan])[0] for cell in cells])


def _are_years(numbers: np.ndarray) -> bool:
    if not ((numbers >= 1800) & (numbers <= 2100)).all() or (numbers % 1).any():
        return False
    distinct = np.unique(numbers)
    if 2 <= len(distinct) <= len(numbers) / 2:  # several measures for each year
        numbers = distinct
    steps = np.diff(numbers) * np.sign(numbers[1] - numbers[0])
    return bool(((steps > 0) & (steps <= 10)).all())


def _are_even(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return len(steps) > 1 and bool(steps[0]) and np.allclose(steps, steps[0])


def _undecided(where: str, reason: str, header: bool = True) -> Doubt:
    advice = "Say which with --header or --no-header (header=True or False)."
    return Doubt(f"{where} {reason}, so it may be names or data. {advice}", header=header)
