"""Weka's ARFF: a declaration of each column, then the rows, dense or sparse."""

import re

import numpy as np

from clnn.errors import InputError
from clnn.formats.limits import require_memory
from clnn.formats.request import Request
from clnn.formats.source import Source
from clnn.formats.table import Table

_START = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\b", re.IGNORECASE)
_DATA = re.compile(r"(?im)^[ \t]*@data\b")
_RELATION = re.compile(r"(?im)^[ \t]*@relation\b.*")
_QUOTED = r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute[ \t]+({_QUOTED}|[^\s{{]+)[ \t]*({{.*}}|\w*).*")
# Weka also ends a row at a comment, and takes tabs for commas.
_COMMENT_OR_TAB = re.compile(rf"({_QUOTED})|(?<!\S)%.*|(?<=[^\s,{{])(\t[ \t]*+)(?=[^\s,%}}])")
# liac-arff knows no dates, and cuts the fraction off what is declared as an integer.
_TYPES = {"date": "string", "integer": "numeric"}


def is_arff(head: str) -> bool:
    return _START.match(head) is not None


def read_arff(source: Source, request: Request) -> Table:
    from clnn.sklearn_private import arff

    path, text = source.path, source.text
    if not (data := _DATA.search(text)):
        raise InputError(f"{path} is not a whole ARFF file: it has no @data line.")
    header, names = _plain_header(text[: data.start()])
    rows = text[data.start() :]
    if "%" in rows or "\t" in rows:
        rows = _COMMENT_OR_TAB.sub(lambda found: found[1] or ("," if found[2] else ""), rows)
    lines = (header + rows).split("\n")
    numbered = list(enumerate(lines, 1))[header.count("\n") + 1 :]
    row_lines = [number for number, line in numbered if line.strip()[:1] not in ("", "%")]
    cells = len(row_lines) * len(names)
    require_memory(f"{path}, as {len(row_lines)} rows of {len(names)},", 48 * cells)
    try:
        parsed = arff.load(lines)
    except (arff.ArffException, ValueError, IndexError) as error:
        # Its own way of putting the line into the message fails on a value with a per cent sign.
        reason = getattr(error, "message", None) or str(error)
        reason = reason.replace("%d", str(getattr(error, "line", 0)))
        raise InputError(f"{path} is not sound ARFF. {reason[:300]}") from error
    kinds = [kind for _, kind in parsed["attributes"]]
    values = np.array(parsed["data"], object).reshape(len(row_lines), len(names)).T
    vectors = [
        column.astype(float) if kind in ("NUMERIC", "REAL") else np.where(column, column, "")
        for column, kind in zip(values, kinds, strict=True)
    ]
    table = Table(vectors, names, path, lambda row, _: row_lines[row])
    table.categorical = [at for at, kind in enumerate(kinds) if isinstance(kind, list)]
    return table


def _plain_header(header: str) -> tuple[str, list[str]]:
    """Return the same lines in the one form that liac-arff reads, and the columns' names."""
    names: list[str] = []

    def plain(declared: re.Match[str]) -> str:
        name, kind = declared.groups()
        names.append(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name)
        return f"@attribute c{len(names)} {_TYPES.get(kind.lower(), kind)}"

    return _RELATION.sub("@relation r", _ATTRIBUTE.sub(plain, header)), names
