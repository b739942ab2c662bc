"""A line for each entry: its row and its column, from 1, and its value. No shape is stored."""

import io
import re
from typing import IO, Any

import numpy as np

from clnn.errors import InputError
from clnn.formats import matrix_market
from clnn.formats.entries import Lines

# Two numbers in three cells between tabs would pass for an entry without a value.
_THREE_CELLS = rb"(?m)^ *(?:\t *\d+ *\t *[-+.\d]\S*|\d+ *\t *\t *[-+.\d]\S*|\d+ *\t *\d+ *\t) *$"
_EMPTY_CELL = rb"(?m)^(?:[^%#\n]*,)?[ \t]*,|^[^%#\n]*,[ \t]*$"
_QUOTED = re.compile(rb'"([^"\s,;]+)"')


def unquoted(lines: Lines) -> Lines:
    if b'"' not in lines.content:
        return lines
    return Lines(lines.path, _QUOTED.sub(rb"\1", lines.content), lines.first)


def read(lines: Lines, shape: tuple[int, int] | None, at_top: bool = True) -> Any:
    """Tabs, blanks, commas or semicolons separate. Without values, each entry is 1."""
    lines = unquoted(lines)
    number, words = next(lines.numbered(), (0, []))
    cells = re.split("[ ;,]", " ".join(words))
    if words and at_top and not any(cell.lstrip("+-.'")[:1].isdigit() for cell in cells):  # names
        lines = lines.after(number)
        _, words = next(lines.numbered(), (0, []))
    if words and (mark := next((m.encode() for m in ";," if m in words[0]), None)):
        _refuse_empty_cells(lines, _EMPTY_CELL.replace(b",", mark))
        lines = Lines(lines.path, lines.content.replace(mark, b" "), lines.first)
        _, words = next(lines.numbered(), (0, []))
    if len(words) == 2:
        _refuse_empty_cells(lines, _THREE_CELLS)
    if not words and shape is None:
        raise InputError(f"{lines.path} has no entries, so its shape must be given.")
    fields: dict[str, Any] = {"row": np.int64, "column": np.int64}
    has_values = len(words) != 2
    records = lines.parse(fields | ({"value": np.float64} if has_values else {}))
    values = records["value"] if has_values else np.ones(len(records))
    return lines.matrix(
        records, values, shape or (int(records["row"].max()), int(records["column"].max()))
    )


def _refuse_empty_cells(lines: Lines, empty: bytes) -> None:
    """Refuse empty cells, since the next cell would take an empty one's place."""
    if found := re.search(empty, lines.content):
        number = lines.first + lines.content.count(b"\n", 0, found.start())
        raise InputError(f"{lines.path}, line {number}: a field is empty.")


def write(stream: IO[bytes], matrix: Any) -> None:
    """Write the lines by SciPy's Matrix Market writer, which is quick and loses no digit."""
    if matrix.dtype.kind == "c":
        raise InputError("A triplet file cannot hold complex values. Write .mtx or .npz.")
    if not matrix.nnz:
        return
    text, alike = io.BytesIO(), bool((matrix.data == matrix.data[0]).all())
    matrix_market.write(text, matrix, "pattern" if alike else None)
    lines = Lines("", text.getvalue())
    body = lines.after(next(lines.numbered())[0]).content.replace(b" ", b"\t")
    if alike:
        value = str(matrix.data[0] + 0).removesuffix(".0")
        body = body.replace(b"\n", f"\t{value}\n".encode())
    stream.write(body)
