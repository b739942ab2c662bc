"""The caller's table, as a tabular model takes it: its schema in a fit, and its columns later."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from clnn.columns.column import Column, Ignored
from clnn.columns.learning import learned
from clnn.columns.schema import Schema
from clnn.datasets.dataset import schema_of
from clnn.errors import InputError, warn
from clnn.formats.frames import as_table
from clnn.formats.table import Table
from clnn.models.preprocessing import resident

_CATEGORIES = ("category", "dictionary")  # how pandas' and Arrow's types for them begin


def checked_table(X: Any) -> Table:
    if scipy.sparse.issparse(X := resident.unwrapped(X, False)):
        raise TypeError(
            "Sparse data was passed for X, and a table is dense. Use X.toarray(), or an "
            "MLPClassifier or MLPRegressor."
        )
    if not (table := as_table(X)).rows * len(table.names):
        check_array(np.empty((table.rows, len(table.names))))  # for scikit-learn's words
    return table


def declare(table: Table, categorical: Any, numeric: Any) -> None:
    """Tell the table of the parameters that name its columns' kinds."""
    typed = (at for at in table.columns if str(table.vector(at).dtype).startswith(_CATEGORIES))
    table.categorical = _named(table, "categorical_features", categorical).union(typed)
    table.numeric = _named(table, "numeric_features", numeric)


def _named(table: Table, parameter: str, value: Any) -> set[int]:
    given, width = [] if value is None else list(value), len(table.names)
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) == width:
            return set(np.flatnonzero(given).tolist())
    elif all(isinstance(item, Integral) and 0 <= int(item) < width for item in given):
        return set(given)
    elif table.named and set(given) <= set(table.names):
        return set(map(table.find, given))
    raise InputError(
        f"{parameter} must be names, places from 0 or a mask of the {width} columns of X; got "
        f"{value!r}."
    )


def schema_for(table: Table, targets: tuple[str, ...], like: Any) -> Schema:
    """Learn how each column is read, unless `like` knows and no parameter says otherwise."""
    width, declared = len(table.names), {*table.categorical, *table.numeric}
    known = Schema(width, targets=targets, named=table.named) if like is None else schema_of(like)
    if like is not None and not (known.is_raw and known.width == width):
        raise InputError(
            f"X has {width} columns, and like has {known.width} features. Read it with "
            "as_frame=True."
        )
    table.blanks, columns = tuple(map(str.lower, known.missing)), []
    for name in table.names:
        at = table.find(name)  # which refuses twins
        is_new = not known.columns or known.is_inferred or at in declared
        column = learned(table, at, width == 1) if is_new else known.columns[at]
        name = name if table.named or like is None else known.columns[at].name
        columns.append(replace(column, name=name))
    return replace(known, columns=tuple(columns), is_raw=True, is_inferred=False)


def places_in(
    table: Table, names: list[str], columns: Sequence[Column], is_named: bool, model: str
) -> Sequence[Any]:
    """Find the training table's columns: by name if both have names, else by their order."""
    if table.names == names:
        return table.columns
    if table.named and (is_named or set(names) == set(table.names)):
        exact = dict(zip(table.names, table.columns, strict=True))
        is_plain = len(exact) == len(table.names) and exact.keys() >= set(names)
        places = list(map(exact.get if is_plain else table.called, names))
        each = zip(names, places, columns, strict=True)
        if absent := [
            name for name, at, own in each if at is None and not isinstance(own, Ignored)
        ]:
            raise InputError(f"X lacks the columns {absent[:10]}. It has {table.names[:30]}.")
        return places
    if len(table.names) != len(names):
        raise InputError(
            f"X has {len(table.names)} features, but {model} is expecting {len(names)} features "
            "as input."
        )
    if is_named:
        warn("X does not have valid feature names, so its columns are taken in their order.")
    return table.columns
