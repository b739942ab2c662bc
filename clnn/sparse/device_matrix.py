"""The sparse matrix that stays on a device."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import clnn
from clnn.dense.array import DeviceArray, contents, kept_on, wrapped
from clnn.dense.devices import device_for
from clnn.dense.elementwise import is_supported
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime.costs import HostCpu, host_cpu
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.strided import Strided
from clnn.sparse import arithmetic, direct, direct_products, host
from clnn.sparse.matrix import Compressed
from clnn.sparse.operand import OnDevice, OnHost, Operand, product_dtype

_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


@public
class DeviceMatrix(LinearOperator):
    """A sparse matrix in device memory, made by `to_device`. Only a plan's `out` changes one.

    ``@`` with a sparse matrix gives another of these, and with a dense one an array of that one's
    kind. So do ``+`` and ``-`` with a sparse matrix, and ``*`` and ``/`` with a number. It is a
    SciPy LinearOperator, so iterative solvers take it.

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
        operand = clnn.sparse.to_device(self._unsent)._operand
        del self._unsent
        return operand

    @cached_property
    def _direct(self) -> tuple[HostCpu, direct.Arrays] | None:
        """What direct products need, if the matrix is on a CPU that takes them."""
        operand, cpu = self._operand, host_cpu(self.device)
        matrix = operand.matrix.T if operand.turned else operand.matrix
        arrays = cpu and direct.of_resident(matrix, operand.as_array)
        return (cpu, arrays) if cpu and arrays else None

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
        return self if self.format == "csr" else clnn.sparse.transpose(self).T

    def tocsc(self) -> "DeviceMatrix":
        """Return the same matrix, stored by columns on the device."""
        return self if self.format == "csc" else clnn.sparse.transpose(self).T

    def astype(self, dtype: Any) -> "DeviceMatrix":
        """Return the matrix with values of another type."""
        wanted = np.dtype(dtype).newbyteorder("=")
        if wanted == np.float16:
            raise InputError("SciPy's sparse matrices have no float16. Use float32.")
        return self._derived(lambda queue, matrix: arithmetic.scaled(queue, matrix, wanted))

    def toarray(self) -> DeviceArray:
        """Return the matrix as a dense array on the device."""
        return self._dense(arithmetic.to_dense)

    def diagonal(self, k: int = 0) -> DeviceArray:
        """Return the elements ``[i, i + k]`` as a vector on the device."""
        if not isinstance(k, Integral):
            raise InputError(f"k must be a whole number; got {k!r}.")
        return self._dense(lambda queue, matrix: arithmetic.diagonal(queue, matrix, int(k)))

    def sum(self, axis: int | None = None) -> Any:
        """Return the sum of all entries, or the sums along an `axis` as a vector on the device."""
        if axis not in (None, 0, 1, -1, -2):
            raise InputError(f"axis must be None, 0 or 1; got {axis!r}.")
        dtype = np.dtype({"b": "i8", "i": "i8", "u": "u8"}.get(self.dtype.kind, self.dtype))
        if axis is not None:
            ones = clnn.to_device(np.ones(self.shape[axis], dtype), device=self.device)
            return (self if axis % 2 else self.T) @ ones
        values = Strided.whole(self._operand.matrix.values, self.device, (self.nnz,))
        return wrapped(values).sum().get()[()]

    def _derived(self, make: Callable[[Queue, Compressed], Compressed]) -> "DeviceMatrix":
        with Queue(self.device) as queue:
            matrix = make(queue, self._operand.on_device(queue, self.dtype))
        return DeviceMatrix(OnDevice(matrix, self.device, self._operand.as_array))

    def _dense(self, make: Callable[[Queue, Compressed], Strided]) -> DeviceArray:
        with Queue(self.device) as queue:
            return wrapped(make(queue, self._operand.on_device(queue, self.dtype)))

    def _times(self, factor: Any) -> "DeviceMatrix":
        if isinstance(factor, Integral) and not -(2**63) <= int(factor) < 2**63:
            factor = float(factor)
        if isinstance(factor, Integral | np.bool_) and self.dtype.kind in "biu":
            dtype = _widest_integer(self.dtype, may_be_negative=int(factor) < 0)
        else:
            dtype = np.result_type(self.dtype, factor, np.float32)
            if factor and not _SMALLEST <= abs(factor) <= _LARGEST:
                dtype = np.result_type(dtype, np.float64)
        return self._derived(lambda queue, matrix: arithmetic.scaled(queue, matrix, dtype, factor))

    def _plus(self, other: Any, sign: int) -> "DeviceMatrix":
        if other.shape != self.shape:
            raise InputError(f"Shapes {self.shape} and {other.shape} do not add up.")
        dtype = np.result_type(self.dtype, other.dtype)
        if self.dtype.kind in "biu" and other.dtype.kind in "biu":
            dtype = _widest_integer(dtype, may_be_negative=sign < 0)
        dtype = product_dtype(self.device, dtype, dtype)
        second = clnn.sparse.to_device(other, device=self.device)._operand

        def add(queue: Queue, first: Compressed) -> Compressed:
            terms = (first, second.on_device(queue, second.dtype))
            a, b = (x if x.dtype == dtype else arithmetic.scaled(queue, x, dtype) for x in terms)
            return arithmetic.added(queue, a, b, sign)

        return self._derived(add)

    def __add__(self, other: Any) -> Any:
        return self._plus(other, 1) if is_sparse(other) else super().__add__(other)

    def __sub__(self, other: Any) -> Any:
        return self._plus(other, -1) if is_sparse(other) else super().__sub__(other)

    def __radd__(self, other: Any) -> Any:
        if type(other) is int and not other:  # as sum() begins
            return self
        if not is_sparse(other):
            return NotImplemented
        # In SciPy, the left operand decides whether a sum is an array or a matrix.
        return DeviceMatrix(replace(self._operand, as_array=host.is_array(other)))._plus(other, 1)

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other) if is_sparse(other) else NotImplemented

    def __neg__(self) -> "DeviceMatrix":
        return self._times(-1)

    def __truediv__(self, other: Any) -> Any:
        return self._times(1 / other) if _is_number(other) else super().__truediv__(other)

    def dot(self, x: Any) -> Any:
        if is_sparse(x) or isinstance(x, DeviceArray):
            return clnn.sparse.matmul(self, x)
        return self._times(x) if _is_number(x) else super().dot(x)

    def __call__(self, x: Any) -> Any:
        return self.dot(x)

    def __mul__(self, other: Any) -> Any:
        self._refuse_elementwise("*", other)
        return super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        self._refuse_elementwise("*", other, isinstance(other, scipy.sparse.sparray))
        if isinstance(other, DeviceArray):
            return clnn.sparse.matmul(other, self)
        return self._times(other) if _is_number(other) else super().__rmul__(other)

    def __pow__(self, power: Any) -> Any:
        self._refuse_elementwise("**", self)
        return super().__pow__(power)

    def _refuse_elementwise(self, symbol: str, other: Any, left_is_array: bool = False) -> None:
        """For one of SciPy's sparse arrays, these operators do not mean the matrix product."""
        if (left_is_array or self._operand.as_array) and not (_is_number(other) or _is_lazy(other)):
            raise TypeError(
                f"For SciPy's sparse arrays {symbol} is element-wise, which a device matrix is "
                "not. Use @ for the matrix product, or .get() first."
            )

    def _direct_product(self, dense: Any) -> Any:
        """Multiply by a direct call, or return None if that is for the queued path."""
        if type(dense) is np.ndarray and (found := self._direct):
            return direct_products.dense_product(*found, dense, self._operand.kept)
        if type(dense) is DeviceArray and dense.device.index == self.device.index:
            result = self._direct_product(contents(dense).host)
            return None if result is None else kept_on(self.device, result)
        return None

    def __matmul__(self, other: Any) -> Any:
        if (result := self._direct_product(other)) is not None:
            return result
        return super().__matmul__(other) if _is_lazy(other) else clnn.sparse.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return super().__rmatmul__(other) if _is_lazy(other) else clnn.sparse.matmul(other, self)

    def _matmat(self, x: Any) -> Any:
        return clnn.sparse.matmul(self, x)

    def _rmatmat(self, x: Any) -> Any:
        if self.dtype.kind == "c":
            return clnn.sparse.matmul(self.T, np.conj(x)).conj()
        return clnn.sparse.matmul(self.T, x)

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


