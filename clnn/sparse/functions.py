"""The public functions, and the matrix that stays on the device."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from clnn.errors import InputError
from clnn.public import public
from clnn.runtime.device import Device
from clnn.runtime.direct import NearCpu, near_cpu
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices, only_device
from clnn.runtime.variants import require_variant
from clnn.sparse import direct, direct_products, host, product
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.operand import (
    OnDevice,
    OnHost,
    Operand,
    dense_product,
    sparse_product,
)
from clnn.sparse.rectified import rectified_product
from clnn.sparse.selective import selective_product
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
    if (
        variant == "auto"
        and (cpu := near_cpu(device))
        and (T := direct.transposed(cpu, A)) is not None
    ):
        return T
    operand = _sparse(A, "A")
    if A.ndim == 1:
        raise InputError(f"A must be a matrix; its shape is {A.shape}.")
    with Queue(_device_for(device, A)) as queue:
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
) -> Any:
    """Return ``A @ B``, where at least one of them is sparse, or only a part of that product.

    Parameters
    ----------
    A, B : SciPy sparse matrix, result of `to_device`, or array-like
        A dense operand may be a matrix or a vector.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.
    variant : str, default="auto"
        The kernels: "dense" or "hash" for two sparse operands, else "gather" or "scatter".
    bias : float or array-like, default=None
        A number, or one for each column, to add to the product. It needs `relu`.
    relu : bool, default=False
        For two sparse operands, whether to give ``max(A @ B + bias, 0)``.
    mask : SciPy sparse matrix, or result of `to_device`, default=None
        Compute only its stored places. Its values do not matter. Both operands may then be dense.
    top_k : int, default=None
        Keep only this many entries of each row: the largest of those that are not zero, and of
        equal ones the first. Both operands may then be dense.

    Returns
    -------
    sparse matrix or ndarray
        Two sparse operands give a sparse result with sorted indices and no stored zeros: CSC if
        `A` is, else CSR, and on the device if either operand is. A dense operand gives a NumPy
        array, unless `mask` or `top_k` makes the result sparse. The dtype is the one that SciPy
        would give.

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
    is_usual = type(variant) is str and variant == "auto" and bias is None and not relu
    selects = mask is not None or top_k is not None
    if is_usual and not selects and (result := _direct_product(A, B, device)) is not None:
        return result
    left = _sparse_or_dense(A, "A")
    right = left if B is A else _sparse_or_dense(B, "B")
    shapes = [x.shape if isinstance(x, np.ndarray) else y.shape for x, y in ((left, A), (right, B))]
    if shapes[0][-1] != shapes[1][0]:
        raise InputError(
            f"Shapes {shapes[0]} and {shapes[1]} do not multiply: A has {shapes[0][-1]} columns "
            f"and B has {shapes[1][0]} rows."
        )
    if selects:
        if not is_usual or min(map(len, shapes)) == 1:
            raise InputError("mask and top_k are for two matrices, without variant, bias or relu.")
        places = None if mask is None else _sparse(mask, "mask")
        with Queue(_device_for(device, A, B, mask)) as queue:
            matrix = selective_product(queue, left, right, places, top_k)
            sparse = (x for x in (left, right, places) if isinstance(x, OnHost | OnDevice))
            return _result(queue, matrix, next((x.as_array for x in sparse), True), A, B, mask)
    if isinstance(right, OnHost) and B.ndim == 1:
        right = replace(right, matrix=right.matrix.T)
    if bias is not None and not relu:
        raise InputError("bias needs relu=True: without it, the result would not be sparse.")
    if relu and (isinstance(left, np.ndarray) or isinstance(right, np.ndarray)):
        raise InputError("bias and relu are for two sparse operands.")

    shape = shapes[0][:-1] + shapes[1][1:]
    with Queue(_device_for(device, A, B)) as queue:
        if isinstance(left, np.ndarray):
            if isinstance(right, np.ndarray):
                raise InputError("A and B are both dense. Use clnn.matmul.")
            return dense_product(queue, right, left, variant, False).reshape(shape)[()]
        if isinstance(right, np.ndarray):
            return dense_product(queue, left, right, variant, True).reshape(shape)[()]
        if relu:
            require_variant(variant, product.VARIANTS, "a sparse × sparse product")
            matrix = rectified_product(queue, left, right, bias, variant)
        else:
            matrix = sparse_product(queue, left, right, variant)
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
    with Queue(_device_for(device)) as queue:
        sent = checked(queue, host.send(queue, matrix, "A", copy=True))
        return DeviceMatrix(OnDevice(sent, queue.device, host.is_array(A)))


