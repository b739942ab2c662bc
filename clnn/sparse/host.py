"""SciPy's matrices on their way to the device and back."""

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.runtime.queue import Queue
from clnn.sparse.matrix import MOST, Compressed, require_storable

CLASSES = {
    (True, True): scipy.sparse.csr_array,
    (True, False): scipy.sparse.csc_array,
    (False, True): scipy.sparse.csr_matrix,
    (False, False): scipy.sparse.csc_matrix,
}


def is_array(matrix: Any) -> bool:
    """Tell whether it is of SciPy's array classes rather than its matrix classes."""
    return not isinstance(matrix, scipy.sparse.spmatrix)


def compressed(matrix: Any, name: str) -> Any:
    """Return a SciPy matrix as CSR or CSC with sound pointers. It may be the caller's own object.

    A vector becomes one row. Indices are left for the device to check.
    """
    if not scipy.sparse.issparse(matrix):
        raise InputError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}.")
    if matrix.ndim > 2:
        raise InputError(f"{name} must be a matrix or a vector; its shape is {matrix.shape}.")
    if max(matrix.shape) > MOST:
        raise InputError(f"{name} has shape {matrix.shape}; a side may be at most 2**31 - 1.")
    if matrix.dtype.hasobject:
        raise InputError(f"{name} must hold numbers, not {matrix.dtype}.")
    if matrix.format not in ("csr", "csc"):
        _require_convertible(matrix, name)
        matrix = matrix.reshape(1, matrix.shape[0]) if matrix.ndim == 1 else matrix
        matrix = matrix.tocsr()
    lines = 1 if matrix.ndim == 1 else matrix.shape[matrix.format == "csc"]
    _require_sound_pointers(matrix, lines, name)
    if matrix.ndim == 1:
        arrays = matrix.data, matrix.indices, matrix.indptr
        return scipy.sparse.csr_array(arrays, shape=(1, matrix.shape[0]))
    return matrix


def may_repeat(matrix: Any) -> bool:
    """Tell whether a line's indices do not all rise. SciPy's own flag may be out of date."""
    is_start = np.zeros(matrix.indptr[-1] + 1, bool)
    is_start[matrix.indptr] = True
    indices = matrix.indices[: matrix.indptr[-1]]
    return not ((indices[1:] > indices[:-1]) | is_start[1:-1]).all()


def with_every_entry(array: np.ndarray) -> Any:
    """Return a dense matrix as CSR that stores all its elements, zeros too."""
    (rows, columns), values = array.shape, np.ascontiguousarray(array).reshape(-1)
    if array.size > MOST:
        raise InputError(f"A dense operand of shape {array.shape} has over 2**31 - 1 elements.")
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    return assembled(
        True, True, (rows, columns), values, indices, np.arange(rows + 1, dtype="i") * columns
    )


def checked_here(matrix: Any, name: str) -> Any:
    """Do as `compressed` does and check the indices too, for SciPy to work on."""
    matrix = compressed(matrix, name)
    used, side = matrix.indices[: matrix.indptr[-1]], matrix.shape[matrix.format == "csr"]
    _require_in_range(used, side, f"{name} has an index out of range")
    return matrix


def _require_convertible(matrix: Any, name: str) -> None:
    """Check the arrays that SciPy's own conversions trust and write through."""
    if matrix.format == "coo":
        places = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
        for axis, (along, side) in enumerate(zip(places, matrix.shape, strict=True)):
            if along.shape != matrix.data.shape:
                raise InputError(f"{name} has {along.size} indices for {matrix.data.size} values.")
            _require_in_range(along, side, f"{name} has an index out of range on axis {axis}")
    elif matrix.format == "bsr":
        height, width = matrix.blocksize
        _require_sound_pointers(matrix, matrix.shape[0] // height, name)
        used = matrix.indices[: matrix.indptr[-1]]
        _require_in_range(used, matrix.shape[1] // width, f"{name} has a block index out of range")
    elif matrix.format == "lil" and list(map(len, matrix.rows)) != list(map(len, matrix.data)):
        raise InputError(f"{name} has a row whose indices and values differ in number.")


def _require_in_range(indices: np.ndarray, side: int, complaint: str) -> None:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < side:
            raise InputError(f"{complaint}: {index} must be at least 0 and below {side}.")


def _require_sound_pointers(matrix: Any, lines: int, name: str) -> None:
    pointers, indices, broken = matrix.indptr, matrix.indices, f"{name} has a broken pointer array"
    for label, array in (("indptr", pointers), ("indices", indices)):
        if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.kind not in "iu":
            raise InputError(f"{name}.{label} must be a flat array of integers.")
    if matrix.format != "bsr" and matrix.data.ndim != 1:
        raise InputError(f"{name}.data must be flat; its shape is {matrix.data.shape}.")
    if len(pointers) != lines + 1:
        raise InputError(f"{broken}: indptr has {len(pointers)} elements, and needs {lines + 1}.")
    if pointers[0] != 0:
        raise InputError(f"{broken}: indptr starts at {pointers[0]}, not 0.")
    if (falls := pointers[1:] < pointers[:-1]).any():
        at = int(falls.argmax())
        raise InputError(
            f"{broken}: indptr[{at}] is {pointers[at]}, and the next is {pointers[at + 1]}."
        )
    if pointers[-1] > min(len(indices), len(matrix.data)):
        raise InputError(
            f"{broken}: indptr ends at {pointers[-1]}, with {len(indices)} indices "
            f"and {len(matrix.data)} values."
        )


def send(
    queue: Queue, matrix: Any, name: str, dtype: np.dtype | None = None, copy: bool = False
) -> Compressed:
    """Put what `compressed` gave on the device. Without `copy`, it may be read where it lies."""
    entries, lines = int(matrix.indptr[-1]), len(matrix.indptr) - 1
    dtype = matrix.dtype.newbyteorder("=") if dtype is None else dtype
    require_storable(queue.device, lines, entries, dtype, name)
    index_type = np.int32 if matrix.indices.dtype == np.int32 else np.int64
    arrays = (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices[:entries].astype(index_type, copy=False),
        matrix.data[:entries].astype(dtype, copy=False),
    )
    own = copy and queue.device.shares_memory
    pointers, indices, values = (queue.share(array.copy() if own else array) for array in arrays)
    shape = int(matrix.shape[0]), int(matrix.shape[1])
    return Compressed(shape, matrix.format == "csr", pointers, indices, values, False, name=name)


def fetch(queue: Queue, matrix: Compressed, as_array: bool, take: bool = False) -> Any:
    """Return the matrix for SciPy.

    With `take`, it is a result that the device has no more use for.
    """
    read = queue.take_later if take else queue.read
    buffers = matrix.values, matrix.indices, matrix.pointers
    values, indices, pointers = matrix.fetched or map(read, buffers)
    queue.wait()
    return assembled(
        as_array, matrix.by_rows, matrix.shape, values, indices, pointers, matrix.in_order
    )


def assembled(
    as_array: bool,
    by_rows: bool,
    shape: tuple[int, int],
    values: np.ndarray,
    indices: np.ndarray,
    pointers: np.ndarray,
    in_order: bool = True,
) -> Any:
    """Make a SciPy matrix of sound arrays. Its constructor would take long to check them again."""
    kind = CLASSES[as_array, by_rows]
    result = kind.__new__(kind)
    vars(result).update(_blank(kind), _shape=shape, data=values, indices=indices, indptr=pointers)
    if in_order:
        result.has_sorted_indices = True
    return result


@cache
def _blank(kind: Any) -> dict[str, Any]:
    return vars(kind((1, 1)))
