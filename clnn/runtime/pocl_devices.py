"""Ask PoCL for its in-thread device too, which runs a kernel in the thread that launches it.

A launch there takes a few microseconds, where waking the ordinary device's threads takes tens.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

_BOTH = "pthread basic"  # later versions call them cpu and cpu-minimal, and still take these
_CPU_DRIVERS = {"libpocl-devices-basic.so", "libpocl-devices-pthread.so"}


def wanted_devices() -> str | None:
    """Return a value for POCL_DEVICES, or None if the user has set it or it would hide a driver."""
    if "POCL_DEVICES" in os.environ:
        return None
    drivers = {
        path.name for folder in _library_folders() for path in folder.glob("pocl/*-devices-*.so")
    }
    return _BOTH if drivers <= _CPU_DRIVERS else None


def _library_folders() -> set[Path]:
    """List where a PoCL may be installed. Its drivers for other hardware are in a subfolder."""
    prefixes = {"/usr", "/usr/local", sys.prefix, os.environ.get("CONDA_PREFIX", "/usr")}
    patterns = "lib", "lib64", "lib/*-linux-*"
    folders = {found for prefix in prefixes for p in patterns for found in Path(prefix).glob(p)}
    named = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    for entry in named.glob("*.icd") if named.is_dir() else [named]:
        with suppress(OSError, UnicodeError):
            library = Path(entry.read_text().strip()) if entry.suffix == ".icd" else entry
            folders |= {library.parent} if library.is_absolute() else set()
    return folders


def is_pocl(handle: cl.Device) -> bool:
    return handle.platform.name == "Portable Computing Language"


def is_in_thread(handle: cl.Device) -> bool:
    return is_pocl(handle) and handle.name.startswith(("basic", "cpu-minimal"))
