"""A table's columns as a DataFrame, with their text and their gaps left in."""

from typing import Any

import numpy as np
import pandas as pd

from clnn.formats.columns import ColumnReader
from clnn.formats.dataset import Column
from clnn.formats.table import Table


def raw_columns(
    table: Table,
    reader: ColumnReader,
    inputs: list[int],
    known: dict[int, Column],
    declared: set[int],
) -> tuple[Any, list[Column]]:
    """Make the frame. The `declared` columns get pandas' type for categories."""
    columns, vectors = [], {}
    for at in inputs:
        column, cells = reader.raw(at, known.get(at), at in declared)
        is_category = at in declared and at not in known
        columns.append(column)
        vectors[at] = pd.Categorical(cells) if is_category else np.asarray(cells)
    return pd.DataFrame(vectors, copy=False), columns
