"""The schema of a tabular model's training table, from its cells and the model's parameters."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from clnn.columns.learning import learned
from clnn.columns.schema import Schema
from clnn.datasets.dataset import schema_of
from clnn.errors import InputError
from clnn.formats.table import Table

_CATEGORIES = ("category", "dictionary")  # how pandas' and Arrow's types for them begin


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
