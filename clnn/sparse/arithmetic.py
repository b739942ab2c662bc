"""Scale, add and sum checked matrices, and take dense parts of them, all on the device."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import require_room
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from clnn.sparse import product
from clnn.sparse.matrix import Compressed, allocate
from clnn.sparse.transposition import in_order, stored


def _kernels(queue: Queue, dtype: np.dtype) -> Kernels:
    elementwise.require_supported(queue.device, dtype)
    return Kernels(queue, "sparse/arithmetic", queue.device.family, dtype=dtype.name)


def scaled(queue: Queue, matrix: Compressed, dtype: np.dtype, factor: Any = None) -> Compressed:
    """Return the matrix in another type, and times a `factor`. Its pattern is shared."""
    elementwise.require_supported(queue.device, dtype)
    old = Strided.whole(matrix.values, queue.device, (matrix.entries,))
    new = Strided.empty(queue, old.shape, dtype)
    factors = [] if factor is None else [np.array(factor, dtype)]
    elementwise.enqueue(
        queue, lambda x, *by: math.prod(by, start=x.astype(dtype)), new, old, *factors
    )
    return replace(matrix, values=new.buffer)


def values_in(queue: Queue, values: Buffer | np.ndarray, dtype: np.dtype) -> Buffer:
    """Let kernels read a matrix's values in this type."""
    if isinstance(values, np.ndarray):
        return queue.share(values.astype(dtype, copy=False))
    if values.dtype == dtype:
        return values
    new = Strided.empty(queue, (values.size,), dtype)
    elementwise.enqueue(queue, lambda x: x, new, Strided.whole(values, queue.device, new.shape))
    return new.buffer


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
