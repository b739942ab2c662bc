"""Intel's runtime for CPUs: reach it where pip has put it, and use what is particular to it."""

import ctypes
import os
import re
import sys
from importlib import metadata
from pathlib import Path

import pyopencl as cl

# CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL: the queue runs each command in the thread that gives it.
IN_THREAD_QUEUE = 1 << 31

_EXTENSION = "cl_intel_exec_by_local_thread"
_LIBRARIES = "intelocl64.dll", "libintelocl.so"


def has_in_thread_queue(handle: cl.Device) -> bool:
    return _EXTENSION in handle.extensions.split()


def is_recent(driver: str) -> bool:
    """Tell by its name and version whether it is this runtime, from 2026 on.

    Those versions are known to take Clang's own operations, and so their threads can share phases.
    """
    found = re.match(r"Intel\(R\) OpenCL (\d{4})\.", driver)
    return found is not None and int(found[1]) >= 2026


def build_options(handle: cl.Device) -> list[str]:
    return ["-DINTEL_CPU"] * is_recent(f"{handle.platform.name} {handle.driver_version}")


def installed_library() -> Path | None:
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()).resolve() for file in files if file.name in _LIBRARIES), None)


def unlisted_platforms(listed: list[cl.Platform]) -> list[cl.Platform]:
    """Load pip's copy, unless the loader has `listed` another, or the user has chosen the drivers.

    Telling the loader would not do: on Windows it ignores its variables for an administrator.
    """
    is_listed = any(_EXTENSION in vendor.extensions.split() for vendor in listed)
    if is_listed or "OCL_ICD_VENDORS" in os.environ or not (path := installed_library()):
        return []
    try:
        if sys.platform == "win32":  # it would look for this one only on PATH
            ctypes.CDLL(str(path.with_name("tbb12.dll")))
        find = ctypes.CDLL(str(path)).clGetExtensionFunctionAddress
    except OSError:  # as if it were not installed, for which the advice is to install it
        return []
    pointer, first = ctypes.c_void_p, ctypes.c_void_p()
    find.restype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, pointer, pointer)
    find(b"clIcdGetPlatformIDsKHR")(1, ctypes.byref(first), None)
    return [cl.Platform.from_int_ptr(first.value)] if first.value else []
