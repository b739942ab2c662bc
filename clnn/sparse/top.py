"""The largest entries of each row of a product, without ever holding all of that product."""

from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from clnn.runtime.tiles import round_up
from clnn.sparse import product_steps
from clnn.sparse.blocks import Blocks
from clnn.sparse.masked import Factor
from clnn.sparse.matrix import Compressed, allocate, blank
from clnn.sparse.product_cpu import Threads
from clnn.sparse.semiring import Semiring
from clnn.sparse.transposition import stored


def of_matrix(queue: Queue, matrix: Compressed, most: int, semiring: Semiring | None) -> Compressed:
    """Keep the `most` largest entries of each row of a matrix that has no duplicates."""
    rows = stored(queue, matrix, True)
    result = _room(queue, rows.shape, rows.dtype, np.diff(queue.read(rows.pointers)), most)
    _select(queue, rows, result, 0, semiring)
    return _without_spare_slots(queue, result, semiring)


def of_product(queue: Queue, blocks: Blocks, most: int) -> Compressed:
    """The result is by rows, and in order."""
    if blocks.is_empty:
        return blank(queue, blocks.shape, True, blocks.dtype)
    result = _room(queue, blocks.shape, blocks.dtype, blocks.sizes, most)
    if not (blocks.are_summed_in_place and _in_one_pass(queue, blocks, result)):
        for own, first, block in blocks:
            _select(own, block, result, first, blocks.semiring)
    return _without_spare_slots(queue, result, blocks.semiring)


def _without_spare_slots(queue: Queue, result: Compressed, semiring: Semiring | None) -> Compressed:
    if not semiring:
        return product_steps.without_zeros(queue, result)
    indices = Strided.whole(result.indices, queue.device, (result.entries,))
    stays = Strided.empty(queue, indices.shape, np.dtype(bool))
    elementwise.enqueue(queue, lambda index: index >= 0, stays, indices)
    return product_steps.without_zeros(queue, result, stays=stays.buffer)


def _room(queue: Queue, shape: Any, dtype: np.dtype, sizes: np.ndarray, most: int) -> Compressed:
    """Allocate a result whose rows could have so many entries, but keep only the `most`."""
    pointers = np.hstack([0, np.minimum(sizes, min(most, shape[1])).cumsum(dtype=np.int64)])
    return allocate(
        queue, shape, True, int(pointers[-1]), dtype, queue.upload(pointers.astype("i"))
    )


def _select(
    queue: Queue, block: Factor, result: Compressed, first_line: int, semiring: Semiring | None
) -> None:
    arguments: dict[str, Any]
    if isinstance(block, np.ndarray):
        arguments = {"pointers": None, "indices": None, "values": queue.share(block)}
        size = block.size
    else:
        arguments, size = block.arguments(), block.entries
    (lines, length), family = block.shape, queue.device.family
    kernels = Kernels(queue, "sparse/top", family, dtype=result.dtype.name, semiring=semiring)
    arguments |= result.arguments("c_") | {"lines": lines, "length": length}
    groups = kernels.groups(size if family == "cpu" else lines)
    kernels.run("select_top", groups, **arguments, first_line=first_line)


def _in_one_pass(queue: Queue, blocks: Blocks, result: Compressed) -> bool:
    """Select each row as it is summed, if there is room for that."""
    a, b, work = blocks.a, blocks.b, blocks.work
    threads, room = Threads(queue, a, b, work), round_up(b.length, 64)
    if room * a.dtype.itemsize > threads.budget:
        return False
    items = threads.count(room * a.dtype.itemsize)
    kernels = Kernels(queue, "sparse/top_cpu", "cpu", dtype=a.dtype.name)
    sums = queue.zeros(items * room, a.dtype)
    threads.run(kernels, "top", items, **result.arguments("c_"), room=room, all_sums=sums)
    return True
