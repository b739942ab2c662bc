"""Scale, add and sum checked matrices, and take dense parts of them, all on the device."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense.elementwise import require_supported, transform
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import require_room
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from clnn.sparse import product, times_dense
from clnn.sparse.matrix import Compressed, allocate
from clnn.sparse.transposition import in_order, stored

_RUN = 256  # values that are added in a row; such sums are then added in the same way


def _kernels(queue: Queue, dtype: np.dtype) -> Kernels:
    require_supported(queue.device, dtype)
    return Kernels(queue, "sparse/arithmetic", queue.device.family, dtype=dtype.name)


def scaled(queue: Queue, matrix: Compressed, dtype: np.dtype, factor: Any = None) -> Compressed:
    """Return the matrix in another type, and times a `factor`. Its pattern is shared."""
    old = Strided.whole(matrix.values, queue.device, (matrix.entries,))
    new = Strided.empty(queue, old.shape, dtype)
    transform(queue, old, new, factor=None if factor is None else np.array([factor], dtype))
    return replace(matrix, values=new.buffer)


def added(queue: Queue, a: Compressed, b: Compressed, sign: int) -> Compressed:
    """Return ``a + sign * b`` for one dtype, stored as `a` is, in order and without zeros."""
    if not a.by_rows:
        return added(queue, a.T, b.T, sign).T
    b, lines = stored(queue, b, True), a.lines
    both = allocate(queue, (2 * lines, a.length), True, a.entries + b.entries, a.dtype)
    for start, part in ((0, a), (a.entries, b)):
        queue.insert(both.indices, start, part.indices)
        queue.insert(both.values, start, part.values)
    mixer = allocate(queue, (lines, 2 * lines), True, 2 * lines, a.dtype)
    kernels, factors = _kernels(queue, a.dtype), queue.upload(np.array([1, sign]).astype(a.dtype))
    given = a.arguments("a_") | b.arguments("b_") | both.arguments("both_") | mixer.arguments("m_")
    kernels.run("prepare_sum", kernels.groups(lines), **given, lines=lines, factors=factors)
    return product.multiply(queue, mixer, replace(both, in_order=a.in_order and b.in_order))


def total(queue: Queue, values: Buffer) -> Any:
    """Add up values in short runs, which keeps the rounding error small."""
    one = np.ones((1, 1), values.dtype)
    while values.size > 1:
        pointers = np.hstack([np.arange(0, values.size, _RUN), values.size]).astype(np.int32)
        arrays = queue.upload(pointers), queue.zeros(values.size, np.int32), values
        values = queue.empty(len(pointers) - 1, values.dtype)
        times_dense.enqueue(queue, Compressed((values.size, 1), True, *arrays), one, values)
    return queue.read(values)[0] if values.size else values.dtype.type(0)


def to_dense(queue: Queue, matrix: Compressed) -> Strided:
    sides, (rows, columns) = (matrix.lines, matrix.length), matrix.shape
    require_room(
        queue.device, rows * columns * matrix.dtype.itemsize, f"A {rows} × {columns} array"
    )
    dense, kernels = Strided.empty(queue, sides, matrix.dtype), _kernels(queue, matrix.dtype)
    queue.clear(dense.buffer)
    own = in_order(queue, matrix).arguments() | {"dense": dense.buffer}
    kernels.run("to_dense", kernels.groups(matrix.entries), **own, lines=sides[0], length=sides[1])
    return dense if matrix.by_rows else dense.T


def diagonal(queue: Queue, matrix: Compressed, k: int) -> Strided:
    shift = k if matrix.by_rows else -k
    first = {"first_line": max(-shift, 0), "first_index": max(shift, 0)}
    count = max(0, min(matrix.lines - first["first_line"], matrix.length - first["first_index"]))
    dense, kernels = Strided.empty(queue, (count,), matrix.dtype), _kernels(queue, matrix.dtype)
    if count:
        own = in_order(queue, matrix).arguments() | {"dense": dense.buffer}
        kernels.run("diagonal", kernels.groups(count), **own, **first, count=count)
    return dense
