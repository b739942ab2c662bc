"""Convert, scale, shift and check the elements of a matrix or a vector on the device."""

from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_dtype
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Dense, Strided, as_matrix

_BYTE = np.dtype(np.uint8)


def is_supported(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


def require_supported(device: Device, dtype: np.dtype) -> None:
    if not is_supported(dtype):
        raise InputError(f"No device computes in {dtype}. Convert to float64 or complex128.")
    if dtype.kind in "fc":
        require_dtype(device, np.finfo(dtype).dtype)


def layout_arguments(name: str, offset: int, strides: tuple[int, ...]) -> dict[str, Any]:
    """Name a matrix's offset and strides as kernels do."""
    rows, columns = strides
    return {f"{name}_offset": offset, f"{name}_row_stride": rows, f"{name}_column_stride": columns}


def strided_arguments(name: str, matrix: Strided) -> dict[str, Any]:
    """Name them, and its buffer."""
    return {name: matrix.buffer} | layout_arguments(name, matrix.offset, matrix.strides)


def transform(
    queue: Queue,
    source: Strided,
    target: Strided | None,
    compute: np.dtype | None = None,
    relu: bool = False,
    limits: tuple[float, float] | None = None,
    **operands: Dense | None,
) -> Buffer | None:
    """Queue the steps of dense/elementwise: the `operands` are `factor`, `bias` and `divisor`.

    The types are the target's unless they are given. Without a `target`, it only checks the source.
    With `limits`, it returns the flag that is set for a result outside them.
    """
    stored = source if target is None else target
    compute = compute or (source if stored.dtype == np.float16 else stored).dtype
    for dtype in (source.dtype, stored.dtype, compute):
        require_supported(queue.device, dtype)
    given = {name: _vector(queue, x, compute) for name, x in operands.items() if x is not None}
    found = queue.zeros(1, np.int32) if limits else None
    if not source.size:
        return found
    asked = {"relu": relu, "check": limits, "store": target is not None}
    steps = (*given, *(step for step, is_asked in asked.items() if is_asked))
    types: dict[str, Any] = {
        "source": source.dtype.name,
        "target": stored.dtype.name,
        "compute": compute.name,
    }
    kernels = Kernels(queue, "dense/elementwise", queue.device.family, **types, steps=steps)
    if limits:
        given["limits"] = queue.upload(np.array(limits, stored.dtype))
    old, new = as_matrix(source), as_matrix(stored)
    if by_row := not new.is_by_rows and new.T.is_by_rows:  # neighbours then write side by side
        old, new = old.T, new.T
    arguments = strided_arguments("source", old) | strided_arguments("target", new) | given
    arguments = {n: x.view(_BYTE) if isinstance(x, Buffer) else x for n, x in arguments.items()}
    arguments = dict.fromkeys(("factor", "bias", "divisor", "limits")) | arguments
    sizes = {"rows": old.shape[0], "columns": old.shape[1], "by_row": by_row}
    kernels.run("transform", kernels.groups(source.size // 4), **arguments, **sizes, found=found)
    return found


def _vector(queue: Queue, values: Dense, dtype: np.dtype) -> Buffer:
    if isinstance(values, Strided):
        return converted(queue, values, dtype).buffer
    with np.errstate(over="ignore"):
        return queue.upload(values.astype(dtype))


def converted(queue: Queue, array: Strided, dtype: np.dtype) -> Strided:
    """Return a matrix or a vector in this type and row after row. It may be the same array."""
    if array.dtype == dtype and array.is_whole:
        return array
    result = Strided.whole(queue.scratch(array.size, dtype), queue.device, array.shape)
    transform(queue, array, result)
    return result
