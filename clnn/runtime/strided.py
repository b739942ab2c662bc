"""A dense array in device memory, as the operations see it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_room
from clnn.runtime.queue import Queue


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class View(NamedTuple):
    """How an array lies in its buffer. Its `strides` and `offset` are in elements."""

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True, eq=False)
class Strided:
    """Its `strides` and `offset` are in elements. `writers` are other queues that may use it."""

    buffer: Buffer
    device: Device
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    writers: set[Any] = field(default_factory=set)

    @classmethod
    def whole(cls, buffer: Buffer, device: Device, shape: tuple[int, ...]) -> "Strided":
        return cls(buffer, device, shape, _row_major(shape))

    @classmethod
    def empty(cls, queue: Queue, shape: tuple[int, ...], dtype: np.dtype) -> "Strided":
        return cls.whole(queue.empty(math.prod(shape), dtype, on_host=True), queue.device, shape)

    @classmethod
    def copy_of(cls, queue: Queue, array: np.ndarray) -> "Strided":
        """Queue a copy, by columns if the array lies so. It must stay as it is until `wait`."""
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return cls.copy_of(queue, array.T).T
        made = cls.empty(queue, array.shape, array.dtype.newbyteorder("="))
        queue.write(made.buffer, np.ascontiguousarray(array, made.dtype))
        return made

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    @property
    def view(self) -> View:
        return View(self.buffer.dtype, self.shape, self.strides, self.offset)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> "Strided":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    @property
    def is_by_rows(self) -> bool:
        """Whether it lies row after row, without gaps."""
        axes = zip(self.shape, self.strides, _row_major(self.shape), strict=True)
        return all(size == 1 or stride == wanted for size, stride, wanted in axes)

    @property
    def is_whole(self) -> bool:
        """Whether it lies so from the buffer's start."""
        return not self.offset and self.is_by_rows

    @property
    def host(self) -> np.ndarray | None:
        """The same memory as a NumPy array, on a CPU that works on such an array."""
        is_there = self.buffer.host is not None and self.device.kind == "cpu"
        return self.within(self.buffer.host) if is_there else None

    def overlaps(self, other: "Strided") -> bool:
        """Tell whether both are in one buffer, but do not lie alike."""
        is_alike = (self.shape, self.strides, self.offset) == (
            other.shape,
            other.strides,
            other.offset,
        )
        return not is_alike and self.buffer.handle.int_ptr == other.buffer.handle.int_ptr

    def within(self, flat: Any) -> np.ndarray:
        """Find the array in a copy of its buffer."""
        size = self.dtype.itemsize
        strides = tuple(stride * size for stride in self.strides)
        return np.ndarray(self.shape, self.dtype, flat, self.offset * size, strides)

    def read(self) -> np.ndarray:
        """Return a copy on the host."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        reach = sum(max(0, (n - 1) * s) for n, s in zip(self.shape, self.strides, strict=True))
        with Queue(self.device) as queue:
            flat = queue.read(self.buffer, np.empty(self.offset + reach + 1, self.dtype))
        return self.within(flat) if flat.size == self.size else self.within(flat).copy()

    def indexed(self, key: tuple[Any, ...]) -> "Strided":
        """Take a view by slices and whole numbers. NumPy finds it, on bytes that it never reads."""
        whole = as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        part = whole[key if ... in key else (*key, ...)]
        offset = self.offset + (part.ctypes.data - whole.ctypes.data) * bool(part.size)
        return replace(self, shape=part.shape, strides=part.strides, offset=offset)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        """A run of rows is a view. Any other choice of them is copied to the host."""
        if not isinstance(rows, slice) or rows.step is not None:
            return self.read()[rows]
        taken = range(len(self))[rows]
        offset = self.offset + taken.start * self.strides[0]
        return replace(self, shape=(len(taken), *self.shape[1:]), offset=offset)


Dense = np.ndarray | Strided


def as_matrix(array: Dense, is_column: bool = False) -> Any:
    """Return a matrix as it is, and a vector or a number as one row or one column."""
    if array.ndim == 2:
        return array
    if isinstance(array, np.ndarray):
        row: Dense = np.atleast_2d(array)
    else:
        row = replace(array, shape=(1, array.size), strides=(array.size, *(array.strides or [1])))
    return row.T if is_column else row


def on_host(array: Dense) -> np.ndarray:
    """Return an array that the host can read, which is a copy only if it must be."""
    if not isinstance(array, Strided):
        return array
    return array.read() if (host := array.host) is None else host


def rows_on(queue: Queue, array: Dense) -> Buffer:
    """Let kernels read an array row after row, where it lies if they can."""
    is_here = isinstance(array, Strided) and array.device.index == queue.device.index
    if isinstance(array, np.ndarray) or not (is_here and array.is_by_rows):
        return queue.share(on_host(array))
    span = slice(array.offset, array.offset + array.size)
    return (
        queue.part(array.buffer, span) if array.offset else replace(array.buffer, size=array.size)
    )


def memory_of(array: np.ndarray) -> tuple[np.ndarray, tuple[int, ...], int]:
    """Give the flat memory that an array spans, and its strides and offset there."""
    size = array.itemsize
    strides = tuple([stride // size for stride in array.strides])
    if array.flags.forc:
        return array.ravel("K"), strides, 0
    reach = [(length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)]
    lowest_first = array[tuple(slice(None, None, -1 if s < 0 else 1) for s in strides)]
    memory = as_strided(lowest_first, (sum(map(abs, reach)) + 1,), (size,), writeable=False)
    return memory, strides, -sum(step for step in reach if step < 0)


def shared(queue: Queue, array: np.ndarray, what: str) -> Strided:
    """Let kernels read an aligned array as it lies."""
    memory, strides, offset = memory_of(array)
    in_place = queue.device.shares_memory and memory.nbytes <= queue.device.max_buffer
    if memory.size > array.size and not in_place:
        return shared(queue, array.copy(order="K"), what)  # do not send the gaps
    require_room(queue.device, memory.nbytes, what)
    return Strided(queue.share(memory), queue.device, array.shape, strides, offset)
