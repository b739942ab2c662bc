"""The result of `read_dataset`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.columns.schema import Schema, plain_columns
from clnn.errors import InputError
from clnn.public import public
from clnn.release2 import migrated_schema


@public
@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples read from a file.

    Attributes
    ----------
    data : ndarray, csr_array or DataFrame of shape (n_samples, n_features)
        The features. They are sparse if the file is svmlight, and a DataFrame with `as_frame`.
    target : ndarray or None
        A label or value for each sample, or a row of them.
    feature_names, target_names : list of str
        The file's names for the columns, else their numbers. A categorical column has a feature
        of 0 or 1 for each category, named ``column=category``.
    categories : dict
        The categories of each such column.
    split : dict or None
        The row numbers under "train", "validation" and "test", if the file says how to split it.
    format : str
        The format that the file was read as.
    filled_cells : int
        How many missing values were filled.
    dropped_rows : int
        How many rows were left out because they have no target.
    kept : DataFrame
        The columns of `keep`, as text.
    """

    data: Any
    target: np.ndarray | None
    schema: Schema
    format: str
    split: dict[str, np.ndarray] | None = None
    filled_cells: int = 0
    dropped_rows: int = 0
    kept: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"schema": self.schema.as_json()}  # which names no private class

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, schema=Schema.from_json(migrated_schema(state["schema"])))

    @property
    def feature_names(self) -> list[str]:
        return self.schema.features

    @property
    def target_names(self) -> list[str]:
        return list(self.schema.targets)

    @property
    def categories(self) -> dict[str, list[str]]:
        return {c.name: list(c.words) for c in self.schema.columns if c.words and not c.width}


def schema_of(like: Any) -> Schema:
    """Return the schema of a dataset or of a fitted model."""
    if isinstance(like, Dataset):
        return like.schema
    if not hasattr(like, "n_features_in_"):
        raise InputError(f"like must be a dataset or a fitted model, not {like!r}.")
    if schema := hasattr(like, "__clnn_fitted__") and like.__clnn_fitted__().encoder.schema:
        return schema
    names = getattr(like, "feature_names_in_", ())
    return Schema(like.n_features_in_, plain_columns(names), named=len(names) > 0)
