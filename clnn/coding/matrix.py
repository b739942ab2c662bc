"""The encoder of a model that takes a matrix of numbers, or raw rows of the file behind one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from clnn.coding.checks import PLAIN, float_dtype, input_errors, require_sound_indices, unwrapped
from clnn.coding.scaling import Scaler, restored_scaler, saved_scaler
from clnn.columns import one_hot
from clnn.columns.onnx_cells import file_features, without_gaps
from clnn.columns.schema import LIKE_ADVICE, Schema, features_of, plain_columns
from clnn.errors import InputError
from clnn.formats.frames import as_table, has_labels
from clnn.formats.onnx_graph import Graph, Value
from clnn.formats.saved_values import Arrays, Description, Saved, restored_section
from clnn.runtime.samples import rows_of
from clnn.runtime.strided import Strided

# The places of some rows, whether they lie outside training's dates, and their unscaled inputs.
Part = tuple[Any, bool, Any]


@dataclass(frozen=True, eq=False)
class MatrixEncoder:
    """The model that messages call `owner` takes `width` features, perhaps under their `names`.

    `schema` says how a file's columns became the features, if the data came from one.
    """

    owner: str = ""
    width: int = 0
    names: np.ndarray | None = None
    scaler: Scaler | None = None
    schema: Schema | None = None

    @classmethod
    def of(cls, owner: str, X: Any, stays: bool) -> tuple[Self, Any]:
        """Learn the width and the names of `X`, and return it as `checked` does."""
        x = _validated(noted := _bare_estimator(owner)(), X, stays, reset=True)
        return cls(owner, x.shape[1], getattr(noted, "feature_names_in_", None)), x

    def is_ready(self, X: Any) -> bool:
        """Tell whether `X` needs no `reading`."""
        return type(X) in PLAIN and self.names is None

    def checked(self, X: Any, stays: bool = False) -> Any:
        """Return a matrix, with its numbers in their type. One on a card is copied, or `stays`."""
        if self.is_ready(X) and _is_plain(X) and X.shape[1] == self.width:
            require_sound_indices(X)
            return X
        (known := _bare_estimator(self.owner)()).n_features_in_ = self.width
        if self.names is not None:
            known.feature_names_in_ = self.names
        return _validated(known, X, stays, reset=False)

    def features(self, X: Any) -> Any:
        """Encode a table that has the file's columns, and return anything else as it is."""
        schema, names = self.schema, self.names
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
    def reading(self, X: Any) -> Iterator[Any]:
        """Give the `features`. If the block refuses them, say which column has text or gaps."""
        X = self.features(X)
        try:
            with input_errors():
                yield X
        except (ValueError, TypeError) as error:
            is_table = isinstance(error, ValueError) or has_labels(X)
            if not (is_table and (fault := _first_fault(X, self.width))):
                raise
            raise InputError(
                f"{fault}. A perceptron takes only numbers; clnn.TabularClassifier and "
                f"clnn.TabularRegressor take such a table as it is. {LIKE_ADVICE} {error}"
            ) from error

    def parts(self, X: Any, step: int, *_: Any) -> tuple[int, Iterator[Part]]:
        """Count the rows, and give up to `step` of them at a time."""
        count = (x := self.checked(X, stays=True)).shape[0]
        spans = (slice(first, min(first + step, count)) for first in range(0, count, step))
        return count, ((rows, False, rows_of(x, rows.start, rows.stop)) for rows in spans)

    def saved(self) -> Saved:
        own = {"owner": self.owner, "width": self.width, "names": self.names}
        schema = {"schema": self.schema.as_json()} if self.schema else {}
        return {"encoder": own, **schema}, saved_scaler("x", self.scaler)

    @classmethod
    def restored(cls, description: Description, arrays: Arrays) -> Self:
        schema = Schema.from_json(description["schema"]) if description.get("schema") else None
        own = restored_section(description.get("encoder", {}))
        return cls(**own, scaler=restored_scaler("x", arrays), schema=schema)

    def onnx_inputs(self, graph: Graph, dtype: Any, by_columns: bool | None) -> Value:
        """Add the graph's inputs, and give the features."""
        schema, dtype = self.schema or Schema(self.width), float_dtype(dtype)
        if by_columns is None:
            is_encoded = any(own.words or own.kind == "ignored" for own in schema.columns)
            by_columns = is_encoded and not schema.is_inferred
        if by_columns:
            named = plain_columns(() if self.names is None else self.names)
            if not (columns := schema.columns or named):
                raise InputError("columns=True needs a model that knows its columns by name.")
            return file_features(graph, columns, dtype)
        x = graph.input("X", dtype, self.width)
        sources = [c if name == c.name else None for c in schema.columns for name in features_of(c)]
        return without_gaps(x, sources) if sources else x


@cache
def _bare_estimator(name: str) -> Any:
    """Make a class for `validate_data` to keep its notes on, and to name in its messages."""
    return type(name, (BaseEstimator,), {})


def _is_plain(x: Any) -> bool:
    """Tell whether `validate_data` would pass `x` as it is. Asking it is slow beside one row."""
    return type(x) in PLAIN and x.ndim == 2 and x.dtype in ("f", "d") and 0 not in x.shape


def _validated(notes: Any, X: Any, stays: bool, reset: bool) -> Any:
    if isinstance(x := unwrapped(X, stays), Strided):
        _validated(notes, np.broadcast_to(np.zeros((), x.dtype), x.shape), False, reset)
        return x
    require_sound_indices(x)
    if reset and _is_plain(x):
        return x
    x = validate_data(notes, x, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if x.dtype.kind in "mMV":
        raise InputError(f"X must hold numbers, not {x.dtype}.")
    return x.astype(np.float64) if x.dtype == object else x  # a list's None becomes NaN


def _first_fault(X: Any, width: int) -> str | None:
    is_matrix = np.ndim(np.asarray(X, object) if isinstance(X, list) else X) == 2
    if not (has_labels(X) or (isinstance(X, np.ndarray | list) and is_matrix)):
        return None
    for at, name in enumerate((table := as_table(X)).names):
        if (gaps := table.gaps(at)).any():
            return f"Column {name!r} of X has no value in row {gaps.argmax()}"
        texts = np.array(
            [] if isinstance(table.cells(at), np.ndarray) else table.words(at).distinct
        )
        if len(words := texts[pd.isna(pd.to_numeric(texts, errors="coerce"))]):
            return f"Column {name!r} of X holds text or times, such as {str(words[0])[:40]!r}"
    if has_labels(X) and width not in (0, len(table.names)):
        return "X has other columns than the model's features"
    return f"X is a {type(X).__name__}" if has_labels(X) and not hasattr(X, "columns") else None
