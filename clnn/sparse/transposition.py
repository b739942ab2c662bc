"""Store a matrix the other way: CSR as CSC, or CSC as CSR. Read back, that is its transpose."""

from collections.abc import Callable
from dataclasses import replace

from clnn.runtime.queue import Queue
from clnn.runtime.variants import Variants, on_both
from clnn.sparse import transpose_cpu, transpose_gpu
from clnn.sparse.matrix import Compressed, allocate, blank, is_in_order, narrowed


def _auto_cpu(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    VARIANTS[transpose_cpu.choose_variant(queue, matrix)]["cpu"](queue, matrix, result)


# Each fills the second matrix from the first.
VARIANTS: Variants[Callable[[Queue, Compressed, Compressed], None]] = {
    "auto": {"cpu": _auto_cpu, "gpu": transpose_gpu.transpose},
    "scatter": on_both(transpose_cpu.scatter),
    "gather": on_both(transpose_cpu.gather),
    "blocked": on_both(transpose_cpu.blocked),
    "radix": on_both(transpose_gpu.transpose),
}


def flipped(queue: Queue, matrix: Compressed, variant: str = "auto") -> Compressed:
    """Return the same matrix stored the other way, sorted. Equal indices keep their order."""
    if not matrix.entries:
        return blank(queue, matrix.shape, not matrix.by_rows, matrix.dtype)
    matrix = narrowed(queue, matrix)
    result = allocate(queue, matrix.shape, not matrix.by_rows, matrix.entries, matrix.dtype)
    VARIANTS[variant][queue.device.family](queue, matrix, result)
    return replace(result, may_repeat=matrix.may_repeat)


def stored(queue: Queue, matrix: Compressed, by_rows: bool) -> Compressed:
    return matrix if matrix.by_rows == by_rows else flipped(queue, matrix)


def in_order(queue: Queue, matrix: Compressed) -> Compressed:
    """Return a checked matrix with each line's indices sorted."""
    if is_in_order(queue, matrix):
        return replace(matrix, in_order=True)
    if queue.device.family == "cpu" and matrix.length <= 4 * matrix.entries + 2**20:
        return flipped(queue, flipped(queue, matrix))
    return transpose_gpu.put_in_order(queue, matrix)
