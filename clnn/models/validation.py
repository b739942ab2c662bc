"""Check what a caller hands to an estimator."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from clnn.columns.categories import spelt_as
from clnn.errors import ClnnError, InputError
from clnn.models.preprocessing import resident
from clnn.models.preprocessing.scaling import Scaler, prepare
from clnn.runtime.strided import Strided

PLAIN = np.ndarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix  # as kernels read them


@contextmanager
def input_errors(prefix: str = "") -> Iterator[None]:
    """Make scikit-learn's complaints about input the toolkit's own, with their text kept."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, ClnnError | NotFittedError) and not prefix:
            raise
        raise InputError(f"{prefix}{error}") from error


def checked(
    estimator: Any, x: Any, y: Any = "no_validation", stays: bool = False, **options: Any
) -> Any:
    """Call `validate_data`, leaving numbers in their type. `finite` converts them in one copy.

    An `x` on a card is copied to the host, unless it `stays`.
    """
    x, y = resident.unwrapped(x, stays), resident.unwrapped(y, False)
    if isinstance(x, Strided):
        stand_in = np.broadcast_to(np.zeros((), x.dtype), x.shape)
        result = checked(estimator, stand_in, y, **options)
        return (x, *result[1:]) if isinstance(result, tuple) else x
    require_sound_indices(x)
    if options == {"reset": False} and isinstance(y, str) and _is_as_fitted(estimator, x):
        return x
    result = validate_data(
        estimator, x, y, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, **options
    )
    values, *rest = result if isinstance(result, tuple) else (result,)
    if values.dtype.kind in "mMV":
        raise InputError(f"X must hold numbers, not {values.dtype}.")
    if values.dtype == object:  # a list with None in it, which is NaN
        values = values.astype(np.float64)
    return (values, *rest) if rest else values


def _is_as_fitted(estimator: Any, x: Any) -> bool:
    """Tell whether `validate_data` would pass `x` as it is. Asking it is slow beside one row."""
    plain = type(x) in PLAIN and x.dtype in (np.float32, np.float64) and 0 not in x.shape
    fitted = vars(estimator)
    return (
        plain
        and x.shape[1:] == (fitted.get("n_features_in_"),)
        and "feature_names_in_" not in fitted
    )


def require_sound_indices(x: Any) -> None:
    """SciPy trusts a matrix's indices once it is built, and so would the kernels."""
    if scipy.sparse.issparse(x) and x.format in ("csr", "csc") and x.ndim == 2:
        type(x)((x.data, x.indices, x.indptr), x.shape).check_format(full_check=True)


def finite(x: Any, scaler: Scaler | None, dtype: np.dtype, name: str = "X") -> Any:
    """Scale and convert, and refuse NaN, infinity and what `dtype` cannot hold."""
    if isinstance(x, Strided):
        if (there := resident.prepared(x, scaler, dtype)) is not None:
            return there
        x = x.read()
    x = prepare(x, scaler, dtype)
    with np.errstate(invalid="ignore"):
        assert_all_finite(x, input_name=name)
    return x


def finite_outputs(
    outputs: np.ndarray, weights: Iterable[np.ndarray] = (), first_row: int = 0
) -> np.ndarray:
    if not np.isfinite(outputs).all():
        values = (array.data if scipy.sparse.issparse(array) else array for array in weights)
        if not all(np.isfinite(array).all() for array in values):
            raise InputError("The model's weights contain NaN or infinity.")
        row = first_row + np.argmin(np.isfinite(outputs).all(axis=1))
        raise InputError(
            f"The outputs for row {row} of X overflow {outputs.dtype}. "
            "Its values are far larger than those the model was trained on."
        )
    return outputs


def plain_targets(y: Any) -> Any:
    """Refuse gaps, and give nullable or object labels the type that they hold."""
    y = resident.unwrapped(y, False)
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


def as_classes(y: Any, classes: np.ndarray) -> Any:
    """Give labels the spelling of `classes` that are text, as those from a file are."""
    y, listed = plain_targets(y), classes.tolist()
    return spelt_as(np.asarray(y), listed) if np.ndim(y) == 1 and isinstance(listed[0], str) else y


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
    """Return the weights in the kernels' type, as multiples of a unit near the largest; and that
    unit.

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
