"""The public functions."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense.array import DeviceArray, contents
from clnn.dense.devices import require_product_dtype
from clnn.dense.output import Output
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime.costs import host_cpu
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices
from clnn.runtime.strided import Dense, Strided, on_host
from clnn.runtime.variants import require_variant
from clnn.sparse import direct, direct_products, host, product
from clnn.sparse.arithmetic import values_in
from clnn.sparse.device_matrix import DeviceMatrix, as_operand, device_of, is_sparse
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.operand import (
    OnDevice,
    OnHost,
    Operand,
    as_stored,
    dense_product,
    product_dtype,
    sparse_product,
)
from clnn.sparse.rectified import rectified_product
from clnn.sparse.selective import selective_product
from clnn.sparse.semiring import Semiring, semiring_of
from clnn.sparse.transposition import VARIANTS, flipped


@public
def transpose(A: Any, *, device: DeviceSpec = None, variant: str = "auto") -> Any:
    """Return the transpose of a sparse matrix, stored as `A` is, with sorted indices.

    CSR gives CSR and CSC gives CSC; other formats give CSR. Values of any dtype move bit for bit,
    and stored zeros and duplicates stay. ``transpose(A).T`` is `A` in the other of the two formats.

    Parameters
    ----------
    A : SciPy sparse matrix, or result of `to_device`
        The transpose of a matrix on a device stays there too.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.
    variant : {"auto", "scatter", "gather", "blocked", "radix"}, default="auto"
        The kernels to use.

    Returns
    -------
    sparse matrix of the same kind as `A`

    Examples
    --------
    >>> import clnn, scipy.sparse
    >>> clnn.sparse.transpose(scipy.sparse.csr_array([[1, 2], [0, 3]])).toarray()
    array([[1, 0],
           [2, 3]])
    """
    require_variant(variant, VARIANTS, "a transpose")
    cpu = host_cpu(device, variant) if variant in direct.TRANSPOSES else None
    if cpu and (T := direct.transposed(cpu, A, variant)) is not None:
        return T
    operand = as_operand(A, "A")
    if A.ndim == 1:
        raise InputError(f"A must be a matrix; its shape is {A.shape}.")
    with Queue(device_of(device, A)) as queue:
        source = operand.on_device(queue, operand.dtype)
        return _result(queue, flipped(queue, source, variant).T, operand.as_array, A)


@public
def matmul(
    A: Any,
    B: Any,
    *,
    device: DeviceSpec = None,
    variant: str = "auto",
    bias: Any = None,
    relu: bool = False,
    mask: Any = None,
    top_k: int | None = None,
    threshold: float | None = None,
    semiring: Any = None,
    out: Any = None,
) -> Any:
    """Return ``A @ B``, where at least one of them is sparse, or only a part of that product.

    Parameters
    ----------
    A, B : SciPy sparse matrix, result of `to_device`, or array-like
        A dense operand may be a matrix or a vector, and a `clnn.DeviceArray`.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.
    variant : str, default="auto"
        The kernels: "dense" or "hash" for two sparse operands, else "gather" or "scatter".
    bias : float or array-like, default=None
        A number, or one for each column, to add to the product. A sparse result needs `relu` too.
    relu : bool, default=False
        Whether to give ``max(A @ B + bias, 0)``.
    mask : SciPy sparse matrix, or result of `to_device`, default=None
        Compute only its stored places. Its values do not matter. Both operands may then be dense.
    top_k : int, default=None
        Keep only this many entries of each row: the largest of those that are not zero, and of
        equal ones the first. Both operands may then be dense.
    threshold : float, default=None
        Keep only the entries above it. Both operands may then be dense.
    semiring : pair of functions, default=None
        ``(add, multiply)``, such as ``(np.minimum, np.add)``. The first is `np.add`, `np.minimum`,
        `np.maximum` or `np.logical_or`, and the second is any formula of an entry of `A` and one of
        `B`. An absent entry gives no term. A stored zero is a value, and stays in the result.
    out : DeviceArray or ndarray, default=None
        Where to put a dense result, whose shape and dtype it must have.

    Returns
    -------
    sparse matrix, ndarray or DeviceArray
        Two sparse operands give a sparse result with sorted indices and no stored zeros: CSC if
        `A` is, else CSR, and on the device if either operand is. A dense operand gives an array
        of its own kind, unless `mask`, `top_k` or `threshold` makes the result sparse. The dtype is
        the one that SciPy would give, or with `bias` or `relu` a float.

    Examples
    --------
    >>> import clnn, numpy as np, scipy.sparse
    >>> A = scipy.sparse.csr_array(np.float32([[1, 2], [0, 3]]))
    >>> clnn.sparse.matmul(A, A).toarray()
    array([[1., 8.],
           [0., 9.]], dtype=float32)
    >>> clnn.sparse.matmul(A, A, top_k=1).toarray()
    array([[0., 8.],
           [0., 9.]], dtype=float32)
    """
    is_usual = type(variant) is str and variant == "auto" and bias is out is None and not relu
    selects = not (mask is top_k is threshold is None)
    is_direct = is_usual and not selects and semiring is None
    if is_direct and (result := _direct_product(A, B, device)) is not None:
        return result
    left = _sparse_or_dense(A, "A")
    right = left if B is A else _sparse_or_dense(B, "B")
    shapes = [x.shape if isinstance(x, Dense) else y.shape for x, y in ((left, A), (right, B))]
    if shapes[0][-1] != shapes[1][0]:
        raise InputError(
            f"Shapes {shapes[0]} and {shapes[1]} do not multiply: A has {shapes[0][-1]} columns "
            f"and B has {shapes[1][0]} rows."
        )
    is_float = bias is not None or relu
    dtype = np.result_type(left.dtype, right.dtype, np.float32 if is_float else bool)
    own = (
        None
        if semiring is None
        else semiring_of(semiring, left.dtype.newbyteorder("="), right.dtype.newbyteorder("="))
    )
    if own and is_float:
        raise InputError("bias and relu are for the usual product, without a semiring.")
    if own:
        dtype = own.dtype
        left, right = (x if isinstance(x, Dense) else x.without_repeats() for x in (left, right))
    chosen = device_of(device, A, B, mask, out, bias, dtype=dtype)
    require_product_dtype(chosen, dtype, A=A, B=B)
    if selects:
        if not is_usual:
            raise InputError("mask, top_k and threshold do not go with variant, bias, relu or out.")
        if min(map(len, shapes)) == 1:
            raise InputError("mask, top_k and threshold are for two matrices, and not a vector.")
        places = None if mask is None else as_operand(mask, "mask")
        with Queue(chosen) as queue:
            matrix = selective_product(
                queue, _plain(left), _plain(right), places, top_k, threshold, own
            )
            matrix = _in_result_type(queue, matrix, own)
            sparse = (x for x in (left, right, places) if isinstance(x, OnHost | OnDevice))
            return _result(queue, matrix, next((x.as_array for x in sparse), True), A, B, mask)
    if isinstance(right, OnHost) and B.ndim == 1:
        right = replace(right, matrix=right.matrix.T)

    shape = shapes[0][:-1] + shapes[1][1:]
    with Queue(chosen) as queue:
        if isinstance(left, Dense) or isinstance(right, Dense):
            return _dense_result(queue, left, right, shape, variant, out, bias, relu, own)
        if bias is not None and not relu:
            raise InputError("bias needs relu=True: without it, the result would not be sparse.")
        if out is not None:
            raise InputError("out is for a dense result, and the product of two sparse is sparse.")
        if relu:
            require_variant(variant, product.VARIANTS, "a sparse × sparse product")
            matrix = rectified_product(queue, left, right, bias, variant)
        else:
            matrix = _in_result_type(queue, sparse_product(queue, left, right, variant, own), own)
        if len(shape) == 2:
            return _result(queue, matrix, left.as_array, A, B)
        vector = host.fetch(queue, matrix, as_array=True)
        return vector.reshape(shape) if shape else vector.toarray()[0, 0]


@public
def to_device(A: Any, *, device: DeviceSpec = None) -> "DeviceMatrix":
    """Copy a SciPy sparse matrix to a device, where it stays through ``.T`` and ``@``.

    Parameters
    ----------
    A : SciPy sparse matrix or array
        It may have any format.
    device : str, int or Device, default=None
        Where to keep it. See `clnn.get_device`.

    Returns
    -------
    DeviceMatrix
        A SciPy LinearOperator, whose ``get()`` gives the matrix back.

    Examples
    --------
    >>> import clnn, numpy as np, scipy.sparse
    >>> D = clnn.sparse.to_device(scipy.sparse.csr_array(np.float32([[1, 2], [0, 3]])))
    >>> (D.T @ D).get().toarray()
    array([[ 1.,  2.],
           [ 2., 13.]], dtype=float32)
    """
    if isinstance(A, DeviceMatrix):
        if device is None or A.device in get_devices(device):
            return A
        A = A.get()
    matrix = host.compressed(A, "A")
    if A.ndim == 1:
        raise InputError(f"A must be a matrix; its shape is {A.shape}.")
    with Queue(device_of(device, dtype=matrix.dtype)) as queue:
        sent = checked(queue, host.send(queue, matrix, "A", copy=True))
        sent = replace(sent, may_repeat=host.may_repeat(matrix))
        return DeviceMatrix(OnDevice(sent, queue.device, host.is_array(A)))


def _direct_product(A: Any, B: Any, spec: DeviceSpec) -> Any:
    if type(A) is DeviceMatrix:
        return A._direct_product(B) if spec is None else None
    if (cpu := host_cpu(spec)) and (left := direct.of_scipy(cpu, A)):
        if type(B) is np.ndarray:
            is_sound = direct.is_sound(cpu, left)
            return direct_products.dense_product(cpu, left, B, None) if is_sound else None
        right = left if B is A else direct.of_scipy(cpu, B)
        return right and direct_products.sparse_product(cpu, left, right)
    return None


def _dense_result(
    queue: Queue,
    left: Any,
    right: Any,
    shape: tuple[int, ...],
    variant: str,
    out: Any,
    bias: Any,
    relu: bool,
    semiring: Semiring | None,
) -> Any:
    stays = isinstance(left, Strided) or isinstance(right, Strided)
    if isinstance(left, Dense) and isinstance(right, Dense):
        if not semiring:
            raise InputError("A and B are both dense. Use clnn.matmul.")
        left = as_stored(np.atleast_2d(on_host(left)), "A")
    sparse_first = isinstance(right, Dense)
    matrix, array = (left, right) if sparse_first else (right, left)
    dtype = product_dtype(queue.device, matrix.dtype, array.dtype)
    if bias is not None or relu:
        dtype = product_dtype(queue.device, dtype, np.dtype(np.float32))
    output = Output(shape, semiring.result if semiring else dtype, out, bias, relu, stays)
    return dense_product(queue, matrix, array, variant, sparse_first, output, semiring)


def _in_result_type(queue: Queue, matrix: Compressed, semiring: Semiring | None) -> Compressed:
    if not semiring or semiring.result == matrix.dtype:
        return matrix
    return replace(matrix, values=values_in(queue, matrix.values, semiring.result), fetched=())


def _plain(operand: Operand | Dense) -> Operand | np.ndarray:
    """The selective products lay a dense operand out on the host."""
    return on_host(operand) if isinstance(operand, Strided) else operand


def _sparse_or_dense(value: Any, name: str) -> Operand | Dense:
    if is_sparse(value):
        return as_operand(value, name)
    try:
        array = contents(value) if isinstance(value, DeviceArray) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biufc":
        found = type(value).__name__ if array.dtype == object else array.dtype
        raise InputError(f"{name} must be a sparse matrix or an array of numbers, not {found}.")
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector; its shape is {array.shape}.")
    return array


def _result(queue: Queue, matrix: Compressed, as_array: bool, *operands: Any) -> Any:
    if any(isinstance(operand, DeviceMatrix | DeviceArray) for operand in operands):
        queue.wait()
        return DeviceMatrix(OnDevice(matrix, queue.device, as_array))
    return host.fetch(queue, matrix, as_array, take=True)
