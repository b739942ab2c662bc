"""The dense matrix product."""

from typing import Any

import numpy as np
import numpy.typing as npt

from clnn.dense import direct
from clnn.dense.array import DeviceArray, contents, kept_on
from clnn.dense.devices import device_for, require_product_dtype
from clnn.dense.elementwise import converted
from clnn.dense.matmul_calls import calls_for, strided_arguments
from clnn.dense.matmul_plans import MOST_VECTORS, VARIANTS, Shape, rough_flops
from clnn.dense.output import Output
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime.bfloat16 import PRECISIONS
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import rough_seconds
from clnn.runtime.exchange import is_pyopencl
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.strided import Dense, Strided, as_matrix, shared
from clnn.runtime.tiles import ceil_div
from clnn.runtime.variants import require_variant

_LOAD_FLOPS = 32  # of a tiled product, that take as long as reading one element


@public
def matmul(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    device: DeviceSpec = None,
    variant: str = "auto",
    out: Any = None,
    bias: Any = None,
    relu: bool = False,
    precision: str = "float32",
) -> Any:
    """Return ``a @ b``, computed on an OpenCL device.

    Parameters
    ----------
    a, b : array-like or DeviceArray
        Matrices or vectors of real numbers, with any strides.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.
    variant : {"auto", "cpu", "gpu", "naive"}, default="auto"
        The kernels to use.
    out : DeviceArray or ndarray, default=None
        Where to put the result, whose shape and dtype it must have. It may be an operand.
    bias : float, array-like or DeviceArray, default=None
        A number, or one for each column, to add to the product.
    relu : bool, default=False
        Whether to give ``max(a @ b + bias, 0)``.
    precision : {"float32", "bfloat16"}, default="float32"
        With "bfloat16", a large float32 product may round its operands to 8 significant bits, on a
        device that is faster so. The sums and the result stay float32.

    Returns
    -------
    ndarray or DeviceArray
        It is shaped as NumPy's would be, and stays on the device if an operand is there. It is
        float32 if float32 holds every value of both operands' types, and float64 otherwise.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> clnn.matmul(np.float32([[1, 2], [3, 4]]), np.float32([1, 1]))
    array([3., 7.], dtype=float32)
    """
    require_variant(variant, VARIANTS, "a dense product")
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'float32' or 'bfloat16'; got {precision!r}.")
    left, right = _operand(a, "a"), _operand(b, "b")
    if left.shape[-1] != right.shape[0]:
        raise InputError(
            f"Shapes {left.shape} and {right.shape} do not multiply: a has {left.shape[-1]} "
            f"columns and b has {right.shape[0]} rows."
        )
    is_usual = out is None and bias is None and not relu
    result = _direct_product(left, right, device, variant, precision) if is_usual else None
    if result is not None:
        return result
    homes = [x.device for x in (a, b, out, bias) if isinstance(x, DeviceArray)]
    dtype = np.result_type(left.dtype, right.dtype, np.float32)
    chosen = device_for(device, homes, "clnn.matmul", dtype)
    require_product_dtype(chosen, dtype, a=a, b=b)
    stays = isinstance(left, Strided) or isinstance(right, Strided)
    output = Output(left.shape[:-1] + right.shape[1:], dtype, out, bias, relu, stays)
    left, right = as_matrix(left), as_matrix(right, is_column=True)
    with Queue(chosen) as queue:
        room = output.room(queue, left.shape[0], right.shape[1], left, right)
        _enqueue(queue, left, right, room, variant, precision)
        return output.finish(queue, room)


def _direct_product(a: Dense, b: Dense, spec: DeviceSpec, variant: str, precision: str) -> Any:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return direct.product(a, b, spec, variant, precision)
    home = device_for(spec, [x.device for x in (a, b) if isinstance(x, Strided)], "clnn.matmul")
    left, right = (x.host if isinstance(x, Strided) else x for x in (a, b))
    if (
        left is None
        or right is None
        or (result := direct.product(left, right, home, variant, precision)) is None
    ):
        return None
    return kept_on(home, result)


def _operand(value: npt.ArrayLike, name: str) -> Dense:
    try:
        array = contents(value) if type(value) is DeviceArray else np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        found = type(value).__name__ if array.dtype == object else array.dtype
        hint = " Pass it through clnn.to_device." * is_pyopencl(value)
        raise InputError(f"{name} must be a dense array of float32 or float64, not {found}.{hint}")
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector; its shape is {array.shape}.")
    return array


def _enqueue(
    queue: Queue, left: Dense, right: Dense, c: Buffer, variant: str, precision: str
) -> None:
    (m, depth), n, dtype = left.shape, right.shape[1], c.dtype
    if 0 in (m, n, depth):
        queue.clear(c)
        return
    # The few vectors of a thin product lie one after the other.
    if n < m and n <= MOST_VECTORS:
        a, b = _placed(queue, left, dtype, "a"), _placed(queue, right.T, dtype, "b", True).T
    else:
        a = _placed(queue, left, dtype, "a", m <= MOST_VECTORS)
        b = _placed(queue, right, dtype, "b")
    a_along_k, a_gaps = _orientation(a.strides[1], a.strides[0], m)
    b_along_k, b_gaps = _orientation(b.strides[0], b.strides[1], n)
    thin = min(m, n) <= MOST_VECTORS and not (a_gaps if n < m else b_gaps)
    shape = Shape(m, n, depth, dtype, a_along_k, b_along_k, thin, precision, b.strides[1] == 1)
    chosen, cuts, multiply, add = calls_for(queue.device, shape, variant)
    parts = queue.empty(cuts * m * n, dtype) if add else c
    operands = strided_arguments("a", a) | strided_arguments("b", b) | {"c": parts}
    if chosen.scratch:
        operands["scratch"] = queue.empty(chosen.scratch, dtype)
    if chosen.template == "dense/matmul_cpu":
        operands["next_task"] = queue.upload(np.zeros(1, np.int32))
    flops = rough_flops(m, n, depth, variant)
    seconds = rough_seconds(queue.device, flops + _LOAD_FLOPS * (m + n) * depth)
    is_cpu = chosen.template.endswith("_cpu")
    queue.launch(multiply, chosen.groups, seconds * (not is_cpu), **operands)
    if add:
        queue.launch(add, 1 if is_cpu else ceil_div(m * n, chosen.group_size), parts=parts, c=c)


def _placed(
    queue: Queue, matrix: Dense, dtype: np.dtype, name: str, by_rows: bool = False
) -> Strided:
    """Let kernels read a matrix in this type: as it lies if they can, or else `by_rows`."""
    if isinstance(matrix, Strided):
        is_ready = matrix.dtype == dtype and (matrix.is_by_rows or not by_rows)
        return matrix if is_ready else converted(queue, matrix, dtype)
    matrix = matrix.astype(dtype, order="C" if by_rows else "K", copy=not matrix.flags.aligned)
    return shared(queue, matrix, f"Operand {name}")


def _orientation(k_stride: int, other_stride: int, side: int) -> tuple[bool, bool]:
    """Tell whether an operand's neighbours in memory differ in k, and whether they have gaps."""
    along_k = side == 1 or (k_stride != 0 and abs(k_stride) <= abs(other_stride))
    return along_k, (k_stride if along_k else other_stride) != 1
