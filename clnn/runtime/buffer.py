"""Typed device memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl


@dataclass(frozen=True, eq=False)
class Buffer:
    """`size` elements in a device's global memory."""

    handle: cl.Buffer
    dtype: np.dtype
    size: int

    def on_host(self) -> np.ndarray:
        """Return the host's array that it was made on."""
        own: Any = self.handle.hostbuf
        return np.ndarray(self.size, self.dtype, own)

    def view(self, dtype: np.dtype) -> "Buffer":
        """Return the same memory as another type."""
        return Buffer(self.handle, dtype, self.size * self.dtype.itemsize // dtype.itemsize)


@dataclass(frozen=True)
class Local:
    """A kernel argument that asks for `size` elements of local memory."""

    size: int
