"""Sparse × dense. A vector is a dense matrix of one column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.device import Device, lanes, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.runtime.variants import Variants, on_both
from clnn.sparse.kernels import Kernels, threads
from clnn.sparse.matrix import Compressed, checked, narrowed, new_flag, refuse_indices

_NARROW = 8  # columns; with more, storing the matrix by rows first costs less than it saves

# Each says whether to read the matrix by rows, given whether it is stored so and the dense width.
VARIANTS: Variants[Callable[[bool, int], bool]] = {
    "auto": {"cpu": lambda by_rows, width: by_rows or width > _NARROW, "gpu": lambda *_: True},
    "gather": on_both(lambda *_: True),
    "scatter": on_both(lambda *_: False),
}


def _floor_power(value: int) -> int:
    return 1 << (max(1, value).bit_length() - 1)


def multiply(queue: Queue, matrix: Compressed, dense: np.ndarray) -> np.ndarray:
    """Return ``matrix @ dense``, for operands of one dtype. The storage decides the variant."""
    rows, width = matrix.shape[0], dense.shape[1]
    require_room(queue.device, rows * width * dense.itemsize, f"The {rows} × {width} product")
    if 0 in (matrix.entries, rows, *dense.shape):
        checked(queue, matrix)
        return np.zeros((rows, width), dense.dtype)
    matrix, found = narrowed(queue, matrix), new_flag(queue)
    result = queue.empty(rows * width, dense.dtype, on_host=True)
    arguments: dict[str, Any] = matrix.arguments()
    arguments |= {"b": _by_rows(queue, dense), "c": result, "found": found}
    arguments |= {"lines": matrix.lines, "length": matrix.length, "width": width}
    gather = _gather_cpu if queue.device.family == "cpu" else _gather_gpu
    (gather if matrix.by_rows else _scatter)(queue, matrix, width, arguments)
    stray = np.empty(1, np.int32)
    queue.read_later(found, stray)
    product = queue.take(result).reshape(rows, width)
    if stray[0]:
        refuse_indices(queue, matrix)
    return product


def _by_rows(queue: Queue, dense: np.ndarray) -> Buffer:
    require_room(queue.device, dense.nbytes, "The dense operand")
    if dense.flags.c_contiguous or not dense.flags.f_contiguous:
        return queue.share(dense)
    raw = np.dtype((np.void, dense.itemsize))
    kernels = Kernels(queue, "sparse/times_dense_transpose", queue.device.family, dtype=raw.str)
    source, target = queue.share(dense.T).view(raw), queue.empty(dense.size, raw, on_host=True)
    columns, rows = dense.shape
    groups = kernels.groups(dense.size)
    kernels.run("transpose", groups, source=source, rows=rows, columns=columns, target=target)
    return target.view(dense.dtype)


def cpu_tile(device: Device, dtype: np.dtype, width: int) -> tuple[int, int]:
    """Return the lanes of a vector, and how many vectors of a row are summed at once."""
    count = min(lanes(device, dtype), _floor_power(width)) if dtype.kind == "f" else 1
    return count, min(8, _floor_power(2 * ceil_div(width, count) - 1))


def cpu_parameters(device: Device, dtype: np.dtype, width: int, checked: bool) -> dict[str, Any]:
    count, vectors = cpu_tile(device, dtype, width)
    return {"dtype": dtype.name, "lanes": count, "vectors": vectors, "checked": checked}


def _cpu_kernels(queue: Queue, matrix: Compressed, width: int) -> Kernels:
    parameters = cpu_parameters(queue.device, matrix.dtype, width, matrix.checked)
    return Kernels(queue, "sparse/times_dense_cpu", "cpu", **parameters)


def _gather_cpu(queue: Queue, matrix: Compressed, width: int, arguments: dict[str, Any]) -> None:
    workers = threads(queue.device, (matrix.entries + matrix.lines) * ceil_div(width, 8))
    # Several shares a thread let one that starts late, or runs slowly, take fewer.
    shares = 1 if workers == 1 else 8 * workers
    _cpu_kernels(queue, matrix, width).run("gather", shares, **arguments)


def _scatter(queue: Queue, matrix: Compressed, width: int, arguments: dict[str, Any]) -> None:
    kernels, size = _cpu_kernels(queue, matrix, width), matrix.length * width
    count = max(1, min(threads(queue.device, matrix.entries * width), matrix.entries // size))
    parts = arguments["c"] if count == 1 else queue.empty(count * size, matrix.dtype, on_host=True)
    kernels.run("scatter", count, **arguments, parts=parts)
    if count > 1:
        kernels.run(
            "add_parts", kernels.groups(size), **arguments, parts=parts, count=count, size=size
        )


def _gather_gpu(queue: Queue, matrix: Compressed, width: int, arguments: dict[str, Any]) -> None:
    block = 4 if width > 32 else 1
    kernels = Kernels(queue, "sparse/times_dense_gpu", "gpu", dtype=matrix.dtype.name, block=block)
    size = kernels.group_size
    across = min(size, 32, _floor_power(2 * ceil_div(width, block) - 1))
    # Teams fill a warp, or the whole group where rows are too few to fill the device.
    few = matrix.lines * 32 < queue.device.compute_units * size
    team = size if few else min(size, 32)
    along = min(team // across, _floor_power(matrix.entries // matrix.lines))
    items = matrix.lines * ceil_div(width, across * block) * across * along
    kernels.run(
        "gather", ceil_div(items, size), **arguments, across=across, along=along, room=Local(size)
    )
