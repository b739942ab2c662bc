"""The exchange of arrays with pyopencl."""

from typing import Any

import numpy as np
import pyopencl as cl

from clnn.runtime import discovery
from clnn.runtime.buffer import Buffer
from clnn.runtime.contexts import context_of
from clnn.runtime.queue import Queue
from clnn.runtime.selection import devices
from clnn.runtime.strided import Strided


def as_pyopencl(array: Strided) -> Any:
    from pyopencl.array import Array

    size = array.dtype.itemsize
    array.writers.add(queue := Queue(array.device).handle)
    place: dict[str, Any] = {"data": array.buffer.handle, "offset": array.offset * size}
    strides = tuple(stride * size for stride in array.strides)
    return Array(queue, array.shape, array.dtype, strides=strides, **place)


def is_pyopencl(value: Any) -> bool:
    return type(value).__module__ == "pyopencl.array" and hasattr(value, "base_data")


def on_same_memory(array: Any) -> Strided | None:
    """Describe a pyopencl array, or return None if clnn's kernels cannot reach its buffer."""
    size, memory = array.dtype.itemsize, array.base_data
    is_even = not any(step % size for step in (*array.strides, array.offset))
    if not (isinstance(memory, cl.MemoryObjectHolder) and is_even):
        return None
    listed = zip(devices(), discovery.discover(), strict=True)
    device = next((d for d, found in listed if [found.handle] == array.context.devices), None)
    if not device or device.problem or context_of(device, array.context).handle != array.context:
        return None
    array.finish()
    buffer = Buffer(array.base_data, array.dtype, memory.size // size)
    writers = {array.queue} - {None}
    strides = tuple(stride // size for stride in array.strides)
    return Strided(buffer, device, array.shape, strides, array.offset // size, writers)


def read_pyopencl(array: Any) -> np.ndarray:
    return np.asarray(array.get(array.queue or cl.CommandQueue(array.context)))
