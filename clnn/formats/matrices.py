"""Read and write a sparse matrix in any of the formats."""

import io
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse
from xopen import xopen

from clnn.errors import InputError, format_bytes
from clnn.formats import matrix_market, npy, triplets
from clnn.formats.entries import MOST, Lines, require_shape
from clnn.formats.files import (
    File,
    FilePath,
    damage_reported,
    is_zip,
    name_of,
    read_bytes,
    replacing,
    unpacked_blocks,
    unzipped,
)
from clnn.formats.limits import UNBACKED_ROWS, require_memory
from clnn.formats.text import decode, guess_encoding
from clnn.public import public

_PART_BYTES = 2**25
_WRITERS: dict[str, Callable[[IO[bytes], Any], None]] = {
    ".mtx": matrix_market.write,
    ".npz": scipy.sparse.save_npz,
    ".tsv": triplets.write,
}
_PACKERS = (".gz", ".bz2", ".xz", ".zst")


@public
def read_matrix(path: File, shape: tuple[int, int] | None = None) -> Any:
    """Read Matrix Market, SciPy's .npz or triplets that count from 1, compressed or not.

    Parameters
    ----------
    path : str, path or open file
        Its contents tell the format.
    shape : (int, int), default=None
        The rows and columns. Triplets have none of their own, and by default end at their highest
        indices. Any other file must have this shape.

    Returns
    -------
    scipy.sparse.csr_array
        Duplicate entries are added.

    Examples
    --------
    >>> import clnn, io
    >>> clnn.read_matrix(io.StringIO("1 1 0.5\\n2 3 4\\n")).toarray()
    array([[0.5, 0. , 0. ],
           [0. , 0. , 4. ]])
    """
    if shape is not None:
        sides = list(shape) if np.iterable(shape) else []
        if len(sides) != 2 or not all(isinstance(n, Integral) and int(n) >= 0 for n in sides):
            raise InputError(f"shape must be (rows, columns); got {shape!r}.")
        shape = int(sides[0]), int(sides[1])
    matrix, path = read_entries(path, shape), name_of(path)
    if shape not in (None, matrix.shape):
        raise InputError(f"{path} has shape {matrix.shape}, not {shape}.")
    if shape is None:
        advice = " If it is meant, state the shape with --shape (shape=)."
        require_backed(path, matrix.shape[0], matrix.nnz, advice)
    require_memory(f"The {matrix.shape[0]} rows of {path}", 4 * matrix.shape[0])
    matrix = scipy.sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix


def read_entries(file: File, triplet_shape: tuple[int, int] | None = None) -> Any:
    """Return the matrix in whichever SciPy format is at hand, with its indices checked."""
    return _parse(read_bytes(file), name_of(file), triplet_shape)


def _parse(content: bytes, path: FilePath, triplet_shape: tuple[int, int] | None) -> Any:
    if is_zip(content):
        return matrix_from_npz(content, path)
    lines = text_lines(content, path)
    if matrix_market.recognises(lines.content):
        return matrix_market.read(lines)
    if ".mtx" in Path(path).name.lower():  # its line of counts would pass for an entry
        raise InputError(f"{path} does not begin with a %%MatrixMarket banner.")
    return triplets.read(lines, triplet_shape)


def read_rows(path: FilePath, columns: int, dtype: np.dtype) -> Any:
    """Read a CSR matrix of `dtype`. Triplets have `columns` columns and end at their highest row.

    Large files of them are read in parts, so that memory holds at most twice the result.
    """
    parts = []
    for part in _parts(path, (MOST, columns)):
        order = np.argsort(part.row, kind="stable")
        rows, counts = np.unique(part.row, return_counts=True)
        parts.append((rows, counts, part.col[order], _real(part.data[order], dtype, path)))
    height, width = part.shape
    if height == MOST:
        height = 1 + max(int(rows.max(initial=-1)) for rows, *_ in parts)
    require_backed(path, height, sum(len(values) for *_, values in parts))
    pointers = np.zeros(height + 1, np.int64)
    for rows, counts, *_ in parts:
        pointers[1:][rows] += counts
    ends = pointers.cumsum(out=pointers)[1:].copy()
    values, indices = np.empty(pointers[-1], dtype), np.empty(pointers[-1], np.int32)
    while parts:  # from the last, each in front of those that are placed
        rows, counts, own_indices, own_values = parts.pop()
        places = np.repeat(ends[rows] - counts.cumsum(), counts) + np.arange(len(own_values))
        values[places], indices[places] = own_values, own_indices
        ends[rows] -= counts
    narrow = pointers.astype(np.int32) if pointers[-1] <= MOST else pointers
    return scipy.sparse.csr_array((values, indices, narrow), (height, width))


