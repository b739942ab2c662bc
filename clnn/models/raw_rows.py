"""Raw rows for a perceptron: read them as its file was read, or say what is amiss."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from clnn.columns import one_hot
from clnn.columns.schema import LIKE_ADVICE, Schema
from clnn.errors import InputError
from clnn.formats.frames import as_table, has_labels

_TELLING = "NaN", "not convert", "strings", "must hold numbers", "DType", "float()", "expecting"


def as_features(X: Any, schema: Schema | None, names: Any) -> Any:
    """Return the features of a table that has the file's columns, and anything else as it is.

    `names` are those that the model knows its features by, if it does.
    """
    if not (schema and schema.columns and has_labels(X)):
        return X
    table = as_table(X)
    used = [column for column in schema.columns if column.width or column.words]
    is_by_name = schema.named and all(table.called(column.name) is not None for column in used)
    is_coded = table.names in (schema.features, [] if names is None else list(names))
    if is_coded and (not is_by_name or any(column.words for column in used)):
        return X
    are_numbers = isinstance(X, pd.DataFrame) and all(own.kind in "biuf" for own in X.dtypes)
    if are_numbers and len(table.names) == schema.width and (is_coded or not is_by_name):
        needs_fills = any(c.fill is not None for c in used) and X.isna().any(axis=None)
        if not (needs_fills or (is_by_name and schema.missing)):
            return X.to_numpy() if is_by_name and names is None else X
    places = schema.places(table)[0]
    data = one_hot.encoded(table, schema.columns, places, schema.empty_rows(table, places))[0]
    return data if names is None else pd.DataFrame(data, columns=names, copy=False)


@contextmanager
def naming_the_column(X: Any, model: Any) -> Iterator[None]:
    """Add to a complaint about text or gaps in `X` which column has them, and what takes them."""
    try:
        yield
    except (ValueError, TypeError) as error:
        is_about_x = any(word in str(error) for word in _TELLING)
        is_about_x &= "Input y" not in str(error) and "'dict'" not in str(error)
        if not (is_about_x and (fault := _first_fault(X))):
            raise
        other = "TabularClassifier" if hasattr(model, "predict_proba") else "TabularRegressor"
        raise InputError(
            f"{fault}. A perceptron takes only numbers, and clnn.{other} takes such a table as it "
            f"is. {LIKE_ADVICE} {str(error).splitlines()[0]}"
        ) from error


def _first_fault(X: Any) -> str | None:
    is_matrix = isinstance(X, np.ndarray | list) and np.asarray(X, object).ndim == 2
    for at, name in enumerate((table := as_table(X)).names) if is_matrix or has_labels(X) else ():
        if (gaps := table.gaps(at)).any():
            return f"Column {name!r} of X has no value in row {gaps.argmax()}"
        texts = np.array(
            [] if isinstance(table.cells(at), np.ndarray) else table.words(at).distinct
        )
        if len(words := texts[pd.isna(pd.to_numeric(texts, errors="coerce"))]):
            return f"Column {name!r} of X holds text or times, such as {str(words[0])[:40]!r}"
    return "X has other columns than the model's features" if has_labels(X) else None