@public
class DeviceMatrix(LinearOperator):
    """A sparse matrix in device memory, made by `to_device`. It never changes.

    ``@`` with a sparse matrix gives another of these, and with a dense one a NumPy array.
    It is a SciPy LinearOperator, so iterative solvers take it.

    Attributes
    ----------
    shape, dtype, nnz, format
        They mean what they do in SciPy.
    device : Device
        Where it is.
    """

    def __init__(self, operand: OnDevice) -> None:
        super().__init__(operand.dtype, operand.shape)
        self._operand = operand

    @cached_property
    def _operand(self) -> OnDevice:
        """An unpickled matrix goes to the default device when it is first used."""
        operand = to_device(self._unsent)._operand
        del self._unsent
        return operand

    @cached_property
    def _direct(self) -> tuple[NearCpu, direct.Arrays, dict[Any, Any]] | None:
        """What direct products need, if the matrix is on a CPU that takes them."""
        operand, cpu = self._operand, near_cpu(self.device)
        matrix = operand.matrix.T if operand.turned else operand.matrix
        arrays = cpu and direct.of_resident(matrix, operand.as_array)
        return (cpu, arrays, {}) if cpu and arrays else None

    @property
    def device(self) -> Device:
        return self._operand.device

    @property
    def nnz(self) -> int:
        return self._operand.matrix.entries

    @property
    def format(self) -> str:
        return "csr" if self._operand.by_rows else "csc"

    def get(self) -> Any:
        """Return a copy as a SciPy matrix."""
        with Queue(self.device) as queue:
            matrix = self._operand.on_device(queue, self._operand.dtype)
            return host.fetch(queue, matrix, self._operand.as_array)

    def tocsr(self) -> "DeviceMatrix":
        """Return the same matrix, stored by rows on the device."""
        return self if self.format == "csr" else transpose(self).T

    def tocsc(self) -> "DeviceMatrix":
        """Return the same matrix, stored by columns on the device."""
        return self if self.format == "csc" else transpose(self).T

    def dot(self, x: Any) -> Any:
        return matmul(self, x) if _is_sparse(x) else super().dot(x)

    def __mul__(self, other: Any) -> Any:
        return super().__mul__(self._unambiguous(other))

    def __rmul__(self, other: Any) -> Any:
        return super().__rmul__(self._unambiguous(other))

    def _unambiguous(self, other: Any) -> Any:
        if _is_sparse(other) and self._operand.as_array:
            raise TypeError(
                "For SciPy's sparse arrays * is element-wise, which a device matrix is not. "
                "Use @ for the matrix product, or .get() first."
            )
        return other

    def __matmul__(self, other: Any) -> Any:
        if (result := _direct_product(self, other, None)) is not None:
            return result
        return super().__matmul__(other) if _is_lazy(other) else matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return super().__rmatmul__(other) if _is_lazy(other) else matmul(other, self)

    def _matmat(self, x: Any) -> Any:
        return matmul(self, x)

    def _rmatmat(self, x: Any) -> Any:
        if self.dtype.kind == "c":
            return matmul(self.T, np.conj(x)).conj()
        return matmul(self.T, x)

    _matvec, _rmatvec = _matmat, _rmatmat

    def _transpose(self) -> "DeviceMatrix":
        return DeviceMatrix(replace(self._operand, turned=not self._operand.turned))

    def _adjoint(self) -> Any:
        return super()._adjoint() if self.dtype.kind == "c" else self._transpose()

    def __getstate__(self) -> dict[str, Any]:
        return {"matrix": vars(self)["_unsent"] if "_unsent" in vars(self) else self.get()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Keep the matrix on the host.

        An error from a device here would hang a pool of processes.
        """
        self._unsent = matrix = state["matrix"]
        LinearOperator.__init__(self, matrix.dtype, matrix.shape)

    def __repr__(self) -> str:
        return (
            f"<{self.shape[0]} × {self.shape[1]} {self.format.upper()} matrix of {self.dtype} "
            f"with {self.nnz} entries on {self.device.name}>"
        )


def _direct_product(A: Any, B: Any, spec: DeviceSpec) -> Any:
    if type(A) is DeviceMatrix:
        if spec is None and type(B) is np.ndarray and (found := A._direct):
            return direct_products.dense_product(found[0], found[1], B, found[2])
    elif (cpu := near_cpu(spec)) and (left := direct.of_scipy(cpu, A)):
        if type(B) is np.ndarray:
            is_sound = direct.is_sound(cpu, left)
            return direct_products.dense_product(cpu, left, B, {}) if is_sound else None
        right = left if B is A else direct.of_scipy(cpu, B)
        return right and direct_products.sparse_product(cpu, left, right)
    return None


def _is_sparse(value: Any) -> bool:
    return isinstance(value, DeviceMatrix) or scipy.sparse.issparse(value)


def _is_lazy(value: Any) -> bool:
    """Tell whether it is an operator that has no entries to multiply."""
    return isinstance(value, LinearOperator) and not isinstance(value, DeviceMatrix)


def _sparse(value: Any, name: str) -> Operand:
    if isinstance(value, DeviceMatrix):
        return value._operand
    return OnHost(host.compressed(value, name), name, host.is_array(value))


def _sparse_or_dense(value: Any, name: str) -> Operand | np.ndarray:
    if _is_sparse(value):
        return _sparse(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biufc":
        found = type(value).__name__ if array.dtype == object else array.dtype
        raise InputError(f"{name} must be a sparse matrix or an array of numbers, not {found}.")
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector; its shape is {array.shape}.")
    return array


def _device_for(spec: DeviceSpec, *operands: Any) -> Device:
    """Choose the device: where the operands already are, if any is on one."""
    homes = [operand.device for operand in operands if isinstance(operand, DeviceMatrix)]
    named = homes if homes and spec is None else get_devices(spec)
    there = [device for device in named if device in homes]
    device = there[0] if there else only_device(named, "A sparse product or transpose")
    for home in homes:
        if home.index != device.index:
            raise InputError(
                f"An operand is on {home}, and the work on {device}. "
                "Move it with to_device(matrix, device=...)."
            )
    return device


def _result(queue: Queue, matrix: Compressed, as_array: bool, *operands: Any) -> Any:
    if any(isinstance(operand, DeviceMatrix) for operand in operands):
        queue.wait()
        return DeviceMatrix(OnDevice(matrix, queue.device, as_array))
    return host.fetch(queue, matrix, as_array, take=True)
