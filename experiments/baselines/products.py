"""The dense product by three loops in C, CLBlast, NumPy, PyTorch and CuPy: NumPy in and out."""

import ctypes
import ctypes.util
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

import clnn
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from experiments.baselines.compiled import function
from experiments.data import Unavailable
from experiments.peers import import_cupy, import_torch, torch_device

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]

_ROW_MAJOR, _AS_IT_IS = 101, 111  # CLBlast's names for them are CBLAS's


def triple_loop(a: np.ndarray, b: np.ndarray, repeats: int = 1, best: bool = False) -> np.ndarray:
    """Multiply square float64 matrices, so many times over."""
    c = np.empty_like(a)
    function("product", "by_blocks" if best else "by_elements", best)(a, b, c, len(a), repeats)
    return c


def blas(a: np.ndarray, b: np.ndarray, repeats: int) -> np.ndarray:
    """Multiply so many times over. NumPy's loop over a stack calls BLAS from C."""
    return np.asarray(np.matmul(np.broadcast_to(a, (repeats, *a.shape)), b)[0])


def find_clblast() -> ctypes.CDLL | None:
    name = ctypes.util.find_library("clblast")
    return ctypes.CDLL(name) if name else None


def clblast(library: ctypes.CDLL, device: Device, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With the same copies as the toolkit makes. The result is zeroed, since CLBlast reads it."""
    shape = len(a), b.shape[1]
    m, n, depth = map(ctypes.c_size_t, (*shape, len(b)))
    single = a.dtype == np.float32
    real = ctypes.c_float if single else ctypes.c_double
    with Queue(device) as queue:
        buffers = queue.share(a), queue.share(b), queue.empty(m.value * n.value, a.dtype, True)
        queue.clear(buffers[2])
        left, right, result = (
            (ctypes.c_void_p(buffer.handle.int_ptr), ctypes.c_size_t(0), stride)
            for buffer, stride in zip(buffers, (depth, n, n), strict=True)
        )
        status = (library.CLBlastSgemm if single else library.CLBlastDgemm)(
            *(_ROW_MAJOR, _AS_IT_IS, _AS_IT_IS, m, n, depth),
            *(real(1), *left, *right, real(0), *result),
            *(ctypes.byref(ctypes.c_void_p(queue.handle.int_ptr)), None),
        )
        if status:
            raise RuntimeError(f"CLBlast failed with status {status}")
        return queue.take(buffers[2]).reshape(shape)


def contenders() -> dict[str, Product]:
    """NumPy, and beside the GPU family each GPU library that is present."""
    found: dict[str, Product] = {"NumPy": np.matmul}
    device = clnn.get_device()
    if device.family == "gpu" and (library := find_clblast()):
        found["CLBlast"] = partial(clblast, library, device)
    with suppress(Unavailable):
        cupy = import_cupy()
        found["CuPy"] = lambda a, b: (cupy.asarray(a) @ cupy.asarray(b)).get()
    with suppress(Unavailable):
        if device.kind != "cpu" and (place := torch_device()).type != "cpu":
            send = partial(import_torch().as_tensor, device=place)
            found["PyTorch"] = lambda a, b: (send(a) @ send(b)).cpu().numpy()
    return found
