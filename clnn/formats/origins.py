"""Recognise rows that `read_dataset` gave, so that a fit needs no word of how they were read."""

import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.formats.dataset import Dataset, Schema

_TRIED_ROWS = 16
# The matrices of tables that are still alive, by their ids, each with its schema and `_mark`.
_read: dict[int, tuple["weakref.ref[np.ndarray]", Schema, int]] = {}


def note(dataset: Dataset) -> None:
    if isinstance(data := dataset.data, np.ndarray) and dataset.format in ("csv", "arff"):
        _read[id(data)] = weakref.ref(data), replace(dataset.schema, is_inferred=True), _mark(data)
        weakref.finalize(data, _read.pop, id(data), None)


def schema_of(x: Any) -> Schema | None:
    """Return the schema of the latest table that has the rows of `x`, judging by a few of them."""
    known = [_read[id(x)]] if id(x) in _read else reversed(_read.copy().values())
    for reference, schema, mark in known:
        is_alike = isinstance(x, np.ndarray) and x.shape[1] == schema.width
        if not is_alike or (data := reference()) is None or _mark(data) != mark:
            continue
        if x is data or all(_has(data, row) for row in x[:: max(1, len(x) // _TRIED_ROWS)]):
            return schema
    return None


def _mark(data: np.ndarray) -> int:
    """Hash some rows, so that a table which is then rescaled in place is no longer the file's."""
    return hash(data[:: max(1, len(data) // 256)].tobytes())


def _has(data: np.ndarray, row: np.ndarray) -> bool:
    """Narrow the rows down, by its nonzero values first. `row` may have been made float32."""
    dtype, places = row.dtype if row.dtype.kind == "f" else data.dtype, np.arange(len(data))
    with np.errstate(over="ignore"):
        for column in np.argsort(row == 0, kind="stable"):
            places = places[data[places, column].astype(dtype, copy=False) == row[column]]
            if len(places) <= _TRIED_ROWS:
                break
        return bool((data[places].astype(dtype) == row).all(axis=1).any())
