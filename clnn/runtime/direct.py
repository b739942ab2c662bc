"""Direct calls: kernels that a CPU runs on the host's own arrays, with no queue to set up."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from clnn.runtime.call import Call
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue

C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}


@lru_cache(maxsize=256)
def direct_call(device: Device, template: str, name: str, **parameters: Hashable) -> Call:
    """Return one kernel of a template, with groups of one item and no arguments yet."""
    queue = Queue(device)
    return queue.bind(queue.program(template, **parameters)[name], 1)


def is_plain(array: Any) -> bool:
    """Tell whether a kernel can read it where it lies."""
    return type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
