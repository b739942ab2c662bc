"""The caller's table: any library's frame, a matrix, a dict of columns or a list of records."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from clnn.errors import InputError
from clnn.formats.cells import Words
from clnn.formats.table import Table


def has_labels(X: Any) -> bool:
    """Tell a frame, a dict or records from an array."""
    is_keyed = isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)
    return (is_keyed and not hasattr(X, "nnz")) or hasattr(X, "columns")


def as_table(X: Any) -> Table:
    """Take a table as it is. Labels that just count from 0 are no names."""
    if isinstance(X, list | tuple) and has_labels(X):
        X = {key: [row.get(key) for row in X] for key in {k: 0 for row in X for k in row}}
    if isinstance(X, pd.DataFrame):
        data, labels = X, X.columns.tolist()
    elif has_labels(X):
        if not isinstance(X, Mapping):
            frame = narwhals.from_native(X, eager_only=True, pass_through=True)
            frame = narwhals.from_arrow(X, backend="pyarrow") if frame is X else frame
            X = frame.to_dict(as_series=len(frame) > 1)
        rows = max(map(len, filter(is_list_like, X.values())), default=1)
        data, labels = [_vector(values, rows) for values in X.values()], list(X)
    elif (matrix := np.asarray(X, object if isinstance(X, list | tuple) else None)).ndim == 2:
        data, labels = pd.DataFrame(matrix) if matrix.dtype.kind in "mM" else matrix, []
    else:
        raise InputError(
            f"X must be a table with rows of one length; got shape {matrix.shape}. Reshape your "
            "data: one row of a DataFrame is X.iloc[[0]], and one column X[['name']]."
        )
    return Table(data, None if labels == list(range(len(labels))) else list(map(str, labels)))


def _vector(values: Any, rows: int) -> Any:
    """Take a column with its categories, its zone and all its digits. One value fills all rows."""
    if isinstance(values, list) or not is_list_like(values):
        return np.fromiter(values if isinstance(values, list) else [values] * rows, object)
    if isinstance(values, pd.Series | np.ndarray):
        return values.reset_index(drop=True) if isinstance(values, pd.Series) else values
    series = narwhals.from_native(values, series_only=True, pass_through=True)
    if not isinstance(series, narwhals.Series):
        return pd.Series(values)
    if (dtype := series.dtype).is_float() or (dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    cells = np.fromiter(series.to_list(), object)
    is_category = dtype in (narwhals.Categorical, narwhals.Enum)
    return pd.Series(Words.of(cells).texts(), dtype="category") if is_category else cells
