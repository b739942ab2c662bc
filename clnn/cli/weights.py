"""`clnn train --sample-weight`: a column of the table as the rows' weights."""

from dataclasses import replace

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.dataset import Dataset, numbered


def split_off_weights(dataset: Dataset, given: str, path: str) -> tuple[Dataset, np.ndarray]:
    """Return the dataset without the column that has this name or number, and that column."""
    schema, layout = dataset.schema, dataset.schema.layout
    by_number = dict(zip(numbered(len(layout)), layout, strict=True))
    name = given if given in layout else by_number.get(given, given)
    column = next((column for column in schema.columns if column.name == name), None)
    if name in schema.targets:
        raise InputError(f"--sample-weight {given} is also the target. Name another with --target.")
    if column is None or len(schema.columns) == 1:
        raise InputError(
            f"--sample-weight {given} must be one of the columns of {path}, besides the target and "
            f"a feature. Those are {[column.name for column in schema.columns][:30]}."
        )
    at = dataset.feature_names.index(column.features[0])
    cells = dataset.data.iloc[:, at] if schema.is_raw else dataset.data[:, at]
    weights = np.array(pd.to_numeric(cells, errors="coerce"), np.float64)
    if column.categories or not (is_sound := np.isfinite(weights) & (weights >= 0)).all():
        row = 1 if column.categories else is_sound.argmin() + 1
        raise InputError(f"{path}: a weight must be a number from 0 up. See {name!r} in row {row}.")
    kept = np.delete(np.arange(schema.width), at)
    data = dataset.data.iloc[:, kept] if schema.is_raw else dataset.data[:, kept]
    if schema.is_raw and not schema.named:
        data = data.set_axis(range(len(kept)), axis=1)
    columns = tuple(other for other in schema.columns if other is not column)
    return replace(
        dataset, data=data, schema=replace(schema, width=len(kept), columns=columns)
    ), weights