def as_operand(value: Any, name: str) -> Operand:
    if isinstance(value, DeviceMatrix):
        return value._operand
    return OnHost(host.compressed(value, name), name, host.is_array(value))


def device_of(spec: DeviceSpec, *operands: Any, dtype: np.dtype | None = None) -> Device:
    """Choose the device: where the operands already are, if any is on one."""
    homes = [x.device for x in operands if isinstance(x, DeviceMatrix | DeviceArray)]
    return device_for(spec, homes, "A sparse product or transpose", dtype)


def is_sparse(value: Any) -> bool:
    return isinstance(value, DeviceMatrix) or scipy.sparse.issparse(value)


def _is_lazy(value: Any) -> bool:
    """Tell whether it is an operator that has no entries to multiply."""
    return isinstance(value, LinearOperator) and not isinstance(value, DeviceMatrix)


def _is_number(value: Any) -> bool:
    is_scalar = isinstance(value, Number | np.bool_)
    return isinstance(value, int) or (is_scalar and is_supported(np.asarray(value).dtype))


def _widest_integer(dtype: np.dtype, may_be_negative: bool) -> np.dtype:
    """Choose the type of integers' sums and multiples, which would wrap in a narrower one."""
    return np.dtype(np.uint64 if dtype == np.uint64 and not may_be_negative else np.int64)
