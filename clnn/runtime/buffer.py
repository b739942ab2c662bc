"""Typed device memory, and host arrays that a device can work on in place."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

PAGE = 4096
HUGE_BYTES = 2**22  # the size from which NumPy asks the system for huge pages
_WIDEST_VECTOR, _HUGE_PAGE = 128, 2**21


@dataclass(frozen=True, eq=False)
class Buffer:
    """`size` elements in a device's global memory. It may lie on the flat array `host`."""

    handle: cl.Buffer
    dtype: np.dtype
    size: int
    host: np.ndarray | None = field(default=None, repr=False)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self, dtype: np.dtype) -> "Buffer":
        """Return the same memory as another type."""
        size = self.nbytes // dtype.itemsize
        host = None if self.host is None else np.ndarray(size, dtype, self.host)
        return Buffer(self.handle, dtype, size, host)


@dataclass(frozen=True)
class Local:
    """A kernel argument that asks for `size` elements of local memory."""

    size: int


def aligned_empty(size: int, dtype: np.dtype, allocate: Any = np.empty) -> np.ndarray:
    """Allocate an array that is aligned for any vector. A large one begins on a page."""
    nbytes = size * dtype.itemsize
    step = _HUGE_PAGE if nbytes >= HUGE_BYTES else PAGE if nbytes >= 2**20 else _WIDEST_VECTOR
    room = allocate(size + -(-step // dtype.itemsize), dtype)
    return np.ndarray(size, dtype, room, -room.ctypes.data % step)


def aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """Do the same with zeros. The pages of a large array cost nothing until they are used."""
    return aligned_empty(size, dtype, np.zeros)
