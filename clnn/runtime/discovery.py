"""Ask the installed drivers for their devices, once per process."""

import os
import platform
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import pyopencl as cl

from clnn.errors import InputError
from clnn.runtime import forks, pocl_cache, pocl_devices, pocl_threads, signals
from clnn.runtime.advice import install_advice, install_command
from clnn.runtime.building import build
from clnn.runtime.device import MULTIPROCESSOR_LANES, Device
from clnn.runtime.program import driver_errors
from clnn.runtime.templates import render

# The one name for PoCL's thread count that every version reads.
_POCL_THREADS = "POCL_MAX_PTHREAD_COUNT"


@dataclass(frozen=True)
class Found:
    """A device, the driver's handle on it, and where PYOPENCL_CTX would look for it.

    A CPU of PoCL's may have the handle of a twin that runs kernels `in_thread`.
    """

    device: Device
    handle: cl.Device
    platform_index: int
    platform_name: str
    in_thread: cl.Device | None = None


_lock = threading.Lock()
_found: list[Found] | None = None


def discover(usual_threads: int | None = None) -> list[Found]:
    """List every device of every platform, in the drivers' order.

    The first call sizes the CPU drivers: by CLNN_THREADS, else by `usual_threads`.
    """
    global _found
    if _found is not None:
        return _found
    forks.require_usable(in_thread=False)
    with _lock:
        if _found is None:
            threads = requested_threads() or usual_threads
            forks.is_opened, hides = True, "POCL_DEVICES" not in os.environ
            with driver_errors("listing devices"), signals.blocked(), _pocl_settings(threads):
                before = pocl_threads.all_threads()
                _found = _enumerate(threads, hides)
            cpus = [f.device for f in _found if is_pocl_cpu(f.device)]
            pocl_threads.adopt(pocl_threads.all_threads() - before, len(cpus), allowed_cores())
        return _found


def handle_of(device: Device) -> Any:
    found = discover()[~device.index if is_in_thread(device) else device.index]
    return found.in_thread if is_in_thread(device) else found.handle


def in_thread_twin(device: Device) -> Device | None:
    """Describe the twin of a listed device, if it has one. Its index is ``~device.index``."""
    has_twin = discover()[device.index].in_thread is not None
    return replace(device, index=~device.index, compute_units=1) if has_twin else None


def is_in_thread(device: Device) -> bool:
    return device.index < 0


