"""Bring columns to a common range, and into the dtype and layout that kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import gen_batches

METHODS = ("standard", "minmax")

_BLOCK = 2**20  # elements converted at a time, so that no second copy of the data is made


@dataclass(frozen=True)
class Scaler:
    """Maps each column to ``(value - shift) / scale``."""

    shift: np.ndarray
    scale: np.ndarray

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift


def fit_scaler(method: str, x: Any) -> Scaler:
    """Measure the columns. Sparse data is scaled but not shifted, which keeps it sparse."""
    if scipy.sparse.issparse(x):
        scaler = StandardScaler(with_mean=False) if method == "standard" else MaxAbsScaler()
        return Scaler(np.zeros(x.shape[1]), scaler.fit(x).scale_.astype(np.float64))
    scaler = StandardScaler() if method == "standard" else MinMaxScaler()
    for block in _blocks(x):
        scaler.partial_fit(x[block].astype(np.float64))
    if method == "standard":
        return Scaler(scaler.mean_, scaler.scale_)
    return Scaler(scaler.data_min_, 1 / scaler.scale_)


def prepare(x: Any, scaler: Scaler | None, dtype: np.dtype) -> Any:
    """A C-ordered array or a canonical CSR matrix of `dtype`: `x` itself if it is one already.

    A value too large for `dtype` becomes infinite, for the caller to report.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if scipy.sparse.issparse(x) and (scaler is None or not scaler.shift.any()):
            return _prepare_sparse(x, scaler, dtype)
        if scaler is None:
            return np.require(x, dtype, ["C", "A"])
        out = np.empty(x.shape, dtype)
        for block in _blocks(x):
            part = x[block].toarray() if scipy.sparse.issparse(x) else x[block]
            out[block] = (part - scaler.shift) / scaler.scale
        return out


def _prepare_sparse(x: Any, scaler: Scaler | None, dtype: np.dtype) -> Any:
    if not x.has_canonical_format:
        x = x.astype(np.float64)  # a copy, in which sums of small integers do not wrap
        x.sum_duplicates()
    values = x.data if scaler is None else x.data / scaler.scale[x.indices]
    return scipy.sparse.csr_array((values.astype(dtype, copy=False), x.indices, x.indptr), x.shape)


def _blocks(x: Any) -> Any:
    return gen_batches(x.shape[0], max(1, _BLOCK // x.shape[1]))
