"""Bring columns to a common range, and into the dtype and layout that kernels read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import assert_all_finite, gen_batches

from clnn.dense import elementwise, reductions
from clnn.formats.onnx_graph import Value
from clnn.formats.saved_values import Arrays, prefixed, under
from clnn.formula.tracing import Symbol, traced
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided, on_host

METHODS = ("standard", "standard_nonbinary", "minmax")

_BLOCK = 2**20  # elements converted at a time, so that no second copy of the data is made


@dataclass(frozen=True)
class Scaler:
    """Maps each column to ``(value - shift) / scale``."""

    shift: np.ndarray
    scale: np.ndarray

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift

    def onnx(self, x: Value) -> Value:
        """Scale the columns. The shift comes off in two parts, since float32 rounds a large one."""
        rounded = self.shift.astype(x.dtype)
        return (x - rounded - (self.shift - rounded)) / self.scale


def saved_scaler(name: str, scaler: Scaler | None) -> Arrays:
    return prefixed(f"{name}_scaler.", vars(scaler) if scaler else {})


def restored_scaler(name: str, arrays: Arrays) -> Scaler | None:
    return Scaler(**own) if (own := under(f"{name}_scaler.", arrays)) else None


class Summary(NamedTuple):
    """Those figures of each column that one method of scaling needs, over some `rows`."""

    rows: int
    is_sparse: bool
    figures: dict[str, np.ndarray]


def summarize(method: str, x: Any) -> Summary:
    x = on_host(x)
    is_sparse, figures = scipy.sparse.issparse(x), dict[str, np.ndarray]()
    if is_sparse or x.dtype.kind == "f":  # one NaN or infinity would spoil its whole column
        assert_all_finite(x, input_name="X")
    if x.shape[0] and method != "minmax":
        scaler = StandardScaler(with_mean=not is_sparse)
        for block in [slice(None)] if is_sparse else _blocks(x):
            scaler.partial_fit(x[block].astype(np.float64))
        figures |= {"mean": scaler.mean_, "variance": scaler.var_}
    if x.shape[0] and method != "standard":
        for name, end in (("least", x.min(axis=0)), ("greatest", x.max(axis=0))):
            figures[name] = (end.toarray().ravel() if is_sparse else end).astype(np.float64)
    return Summary(x.shape[0], is_sparse, figures)


def scaler_from(method: str, parts: Sequence[Summary]) -> Scaler:
    """Scale the rows of all these parts alike. Sparse data is not shifted, so it stays sparse."""
    is_sparse, parts = any(part.is_sparse for part in parts), [p for p in parts if p.rows]
    figures = {name: np.array([p.figures[name] for p in parts]) for name in parts[0].figures}
    epsilon = np.finfo(np.float64).eps
    if method != "standard":
        least, greatest = figures["least"].min(axis=0), figures["greatest"].max(axis=0)
    if method == "minmax":
        shift, scale = least, np.maximum(-least, greatest) if is_sparse else greatest - least
        scale = np.where(scale < 10 * epsilon, 1, scale)
    else:
        total = sum(part.rows for part in parts)
        shares = np.array([[part.rows / total] for part in parts])
        shift = (shares * figures["mean"]).sum(axis=0)
        variance = (shares * (figures["variance"] + (figures["mean"] - shift) ** 2)).sum(axis=0)
        # As in scikit-learn, a column that varies only by the rounding of its sum is constant.
        is_constant = variance <= total * epsilon * variance + (total * shift * epsilon) ** 2
        scale = np.where(is_constant, 1, np.sqrt(variance))
    if method == "standard_nonbinary":  # a filled cell may lie between the 0s and 1s
        is_binary = np.isin([least, greatest], (0, 1)).all(axis=0)
        shift, scale = np.where(is_binary, 0, shift), np.where(is_binary, 1, scale)
    return Scaler(np.zeros_like(shift) if is_sparse else shift, scale)


def fit_scaler(method: str, x: Any) -> Scaler:
    return scaler_from(method, [summarize(method, x)])


def prepare(x: Any, scaler: Scaler | None, dtype: np.dtype) -> Any:
    """Return a C-ordered array or a canonical CSR matrix of `dtype`, which may be `x` itself.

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


def prepare_on_device(
    x: Strided,
    scaler: Scaler | None,
    dtype: np.dtype,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Strided | None:
    """Do as `prepare` does, on the device.

    It gives None if the device cannot, or if a value is not finite or outside the `limits`. The
    host then does it, and words any complaint.
    """
    if not x.device.fp64 and (scaler or np.float64 in (x.dtype, dtype)):
        return None
    result = x
    if scaler or x.dtype != dtype or not x.is_by_rows:
        with Queue(x.device) as queue:
            result = Strided.whole(queue.empty(x.size, dtype), x.device, x.shape)
            if scaler:
                given = x, *np.array([scaler.shift, scaler.scale], float)
                elementwise.enqueue(queue, lambda x, shift, by: (x - shift) / by, result, *given)
            else:
                elementwise.enqueue(queue, lambda x: x, result, x)
    low, high = limits
    check = traced(lambda x: np.isfinite(x) & (x >= low) & (x <= high), [Symbol()])
    check = check._replace(leaves=[result, *check.leaves[1:]])
    return result if reductions.reduced("minimum", check, (0, 1)).read() else None


def _prepare_sparse(x: Any, scaler: Scaler | None, dtype: np.dtype) -> Any:
    if not x.has_canonical_format:
        x = x.astype(np.float64)  # a copy, in which sums of small integers do not wrap
        x.sum_duplicates()
    values = x.data if scaler is None else x.data / scaler.scale[x.indices]
    return scipy.sparse.csr_array((values.astype(dtype, copy=False), x.indices, x.indptr), x.shape)


def _blocks(x: Any) -> Any:
    return gen_batches(x.shape[0], max(1, _BLOCK // x.shape[1])) if x.shape[0] else ()
