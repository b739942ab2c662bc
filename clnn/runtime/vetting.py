"""Find out whether a driver can be trusted, without running a kernel that could end the process."""

import shutil
from contextlib import suppress

import pyopencl as cl

from clnn.runtime import advice, disk_cache, pocl_wheel
from clnn.runtime.building import build
from clnn.runtime.pocl_devices import is_pocl
from clnn.runtime.templates import render


def find_problem(handle: cl.Device) -> str | None:
    """Say why a device cannot run kernels, and what to do about it."""
    if not handle.available:
        return "its driver reports it as unavailable. Check that the driver suits the hardware."
    if not handle.compiler_available:
        return f"its driver has no compiler. {advice.install_advice()}"
    if not is_pocl(handle) and "llvmpipe" in handle.name:
        return (
            "Mesa's llvmpipe silently ends a loop after 65535 turns, which makes results wrong. "
            + advice.install_advice()
        )
    # The wheel's PoCL ends the whole process if it cannot start ld. Later builds bring their own.
    if _is_pocl_cpu(handle) and handle.driver_version.startswith("3.0") and not shutil.which("ld"):
        return f"its driver needs the linker `ld`, which is not on PATH. {advice.linker_advice()}"
    if misjudges_processor(handle):
        return f"its driver's compiler does not know this processor. {advice.install_advice()}"
    return None


def misjudges_processor(handle: cl.Device) -> bool:
    """Tell whether PoCL compiles for other vectors than its built-in functions take.

    AVX2 on a processor with AVX-512 is safe, so long as no kernel has a wider vector.
    """
    if not (_is_pocl_on_x86(handle) and handle.available and handle.compiler_available):
        return False
    own = handle.native_vector_width_float
    return vector_width(handle) not in (own, min(own, 8))


def vector_width(handle: cl.Device) -> int:
    """Return the floats in a register of the code that the driver generates, or 0 if it cannot.

    PoCL reports the processor's own width, whatever its compiler makes of the processor.
    """
    if not _is_pocl_on_x86(handle):
        return int(handle.native_vector_width_float)
    own = handle.name, handle.version, handle.native_vector_width_float
    key = repr((handle.platform.version, *own, pocl_wheel.targets.get(handle.int_ptr)))
    if stored := disk_cache.read("widths", key):
        return stored[0]
    with suppress(cl.Error):
        program = build(cl.Context([handle]), render("runtime/vector_width"), [])
        width = int(program.kernel_names.removeprefix("width_"))
        disk_cache.store("widths", key, bytes([width]))
        return width
    return 0


def _is_pocl_cpu(handle: cl.Device) -> bool:
    return is_pocl(handle) and bool(handle.type & cl.device_type.CPU)


def _is_pocl_on_x86(handle: cl.Device) -> bool:
    return _is_pocl_cpu(handle) and "x86_64" in handle.version
