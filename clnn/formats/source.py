"""A file's contents, which are turned into text only as far as something needs them."""

import io
import mmap
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.files import File, is_path, name_of, read_bytes
from clnn.formats.limits import require_memory
from clnn.formats.text import decode, guess_encoding

HEAD_BYTES = 2**18
_COPIES = 4  # of a text that are held while it is parsed

_FORMATS = "CSV, .xlsx, Parquet, ARFF, Proben1, FANN, idx, svmlight, .npy and .npz"


@dataclass(frozen=True)
class Source:
    """`unpacked` is its bytes. Those of a large text file are mapped, which saves a copy.

    Lines in `skipped` read as empty.
    """

    path: str
    unpacked: bytes | mmap.mmap
    given_encoding: str | None
    skipped: Collection[int] = ()

    @classmethod
    def of(cls, file: File, encoding: str | None) -> "Source":
        encoding = "utf-8" if isinstance(file, io.TextIOBase) else encoding
        return cls(name_of(file), _mapped(file) or read_bytes(file), encoding)

    @property
    def content(self) -> bytes:
        return self.unpacked[:]

    @property
    def is_named_as_table(self) -> bool:
        return bool({".csv", ".tsv", ".tab"} & set(Path(self.path.lower()).suffixes))

    @cached_property
    def encoding(self) -> str:
        return self.given_encoding or guess_encoding(self.unpacked, self.path)

    @cached_property
    def text(self) -> str:
        require_memory(f"{self.path}, as text,", _COPIES * len(self.unpacked))
        text = decode(self.content, self.path, self.encoding, _FORMATS)
        if not self.skipped:
            return text
        lines, skipped = text.split("\n"), set(self.skipped)
        if (last := max(skipped)) > len(lines):
            raise InputError(f"{self.path} has {len(lines)} lines, so there is no line {last}.")
        return "\n".join("" if n in skipped else line for n, line in enumerate(lines, 1))

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is a large file of UTF-8 that a parser can take straight from the disk."""
        if isinstance(mapped := self.unpacked, bytes) or self.skipped:
            return False
        has_rows = mapped[:HEAD_BYTES].count(b"\n") >= 8 and mapped.find(b"\n", HEAD_BYTES) > 0
        is_ascii = np.frombuffer(mapped, np.int8).min() > 0
        is_clean = (is_ascii or mapped.find(b"\0") < 0) and mapped[-1:] != b"\x1a"
        return has_rows and is_clean and (is_ascii or self.encoding in ("utf-8", "utf-8-sig"))

    @cached_property
    def head(self) -> str:
        """The first lines, at least eight if there are so many."""
        if self.is_plain:
            start = self.unpacked[: self.unpacked.find(b"\n", HEAD_BYTES) + 1]
            return decode(start, self.path, "utf-8", _FORMATS)
        end = HEAD_BYTES
        for _ in range(8):
            end = self.text.find("\n", end) + 1 or len(self.text)
        return self.text[:end]

    @cached_property
    def utf8(self) -> bytes | mmap.mmap:
        """The text for a search that should not have to decode it. Line ends may be ``\\r\\n``."""
        return self.unpacked if self.is_plain else self.text.encode()


def _mapped(file: Any) -> mmap.mmap | None:
    """Map a large text file. Return None for a small one, an archive or a binary format.

    Windows locks a mapped file, so it could not be corrected while an error about it is kept.
    """
    if sys.platform == "win32":
        return None
    if not (is_path(file) and os.path.isfile(file) and os.path.getsize(file) > HEAD_BYTES):
        return None
    require_memory(name_of(file), os.path.getsize(file))
    with open(file, "rb") as stored:
        mapped = mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_COPY)
    return mapped if mapped.find(b"\0", 0, HEAD_BYTES) < 0 else None
