"""Give PoCL a sound folder for its compiled kernels.

PoCL lists no device if it cannot make the folder, and ends the process if it loads a damaged file
from it. Both are settled here before the driver starts.
"""

import os
import stat
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_LEAST_FREE_BYTES = 2**24


def usual_folder() -> Path:
    """Return where PoCL keeps its kernels when left alone."""
    if given := os.environ.get("POCL_CACHE_DIR"):
        return Path(given)
    home = os.environ.get("HOME")
    caches = os.environ.get("XDG_CACHE_HOME") or (f"{home}/.cache" if home else "/tmp")
    return Path(caches, "pocl", "kcache")


@cache
def sound_folder() -> Path | None:
    """Return the usual folder or a temporary one, rid of damaged files; None if neither works."""
    if os.name != "posix":
        return usual_folder()
    for find in (usual_folder, _temporary_folder):
        with suppress(OSError):
            _require_usable(folder := find())
            for damaged in _damaged_files(folder):
                damaged.unlink(missing_ok=True)  # PoCL compiles what it does not find
            return folder
    return None


def _temporary_folder() -> Path:
    """Code is loaded from it, so nobody else may be able to write there."""
    folder = Path(tempfile.gettempdir(), f"clnn-kernels-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    status = folder.lstat()
    if status.st_uid == os.getuid() and status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700:
        return folder
    return Path(tempfile.mkdtemp(prefix="clnn-kernels-"))


def _require_usable(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    disk = os.statvfs(folder)
    is_full = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES
    if is_full or disk.f_flag & getattr(os, "ST_NOEXEC", 0):
        raise OSError(f"{folder} is full, or may not hold programs")


def _damaged_files(folder: Path) -> Iterator[Path]:
    """Find damaged files of PoCL's own layout. The user's folder may have other things in it."""
    for prefix in folder.glob("[A-P][A-P]/"):
        for parent, _, names in os.walk(prefix):
            if not os.access(parent, os.W_OK) and os.path.exists(parent):
                raise PermissionError(parent)
            for name in names:
                with suppress(FileNotFoundError):  # another process has removed it
                    if _is_kernel_file(parent, name) and not _is_intact(parent, name):
                        yield Path(parent, name)


def _is_kernel_file(parent: str, name: str) -> bool:
    """Tell whether it is PROGRAM/program.bc or PROGRAM/KERNEL/GROUP_SIZE/KERNEL.so."""
    return name in ("program.bc", os.path.basename(os.path.dirname(parent)) + ".so")


def _is_intact(parent: str, name: str) -> bool:
    """Tell whether it is as long as it says, and unchanged since PoCL moved it into its folder."""
    with open(os.path.join(parent, name), "rb", buffering=0) as file:
        status, start = os.fstat(file.fileno()), file.read(64)
        if len(start) < 64 or status.st_mtime_ns > os.stat(parent).st_mtime_ns:
            return False
        if start.startswith(b"\x7fELF\x02\x01"):  # the table of sections comes last
            table, entry, entries = struct.unpack_from("<Q10xHH", start, 40)
            return bool(status.st_size >= table + entry * entries)
        if start.startswith(b"BC\xc0\xde"):  # LLVM's blocks, each with its length in words
            end = 4
            while end + 8 <= status.st_size:
                end += 8 + 4 * int.from_bytes(os.pread(file.fileno(), 4, end + 4), "little")
            return end == status.st_size
    return start.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xde\xc0\x17\x0b"))  # or macOS's