def _parts(path: FilePath, triplet_shape: tuple[int, int]) -> Iterator[Any]:
    """COO matrices that add up to the file's. Only plain triplets give more than one."""
    with open(path, "rb") as stream:
        stream.raw.name = ""  # type: ignore[attr-defined]
        blocks = unpacked_blocks(stream, path, _PART_BYTES)
        content, line = next(blocks, b""), 1
        if not (content.isascii() and content[:1].isdigit()):
            content = unzipped(b"".join([content, *blocks]), path)
        yield scipy.sparse.coo_array(_parse(content, path, triplet_shape))
        for block in blocks:
            line, content = line + content.count(b"\n"), block
            lines = Lines(path, text_lines(content, path).content, line)
            yield triplets.read(lines, triplet_shape, at_top=False)


def _real(values: np.ndarray, dtype: np.dtype, path: FilePath) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError(f"{path} has complex values, and real ones are needed.")
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def text_lines(content: bytes, path: FilePath) -> Lines:
    if not content.isascii() or b"\r" in content or b"\0" in content:
        with warnings.catch_warnings(action="ignore"):  # the letters are in comments, if anywhere
            encoding = guess_encoding(content, path)
        content = decode(content, path, encoding, "Matrix Market, .npz and triplets").encode()
    return Lines(path, content)


def matrix_from_npz(content: bytes, path: FilePath) -> Any:
    npy.read_npz(content, path)  # SciPy would take the memory that each array's header claims
    with damage_reported(path, "not a sound matrix from save_npz"):
        matrix = scipy.sparse.load_npz(io.BytesIO(content))
        if matrix.ndim != 2:
            raise ValueError(f"its shape is {matrix.shape}")
        if hasattr(matrix, "indptr"):
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("its pointer array falls")
            matrix.check_format(full_check=True)
    require_shape(path, matrix.shape)
    return matrix


def require_backed(path: FilePath, rows: int, entries: int, advice: str = "") -> None:
    """Refuse a matrix with so many empty rows that its pointers would dwarf the file."""
    if rows > max(UNBACKED_ROWS, 16 * entries):
        raise InputError(
            f"{path} claims {rows} rows for {entries} entries, and the rows alone would take "
            f"{format_bytes(4 * rows)}. The limit is {UNBACKED_ROWS}, or 16 for each entry.{advice}"
        )


def written_format(path: FilePath) -> tuple[str, str]:
    """Return the suffixes that name a file's format and its compression, if it has any."""
    name = Path(Path(path).name.lower())
    packing = name.suffix if name.suffix in _PACKERS else ""
    suffix = Path(name.stem).suffix if packing else name.suffix
    if suffix not in _WRITERS:
        raise InputError(
            f"{path} must end in {', '.join(_WRITERS)}, and then may add {', '.join(_PACKERS)}."
        )
    return suffix, packing


def write_matrix(path: FilePath, matrix: Any) -> None:
    suffix, packing = written_format(path)
    with replacing(path) as file:
        if not packing:
            _WRITERS[suffix](file, matrix)
            return
        whole = io.BytesIO()  # the writers seek, which a packer cannot
        _WRITERS[suffix](whole, matrix)
        with xopen(file, "wb", format=packing[1:], threads=0) as stream:
            stream.write(whole.getbuffer())
