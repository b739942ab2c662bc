"""From what a file holds to a dataset: which columns are its features, and which its target."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from clnn.columns import one_hot
from clnn.columns.column import Ignored, warn_of_ignored
from clnn.columns.schema import Schema, plain_columns
from clnn.datasets import features
from clnn.datasets.dataset import Dataset
from clnn.datasets.targets import read_target
from clnn.errors import InputError, warn
from clnn.formats.arrays import Arrays
from clnn.formats.doubts import Doubt, each, option
from clnn.formats.limits import UNBACKED_FEATURES
from clnn.formats.request import Request
from clnn.formats.table import Table, numbered


def to_dataset(contents: Arrays | Table, request: Request, path: str) -> Dataset:
    if isinstance(contents, Table):
        return _from_table(contents, request)
    x, y, parts, first_index = contents
    is_dense, rows = isinstance(x, Table), y.rows if y else 0
    if y := None if request.target is False else y:
        tables = [y, x] if is_dense else [y]
        target = read_target(tables, y.columns, bool(y.categorical), request.drop_unlabelled)
    kept = y.numbers if y and y.numbers is not None else slice(None)
    if is_dense:
        dataset = _from_table(x, replace(request, target=False))
    else:
        dataset = _from_sparse(path, scipy.sparse.csr_array(x)[kept], request, first_index)
    if parts:
        part_of_row = np.repeat(list(parts), list(parts.values()))[kept]
        dataset = replace(dataset, split={n: np.flatnonzero(part_of_row == n) for n in parts})
    return _with_target(dataset, target, y.names, rows) if y else dataset


def _with_target(dataset: Dataset, target: np.ndarray, names: list[str], rows: int) -> Dataset:
    schema = replace(dataset.schema, targets=tuple(names), text_target=target.dtype.kind == "U")
    return replace(dataset, target=target, schema=schema, dropped_rows=rows - len(target))


def _from_table(table: Table, request: Request) -> Dataset:
    kept, like = list(dict.fromkeys(map(table.find, request.keep))), request.like
    if like and (not like.columns or (like.is_inferred and table.names == like.features)):
        like = Schema(like.width, plain_columns(numbered(like.width)))  # it holds features
    inputs, outputs = _chosen(table, request, like, kept)
    labels = request.labels or (like.text_target if like else {*outputs} <= {*table.categorical})
    as_text = {*outputs} if labels and len(outputs) == 1 else set()
    if like:
        table.categorical = {at for c, at in zip(like.columns, inputs, strict=True) if not c.width}
    else:
        table.categorical = {*table.categorical, *map(table.find, request.categorical)}
    missing = (*(like.missing if like else ()), *request.missing)
    table.numeric, table.day_first = set(map(table.find, request.numeric)), request.day_first
    table.blanks, text = tuple(map(str.lower, missing)), {*table.categorical, *as_text} - {None}
    marked = () if like else set(kept).difference(map(table.find, request.ignore))
    numeric = {*inputs, *outputs, *marked} - text - {None}
    table.load(numeric, text.union(kept), keep_empty=bool(like) and not outputs)
    if not (rows := table.rows):
        raise InputError(f"{table.path} has no rows of data, and so no values.")
    target = None
    if outputs:  # first, since it may drop rows
        target = read_target([table], outputs, bool(as_text), request.drop_unlabelled)
    columns, data, filled = _features(table, request, like, inputs, target)
    layout = ("",) * table.columns.start + tuple(table.names[table.columns.start :])
    schema = Schema(data.shape[1], tuple(columns), layout=layout, named=(like or table).named)
    schema = replace(schema, missing=missing, marks=table.marks, is_raw=request.as_frame)
    if request.as_frame and schema.named:
        data.columns = schema.features
    texts = pd.DataFrame({table.names[at]: table.words(at).texts() for at in kept})
    dataset = Dataset(data, None, schema, str(request.format), filled_cells=filled, kept=texts)
    names = [table.names[at] for at in outputs]
    return dataset if target is None else _with_target(dataset, target, names, rows)


def _features(table: Table, request: Request, like: Any, inputs: list[Any], target: Any) -> Any:
    """Return the columns, the data, and how many cells were filled."""
    if like:
        columns = each(partial(features.later, table, request), like.columns, inputs)
    else:
        spare = [at for at in inputs if table.named and not table.header[at]]
        inputs = sorted({*inputs}.difference(at for at in spare if table.gaps(at).all()))
        is_text = target is not None and target.dtype.kind == "U"
        labels = {label.lower() for label in np.unique(target)} if is_text else set()
        columns = each(partial(features.first, table, request, labels, len(inputs) == 1), inputs)
        warn_of_ignored(() if request.as_frame else columns)
    if not inputs or all(isinstance(own, Ignored) and not request.as_frame for own in columns):
        raise InputError(f"{table.path} has no values besides the target, or only row numbers.")
    empty = like.empty_rows(table, inputs) if like and target is None else np.False_
    if not request.as_frame:
        return columns, *one_hot.encoded(table, columns, inputs, empty)
    raw = each(partial(features.raw_cells, table, not like), columns, inputs)
    vectors, counts = zip(*raw, strict=True)
    return columns, pd.DataFrame(dict(enumerate(vectors)), copy=False), sum(counts)


def _chosen(table: Table, request: Request, like: Any, kept: list[int]) -> tuple[Any, list[int]]:
    """Return the columns of the features and of the target."""
    wanted = list(request.target) if isinstance(request.target, list | tuple) else [request.target]
    outputs = list(map(table.find, wanted)) if request.names_target else []
    if len(set(outputs)) < len(outputs):
        raise InputError(f"{table.path}: a column is named twice in the target {wanted}.")
    if like:
        inputs, own = like.places(table, outputs)
        return inputs, own if request.target is None else outputs
    others = sorted(set(table.columns).difference(map(table.find, request.ignore)))
    outputs = others[-1:] if request.target is None else outputs
    if not (inputs := sorted(set(others).difference(outputs, kept))):
        raise InputError(
            f"{table.path} has no column besides the target. If its values are separated by "
            f"another mark, name it, as in {option('separator', ':')}."
        )
    firsts: dict[str, int] = {}
    if twins := [c for c in outputs + inputs if firsts.setdefault(table.names[c], c) != c]:
        numbers = [str(column + 1) for column in twins]
        advice = f"Rename one, or leave it out with {option('ignore', numbers[0])}."
        message = f"{table.path} has two columns named {table.names[twins[0]]!r}. {advice}"
        raise Doubt(message, ignore=numbers)
    return inputs, outputs


def _from_sparse(path: str, x: Any, request: Request, first: int | None) -> Dataset:
    if request.as_frame or request.categorical or request.ignore or request.keep:
        raise InputError(f"{path} is sparse, so it is no table, and has no columns to name.")
    if x.dtype.kind not in "biuf" or not np.isfinite(x.data).all():
        raise InputError(f"{path} has values that are not finite real numbers.")
    like, columns = request.like, x.indices - (first or 0)
    width = like.width if like and first is not None else x.shape[1] - (first or 0)
    if like is None and not 0 < width <= max(UNBACKED_FEATURES, x.nnz):
        raise InputError(
            f"{path} has {width} features and {x.nnz} values; the limit is from 1 to "
            f"{UNBACKED_FEATURES} features, or one for each value."
        )
    if not (known := (columns >= 0) & (columns < width)).all():
        warn(
            f"{path}: the index {x.indices[known.argmin()]} was not in the training data. "
            f"It is left out, as are {np.sum(~known) - 1} more values like it."
        )
    pointers = np.concatenate([[0], np.cumsum(known)])[x.indptr]
    data = scipy.sparse.csr_array((x.data[known], columns[known], pointers), (x.shape[0], width))
    schema = Schema(width, first_index=1 if first is None else first)
    return Dataset(data, None, schema, str(request.format))