def requested_threads() -> int | None:
    """Return the value of CLNN_THREADS, if it is set."""
    text = os.environ.get("CLNN_THREADS", "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"CLNN_THREADS is {text!r}; set it to a whole number from 1 up.")
    return int(text)


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


@contextmanager
def _pocl_settings(threads: int | None) -> Iterator[None]:
    """Set the variables that PoCL reads as it starts. Left alone, it ignores the affinity mask."""
    settings = {}
    cores, allowed = os.cpu_count() or 1, len(allowed_cores())
    if threads is not None or (_POCL_THREADS not in os.environ and allowed < cores):
        settings[_POCL_THREADS] = str(min(threads or allowed, allowed))
    if (folder := pocl_cache.sound_folder()) not in (None, pocl_cache.usual_folder()):
        settings["POCL_CACHE_DIR"] = str(folder)
    if wanted := pocl_devices.wanted_devices():
        settings["POCL_DEVICES"] = wanted
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def is_pocl_cpu(device: Device) -> bool:
    return device.kind == "cpu" and _is_pocl(handle_of(device))


def _enumerate(threads: int | None, hides: bool) -> list[Found]:
    """Describe the devices. It `hides` an in-thread one unless the user has asked for it."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is none
        return []
    found: list[Found] = []
    for place, vendor in enumerate(platforms):
        try:
            handles = vendor.get_devices()
        except cl.Error:  # a driver whose hardware is absent
            continue
        twins = [h for h in handles if _is_pocl(h) and pocl_devices.is_in_thread(h)]
        for handle in handles:
            if hides and handle in twins and len(twins) < len(handles):
                continue
            handle = _limited(handle, threads)
            device = _describe(len(found), handle)
            twin = twins[0] if twins and device.kind == "cpu" else None
            found.append(Found(device, handle, place, vendor.name, twin))
    return found


def _limited(handle: cl.Device, threads: int | None) -> cl.Device:
    """Return the part of a CPU device that has `threads` units, where its driver can split it."""
    if threads is None or _kind(handle) != "cpu" or handle.max_compute_units <= threads:
        return handle
    if _is_pocl(handle):  # started before clnn was; plans still keep to the requested units
        return handle
    try:
        equally: list[Any] = [cl.device_partition_property.EQUALLY, threads]
        return handle.create_sub_devices(equally)[0]
    except cl.Error:
        return handle


def _kind(handle: cl.Device) -> str:
    if handle.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if handle.type & cl.device_type.CPU else "accelerator"


def _is_pocl(handle: cl.Device) -> bool:
    return handle.platform.name == "Portable Computing Language"


def _describe(index: int, handle: cl.Device) -> Device:
    kind = _kind(handle)
    width = vector_width(handle)
    arm = platform.machine().lower() in ("aarch64", "arm64")
    vendor = "PoCL" if _is_pocl(handle) else handle.platform.name.strip()
    return Device(
        index=index,
        name=handle.name.strip(),
        kind=kind,
        driver=f"{vendor} {handle.driver_version.strip().removeprefix(vendor + ' ')}",
        family="cpu" if kind == "cpu" else "gpu",
        compute_units=handle.max_compute_units,
        max_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_memory=handle.local_mem_size,
        global_memory=handle.global_mem_size,
        max_buffer=handle.max_mem_alloc_size,
        vector_width=width,
        vector_registers=32 if arm or width >= 16 else 16,
        fp64="cl_khr_fp64" in handle.extensions.split(),
        shares_memory=kind == "cpu" or _has_unified_memory(handle),
        problem=find_problem(handle),
        lanes_per_unit=lanes_per_unit(kind, f"{handle.vendor} {handle.name}"),
    )


def lanes_per_unit(kind: str, vendor_and_name: str) -> int:
    """Judge how wide the parts are that a driver counts as compute units.

    Intel counts execution units. AMD's own driver counts pairs of compute units on RDNA cards,
    which it names gfx10 and up; Mesa counts them singly.
    """
    text = vendor_and_name.lower()
    if kind != "gpu" or re.search(r"nvidia|apple|\bgfx1\d{3}(:\S*)?\s*$", text):
        return MULTIPROCESSOR_LANES
    return 8 if "intel" in text else 64


def hidden_device_advice() -> str:
    """Say how to make Mesa's driver list a GPU, if that driver is installed and none is listed."""
    if "RUSTICL_ENABLE" in os.environ or any(f.device.kind == "gpu" for f in discover()):
        return ""
    with suppress(cl.Error):
        if any(vendor.name == "rusticl" for vendor in cl.get_platforms()):
            return (
                "Mesa's driver is installed, but lists a GPU only if RUSTICL_ENABLE names its "
                "kind: radeonsi for AMD, iris for Intel, or asahi for Apple."
            )
    return ""


def vector_width(handle: cl.Device) -> int:
    """Return the floats in a register of the code that the driver generates.

    PoCL reports the processor's width. But up to LLVM 15 it compiles for a Zen 4 as for a Zen 3,
    which has no AVX-512. Tiles planned for that spill, and a built-in function of 16 lanes, which
    PoCL does take from its AVX-512 library, ends the process.
    """
    width = int(handle.native_vector_width_float)
    narrow = _is_pocl(handle) and handle.version.endswith(("-znver1", "-znver2", "-znver3"))
    return min(width, 8) if narrow else width


def _has_unified_memory(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # deprecated since OpenCL 2.0
        return False


def find_problem(handle: cl.Device) -> str | None:
    """Say why a device cannot run kernels, as far as that shows without running one."""
    if not handle.available:
        return "its driver reports it as unavailable. Check that the driver suits the hardware."
    if not handle.compiler_available:
        return f"its driver has no compiler. {install_advice()}"
    if not _is_pocl(handle) and "llvmpipe" in handle.name:
        return (
            "Mesa's llvmpipe silently ends a loop after 65535 turns, which makes results wrong. "
            + install_advice()
        )
    if not _is_pocl(handle) or _kind(handle) != "cpu":
        return None
    # The wheel's PoCL ends the whole process if it cannot start ld. Later builds bring their own.
    if handle.driver_version.startswith("3.0") and not shutil.which("ld"):
        return (
            "its driver needs the linker `ld`, which is not on PATH. "
            f"Install binutils, for example with: {install_command()}"
        )
    if handle.version.endswith("-generic") and not _compiles(handle):
        return f"this CPU is newer than its driver's compiler. Install a newer: {install_command()}"
    return None


def _compiles(handle: cl.Device) -> bool:
    try:
        build(cl.Context([handle]), render("runtime/check"), [])
    except cl.Error:
        return False
    return True
