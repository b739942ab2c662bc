"""Read files whatever their compression and encoding; write them whole or not at all."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import secrets
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from clnn.errors import InputError
from clnn.formats.limits import require_memory

FilePath = str | os.PathLike[str]

_BLOCK = 2**24


def members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The files that someone put in, without those that macOS adds."""
    files = (file for file in archive.infolist() if file.filename and not file.is_dir())
    return [file for file in files if not file.filename.startswith("__MACOSX/")]


@contextmanager
def _unzipped(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The archive's one file. Any other archive, such as NumPy's .npz, stays as it is."""
    file = file if file.seekable() else io.BytesIO(file.read())
    with zipfile.ZipFile(file) as archive:
        files = members(archive)
        if len(files) == 1 and not files[0].filename.endswith(".npy"):
            with archive.open(files[0]) as stream:
                yield stream
            return
    file.seek(0)
    yield file


_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"PK\x03\x04": _unzipped,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    **{b"BZh%d\x17rE" % level: bz2.open for level in range(1, 10)},  # an empty archive
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# zipfile's answers to a password, an unknown method, and a name or an offset that cannot be.
_UNSUPPORTED = (RuntimeError, ValueError)


def is_packed(start: bytes) -> bool:
    return start.startswith(tuple(_UNPACKERS))


@contextmanager
def unpacked(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream of the file's contents, unpacked if they are gzip, bzip2, xz or zip."""
    with open(path, "rb") as file:
        start = file.peek(8)
        unpack = next((_UNPACKERS[m] for m in _UNPACKERS if start.startswith(m)), None)
        if unpack is None:
            yield file
            return
        try:
            with unpack(file) as stream:
                yield stream
        except InputError:
            raise
        except (*_DAMAGE, *_UNSUPPORTED) as error:
            raise InputError(f"{path} is a damaged or cut-off archive: {error}.") from error


def read_bytes(path: FilePath) -> bytes:
    """All of it. An archive is refused as soon as it has unpacked to more than may be held."""
    require_memory(str(path), os.stat(path).st_size)
    content = io.BytesIO()
    with unpacked(path) as stream:
        while block := stream.read(_BLOCK):
            require_memory(f"The first part of {path}, unpacked,", content.tell() + len(block))
            content.write(block)
    return content.getvalue()


def decode(content: bytes, path: FilePath, formats: str, encoding: str | None = None) -> str:
    """Text with ``\\n`` line ends; by default from UTF-8, UTF-16 or Windows-1252."""
    for candidate in [encoding] if encoding else _encodings(content):
        try:
            # DOS ended a file with Ctrl-Z.
            text = (
                content.decode(candidate).removeprefix("\N{BYTE ORDER MARK}").removesuffix("\x1a")
            )
        except UnicodeError as error:
            if encoding:
                raise InputError(f"{path} is not in {encoding}: {error}.") from error
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        if (before := text[: text.index("\0")]).count("\n") and "".join(
            before.split()
        ).isprintable():
            line = before.count("\n") + 1
            raise InputError(f"{path}, line {line}: the text has a NUL byte, as damaged files do.")
    raise InputError(f"{path} is neither text nor a known binary file. clnn reads {formats}.")


def _encodings(content: bytes) -> list[str]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    wide = {content[1:4:2]: "utf-16-le", content[0:4:2]: "utf-16-be"}.get(b"\0\0")  # no mark
    return [wide] if wide else ["utf-8", "cp1252"]


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """Write beside `path`, and move the result into place only once all of it is on disk."""
    target = Path(path).resolve()
    draft = target.with_name(f".clnn-{secrets.token_hex(8)}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a terminal
            with open(path, "wb") as stream:
                yield stream
            return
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
        with suppress(OSError):
            draft.unlink()
