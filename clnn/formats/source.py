"""A file's contents, which are turned into text only as far as something needs them."""

import io
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clnn.errors import InputError
from clnn.formats.files import File, is_path, name_of, read_bytes
from clnn.formats.text import decode, guess_encoding

HEAD_BYTES = 2**18

_FORMATS = "CSV, ARFF, Proben1, FANN, idx, svmlight, .npy and .npz"


@dataclass(frozen=True)
class Source:
    """`content` is unpacked, and `on_disk` if `path` has those very bytes.

    Lines in `skipped` read as empty. `known_words` are those of an earlier file.
    """

    path: str
    content: bytes
    on_disk: bool
    given_encoding: str | None
    known_words: Iterable[str]
    skipped: Collection[int] = ()

    @classmethod
    def of(cls, file: File, encoding: str | None, known_words: Iterable[str]) -> "Source":
        path, content, on_disk = name_of(file), read_bytes(file), False
        if is_path(file) and Path(path).is_file():  # a pipe can be read only once
            with open(path, "rb") as stored:
                on_disk = content.startswith(stored.read(16))
        encoding = "utf-8" if isinstance(file, io.TextIOBase) else encoding
        return cls(path, content, on_disk, encoding, known_words)

    @cached_property
    def encoding(self) -> str:
        return self.given_encoding or guess_encoding(self.content, self.path, self.known_words)

    @cached_property
    def text(self) -> str:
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
        content = self.content
        is_large = content.count(b"\n", 0, HEAD_BYTES) >= 8 and content.find(b"\n", HEAD_BYTES) > 0
        is_clean = not self.skipped and b"\0" not in content and not content.endswith(b"\x1a")
        in_utf8 = self.encoding in ("ascii", "utf-8", "utf-8-sig")
        return self.on_disk and is_large and is_clean and in_utf8

    @cached_property
    def head(self) -> str:
        """The first lines, at least eight if there are so many."""
        if self.is_plain:
            start = self.content[: self.content.find(b"\n", HEAD_BYTES) + 1]
            return decode(start, self.path, self.encoding, _FORMATS)
        end = HEAD_BYTES
        for _ in range(8):
            end = self.text.find("\n", end) + 1 or len(self.text)
        return self.text[:end]

    @cached_property
    def utf8(self) -> bytes:
        """The text for a search that should not have to decode it. Line ends may be ``\\r\\n``."""
        return self.content if self.is_plain else self.text.encode()
