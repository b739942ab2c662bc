"""A product that keeps its symbolic pass, for operands that keep their patterns."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from clnn.dense import reductions
from clnn.errors import InputError
from clnn.formula.tracing import Graph
from clnn.public import public
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import HostCpu, host_cpu
from clnn.runtime.device import Device
from clnn.runtime.direct import is_plain
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.strided import Strided
from clnn.sparse import arithmetic, host
from clnn.sparse.device_matrix import DeviceMatrix, as_operand, device_of
from clnn.sparse.direct import NUMBERS
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.operand import OnDevice, OnHost, Operand, product_dtype
from clnn.sparse.planned import NumericPass
from clnn.sparse.semiring import semiring_of, swapped

_FORMATS = {True: "csr", False: "csc"}


@public
def plan(
    A: Any, B: Any, *, mask: Any = None, semiring: Any = None, device: DeviceSpec = None
) -> Any:
    """Work out the pattern of ``A @ B`` once, for many products that differ only in their values.

    Parameters
    ----------
    A, B : SciPy sparse matrix, or result of `to_device`
        Only their stored places matter.
    mask, semiring
        As for `matmul`.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.

    Returns
    -------
    callable
        It takes ``(A, B, out=None)`` with the same stored places, in the same format and order, and
        refuses others. Its result is `matmul`'s, except that entries which cancel stay as stored
        zeros. `out` is an earlier result, whose values are replaced.

    Examples
    --------
    >>> import clnn, numpy as np, scipy.sparse
    >>> A = scipy.sparse.csr_array(np.float32([[1, 2], [0, 3]]))
    >>> multiply = clnn.sparse.plan(A, A.T)
    >>> multiply(2 * A, A.T).toarray()
    array([[10., 12.],
           [12., 18.]], dtype=float32)
    """
    left, right = as_operand(A, "A"), as_operand(B, "B")
    places = None if mask is None else as_operand(mask, "mask")
    if A.ndim != 2 or B.ndim != 2 or A.shape[1] != B.shape[0]:
        raise InputError(f"A plan needs two matrices that multiply; got {A.shape} and {B.shape}.")
    if places and places.shape != (shape := (A.shape[0], B.shape[1])):
        raise InputError(f"The mask has shape {places.shape}, and the product {shape}.")
    if semiring is not None:
        semiring_of(semiring, left.dtype, right.dtype)
    dtype = np.result_type(left.dtype, right.dtype)
    with Queue(device_of(device, A, B, mask, dtype=dtype)) as queue:
        return Plan(queue, left, right, places, semiring)


class _Pattern:
    """The stored places of a matrix on a device, which belong to the plan or never change."""

    def __init__(self, name: str, device: Device, matrix: Compressed) -> None:
        self._name, self._device = name, device
        self.matrix = replace(matrix, values=matrix.indices)  # which lets go of the values
        self.form = matrix.shape, _FORMATS[matrix.by_rows]

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """Its pointers and indices on the host."""
        queue, buffers = Queue(self._device), (self.matrix.pointers, self.matrix.indices)
        is_cpu = self._device.kind == "cpu"
        return [own.host if is_cpu and own.host is not None else queue.read(own) for own in buffers]

    def values_of(self, given: Any) -> Any:
        """Return a matrix's values if it has these places, and otherwise refuse it."""
        if type(given) is DeviceMatrix:
            self._require((given.shape, given.format) == self.form, given)
            ours, theirs = self.matrix, given._operand.matrix
            pairs = (ours.pointers, theirs.pointers), (ours.indices, theirs.indices)
            self._require(all(self._are_equal(*pair) for pair in pairs), given)
            return theirs.values
        if getattr(given, "format", None) not in ("csr", "csc") or given.ndim != 2:
            given = host.compressed(given, self._name)
        (pointers, indices), entries = self.arrays, self.matrix.entries
        is_same = (given.shape, given.format) == self.form and given.data[:entries].shape == (
            entries,
        )
        is_same = is_same and np.array_equal(given.indptr, pointers)
        self._require(is_same and np.array_equal(given.indices[:entries], indices), given)
        return given.data[:entries]

    def _are_equal(self, ours: Buffer, theirs: Buffer) -> bool:
        if ours is theirs or not ours.size or ours.size != theirs.size:
            return ours.size == theirs.size
        leaves = [Strided.whole(own, self._device, (own.size,)) for own in (ours, theirs)]
        return bool(
            reductions.reduced("minimum", Graph((("equal", (~0, ~1)),), leaves), [0]).read()
        )

    def _require(self, is_same: bool, given: Any) -> None:
        if not is_same:
            count = given.nnz if type(given) is DeviceMatrix else len(given.data)
            ours, theirs = (
                f"{entries} entries in {kind.upper()} of shape {shape}"
                for entries, shape, kind in (
                    (self.matrix.entries, *self.form),
                    (count, given.shape, given.format),
                )
            )
            found = "other indices, or their order differs" if ours == theirs else theirs
            raise InputError(
                f"{self._name} does not have the plan's pattern of {ours}. It has {found}."
            )


