"""Bring columns to a common range, and into the dtype and layout that kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import assert_all_finite, gen_batches

from clnn.runtime.team import Team

METHODS = ("standard", "minmax")

_BLOCK = 2**20  # elements converted at a time, so that no second copy of the data is made


@dataclass(frozen=True)
class Scaler:
    """Maps each column to ``(value - shift) / scale``."""

    shift: np.ndarray
    scale: np.ndarray

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift


def fit_scaler(method: str, x: Any, team: Team | None = None) -> Scaler:
    """Measure the columns, over all ranks' rows. Sparse data is not shifted, so it stays sparse."""
    team = team or Team()
    is_sparse = any(team.gather(scipy.sparse.issparse(x)))
    if is_sparse or x.dtype.kind == "f":  # one NaN or infinity would spoil its whole column
        assert_all_finite(x, input_name="X")
    own = _measured(method, x) if x.shape[0] else None
    counts, *figures = map(np.array, zip(*filter(None, team.gather(own)), strict=True))
    if method == "standard":
        (means, variances), total = figures, counts.sum()
        shares, epsilon = counts[:, None] / total, np.finfo(np.float64).eps
        shift = (shares * means).sum(axis=0)
        variance = (shares * (variances + (means - shift) ** 2)).sum(axis=0)
        # As in scikit-learn, a column that varies only by the rounding of its sum is constant.
        is_constant = variance <= total * epsilon * variance + (total * shift * epsilon) ** 2
        scale = np.where(is_constant, 1, np.sqrt(variance))
    else:
        shift, greatest = figures[0].min(axis=0), figures[1].max(axis=0)
        scale = np.maximum(-shift, greatest) if is_sparse else greatest - shift
        scale = np.where(scale < 10 * np.finfo(np.float64).eps, 1, scale)
    return Scaler(np.zeros_like(shift) if is_sparse else shift, scale)


def _measured(method: str, x: Any) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of rows, and each column's mean and variance, or its least and greatest value."""
    sparse = scipy.sparse.issparse(x)
    if method == "standard":
        scaler = StandardScaler(with_mean=not sparse)
        for block in [slice(None)] if sparse else _blocks(x):
            scaler.partial_fit(x[block].astype(np.float64))
        return x.shape[0], scaler.mean_, scaler.var_
    ends = (end.toarray().ravel() if sparse else end for end in (x.min(axis=0), x.max(axis=0)))
    least, greatest = (end.astype(np.float64) for end in ends)
    return x.shape[0], least, greatest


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
    return gen_batches(x.shape[0], max(1, _BLOCK // x.shape[1])) if x.shape[0] else ()
