"""The plain description of a device, from which every operation plans its launches."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clnn.errors import InputError, format_bytes
from clnn.public import public

# What any GPU can be counted on to allow.
GPU_GROUP_SIZE = 256
GPU_LOCAL_MEMORY = 32 * 1024

# What one operation may take for its working memory, whatever the size of the data.
SCRATCH_BYTES = 64 * 2**20

MULTIPROCESSOR_LANES = 128

_CAST_FIRST = "Cast each operand to float32 on the host, before it goes to the device"

Tuning = tuple[tuple[str, Any], ...]


@public
@dataclass(frozen=True, repr=False)
class Device:
    """An OpenCL device and its limits. Sizes are in bytes.

    Attributes
    ----------
    index : int
        Its place in ``clnn.devices()``.
    name : str
        What the vendor calls it.
    kind : {"cpu", "gpu", "accelerator"}
        What it is.
    driver : str
        The platform's name and the driver's version.
    family : {"cpu", "gpu"}
        Which kernels it runs.
    compute_units : int
        The cores or multiprocessors in use, as the driver counts them.
    max_group_size, local_memory : int
        The limits of one work-group.
    global_memory, max_buffer : int
        All of its memory, and the most that one buffer may take.
    vector_width, vector_registers : int
        The floats in a vector register, and how many registers it has.
    fp64 : bool
        Whether it computes in float64.
    shares_memory : bool
        Whether it works on the host's arrays in place.
    problem : str or None
        Why it cannot be used, and what to do about that.
    tuning : tuple
        What ``clnn tune`` has found for it. The names in it may change between releases.
    lanes_per_unit : int
        The floats that one compute unit of a GPU multiplies at once, judged by its vendor.
    bfloat16 : bool
        Whether ``precision="bfloat16"`` makes its large products faster.

    Examples
    --------
    >>> import clnn
    >>> clnn.get_device().compute_units > 0
    True
    """

    index: int
    name: str
    kind: str
    driver: str
    family: str
    compute_units: int
    max_group_size: int
    local_memory: int
    global_memory: int
    max_buffer: int
    vector_width: int = 1
    vector_registers: int = 16
    fp64: bool = False
    shares_memory: bool = False
    problem: str | None = None
    tuning: Tuning = ()
    lanes_per_unit: int = MULTIPROCESSOR_LANES
    bfloat16: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.compute_units} compute units, {self.driver})"

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self}>"


def with_family(device: Device, family: str) -> Device:
    """Describe the device as running this family of kernels, under that family's limits."""
    if family == device.family:
        return device
    if family == "cpu":
        return replace(device, family="cpu")
    return replace(
        device,
        family="gpu",
        max_group_size=min(device.max_group_size, GPU_GROUP_SIZE),
        local_memory=min(device.local_memory, GPU_LOCAL_MEMORY),
    )


def lanes(device: Device, dtype: np.dtype) -> int:
    """Count the elements in a vector of the CPU kernels: the native width, at least 16 bytes."""
    floats = next((width for width in (16, 8) if device.vector_width >= width), 4)
    return floats * 4 // dtype.itemsize


def multiprocessors(device: Device) -> float:
    """Give the device's size in cores, or in a GPU's multiprocessors of 128 lanes."""
    return device.compute_units * device.lanes_per_unit / MULTIPROCESSOR_LANES


def computes_in(device: Device, dtype: np.dtype | None) -> bool:
    """Tell whether the device has this type's arithmetic. Only float64's is optional."""
    return device.fp64 or dtype is None or dtype.char not in "dD"


def require_dtype(device: Device, dtype: np.dtype, remedy: str = _CAST_FIRST) -> None:
    if not computes_in(device, dtype):
        raise InputError(
            f"{device.name} has no float64 arithmetic (fp64). {remedy}, "
            "or keep the work and its arrays on a device for which `clnn devices` shows fp64."
        )


def budget(device: Device, parts: int, most: int | None = None) -> int:
    """Return the bytes for working memory: at most one buffer, 1 / `parts` of all, and `most`."""
    return min(device.max_buffer, device.global_memory // parts, most or device.max_buffer)


def scratch_bytes(device: Device) -> int:
    return budget(device, 8, SCRATCH_BYTES)


def require_room(device: Device, nbytes: int, what: str) -> None:
    """Refuse what one buffer cannot hold."""
    if nbytes > device.max_buffer:
        raise InputError(
            f"{what} needs {format_bytes(nbytes)}; one buffer on {device.name} holds at most "
            f"{format_bytes(device.max_buffer)}. Split the work, or use a larger device."
        )


def require_total_room(device: Device, nbytes: int, what: str) -> None:
    """Refuse what the whole device cannot hold."""
    if nbytes > device.global_memory:
        raise InputError(
            f"{what} needs {format_bytes(nbytes)}; {device.name} has "
            f"{format_bytes(device.global_memory)} in all. Use a larger device."
        )
