"""The dense matrix product."""

from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import as_strided

from clnn.dense import direct
from clnn.dense.matmul_plans import MOST_VECTORS, VARIANTS, Shape, plan
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime.device import Device, require_dtype, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices, only_device
from clnn.runtime.tiles import ceil_div
from clnn.runtime.variants import require_variant


@public
def matmul(
    a: npt.ArrayLike, b: npt.ArrayLike, *, device: DeviceSpec = None, variant: str = "auto"
) -> Any:
    """Return ``a @ b``, computed on an OpenCL device.

    Parameters
    ----------
    a, b : array-like
        Matrices or vectors of real numbers, with any strides.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.
    variant : {"auto", "cpu", "gpu", "naive"}, default="auto"
        The kernels to use.

    Returns
    -------
    ndarray
        It is shaped as NumPy's would be. It is float32 if float32 holds every value of both
        operands' types, and float64 otherwise.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> clnn.matmul(np.float32([[1, 2], [3, 4]]), np.float32([1, 1]))
    array([3., 7.], dtype=float32)
    """
    require_variant(variant, VARIANTS, "a dense product")
    a, b = _operand(a, "a"), _operand(b, "b")
    if a.shape[-1] != b.shape[0]:
        raise InputError(
            f"Shapes {a.shape} and {b.shape} do not multiply: a has {a.shape[-1]} columns "
            f"and b has {b.shape[0]} rows."
        )
    if variant == "auto" and (result := direct.product(a, b, device)) is not None:
        return result
    dtype = np.result_type(a.dtype, b.dtype, np.float32)
    chosen = only_device(get_devices(device), "clnn.matmul")
    require_dtype(chosen, dtype)
    left = (a if a.ndim == 2 else a[None]).astype(dtype, copy=not a.flags.aligned)
    right = (b if b.ndim == 2 else b[:, None]).astype(dtype, copy=not b.flags.aligned)
    return _multiply(chosen, left, right, variant).reshape(a.shape[:-1] + b.shape[1:])[()]


def _operand(value: npt.ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        found = type(value).__name__ if array.dtype == object else array.dtype
        raise InputError(f"{name} must be a dense array of float32 or float64, not {found}.")
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector; its shape is {array.shape}.")
    return array


def _multiply(device: Device, a: np.ndarray, b: np.ndarray, variant: str) -> np.ndarray:
    (m, depth), n = a.shape, b.shape[1]
    if 0 in (m, n, depth):
        return np.zeros((m, n), a.dtype)
    if n < m and n <= MOST_VECTORS:
        b = np.asfortranarray(b)
    elif m <= MOST_VECTORS:
        a = np.ascontiguousarray(a)
    with Queue(device) as queue:
        require_room(queue.device, m * n * a.itemsize, f"The {m} × {n} product")
        operands = strided(queue, a, "a") | strided(queue, b, "b")
        a_along_k, a_gaps = _orientation(operands["a_column_stride"], operands["a_row_stride"], m)
        b_along_k, b_gaps = _orientation(operands["b_row_stride"], operands["b_column_stride"], n)
        thin = min(m, n) <= MOST_VECTORS and not (a_gaps if n < m else b_gaps)
        shape = Shape(m, n, depth, a.dtype, a_along_k, b_along_k, thin)
        chosen, program = queue.plan_and_build(lambda limits: plan(limits, shape, variant))
        if chosen.scratch:
            operands["scratch"] = queue.empty(chosen.scratch, a.dtype)
        if chosen.template == "dense/matmul_cpu":
            operands["next_task"] = queue.upload(np.zeros(1, np.int32))
        c = queue.empty(m * n, a.dtype, on_host=True)
        cuts, size = ceil_div(depth, chosen.span), chosen.group_size
        parts = c if cuts == 1 else queue.empty(cuts * m * n, a.dtype)
        operands |= {"c": parts, "m": m, "n": n, "depth": depth, "span": chosen.span}
        queue.launch(
            queue.bind(program["matmul"], size, **operands, **chosen.arguments), chosen.groups
        )
        if cuts > 1:
            adding = queue.bind(program["add_cuts"], size, parts=parts, cuts=cuts, size=m * n, c=c)
            queue.launch(
                adding, ceil_div(m * n, size) if chosen.template == "dense/matmul_gpu" else 1
            )
        return queue.take(c).reshape(m, n)


def _orientation(k_stride: int, other_stride: int, side: int) -> tuple[bool, bool]:
    """Tell whether an operand's neighbours in memory differ in k, and whether they have gaps."""
    along_k = side == 1 or (k_stride != 0 and abs(k_stride) <= abs(other_stride))
    return along_k, (k_stride if along_k else other_stride) != 1


def strided(queue: Queue, matrix: np.ndarray, name: str) -> dict[str, Any]:
    """Kernel arguments for a matrix as it lies: the memory it spans, its offset and its strides."""
    strides = [stride // matrix.itemsize for stride in matrix.strides]
    if matrix.flags.forc:
        memory, offset = matrix.ravel("K"), 0
    else:
        reach = [(size - 1) * stride for size, stride in zip(matrix.shape, strides, strict=True)]
        span = sum(map(abs, reach)) + 1
        in_place = queue.device.shares_memory and span * matrix.itemsize <= queue.device.max_buffer
        if span > matrix.size and not in_place:
            return strided(queue, matrix.copy(order="K"), name)  # do not send the gaps
        lowest_first = matrix[tuple(slice(None, None, -1 if s < 0 else 1) for s in strides)]
        memory = as_strided(lowest_first, (span,), (matrix.itemsize,), writeable=False)
        offset = -sum(step for step in reach if step < 0)
    require_room(queue.device, memory.nbytes, f"Operand {name}")
    return {
        name: queue.share(memory),
        f"{name}_offset": offset,
        f"{name}_row_stride": strides[0],
        f"{name}_column_stride": strides[1],
    }
