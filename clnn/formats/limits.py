"""What a file may ask for. A few bytes of header must not be able to exhaust the machine."""

import os
import re
from contextlib import suppress
from pathlib import Path

from clnn.errors import InputError, format_bytes

# Sparse formats state a size that their entries need not back. Beyond these it must be backed.
UNBACKED_ROWS = 2**27
UNBACKED_FEATURES = 2**22
# Of a table of text. Past its last column, a row may have as many empty ones as a spreadsheet has.
MOST_COLUMNS = 2**20
MOST_EMPTY_COLUMNS = 2**14

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def most_bytes() -> int:
    """Half of the memory that the machine or its container has, or that a cap leaves free."""
    limits = [2**63]
    with suppress(AttributeError, ValueError):  # Windows does not say
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    with suppress(OSError):  # Linux alone enforces the caps of ulimit
        about = Path("/proc/self/limits").read_text() + Path("/proc/self/status").read_text()
        for cap, used in (("address space", "VmSize"), ("data size", "VmData")):
            if found := re.search(rf"(?s)Max {cap} +(\d+).*{used}:\s+(\d+)", about):
                limits.append(max(0, int(found[1]) - 1024 * int(found[2])))
    return min(limits) // 2


def require_memory(what: str, nbytes: int, advice: str = "") -> None:
    if nbytes > 2**20 and nbytes > (most := most_bytes()):
        raise InputError(
            f"{what} would take {format_bytes(nbytes)}; the limit is half of the memory that "
            f"clnn may use, {format_bytes(most)}. {advice}".strip()
        )
