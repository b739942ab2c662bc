"""The product of square float64 matrices by three loops in C, and by CLBlast."""

import ctypes
import ctypes.util

import numpy as np

from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from experiments.baselines.compiled import function

_ROW_MAJOR, _AS_IT_IS = 101, 111  # CLBlast's names for them are CBLAS's


def triple_loop(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    c = np.zeros_like(a)
    function("product", "multiply")(a, b, c, len(a))
    return c


def find_clblast() -> ctypes.CDLL | None:
    name = ctypes.util.find_library("clblast")
    return ctypes.CDLL(name) if name else None


def clblast(library: ctypes.CDLL, device: Device, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Arrays in and out, with the same copies as the toolkit makes."""
    c, n = np.zeros_like(a), ctypes.c_size_t(len(a))
    with Queue(device) as queue:
        buffers = queue.share(a), queue.share(b), queue.upload(c)
        left, right, result = (
            (ctypes.c_void_p(buffer.handle.int_ptr), ctypes.c_size_t(0), n) for buffer in buffers
        )
        status = library.CLBlastDgemm(
            *(_ROW_MAJOR, _AS_IT_IS, _AS_IT_IS, n, n, n),
            *(ctypes.c_double(1), *left, *right, ctypes.c_double(0), *result),
            *(ctypes.byref(ctypes.c_void_p(queue.address)), None),
        )
        if status:
            raise RuntimeError(f"CLBlast failed with status {status}")
        return queue.read(buffers[2], c)
