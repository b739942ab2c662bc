"""A sheet of an Excel workbook. It is read as its CSV file would be, with a line for each row."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

from python_calamine import SheetVisibleEnum, load_workbook

from clnn.errors import InputError, warn
from clnn.formats.cells import Plain, as_word
from clnn.formats.delimited import TextTable
from clnn.formats.doubts import option
from clnn.formats.files import damage_reported, is_zip, members
from clnn.formats.limits import require_memory
from clnn.formats.numerals import decimal_of
from clnn.formats.request import Request
from clnn.formats.source import Source

_MARKS: dict[str, Any] = {"separator": "\x01", "quote": '"', "escape": "none"}
_PLACE = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,10})["']""")
_CELL_BYTES = 200  # in the library's grid, as an object and as text


def is_workbook(source: Source) -> bool:
    return is_zip(source.unpacked[:16]) and source.unpacked.find(b"xl/workbook.xml") >= 0


def read_workbook(source: Source, request: Request) -> TextTable:
    with damage_reported(source.path, "not a sound .xlsx file"):
        _require_room(source)
        rows = [list(map(as_word, row)) for row in _sheet(source, request.sheet)]
    # Numbers that were typed as text may have a decimal comma. The others are written to match.
    texts = ([w for w in column if type(w) is not Plain] for column in zip(*rows, strict=True))
    has_fractions = any(type(word) is Plain and "." in word for row in rows for word in row)
    decimal = request.decimal or decimal_of(texts) or ("." if has_fractions else None)

    def written(word: str) -> str:
        return word.replace(".", decimal or ".") if type(word) is Plain else word.replace("\n", " ")

    text = io.StringIO()
    csv.writer(text, delimiter=_MARKS["separator"]).writerows(map(written, row) for row in rows)
    as_text = replace(source, unpacked=text.getvalue().encode(), given_encoding="utf-8")
    return TextTable(as_text, replace(request, decimal=decimal, **_MARKS))


def _require_room(source: Source) -> None:
    """The library holds a sheet as a full grid, so two cells far apart could exhaust the memory."""
    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        for name in members(archive, source.path, growth=4):
            content, rows, letters = archive.read(name), 0, b""
            for place in _PLACE.finditer(content):
                rows, letters = max(rows, int(place[2])), max(letters, place[1].rjust(3, b"@"))
            width = sum((letter - ord("@")) * 26**n for n, letter in enumerate(reversed(letters)))
            cells = max(rows * width, content.count(b"<c"))
            require_memory(f"{source.path}, as a sheet of {cells} cells,", _CELL_BYTES * cells)


def _sheet(source: Source, wanted: str | None) -> list[list[Any]]:
    """Return the rows of the sheet that is `wanted`, or else of the first that is shown."""
    book = load_workbook(io.BytesIO(source.content))
    shown = [own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]
    names = [name for name in book.sheet_names if name in ([wanted] if wanted else shown)]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = (sheet for sheet in sheets if sheet.start)
    if not ((sheet := next(filled, None)) and sheet.start):
        raise InputError(f"{source.path} has no rows in {wanted or 'any'!r} of its sheets {shown}.")
    if other := next(filled, None):
        advice = f"For another sheet, give {option('sheet', other.name)}."
        warn(f"{source.path}: the sheet {sheet.name!r} is read. {advice}")
    return [[""] * sheet.width] * sheet.start[0] + sheet.to_python()
