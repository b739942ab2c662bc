"""From a table to a dataset: its target, and a matrix of features."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from clnn.errors import InputError, warn
from clnn.formats import column_doubts, frames
from clnn.formats.columns import ColumnReader
from clnn.formats.dataset import Column, Dataset, Request, Schema
from clnn.formats.doubts import Doubt, option, together
from clnn.formats.limits import require_memory
from clnn.formats.numerals import EXACT_INTEGERS, whole_if_exact
from clnn.formats.table import Table, Words

TELLING_ROWS = 20  # fewer whole numbers may all differ by chance
_ID = re.compile(r"(?i:(\b|_)(id|no|nr|number|index|row|unnamed))\b|I[Dd]$")


def to_dataset(table: Table, request: Request, format: str) -> Dataset:
    like = request.like
    try:
        inputs, outputs = table.choose(request)
    except InputError:
        if not (like and like.is_inferred and len(table.columns) == like.width):
            raise
        return to_dataset(table, replace(request, like=Schema(like.width)), format)
    known = dict(zip(inputs, like.columns if like else (), strict=False))
    declared = {*map(table.find, request.categorical), *table.nominal}.difference(outputs)
    declared |= {
        column for column, earlier in known.items() if earlier.categories or earlier.is_text
    }
    wants_labels = request.labels or bool(like and like.text_target)
    as_labels = len(outputs) == 1 and (wants_labels or outputs[0] in table.nominal)
    as_text = declared | {*map(table.find, request.categorical), *outputs[:as_labels]}
    if request.as_frame and not like:
        declared |= set(filter(table.holds_codes, inputs))
        as_text |= declared
    table.load([*inputs, *outputs], as_text)
    if len(outputs) == 1 and _has_lost_digits(table, outputs[0]):
        table.load([*inputs, *outputs], as_text | {*outputs})
    if like is None:
        inputs = [c for c in inputs if c not in table.nameless or not table.is_empty(c)]
    if not inputs:
        raise InputError(f"{table.path} has no values besides the target.")

    reader, target, doubts = ColumnReader(table, request), None, list[Doubt]()
    try:  # first, since it may drop rows
        target = _target(table, reader, outputs, as_labels, request.drop_unlabelled)
    except Doubt as doubt:
        doubts.append(doubt)
    try:
        read = frames.raw_columns if request.as_frame else _features
        data, columns = read(table, reader, inputs, known, declared)
    except Doubt as doubt:
        doubts.insert(0, doubt)
    _raise_any(doubts)
    schema = Schema(
        data.shape[1],
        tuple(columns),
        tuple(table.names[column] for column in outputs),
        target is not None and target.dtype.kind == "U",
        table.layout,
        like.named if like else table.named,
        reader.missing,
        table.marks,
        is_raw=request.as_frame,
    )
    if request.as_frame:
        names = [column.name for column in columns] if schema.named else range(len(columns))
        data = pd.DataFrame(data).set_axis(names, axis=1)
    elif like is None and outputs and len(columns) > 1:
        _warn_of_row_numbers(table, data, columns)
    return Dataset(data, target, schema, format, None, reader.filled, table.dropped)


def _raise_any(doubts: list[Doubt]) -> None:
    """Raise the doubts.

    A line that is no data raises one in many columns, and the first is enough.
    """
    if doubts:
        raise next((d for d in doubts if "skip_lines" in d.answer), None) or together(doubts)


def _has_lost_digits(table: Table, column: int) -> bool:
    """Tell whether it was parsed to floats that are too large to tell whole numbers apart."""
    cells = table.cells(column)
    if isinstance(cells, Words) or cells.dtype.kind != "f":
        return False
    return bool((np.abs(cells) >= EXACT_INTEGERS).any())


def _target(
    table: Table, reader: ColumnReader, outputs: list[int], as_labels: bool, drop: bool
) -> np.ndarray | None:
    read = [reader.target(column, as_labels, len(outputs) == 1) for column in outputs]
    for column, (_, absent) in zip(outputs, read, strict=True):
        if absent.any() and not drop:
            raise column_doubts.missing_targets(table, column, absent)
    if not read:
        return None
    values, gaps = zip(*read, strict=True)
    if np.any(gaps):
        table.drop_unlabelled(np.any(gaps, axis=0))
        return _target(table, reader, outputs, as_labels, False)  # the rest may be another type
    return whole_if_exact(values[0] if len(values) == 1 else np.column_stack(values))


def _features(
    table: Table,
    reader: ColumnReader,
    inputs: list[int],
    known: dict[int, Column],
    declared: set[int],
) -> tuple[np.ndarray, list[Column]]:
    """Make the features. A matrix of numbers keeps its type unless it may need filling."""
    block = None if declared else table.block(inputs)
    if block is not None and reader.takes_numbers_as_they_are:
        with np.errstate(invalid="ignore", over="ignore"):
            means = block.mean(axis=0, dtype=np.float64)
        if np.isfinite(means).all():
            columns = [known.get(at, Column(table.names[at])) for at in inputs]
            pairs = zip(columns, means.tolist(), strict=True)
            return block, [replace(c, usual=mean) if c.usual is None else c for c, mean in pairs]
    read, doubts = [], []
    for at in inputs:
        try:
            read.append(reader.feature(at, known.get(at), at in declared))
        except Doubt as doubt:
            doubts.append(doubt)
    _raise_any(doubts)
    dtype = np.float64 if block is None else np.result_type(block.dtype, np.float32)
    return _matrix(table, read, np.dtype(dtype)), [column for column, _ in read]


def _matrix(table: Table, read: list[tuple[Column, np.ndarray]], dtype: np.dtype) -> np.ndarray:
    """Put the columns side by side, with a feature for each category."""
    widths = [len(column.categories) or 1 for column, _ in read]
    require_memory(
        f"{table.path}, as {table.rows} rows of {sum(widths)} features,",
        dtype.itemsize * table.rows * sum(widths),
        "Leave out columns with --ignore (ignore=).",
    )
    data, first = np.zeros((table.rows, sum(widths)), dtype, order="F"), 0
    for (column, values), width in zip(read, widths, strict=True):
        if column.categories:
            rows = np.flatnonzero(values >= 0)
            data[rows, first + values[rows]] = 1
        else:
            data[:, first] = values
        first += width
    return data


def _warn_of_row_numbers(table: Table, data: np.ndarray, columns: Sequence[Column]) -> None:
    """Whole numbers that all differ and leave few gaps. In a sorted file they tell the target."""
    if len(data) < TELLING_ROWS:
        return
    start = np.sort(data[:TELLING_ROWS], axis=0)
    possible = (start % 1 == 0).all(axis=0) & (start[1:] > start[:-1]).all(axis=0)
    names = [name for column in columns for name in column.features]
    for at in np.flatnonzero(possible):
        values, name = data[:, at], names[at]
        low, high = float(values.min()), float(values.max())
        is_suspect = low in (0, 1) or not table.named or _ID.search(name)
        if is_suspect and high - low < 2 * len(data) == 2 * len(np.unique(values.round())):
            warn(
                f"{table.path}, column {name!r} numbers the rows, which gives the target away if "
                f"they are sorted. Leave it out with {option('ignore', name)}."
            )
            return
