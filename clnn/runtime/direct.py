"""Direct calls: kernels that a CPU runs on the host's own arrays, with no queue to set up."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl

from clnn.runtime.buffer import Buffer
from clnn.runtime.call import Call
from clnn.runtime.contexts import context_of
from clnn.runtime.device import Device
from clnn.runtime.program import driver_errors
from clnn.runtime.queue import Queue

C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR


@lru_cache(maxsize=256)
def direct_call(device: Device, template: str, name: str, **parameters: Hashable) -> Call:
    """Return one kernel of a template, with groups of one item and no arguments yet."""
    queue = Queue(device)
    return queue.bind(queue.program(template, **parameters)[name], 1)


def is_plain(array: Any) -> bool:
    """Tell whether a kernel can read it where it lies."""
    return type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned


def on_array(device: Device, flat: np.ndarray) -> Buffer:
    """Make a buffer of a direct call's result, for the threaded device of that CPU."""
    memory = flat if flat.size else np.empty(1, flat.dtype)  # OpenCL has no empty buffer
    with driver_errors("making a buffer"):
        handle = cl.Buffer(context_of(device).handle, _IN_PLACE, 0, memory)
    return Buffer(handle, flat.dtype, flat.size, flat)
