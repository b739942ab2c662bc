"""The sparse operations in C, SciPy, GraphBLAS, MKL and CuPy: SciPy in, and SciPy out.

SciPy makes the call that its users write, which leaves a product's rows unsorted. The others sort.
"""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from experiments.baselines.compiled import function
from experiments.data import Unavailable
from experiments.peers import import_cupy, import_graphblas, import_mkl


def sequential_transpose(a: Any) -> Any:
    """In C, for float32 values and 32-bit indices."""
    parts = np.empty_like(a.data), np.empty_like(a.indices), np.zeros(a.shape[1] + 2, np.int32)
    function("sparse", "transpose", best=True)(
        *a.shape, a.indptr, a.indices, a.data, *reversed(parts)
    )
    return scipy.sparse.csr_array((*parts[:2], parts[2][:-1]), a.shape[::-1])


class _SciPy:
    def transpose(self, a: Any) -> Any:
        return a.T.tocsr()

    def square(self, a: Any) -> Any:
        return a @ a

    def times_dense(self, a: Any, b: np.ndarray) -> Any:
        return a @ b


class GraphBLAS:
    """Results are unpacked, which hands over their memory without a copy."""

    def __init__(self) -> None:
        self.library = import_graphblas()

    def send(self, a: Any) -> Any:
        return self.library.io.from_scipy_sparse(a)

    def _fetch(self, matrix: Any) -> Any:
        parts = matrix.ss.unpack("csr", sort=True)
        places = (parts[name].view(np.int64) for name in ("col_indices", "indptr"))
        return scipy.sparse.csr_array((parts["values"], *places), shape=matrix.shape)

    def transpose(self, a: Any) -> Any:
        return self._fetch(self.send(a).T.new())

    def square(self, a: Any) -> Any:
        sent = self.send(a)
        return self._fetch((sent @ sent).new())

    def times_dense(self, a: Any, b: np.ndarray) -> Any:
        matrices = self.library.Matrix.ss
        # Adding into a full matrix is its quickest way: it then keeps no pattern.
        zeros = np.zeros((a.shape[0], b.shape[1]), b.dtype)
        result = matrices.import_fullr(zeros, take_ownership=True)
        result(self.library.binary.plus) << self.send(a) @ matrices.import_fullr(b)
        return result.ss.unpack("fullr")["values"]


class _MKL:
    def __init__(self) -> None:
        self._library = import_mkl()

    def transpose(self, a: Any) -> Any:
        """The wrapper has no public transpose; MKL's conversion from CSC to CSR is one."""
        calls = self._library._mkl_interface
        handle, double, _ = calls._create_mkl_sparse(a.T)
        converted = calls._convert_to_csr(handle, destroy_original=True)
        result = calls._export_mkl(converted, double, output_type="csr_array")
        calls._destroy_mkl_handle(converted)
        return result

    def square(self, a: Any) -> Any:
        return self._library.dot_product_mkl(a, a, reorder_output=True)

    def times_dense(self, a: Any, b: np.ndarray) -> Any:
        return self._library.dot_product_mkl(a, b)


def optimised_mkl(a: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Multiply a float64 matrix by vectors, through a handle that MKL has optimised for that."""
    calls = import_mkl()._mkl_interface
    library, kind = ctypes.CDLL(os.environ["MKL_RT"]), calls.matrix_descr()
    handle, plain = calls._create_mkl_sparse(a)[0], 10  # SPARSE_OPERATION_NON_TRANSPOSE
    if library.mkl_sparse_set_mv_hint(handle, plain, kind, 10**6) or library.mkl_sparse_optimize(
        handle
    ):
        raise Unavailable("MKL did not optimise its handle")

    def multiply(x: np.ndarray) -> np.ndarray:
        y, (one, zero) = np.empty(a.shape[0]), map(ctypes.c_double, (1, 0))
        given, result = (ctypes.c_void_p(own.ctypes.data) for own in (x, y))
        library.mkl_sparse_d_mv(plain, one, handle, kind, given, zero, result)
        return y

    return multiply


class CuPy:
    def __init__(self) -> None:
        self.library = import_cupy()

    def send(self, a: Any) -> Any:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix(scipy.sparse.csr_matrix(a))

    def _fetch(self, matrix: Any) -> Any:
        matrix.sort_indices()
        return matrix.get()

    def transpose(self, a: Any) -> Any:
        return self._fetch(self.send(a).T.tocsr())

    def square(self, a: Any) -> Any:
        sent = self.send(a)
        return self._fetch(sent @ sent)

    def times_dense(self, a: Any, b: np.ndarray) -> Any:
        return (self.send(a) @ self.library.asarray(b)).get()


def contenders(operation: str, *operands: Any) -> dict[str, Callable[[], Any]]:
    """The operation in each library that is installed."""
    found = {}
    for name, library in {
        "SciPy": _SciPy,
        "GraphBLAS": GraphBLAS,
        "MKL": _MKL,
        "CuPy": CuPy,
    }.items():
        try:
            found[name] = partial(getattr(library(), operation), *operands)
        except Unavailable:
            continue
    return dict(found)
