"""Tell the PoCL that pip installs which processor to compile for, where its own guess is wrong.

Its LLVM 14 looks a processor up by model number, and knows none after 2022. PoCL picks its library
of built-in functions by the processor's features all the same, so the two disagree and kernels
crash. It has no setting for this. But the wheel is frozen, and its library's name holds its hash,
so the place where a device keeps the processor's name is known. PoCL's cache keeps the two
kinds of kernel apart, since its keys cover the compiler's macros.
"""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

import pyopencl as cl

_LIBRARY = "libpocl-21062cec.so"
_NAME_OFFSET = 640  # of the pointer `llvm_cpu` in its cl_device_id

# What a processor must have, and the oldest model with as much, by the floats in its vectors.
_MODELS: tuple[tuple[int, set[str], bytes], ...] = (
    (16, {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}, b"skylake-avx512"),
    (8, {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"}, b"haswell"),
    (8, {"avx"}, b"sandybridge"),
    (4, set(), b"x86-64"),
)

targets: dict[int, bytes] = {}  # by a retargeted device's address


def is_its_device(handle: cl.Device) -> bool:
    """Tell whether the table of functions, with which an OpenCL object begins, is the wheel's."""
    if not handle.driver_version.startswith("3.0") or not os.path.exists("/proc/self/maps"):
        return False
    table = ctypes.c_size_t.from_address(handle.int_ptr).value
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        first, end = (int(address, 16) for address in line.split()[0].split(b"-"))
        if first <= table < end:
            return os.path.basename(os.fsdecode(line)) == _LIBRARY
    return False


def model_for(width: int, features: set[str]) -> bytes | None:
    """Name the model to compile for. PoCL's library for this `width` needs no less."""
    return next((name for own, needs, name in _MODELS if own == width and needs <= features), None)


def retarget(handles: Iterable[cl.Device]) -> None:
    """Have the wheel's devices among these compile for the processor's features."""
    for handle in filter(is_its_device, handles):
        features = set(Path("/proc/cpuinfo").read_text().split())
        model = model_for(handle.native_vector_width_float, features)
        name = ctypes.c_char_p.from_address(handle.int_ptr + _NAME_OFFSET)
        if model and name.value and handle.version.endswith(f"-gnu-{name.value.decode()}"):
            # PoCL may free the name, so it has to come from the C library.
            copy = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
            ctypes.c_void_p.from_buffer(name).value = copy(model)
            targets[handle.int_ptr] = model
