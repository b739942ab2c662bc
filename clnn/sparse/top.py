"""The largest entries of each row of a product, without ever holding all of that product."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense.matmul import matmul
from clnn.runtime.device import scratch_bytes
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import round_up
from clnn.sparse import product, product_steps, times_dense
from clnn.sparse.masked import Factor
from clnn.sparse.matrix import Compressed, allocate, blank, checked
from clnn.sparse.product_cpu import Threads
from clnn.sparse.transposition import stored


def of_matrix(queue: Queue, matrix: Compressed, most: int) -> Compressed:
    """Keep the `most` largest entries of each row of a matrix that has no duplicates."""
    rows = stored(queue, matrix, True)
    result = _room(queue, rows.shape, rows.dtype, np.diff(queue.read(rows.pointers)), most)
    _select(queue, rows, result, 0)
    return product_steps.without_zeros(queue, result)


def of_product(queue: Queue, left: Factor, right: Factor, most: int) -> Compressed:
    """Multiply operands of one dtype. The result is by rows, in order and without zeros."""
    shape, dtype = (left.shape[0], right.shape[1]), left.dtype
    a: Any = left if isinstance(left, np.ndarray) else checked(queue, stored(queue, left, True))
    # Dense rows on the left go as the transpose of the transposes, which reads B's columns.
    by_rows = isinstance(a, Compressed)
    b: Any = (
        right if isinstance(right, np.ndarray) else checked(queue, stored(queue, right, by_rows))
    )
    if 0 in (x.size if isinstance(x, np.ndarray) else x.entries for x in (a, b)):
        return blank(queue, shape, True, dtype)
    are_sparse = by_rows and isinstance(b, Compressed)
    work = product_steps.count_terms(queue, a, b) if are_sparse else None
    sizes = np.minimum(queue.read(work), shape[1]) if work else np.full(shape[0], shape[1])
    result = _room(queue, shape, dtype, sizes, most)
    if not (work and _in_one_pass(queue, a, b, work, result)):
        b = np.ascontiguousarray(b) if by_rows and not are_sparse else b
        pointers = queue.read(a.pointers) if by_rows else None
        for rows in _blocks(sizes, scratch_bytes(queue.device) // (2 * (4 + dtype.itemsize))):
            with Queue(queue.device) as own:  # which lets go of the block
                part = a[rows] if pointers is None else _rows_of(own, a, pointers, rows)
                _select(own, _block(own, part, b), result, rows.start)
    return product_steps.without_zeros(queue, result)


def _room(queue: Queue, shape: Any, dtype: np.dtype, sizes: np.ndarray, most: int) -> Compressed:
    """Allocate a result whose rows could have so many entries, but keep only the `most`."""
    pointers = np.hstack([0, np.minimum(sizes, min(most, shape[1])).cumsum(dtype=np.int64)])
    return allocate(
        queue, shape, True, int(pointers[-1]), dtype, queue.upload(pointers.astype("i"))
    )


def _blocks(sizes: np.ndarray, room: int) -> Iterator[slice]:
    """Cut rows of these sizes into runs that each fit the room, or are a single row."""
    ends, first = sizes.cumsum(dtype=np.int64), 0
    while first < len(sizes):
        end = int(np.searchsorted(ends, ends[first] - sizes[first] + room, "right"))
        yield slice(first, first := max(end, first + 1))


def _rows_of(queue: Queue, matrix: Compressed, pointers: np.ndarray, rows: slice) -> Compressed:
    own = pointers[rows.start : rows.stop + 1]
    span = slice(int(own[0]), int(own[-1]))
    indices, values = (queue.part(buffer, span) for buffer in (matrix.indices, matrix.values))
    shape = len(own) - 1, matrix.length
    return replace(
        matrix, shape=shape, pointers=queue.upload(own - own[0]), indices=indices, values=values
    )


def _block(queue: Queue, a: Factor, b: Factor) -> Factor:
    if isinstance(a, Compressed):
        if isinstance(b, Compressed):
            return product.multiply(queue, a, b)
        return times_dense.multiply(queue, a, b)
    if isinstance(b, Compressed):
        return times_dense.multiply(queue, b.T, a.T).T
    return np.asarray(matmul(a, b, device=queue.device))


def _select(queue: Queue, block: Factor, result: Compressed, first_line: int) -> None:
    arguments: dict[str, Any]
    if isinstance(block, np.ndarray):
        arguments = {"pointers": None, "indices": None, "values": queue.share(block)}
        size = block.size
    else:
        arguments, size = block.arguments(), block.entries
    (lines, length), family = block.shape, queue.device.family
    kernels = Kernels(queue, "sparse/top", family, dtype=result.dtype.name)
    arguments |= result.arguments("c_") | {"lines": lines, "length": length}
    groups = kernels.groups(size if family == "cpu" else lines)
    kernels.run("select_top", groups, **arguments, first_line=first_line)


def _in_one_pass(queue: Queue, a: Compressed, b: Compressed, work: Any, result: Compressed) -> bool:
    """Select each row as it is summed, if this is a CPU with room for that."""
    if queue.device.family != "cpu":
        return False
    threads, room = Threads(queue, a, b, work), round_up(b.length, 64)
    if room * a.dtype.itemsize > threads.budget:
        return False
    items = threads.count(room * a.dtype.itemsize)
    kernels = Kernels(queue, "sparse/top_cpu", "cpu", dtype=a.dtype.name)
    sums = queue.zeros(items * room, a.dtype)
    threads.run(kernels, "top", items, **result.arguments("c_"), room=room, all_sums=sums)
    return True
