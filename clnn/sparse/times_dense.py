"""Sparse × dense. A vector is a dense matrix of one column."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clnn.dense.elementwise import converted
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, lanes, require_room
from clnn.runtime.kernels import Kernels, threads
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Dense, rows_on
from clnn.runtime.tiles import ceil_div, power_above, power_below
from clnn.runtime.variants import Variants, on_both
from clnn.sparse import times_dense_gpu
from clnn.sparse.matrix import Compressed, checked, narrowed, new_flag, refuse_indices, stored_bytes
from clnn.sparse.semiring import Semiring, clear

_NARROW = 8  # columns; with more, storing the matrix by rows first costs less than it saves

# Each says whether to read the matrix by rows, given whether it is stored so and the dense width.
VARIANTS: Variants[Callable[[bool, int], bool]] = {
    "auto": {"cpu": lambda by_rows, width: by_rows or width > _NARROW, "gpu": lambda *_: True},
    "gather": on_both(lambda *_: True),
    "scatter": on_both(lambda *_: False),
}


def multiply(queue: Queue, matrix: Compressed, dense: np.ndarray) -> np.ndarray:
    """Return ``matrix @ dense``, for operands of one dtype."""
    rows, width = matrix.shape[0], dense.shape[1]
    require_room(queue.device, rows * width * dense.itemsize, f"The {rows} × {width} product")
    result = queue.empty(rows * width, dense.dtype, on_host=True)
    require_sound = enqueue(queue, matrix, dense, result)
    product = queue.take(result).reshape(rows, width)
    require_sound()
    return product


def enqueue(
    queue: Queue, matrix: Compressed, dense: Dense, result: Buffer, semiring: Semiring | None = None
) -> Callable[[], Any]:
    """Queue ``matrix @ dense`` in the matrix's dtype. Its storage decides the variant.

    What it returns is to be called after the next wait, to refuse an index out of range.
    """
    width = dense.shape[1]
    if 0 in (matrix.entries, matrix.shape[0], *dense.shape):
        clear(queue, result, semiring)
        return partial(checked, queue, matrix)
    matrix, stray = narrowed(queue, matrix), np.zeros(1, np.int32)
    found = None if matrix.checked else new_flag(queue)
    arguments: dict[str, Any] = matrix.arguments()
    arguments |= {"b": _by_rows(queue, dense, matrix.dtype), "c": result, "found": found}
    arguments |= {"lines": matrix.lines, "length": matrix.length, "width": width}
    arguments["effort"] = effort_of(matrix.shape, matrix.entries, width, matrix.dtype)
    gather = _gather_cpu if queue.device.family == "cpu" else times_dense_gpu.gather
    (gather if matrix.by_rows else _scatter)(queue, matrix, width, arguments, semiring)
    if found:
        queue.read_later(found, stray)
    return lambda: stray[0] and refuse_indices(queue, matrix)


def effort_of(shape: tuple[int, int], entries: int, width: int, dtype: np.dtype) -> Effort:
    dense = sum(shape) * width * dtype.itemsize
    return Effort(2 * entries * width, stored_bytes(shape[0], entries, dtype) + dense, dtype)


def _by_rows(queue: Queue, dense: Dense, dtype: np.dtype) -> Buffer:
    require_room(queue.device, dense.size * dtype.itemsize, "The dense operand")
    if isinstance(dense, np.ndarray):
        dense = dense.astype(dtype, copy=False)
        if dense.flags.c_contiguous or not dense.flags.f_contiguous:
            return queue.share(dense)
    elif dense.is_whole or dense.dtype != dtype or not dense.T.is_whole:
        return converted(queue, dense, dtype).buffer
    raw = np.dtype((np.void, dtype.itemsize))
    kernels = Kernels(queue, "sparse/times_dense_transpose", queue.device.family, dtype=raw.str)
    source, target = rows_on(queue, dense.T).view(raw), queue.scratch(dense.size, raw)
    columns, rows = dense.shape
    groups = kernels.groups(dense.size)
    kernels.run("transpose", groups, source=source, rows=rows, columns=columns, target=target)
    return target.view(dtype)


def cpu_tile(device: Device, dtype: np.dtype, width: int) -> tuple[int, int]:
    """Return the lanes of a vector, and how many vectors of a row are summed at once."""
    count = min(lanes(device, dtype), power_below(width)) if dtype.kind == "f" else 1
    return count, min(8, power_above(ceil_div(width, count)))


def cpu_parameters(device: Device, dtype: np.dtype, width: int, checked: bool) -> dict[str, Any]:
    count, vectors = cpu_tile(device, dtype, width)
    return {"dtype": dtype.name, "lanes": count, "vectors": vectors, "checked": checked}


def _cpu_kernels(
    queue: Queue, matrix: Compressed, width: int, semiring: Semiring | None
) -> Kernels:
    parameters = cpu_parameters(queue.device, matrix.dtype, width, matrix.checked)
    if semiring:  # whose formula is on scalars
        parameters |= {"semiring": semiring, "lanes": 1, "vectors": min(8, power_above(width))}
    return Kernels(queue, "sparse/times_dense_cpu", "cpu", **parameters)


def _gather_cpu(
    queue: Queue,
    matrix: Compressed,
    width: int,
    arguments: dict[str, Any],
    semiring: Semiring | None,
) -> None:
    workers = threads(queue.device, (matrix.entries + matrix.lines) * ceil_div(width, 8))
    # Several shares a thread let one that starts late, or runs slowly, take fewer.
    shares = 1 if workers == 1 else 8 * workers
    _cpu_kernels(queue, matrix, width, semiring).run("gather", shares, **arguments)


def _scatter(
    queue: Queue,
    matrix: Compressed,
    width: int,
    arguments: dict[str, Any],
    semiring: Semiring | None,
) -> None:
    kernels, size = _cpu_kernels(queue, matrix, width, semiring), matrix.length * width
    count = max(1, min(threads(queue.device, matrix.entries * width), matrix.entries // size))
    parts = arguments["c"] if count == 1 else queue.scratch(count * size, matrix.dtype)
    kernels.run("scatter", count, **arguments, parts=parts)
    if count > 1:
        kernels.run(
            "add_parts",
            kernels.groups(size),
            **arguments | {"effort": None},
            parts=parts,
            count=count,
            size=size,
        )
