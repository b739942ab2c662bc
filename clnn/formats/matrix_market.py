"""Matrix Market files, in every form."""

import re
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from clnn.errors import InputError
from clnn.formats.entries import Lines, require_shape

_FIELDS: dict[str, dict[str, Any]] = {
    "real": {"value": np.float64},
    "double": {"value": np.float64},
    "integer": {"value": np.int64},
    "unsigned-integer": {"value": np.uint64},
    "complex": {"real part": np.float64, "imaginary part": np.float64},
    "pattern": {},
}
# What an entry is across the diagonal.
_MIRRORS: dict[str, Any] = {
    "general": None,
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}
# Comments may stand above it.
_BANNER = re.compile(rb"(?i)(?:[ \t]*(?:[%#].*)?\n)*?[ \t%]*(matrixmarket.*)")


def recognises(content: bytes) -> bool:
    return _BANNER.match(content) is not None


def read(lines: Lines) -> Any:
    layout, field, symmetry = _banner(lines)
    number, words = next(lines.numbered(), (0, []))
    wanted = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    if len(words) != len(wanted) or not all(w.isdecimal() and len(w) < 30 for w in words):
        where = f"line {number}" if number else "after the banner"
        raise InputError(f"{lines.path}, {where}: expected the counts of {', '.join(wanted)}.")
    rows, columns, *promised = map(int, words)
    require_shape(lines.path, (rows, columns))
    if symmetry != "general" and rows != columns:
        raise InputError(f"{lines.path} is {rows} × {columns}, so it cannot be {symmetry}.")

    body, skips = lines.after(number), int(symmetry == "skew-symmetric")
    places = {"row": np.int64, "column": np.int64} if promised else {}
    records = body.parse(places | _FIELDS[field])
    triangle = (rows - skips) * (rows - skips + 1) // 2
    count = promised[0] if promised else rows * columns if symmetry == "general" else triangle
    if len(records) != count:
        raise InputError(f"{lines.path} promises {count} entries, and has {len(records)}.")
    values = _values(records, field)
    if promised:
        matrix = body.matrix(records, values, (rows, columns))
    elif symmetry == "general":
        matrix = scipy.sparse.coo_array(values.reshape(columns, rows).T)
    else:
        matrix = scipy.sparse.coo_array((values, np.triu_indices(rows, skips)[::-1]), (rows, rows))
        matrix.eliminate_zeros()
    return matrix if symmetry == "general" else _mirrored(body, matrix, symmetry)


def _banner(lines: Lines) -> tuple[str, str, str]:
    found = _BANNER.match(lines.content)
    words = (found[1][:500] if found else b"").decode(errors="replace").lower().split()[1:]
    choices = ["matrix"], ["coordinate", "array"], list(_FIELDS), list(_MIRRORS)
    for word, known in zip([*words, "", "", "", ""], choices, strict=False):
        if word not in known:
            raise InputError(f"{lines.path}: the banner needs {' or '.join(known)}, not {word!r}.")
    if words[1:3] == ["array", "pattern"]:
        raise InputError(f"{lines.path}: an array cannot be a pattern.")
    return words[1], words[2], words[3]


def _values(records: np.ndarray, field: str) -> np.ndarray:
    if field == "complex":
        parts = np.stack([records[name] for name in _FIELDS[field]], axis=1)
        return parts.view(np.complex128).ravel()
    return np.ones(len(records)) if field == "pattern" else records["value"]


def _mirrored(body: Lines, half: Any, symmetry: str) -> Any:
    rows, columns, side = half.row, half.col, np.int64(half.shape[0])
    above, off = rows < columns, rows != columns
    if above.any():
        twice = above & np.isin(rows * side + columns, columns * side + rows)
        if twice.any():
            complaint = f"a {symmetry} file lists one triangle, and this entry is in both"
            raise body.error(int(twice.argmax()), complaint)
    values = np.append(half.data, _MIRRORS[symmetry](half.data[off]))
    places = np.append(rows, columns[off]), np.append(columns, rows[off])
    return scipy.sparse.coo_array((values, places), shape=half.shape)


def write(stream: IO[bytes], matrix: Any, field: str | None = None) -> None:
    matrix = matrix.astype(np.int32) if matrix.dtype == bool else matrix
    scipy.io.mmwrite(stream, matrix, field=field, symmetry="general")