class Plan:
    """What `plan` returns. Several threads may call it at once."""

    def __init__(
        self, queue: Queue, left: Operand, right: Operand, mask: Operand | None, semiring: Any
    ) -> None:
        self._device, self._semiring, self._by_rows = queue.device, semiring, left.by_rows
        summed = [own if semiring is None else own.without_repeats() for own in (left, right)]
        self._adds_repeats = summed[0] is not left or summed[1] is not right
        a, b = (_own_copy(queue, own) for own in summed)
        places = _own_copy(queue, mask) if mask else None
        self._pass = (
            NumericPass(queue, a, b, places)
            if self._by_rows
            else NumericPass(queue, b.T, a.T, places and places.T)
        )
        c = self._pass.pattern if self._by_rows else self._pass.pattern.T
        named = {"A": a, "B": b, "out": c}
        self._a, self._b, self._c = (_Pattern(n, queue.device, own) for n, own in named.items())
        self._cpu = host_cpu(queue.device)

    def __call__(self, A: Any, B: Any, *, out: Any = None) -> Any:
        if self._adds_repeats:
            A, B = (_without_repeats(*own) for own in ((A, "A"), (B, "B")))
        if self._cpu and (product := self._directly(self._cpu, A, B, out)) is not None:
            return product
        if stays := any(type(own) is DeviceMatrix for own in (A, B, out)):
            device_of(self._device, A, B, out)
        values = [self._a.values_of(A), self._b.values_of(B)]
        types = [own.dtype.newbyteorder("=") for own in values]
        semiring = self._semiring and semiring_of(self._semiring, *types)
        dtype = product_dtype(self._device, *[semiring.dtype] * 2 if semiring else types)
        result = semiring.result if semiring else dtype
        target: Any = None if out is None else self._target(out, result)
        if not self._by_rows:
            values, semiring = values[::-1], swapped(semiring)
        as_array = A._operand.as_array if type(A) is DeviceMatrix else host.is_array(A)
        c = self._c.matrix
        with Queue(self._device) as queue:
            left, right = (arithmetic.values_in(queue, own, dtype) for own in values)
            buffer = queue.empty(c.entries, dtype, on_host=True)
            self._pass.enqueue(queue, left, right, buffer, semiring)
            buffer = arithmetic.values_in(queue, buffer, result)
            if type(out) is DeviceMatrix:
                queue.insert(target, 0, buffer)
                out._operand.forget()
                return out
            if stays and out is None:
                return DeviceMatrix(OnDevice(replace(c, values=buffer), self._device, as_array))
            indices = self._c.arrays[1].copy() if out is None else None
            return self._on_host(queue.take(buffer), indices, as_array, out, target)

    def _directly(self, cpu: HostCpu, A: Any, B: Any, out: Any) -> Any:
        """Multiply SciPy's matrices by a direct call, or return None if that is for the queue."""
        forms = [(getattr(own, "shape", None), getattr(own, "format", None)) for own in (A, B)]
        if DeviceMatrix in map(type, (A, B, out)) or forms != [self._a.form, self._b.form]:
            return None
        dtype, entries = A.data.dtype, self._c.matrix.entries
        if dtype not in NUMBERS or dtype != B.data.dtype:
            return None
        semiring = self._semiring and semiring_of(self._semiring, dtype, dtype)
        if semiring and (semiring.dtype, semiring.result) != (dtype, dtype):
            return None
        if out is None:
            data, indices = np.empty(entries, dtype), np.empty(entries, np.int32)
        else:
            data, indices = self._target(out, dtype), None
            if not is_plain(data) or any(np.may_share_memory(data, own.data) for own in (A, B)):
                return None
        pair, semiring = ((A, B), semiring) if self._by_rows else ((B, A), swapped(semiring))
        is_done = self._pass.run_directly(cpu, *pair, data, indices, semiring)
        return self._on_host(data, indices, host.is_array(A), out, data) if is_done else None

    def _target(self, out: Any, dtype: np.dtype) -> Any:
        if getattr(out, "format", None) not in ("csr", "csc") or out.dtype != dtype:
            raise InputError(f"out must be an earlier result of this plan, with values of {dtype}.")
        if isinstance(values := self._c.values_of(out), np.ndarray) and not values.flags.writeable:
            raise InputError("out is read-only.")
        return values

    def _on_host(self, data: Any, indices: Any, as_array: bool, out: Any, target: Any) -> Any:
        if out is None:
            shape, pointers = self._c.matrix.shape, self._c.arrays[0].copy()
            return host.assembled(as_array, self._by_rows, shape, data, indices, pointers)
        if data is not target:
            target[...] = data
        return out

    def __reduce__(self) -> NoReturn:
        raise TypeError("A plan lives on a device, and cannot be pickled. Make it again.")

    def __repr__(self) -> str:
        c = self._c.matrix
        return f"<Plan of shape {c.shape} with {c.entries} entries on {self._device.name}>"


def _without_repeats(matrix: Any, name: str) -> Any:
    summed: Any = as_operand(matrix, name).without_repeats()
    return DeviceMatrix(summed) if type(matrix) is DeviceMatrix else summed.matrix


def _own_copy(queue: Queue, operand: Operand) -> Compressed:
    """Put a pattern on the device, where the caller's later changes do not reach it."""
    if isinstance(operand, OnHost):
        return checked(queue, host.send(queue, operand.matrix, operand.name, copy=True))
    return operand.on_device(queue, operand.dtype)
