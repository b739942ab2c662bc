"""Check what a caller hands to an estimator."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.random.bit_generator import ISeedSequence
from sklearn.exceptions import NotFittedError
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)

from clnn.coding.scaling import Scaler, prepare, prepare_on_device
from clnn.dense.array import DeviceArray, contents
from clnn.errors import ClnnError, InputError
from clnn.runtime.strided import Strided, on_host
from clnn.sparse.device_matrix import DeviceMatrix

PLAIN = np.ndarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix  # as kernels read them
_FEW_VALUES = 2**16  # are checked sooner than scikit-learn has prepared to


@contextmanager
def input_errors(prefix: str = "") -> Iterator[None]:
    """Make scikit-learn's complaints about input the toolkit's own, with their text kept."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, ClnnError | NotFittedError) and not prefix:
            raise
        raise InputError(f"{prefix}{error}") from error


def unwrapped(x: Any, stays: bool = False) -> Any:
    """Return what the host can read, unless `x` is a matrix on a card and `stays` there."""
    if not isinstance(x, DeviceArray):
        return x.get() if isinstance(x, DeviceMatrix) else x
    array = contents(x)
    is_usable = array.ndim == 2 and array.size and array.dtype.kind in "biuf"
    return array if stays and is_usable and array.host is None else on_host(array)


def require_sound_indices(x: Any) -> None:
    """SciPy trusts a matrix's indices once it is built, and so would the kernels."""
    if scipy.sparse.issparse(x) and x.format in ("csr", "csc") and x.ndim == 2:
        type(x)((x.data, x.indices, x.indptr), x.shape).check_format(full_check=True)


def finite(x: Any, scaler: Scaler | None, dtype: np.dtype, name: str = "X") -> Any:
    """Scale and convert, and refuse NaN, infinity and what `dtype` cannot hold."""
    if isinstance(x, Strided):
        if (there := prepare_on_device(x, scaler, dtype)) is not None:
            return there
        x = x.read()
    x = prepare(x, scaler, dtype)
    if type(x) is np.ndarray and x.size < _FEW_VALUES and np.isfinite(x).all():
        return x
    with np.errstate(invalid="ignore"):
        assert_all_finite(x, input_name=name)
    return x


class _NoEntropy(ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.ones(n_words, dtype)


def generator(seed: Any) -> np.random.RandomState:
    """Do as `check_random_state` does. NumPy would first fill it with entropy, which takes long."""
    if type(seed) is not int:
        return cast(np.random.RandomState, check_random_state(seed))
    (random := np.random.RandomState(np.random.MT19937(cast(Any, _NoEntropy())))).seed(seed)
    return random


def require_finite_weights(weights: Iterable[Any]) -> None:
    if not all(np.isfinite(a.data if scipy.sparse.issparse(a) else a).all() for a in weights):
        raise InputError("The model's weights contain NaN or infinity.")


def finite_outputs(
    outputs: np.ndarray, weights: Iterable[np.ndarray] = (), first_row: int = 0
) -> np.ndarray:
    if not np.isfinite(outputs).all():
        require_finite_weights(weights)
        row = first_row + np.argmin(np.isfinite(outputs).all(axis=1))
        raise InputError(
            f"The outputs for row {row} of X overflow {outputs.dtype}. "
            "Its values are far larger than those the model was trained on."
        )
    return outputs


def plain_targets(y: Any) -> Any:
    """Refuse gaps, and give nullable or object labels the type that they hold."""
    y = unwrapped(y)
    if y is not None and np.ndim(gaps := np.asarray(pd.isna(y))) and gaps.any():
        raise InputError(
            f"Input y contains NaN: row {np.argwhere(gaps)[0, 0]} has no target. Leave out such "
            "rows."
        )
    # scikit-learn would make floats of nullable labels.
    if isinstance(y, pd.Series | np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuO":
        y = (
            pd.Series(y).astype(object).infer_objects().to_numpy()
            if y.dtype == object or not isinstance(y, np.ndarray)
            else y
        )
    if isinstance(y, np.ndarray) and pd.api.types.infer_dtype(y) in ("mixed", "mixed-integer"):
        raise InputError(f"Unknown label type: y mixes types, as in {y[:5].tolist()}.")
    return y


def checked_targets(y: Any, rows: int, owner: str, is_numeric: bool, warns: bool = True) -> Any:
    """Return a vector, or a matrix of several columns. It `warns` of a matrix of one column."""
    if (y := unwrapped(y)) is None:
        raise InputError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    if type(y) is np.ndarray and y.shape == (rows,) and y.dtype.kind in "biuU":
        return y  # Asking scikit-learn is slow beside a small fit.
    y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
    y = y.astype(np.float64) if is_numeric and y.dtype == object else y
    check_consistent_length(range(rows), y)
    return column_or_1d(y, warn=warns) if y.shape[1:] == (1,) else y


def sample_weights(weights: Any, count: int) -> np.ndarray | None:
    """Return one non-negative float64 for each of `count` samples, or None."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(count, weights)
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"sample_weight has shape {weights.shape}; expected {(count,)}.")
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    return weights


def relative_weights(weights: np.ndarray | None, dtype: np.dtype) -> tuple[Any, float]:
    """Return the weights in the kernels' type, in a unit near the largest, and that unit.

    The unit is a power of two, so it changes no digit. A weight whose square `dtype` cannot hold
    is nothing beside the largest, and becomes 0.
    """
    if weights is None:
        return None, 1.0
    assert_all_finite(largest := weights.max(), input_name="sample_weight")
    if not largest:
        raise InputError("Sample weights must contain at least one non-zero number.")
    unit = math.ldexp(0.5, math.frexp(largest)[1])
    relative = weights / unit
    relative[relative < math.sqrt(np.finfo(dtype).tiny)] = 0
    return relative.astype(dtype), unit


def float_dtype(dtype: Any) -> np.dtype:
    if not any(dtype == known for known in ("float32", "float64", np.float32, np.float64)):
        raise InputError(f"dtype must be float32 or float64; got {dtype!r}.")
    return np.dtype(dtype)


def hidden_sizes(value: Any, name: str = "hidden_layer_sizes") -> list[int]:
    sizes = list(value) if np.iterable(value) else [value]
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise InputError(f"{name} must be > 0 and whole numbers, got {value!r}.")
    return [int(size) for size in sizes]
