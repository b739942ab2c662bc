"""A CSR or CSC matrix in device memory, and the checks on its indices."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from clnn.errors import InputError, format_bytes
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_room
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue

MOST = 2**31 - 1  # entries, rows or columns: the kernels' indices have 32 bits


@dataclass(frozen=True)
class Compressed:
    """Its lines are its rows if `by_rows`, else its columns. `pointers` are always sound.

    `indices` may have 64 bits, or be out of range, until it is `checked`. `in_order` says that they
    are known not to fall within a line. `name` is for messages. A result may already have been
    `fetched`: its values, indices and pointers on the host. A matrix that the user put on the
    device `may_repeat` an index within a line.
    """

    shape: tuple[int, int]
    by_rows: bool
    pointers: Buffer
    indices: Buffer
    values: Buffer
    checked: bool = True
    in_order: bool = False
    name: str = "The matrix"
    fetched: tuple[np.ndarray, ...] = ()
    may_repeat: bool = False

    @property
    def lines(self) -> int:
        return self.shape[not self.by_rows]

    @property
    def length(self) -> int:
        return self.shape[self.by_rows]

    @property
    def entries(self) -> int:
        return self.indices.size

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def raw(self) -> np.dtype:
        """The values as bytes to be moved, so that types of one size share their kernels."""
        return np.dtype((np.void, self.dtype.itemsize))

    @property
    def nbytes(self) -> int:
        return stored_bytes(self.lines, self.entries, self.dtype)

    @property
    def T(self) -> "Compressed":
        """The same arrays, read the other way."""
        return replace(self, shape=self.shape[::-1], by_rows=not self.by_rows)

    def arguments(self, prefix: str = "", dtype: np.dtype | None = None) -> dict[str, Buffer]:
        """Return its buffers under the kernels' names, with the values seen as `dtype`."""
        return {
            f"{prefix}pointers": self.pointers,
            f"{prefix}indices": self.indices,
            f"{prefix}values": self.values if dtype is None else self.values.view(dtype),
        }


def stored_bytes(lines: int, entries: int, dtype: np.dtype) -> int:
    return 4 * (lines + 1) + entries * (4 + dtype.itemsize)


def require_storable(device: Device, lines: int, entries: int, dtype: np.dtype, what: str) -> None:
    size = stored_bytes(lines, entries, dtype)
    what = f"{what}, with {entries:,} entries in {format_bytes(size)},"
    if entries > MOST:
        raise InputError(f"{what} is past the limit of 2**31 - 1 entries. Work on it in parts.")
    if size > device.global_memory:
        raise InputError(
            f"{what} does not fit the {format_bytes(device.global_memory)} of {device.name}. "
            "Work on it in parts, or use a larger device."
        )
    require_room(device, max(4 * (lines + 1), entries * max(4, dtype.itemsize)), f"{what} also")


def allocate(
    queue: Queue,
    shape: tuple[int, int],
    by_rows: bool,
    entries: int,
    dtype: np.dtype,
    pointers: Buffer | None = None,
) -> Compressed:
    """Room for a result, which its maker will fill in order."""
    lines = shape[not by_rows]
    require_storable(queue.device, lines, entries, dtype, f"The {shape[0]} × {shape[1]} result")
    pointers = pointers or queue.empty(lines + 1, np.int32, on_host=True)
    indices = queue.empty(entries, np.int32, on_host=True)
    values = queue.empty(entries, dtype, on_host=True)
    return Compressed(shape, by_rows, pointers, indices, values, in_order=True)


def blank(queue: Queue, shape: tuple[int, int], by_rows: bool, dtype: np.dtype) -> Compressed:
    """Return a matrix with no entries."""
    matrix = allocate(queue, shape, by_rows, 0, dtype)
    queue.clear(matrix.pointers)
    return matrix


def new_flag(queue: Queue) -> Buffer:
    """Allocate a kernel's argument `found`."""
    return queue.zeros(1, np.int32)


def _look_for_strays(queue: Queue, matrix: Compressed, found: Buffer) -> Compressed:
    """Queue the check, and return the matrix as it will be if nothing is `found`."""
    wide = matrix.indices.dtype == np.int64
    narrow = queue.scratch(matrix.entries, np.int32) if wide else None
    kernels = Kernels(
        queue, "sparse/matrix_check", queue.device.family, index="long" if wide else "int"
    )
    kernels.run(
        "find_stray",
        kernels.groups(matrix.entries // 8),
        indices=matrix.indices,
        entries=matrix.entries,
        length=matrix.length,
        narrow=narrow,
        found=found,
    )
    return replace(matrix, indices=narrow or matrix.indices, checked=True)


def checked(queue: Queue, matrix: Compressed) -> Compressed:
    """Return the matrix with 32-bit indices that are all in range, or an error."""
    if matrix.checked:
        return matrix
    sound = _look_for_strays(queue, matrix, found := new_flag(queue))
    if queue.read(found)[0]:
        refuse_indices(queue, matrix)
    return sound


class LateChecks:
    """Checks that cost no wait. Until `raise_faults`, kernels must heed the flag `found`."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._matrices = queue, list[Compressed]()
        self.found: Buffer | None = None

    def add(self, matrix: Compressed) -> Compressed:
        if matrix.checked:
            return matrix
        self._matrices.append(matrix)
        self.found = self.found or new_flag(self._queue)
        return _look_for_strays(self._queue, matrix, self.found)

    def raise_faults(self) -> None:
        """Wait for all queued work, and refuse an index out of range."""
        if self.found and self._queue.read(self.found)[0]:
            for matrix in self._matrices:
                checked(self._queue, matrix)
        self._queue.wait()


def narrowed(queue: Queue, matrix: Compressed) -> Compressed:
    """Return the matrix with 32-bit indices, for a kernel that checks them as it reads them."""
    return matrix if matrix.indices.dtype == np.int32 else checked(queue, matrix)


def refuse_indices(queue: Queue, matrix: Compressed) -> NoReturn:
    """Name the first index that is out of range."""
    indices = queue.read(matrix.indices)
    entry = int(np.argmax((indices < 0) | (indices >= matrix.length)))
    raise InputError(
        f"{matrix.name} has an index out of range: indices[{entry}] is {indices[entry]}, "
        f"and must be at least 0 and below {matrix.length}."
    )


def is_finite(queue: Queue, matrix: Compressed) -> bool:
    kernels = Kernels(queue, "sparse/matrix_finite", queue.device.family, dtype=matrix.dtype.name)
    groups, found = kernels.groups(matrix.entries // 8), new_flag(queue)
    kernels.run("find_infinite", groups, values=matrix.values, entries=matrix.entries, found=found)
    return not queue.read(found)[0]


def look_for_disorder(queue: Queue, matrix: Compressed) -> np.ndarray:
    """Return a flag which, after the next wait, says whether a line's indices fall."""
    falls = np.zeros(1, np.int32)
    if not matrix.in_order:
        kernels = Kernels(queue, "sparse/matrix_check", queue.device.family, index="int")
        own = {
            "lines": matrix.lines,
            "entries": matrix.entries,
            "found": (found := new_flag(queue)),
        }
        kernels.run("find_disorder", kernels.groups(matrix.entries), **matrix.arguments(), **own)
        queue.read_later(found, falls)
    return falls


def is_in_order(queue: Queue, matrix: Compressed) -> bool:
    if matrix.in_order:
        return True
    falls = look_for_disorder(queue, matrix)
    queue.wait()
    return not falls[0]
