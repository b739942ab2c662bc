"""Ask the installed drivers for their devices, once per process."""

import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import pyopencl as cl

from clnn.runtime import (
    bfloat16,
    cores,
    forks,
    intel_runtime,
    pocl_cache,
    pocl_devices,
    pocl_threads,
    pocl_wheel,
    signals,
    vetting,
)
from clnn.runtime.device import MULTIPROCESSOR_LANES, Device
from clnn.runtime.pocl_devices import is_pocl
from clnn.runtime.program import driver_errors

# The one name for PoCL's thread count that every version reads.
_POCL_THREADS = "POCL_MAX_PTHREAD_COUNT"


@dataclass(frozen=True)
class Found:
    """A device, the driver's handle on it, and where PYOPENCL_CTX would look for it.

    A CPU may have the handle of a twin that runs kernels `in_thread`. It works `in_place` if it
    is known to use any of the host's arrays without a copy.
    """

    device: Device
    handle: cl.Device
    platform_index: int
    platform_name: str
    in_thread: cl.Device | None = None
    in_place: bool = False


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
            threads = cores.thread_limit(usual_threads)
            forks.is_opened, hides = True, "POCL_DEVICES" not in os.environ
            with driver_errors("listing devices"), signals.blocked(), _pocl_settings(threads):
                before = pocl_threads.all_threads()
                _found = _enumerate(threads, hides)
            cpus = [f for f in _found if f.device.kind == "cpu" and is_pocl(f.handle)]
            pocl_threads.adopt(pocl_threads.all_threads() - before, len(cpus), cores.allowed())
        return _found


def _found_of(device: Device) -> Found:
    return discover()[~device.index if is_in_thread(device) else device.index]


def handle_of(device: Device) -> Any:
    found = _found_of(device)
    return found.in_thread if is_in_thread(device) else found.handle


def in_thread_twin(device: Device) -> Device | None:
    """Describe the twin of a listed device, if it has one. Its index is ``~device.index``."""
    has_twin = discover()[device.index].in_thread is not None
    return replace(device, index=~device.index, compute_units=1) if has_twin else None


def is_in_thread(device: Device) -> bool:
    return device.index < 0


def works_in_place(device: Device) -> bool:
    return device.kind == "cpu" and _found_of(device).in_place


@contextmanager
def _pocl_settings(threads: int | None) -> Iterator[None]:
    """Set the variables that PoCL reads as it starts."""
    settings = {}
    if threads and (_POCL_THREADS not in os.environ or cores.requested_threads()):
        settings[_POCL_THREADS] = str(threads)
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


def _enumerate(threads: int | None, hides: bool) -> list[Found]:
    """Describe the devices. It `hides` an in-thread one unless the user has asked for it."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is none
        platforms = []
    platforms += intel_runtime.unlisted_platforms(platforms)
    found: list[Found] = []
    for place, vendor in enumerate(platforms):
        try:
            handles = vendor.get_devices()
        except cl.Error:  # a driver whose hardware is absent
            continue
        if handles and vetting.misjudges_processor(handles[0]):
            pocl_wheel.retarget(handles)
        twins = list(filter(pocl_devices.is_in_thread, handles))
        for handle in handles:
            if hides and handle in twins and len(twins) < len(handles):
                continue
            handle = _limited(handle, threads)
            device = _describe(len(found), handle)
            alike = twins or [handle] * intel_runtime.has_in_thread_queue(handle)
            twin = alike[0] if alike and device.kind == "cpu" else None
            in_place = twin is not None or is_pocl(handle)
            found.append(Found(device, handle, place, vendor.name, twin, in_place))
    return found


def _limited(handle: cl.Device, threads: int | None) -> cl.Device:
    """Return the part of a CPU device that has `threads` units, where its driver can split it."""
    if threads is None or _kind(handle) != "cpu" or handle.max_compute_units <= threads:
        return handle
    if is_pocl(handle):  # started before clnn was; plans still keep to the requested units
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


def _describe(index: int, handle: cl.Device) -> Device:
    kind = _kind(handle)
    width = vetting.vector_width(handle)
    arm = platform.machine().lower() in ("aarch64", "arm64")
    vendor = "PoCL" if is_pocl(handle) else handle.platform.name.strip()
    driver = f"{vendor} {handle.driver_version.strip().removeprefix(vendor + ' ')}"
    return Device(
        index=index,
        name=handle.name.strip(),
        kind=kind,
        driver=driver,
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
        problem=vetting.find_problem(handle),
        lanes_per_unit=lanes_per_unit(kind, f"{handle.vendor} {handle.name}"),
        bfloat16=bfloat16.is_faster(kind, driver),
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


def _has_unified_memory(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # deprecated since OpenCL 2.0
        return False
