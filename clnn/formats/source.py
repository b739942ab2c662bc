"""A file of text, which is read whole only if something needs all of it."""

import codecs
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from clnn.errors import InputError
from clnn.formats.files import FilePath, decode, is_packed, read_bytes

HEAD_BYTES = 2**18

_FORMATS = "CSV, Proben1, FANN, idx, svmlight, .npy and .npz"


class Source:
    """`start` is the first bytes of the unpacked file. Lines in `skipped` read as empty."""

    def __init__(self, path: FilePath, encoding: str | None, skipped: Collection[int]) -> None:
        self.path, self._encoding, self._skipped = path, encoding, skipped
        self.start, self._in_place = b"", False
        self.may_have_quotes = True  # until `is_plain` has seen all of it
        if Path(path).is_file():  # a pipe can be read only once
            with open(path, "rb") as file:
                self.start = file.read(HEAD_BYTES) + file.readline(2**26)
                self._in_place = bool(file.read(1)) and not is_packed(self.start)
        if not self._in_place:
            self.start = self.content[:HEAD_BYTES]

    @cached_property
    def content(self) -> bytes:
        return read_bytes(self.path)

    @cached_property
    def text(self) -> str:
        text = decode(self.content, self.path, _FORMATS, self._encoding)
        del self.content
        if not self._skipped:
            return text
        lines = text.split("\n")
        if (last := max(self._skipped)) > len(lines):
            raise InputError(f"{self.path} has {len(lines)} lines, so there is no line {last}.")
        return "\n".join("" if n in self._skipped else line for n, line in enumerate(lines, 1))

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is a large file of UTF-8 that a parser can take straight from the disk."""
        if not self._in_place or self._encoding or self._skipped or self.start.count(b"\n") < 8:
            return False
        decoder = codecs.getincrementaldecoder("utf-8")()
        has_quotes = False
        with open(self.path, "rb", buffering=0) as file:
            try:
                while block := file.read(HEAD_BYTES):
                    if b"\0" in block:
                        return False
                    has_quotes = has_quotes or b'"' in block
                    if not block.isascii() or decoder.getstate()[0]:
                        decoder.decode(block)
                decoder.decode(b"", final=True)
            except UnicodeDecodeError:
                return False
        self.may_have_quotes = has_quotes
        return self.start.endswith(b"\n")

    @cached_property
    def head(self) -> str:
        """The first lines, at least eight if there are so many."""
        if self.is_plain:
            return decode(self.start, self.path, _FORMATS)
        end = HEAD_BYTES
        for _ in range(8):
            end = self.text.find("\n", end) + 1 or len(self.text)
        return self.text[:end]
