"""A sparse operand, wherever it lives, and the products between operands."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from clnn.dense.output import Output
from clnn.errors import InputError
from clnn.runtime.device import Device, require_dtype
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Dense, as_matrix
from clnn.runtime.variants import require_variant
from clnn.sparse import host, product, times_dense
from clnn.sparse.arithmetic import scaled, values_in
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.semiring import Semiring, swapped
from clnn.sparse.transposition import flipped


class Operand(Protocol):
    """`as_array` says whether its results are SciPy's arrays or its matrices."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def as_array(self) -> bool: ...
    @property
    def by_rows(self) -> bool: ...

    def on_device(self, queue: Queue, dtype: np.dtype, flip: bool = False) -> Compressed:
        """Return the matrix in this dtype and, with `flip`, stored the other way."""

    def without_repeats(self) -> "Operand":
        """Add up the entries that share a place, since SciPy's matrix has their sum there."""


@dataclass(frozen=True)
class OnHost:
    """What `host.compressed` gave."""

    matrix: Any
    name: str
    as_array: bool

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.matrix.shape[0]), int(self.matrix.shape[1])

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.matrix.dtype).newbyteorder("=")

    @property
    def by_rows(self) -> bool:
        return bool(self.matrix.format == "csr")

    def on_device(self, queue: Queue, dtype: np.dtype, flip: bool = False) -> Compressed:
        matrix = host.send(queue, self.matrix, self.name, dtype)
        return flipped(queue, matrix) if flip else matrix

    def without_repeats(self) -> "OnHost":
        if not host.may_repeat(self.matrix):
            return self
        summed = host.checked_here(self.matrix, self.name).copy()
        summed.sum_duplicates()
        return replace(self, matrix=summed)


@dataclass(frozen=True)
class OnDevice:
    """`forms` has the matrix in the other dtypes and layouts that dense products have needed.

    Without them, a solver would convert it again in every iteration. A transpose shares them,
    and all else that is `kept`.
    """

    matrix: Compressed
    device: Device
    as_array: bool
    turned: bool = False
    forms: dict[tuple[np.dtype, bool], Compressed] = field(default_factory=dict)
    kept: dict[Any, Any] = field(default_factory=dict)

    def forget(self) -> None:
        """Drop all that was made of its values, since a plan has replaced them."""
        self.forms.clear()
        self.kept.clear()

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[::-1] if self.turned else self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    @property
    def by_rows(self) -> bool:
        return self.matrix.by_rows != self.turned

    def on_device(self, queue: Queue, dtype: np.dtype, flip: bool = False) -> Compressed:
        matrix = self.forms.get((dtype, flip), self.matrix)
        if matrix is self.matrix and (flip or dtype != self.dtype):
            if dtype != self.dtype:
                matrix = scaled(queue, matrix, dtype)
            if flip:
                matrix = flipped(queue, matrix)
            queue.wait()  # another thread's queue may be the next to use it
            self.forms[dtype, flip] = matrix
        return matrix.T if self.turned else matrix

    def without_repeats(self) -> "OnDevice":
        if not self.matrix.may_repeat:
            return self
        if "summed" not in self.kept:
            with Queue(self.device) as queue:
                summed = OnHost(host.fetch(queue, self.matrix, True), "", True).without_repeats()
                sent = checked(queue, host.send(queue, summed.matrix, ""))
            self.kept["summed"] = OnDevice(sent, self.device, self.as_array)
        form: OnDevice = self.kept["summed"]
        return replace(form, turned=self.turned)


def as_stored(array: np.ndarray, name: str) -> OnHost:
    """Take a dense matrix as a sparse one that stores every element."""
    return OnHost(host.with_every_entry(array), name, True)


def product_dtype(device: Device, left: np.dtype, right: np.dtype) -> np.dtype:
    """Choose the dtype as SciPy does: NumPy's, except that there is no float16."""
    dtype = np.result_type(left, right)
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise InputError(f"No device multiplies in {dtype}. Convert to float64 or complex128.")
    if dtype.kind in "fc":
        dtype = np.result_type(dtype, np.float32)
        require_dtype(device, np.finfo(dtype).dtype)
    return dtype


def sparse_product(
    queue: Queue, left: Operand, right: Operand, variant: str, semiring: Semiring | None
) -> Compressed:
    require_variant(variant, product.VARIANTS, "a sparse × sparse product")
    dtype = semiring.dtype if semiring else product_dtype(queue.device, left.dtype, right.dtype)
    first = left.on_device(queue, dtype)
    second = first if right is left else right.on_device(queue, dtype)
    is_for_host = isinstance(left, OnHost) and isinstance(right, OnHost)
    return product.multiply(queue, first, second, variant, fetches=is_for_host, semiring=semiring)


def dense_product(
    queue: Queue,
    sparse: Operand,
    array: Dense,
    variant: str,
    sparse_first: bool,
    output: Output,
    semiring: Semiring | None,
) -> Any:
    """Multiply by a dense matrix. One on the left goes as the transpose of the transposes."""
    require_variant(variant, times_dense.VARIANTS, "a product with a dense operand")
    columns = as_matrix(array, is_column=True) if sparse_first else as_matrix(array).T
    by_rows, turned = sparse.by_rows == sparse_first, not sparse_first
    reads_rows = times_dense.VARIANTS[variant][queue.device.family](by_rows, columns.shape[1])
    room = output.room(queue, sparse.shape[turned], columns.shape[1], array, turned=turned)
    dtype = semiring.dtype if semiring else output.dtype
    matrix = sparse.on_device(queue, dtype, flip=by_rows != reads_rows)
    sums = room if dtype == output.dtype else queue.empty(room.size, dtype)
    given = matrix.T if turned else matrix, columns, sums, swapped(semiring, turned)
    require_sound = times_dense.enqueue(queue, *given)
    if sums is not room:
        queue.insert(room, 0, values_in(queue, sums, output.dtype))
    return output.finish(queue, room, turned, require_sound)
