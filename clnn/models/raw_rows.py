"""A raw DataFrame for a perceptron: read it as its file was read, or say what is amiss."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.arrays import ArrayTable
from clnn.formats.dataset import Request, Schema
from clnn.formats.doubts import Doubt
from clnn.formats.features import to_dataset
from clnn.models.tabular.columns import as_word
from clnn.models.tabular.table import RawTable

_TELLING = "NaN", "could not convert", "strings", "must hold numbers", "DType", "float()"


def as_features(X: Any, schema: Schema | None, names: Any) -> Any:
    """Return the features of a DataFrame that has the file's columns, and anything else as it is.

    `names` are those that the model knows its features by, if it does.
    """
    X = RawTable.of(X).cells if isinstance(X, Mapping) else X
    if not (isinstance(X, pd.DataFrame) and schema and schema.columns and len(X)):
        return X
    labels, wanted = list(map(str, X.columns)), [column.name for column in schema.columns]
    features = [name for column in schema.columns for name in column.features]
    is_by_name = schema.named and set(wanted) <= set(labels)
    has_features = labels in (features, [] if names is None else list(names))
    if has_features and not is_by_name:  # encoded already, whatever the types of its cells
        return X
    if has_features or not is_by_name:
        is_encoded = X.shape[1] == schema.width and all(d.kind in "biuf" for d in X.dtypes)
        may_fill = any(column.fill is not None for column in schema.columns)
        if is_encoded and not (may_fill and X.isna().any(axis=None)):
            return X.to_numpy() if is_by_name and names is None else X
    vectors = [_vector(X.iloc[:, at]) for at in range(X.shape[1])]
    table = ArrayTable("X", vectors, labels)
    table.named = any(isinstance(label, str) for label in X.columns)
    try:
        data = to_dataset(table, Request(False, schema), "frame").data
    except Doubt as doubt:
        raise InputError(
            f"{doubt.lines[0]} Such options are for reading the training file."
        ) from None
    return data if names is None else pd.DataFrame(data, columns=names, copy=False)


def _vector(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return np.array(list(map(as_word, column)), object)


@contextmanager
def naming_the_column(X: Any, model: Any) -> Iterator[None]:
    """Add to a complaint about text or gaps in `X` which column has them, and what takes them."""
    try:
        yield
    except (ValueError, TypeError) as error:
        is_about_cells = any(word in str(error) for word in _TELLING) and "Input y" not in str(
            error
        )
        if not (is_about_cells and (fault := _first_fault(X))):
            raise
        other = "TabularClassifier" if hasattr(model, "predict_proba") else "TabularRegressor"
        raise InputError(
            f"{fault}. A perceptron takes only numbers, and clnn.{other} takes such a table as it "
            f"is. {str(error).splitlines()[0]}"
        ) from error


def _first_fault(X: Any) -> str | None:
    if not isinstance(X, pd.DataFrame | np.ndarray | list) or np.asarray(X, object).ndim != 2:
        return None
    for name, column in pd.DataFrame(X).items():
        if (gaps := column.isna().to_numpy()).any():
            return f"Column {name!r} of X has no value in row {gaps.argmax()}"
        if column.dtype.kind in "mM":
            return f"Column {name!r} of X holds times"
        texts = [cell for cell in column if isinstance(cell, str)]
        if len(words := np.array(texts)[np.isnan(pd.to_numeric(texts, errors="coerce"))]):
            return f"Column {name!r} of X holds text, such as {str(words[0])[:40]!r}"
    return None
