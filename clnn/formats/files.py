"""Read files whatever their compression; write them whole or not at all."""

import io
import os
import secrets
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from clnn.errors import InputError
from clnn.formats.limits import require_memory

FilePath = str | os.PathLike[str]
File = FilePath | IO[Any]  # an open one is used from where it stands, and left open

_BLOCK = 2**24


def is_path(file: Any) -> bool:
    return isinstance(file, str | bytes | os.PathLike)


def is_file(file: Any) -> bool:
    return is_path(file) or hasattr(file, "read")


def name_of(file: Any) -> str:
    """Return what messages call the file."""
    if not is_file(file):
        raise InputError(f"Expected a path or an open file, not a {type(file).__name__}.")
    if is_path(file) and not os.fspath(file):
        raise InputError("The path is empty. Name a file.")
    name = file if is_path(file) else getattr(file, "name", None)
    return os.fsdecode(name) if name and is_path(name) else f"<{type(file).__name__}>"


def raw_bytes(file: Any) -> bytes:
    """Return the file as it is stored. One that is open as text gives UTF-8."""
    if is_path(file):
        require_memory(name_of(file), os.stat(file).st_size)
        return Path(name_of(file)).read_bytes()
    try:
        content = file.read()
        return content.encode() if isinstance(content, str) else bytes(content)
    except ValueError as error:
        raise InputError(
            f"{name_of(file)} cannot be read ({error}). Give its path, or open it with 'rb'."
        ) from error


@contextmanager
def damage_reported(
    path: FilePath, verdict: str = "a damaged or cut-off archive"
) -> Iterator[None]:
    """Turn the unpackers' and parsers' own errors into one about a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is {verdict}: {error}") from error


def unpacked_blocks(stream: IO[bytes], path: FilePath, size: int) -> Iterator[bytes]:
    """Whole lines, about `size` bytes at a time, out of gzip, bzip2, xz or Zstandard if need be.

    The stream must have no name, or xopen believes its suffix rather than its contents.
    """
    with damage_reported(path), xopen(stream, "rb", threads=0) as unpacked:
        while block := unpacked.read(size) + unpacked.readline(size):
            yield block


def read_bytes(file: File) -> bytes:
    """Read and unpack a whole file. An archive is refused as soon as it outgrows the limit."""
    path, raw = name_of(file), raw_bytes(file)
    blocks: list[bytes] = []
    for block in unpacked_blocks(io.BytesIO(raw), path, max(_BLOCK, len(raw))):
        blocks.append(block)
        require_memory(f"The first part of {path}, unpacked,", sum(map(len, blocks)))
    return unzipped(b"".join(blocks), path)


def is_zip(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def members(archive: zipfile.ZipFile, path: FilePath, growth: int = 1) -> list[str]:
    """Return the files that someone put in, without macOS's. Read, they grow by `growth` times."""
    files = (file for file in archive.infolist() if file.filename and not file.is_dir())
    own = [file for file in files if not file.filename.startswith("__MACOSX/")]
    require_memory(f"{path}, unpacked,", growth * sum(file.file_size for file in own))
    return [file.filename for file in own]


def unzipped(content: bytes, path: FilePath) -> bytes:
    """Return the one file of a zip archive. Anything else, such as NumPy's .npz, stays as it is."""
    if not is_zip(content):
        return content
    with damage_reported(path), zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = members(archive, path)
        is_one = len(names) == 1 and not names[0].endswith(".npy")
        return archive.read(names[0]) if is_one else content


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
