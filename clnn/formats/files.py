"""Read files whatever their compression and encoding; write them whole or not at all."""

import bz2
import codecs
import gzip
import lzma
import os
import secrets
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from clnn.errors import InputError

FilePath = str | os.PathLike[str]

_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\x00": lzma.open}
_UNPACKERS |= {
    b"BZh%d%s" % (level, block): bz2.open
    for level in range(1, 10)
    for block in (b"1AY", b"\x17rE")  # the second begins an empty archive
}


@contextmanager
def unpacked(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream of the file's contents, unpacked if they are gzip, bzip2 or xz."""
    with open(path, "rb") as file:
        start = file.peek(8)
        unpack = next((_UNPACKERS[m] for m in _UNPACKERS if start.startswith(m)), None)
        if unpack is None:
            yield file
            return
        try:
            with unpack(file) as stream:
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path} is a damaged or cut-off archive: {error}.") from error


def read_bytes(path: FilePath) -> bytes:
    with unpacked(path) as stream:
        return stream.read()


def decode(content: bytes, path: FilePath, formats: str = "CSV, Proben1 and idx") -> str:
    """Text with ``\\n`` line ends, from UTF-8, UTF-16 with its mark, or Windows-1252."""
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if marked else ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    raise InputError(f"{path} is neither text nor a known binary file. clnn reads {formats}.")


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """Write beside `path`, and move the result into place only once all of it is on disk."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a terminal
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".clnn-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
