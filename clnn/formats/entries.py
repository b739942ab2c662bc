"""Lines of numbers that list a matrix's entries, as Matrix Market and triplet files have them.

SciPy's reader passes over whatever follows a number, so it would take ``1,5`` for 1. This does not.
"""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.formats.files import FilePath

MOST = 2**31 - 1  # rows or columns
# A whole line, or words after a blank. A spreadsheet's #N/A or #DIV/0! is none, nor is "50 %".
_COMMENT = re.compile(
    rb"(?m)^[ \t]*(?:%|#(?!N/A|[A-Z/0]+[!?])).*|[ \t][%#](?!N/A|[A-Z/0]+[!?]).*\S.*"
)


@dataclass(frozen=True)
class Lines:
    """UTF-8 `content`, whose first line is line `first` of the file. `%` and `#` begin comments."""

    path: FilePath
    content: bytes
    first: int = 1

    def numbered(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the words of each line that has any."""
        for number, line in enumerate(io.BytesIO(self.content), self.first):
            if words := _COMMENT.sub(b"", line).decode().split():
                yield number, words

    def after(self, number: int) -> "Lines":
        parts = self.content.split(b"\n", number - self.first + 1)
        rest = parts[-1] if len(parts) > number - self.first + 1 else b""
        return Lines(self.path, rest, number + 1)

    def error(self, entry: int, complaint: str) -> InputError:
        number, _ = next(islice(self.numbered(), entry, None))
        return InputError(f"{self.path}, line {number}: {complaint}.")

    def parse(self, fields: dict[str, Any]) -> np.ndarray:
        """Parse a record from each line, with these names and types."""
        marked = b"#" in self.content or b"%" in self.content
        plain = _COMMENT.sub(b"", self.content) if marked else self.content
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # for no lines at all
                warnings.simplefilter("error", DeprecationWarning)  # NumPy 1 rounds 1.5 to an int
                stream, dtype = io.BytesIO(plain), list(fields.items())
                return np.loadtxt(stream, dtype, comments=None, ndmin=1, encoding="utf-8")
        except (ValueError, DeprecationWarning):
            return self._parse_slowly(fields)

    def _parse_slowly(self, fields: dict[str, Any]) -> np.ndarray:
        """Take the rarer ways to write a number too, and name the line that has none."""
        records = []
        for number, words in self.numbered():
            where = f"{self.path}, line {number}"
            if len(words) != len(fields):
                raise InputError(
                    f"{where}: expected {len(fields)} fields ({', '.join(fields)}), "
                    f"and found {len(words)}: {' '.join(words)[:80]!r}."
                )
            pairs = zip(words, fields.items(), strict=True)
            records.append(tuple(_number(word, *field, where) for word, field in pairs))
        return np.array(records, list(fields.items()))

    def matrix(self, records: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> Any:
        """COO, from records whose `row` and `column` count from 1."""
        require_shape(self.path, shape)
        for name, side in zip(("row", "column"), shape, strict=True):
            if (outside := (records[name] < 1) | (records[name] > side)).any():
                entry = int(outside.argmax())
                index = records[name][entry]
                reason = "indices count from 1" if index < 1 else f"there are {side} {name}s"
                raise self.error(entry, f"{name} {index} is out of range: {reason}")
        places = tuple((records[name] - 1).astype(np.int32) for name in ("row", "column"))
        return scipy.sparse.coo_array((np.ascontiguousarray(values), places), shape=shape)


def require_shape(path: FilePath, shape: tuple[int, ...]) -> None:
    if max(shape) > MOST:
        raise InputError(f"{path} has shape {shape}; a side may be at most 2**31 - 1.")


def _number(word: str, name: str, dtype: Any, where: str) -> Any:
    whole = np.dtype(dtype).kind in "iu"
    try:
        if "_" in word:
            raise ValueError(word)
        if whole and re.fullmatch(r"[+-]?\d+", word):
            return np.dtype(dtype).type(int(word))
        value = float(word.lower().replace("d", "e"))  # Fortran writes 1D+3
        if not whole:
            return value
        if value.is_integer() and abs(value) < 2**53:  # numpy.savetxt writes 1.000e+00
            return np.dtype(dtype).type(int(value))
    except (ValueError, OverflowError):
        pass
    hint = " Write decimals with a point." if re.fullmatch(r"[+-]?\d+,\d+", word) else ""
    wanted = "a whole number of 64 bits" if whole else "a number"
    raise InputError(f"{where}: the {name}, {word[:40]!r}, is not {wanted}.{hint}")
