"""What a dataset reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.public import public


@dataclass(frozen=True)
class Column:
    """A column of a training file, as a later file must be read to match it.

    `usual` is its mean or its commonest category. `fill` stands in for a missing value, if any may.
    In a raw table, one that `is_text` keeps its cells as they are written.
    """

    name: str
    categories: tuple[str, ...] = ()
    usual: float | str | None = None
    fill: float | str | None = None
    is_text: bool = False

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]


@dataclass(frozen=True)
class Schema:
    """How a file became `width` features. A model from `clnn train` keeps it.

    A sparse file has no `columns`; its indices count from `first_index`. `layout` names all of a
    table's columns in their order, and `named` says whether those names were the file's own.
    `marks` is its separator and decimal mark, for a later file whose numbers leave that open.
    If it `is_raw`, each column stays one column of a DataFrame, with its text and its gaps.
    It `is_inferred` if a fit was not told of it, but found its rows in the dataset.
    """

    width: int
    columns: tuple[Column, ...] = ()
    targets: tuple[str, ...] = ()
    text_target: bool = False
    layout: tuple[str, ...] = ()
    named: bool = False
    missing: tuple[str, ...] = ()
    marks: str = ""
    first_index: int | None = None
    is_raw: bool = False
    is_inferred: bool = False

    @classmethod
    def of(cls, like: Any) -> "Schema":
        """Return the schema of a dataset or of a fitted model."""
        if isinstance(like, Dataset):
            return like.schema
        if not hasattr(like, "n_features_in_"):
            raise InputError(f"like must be a dataset or a fitted model, not {like!r}.")
        names = getattr(like, "feature_names_in_", ())
        bare = cls(like.n_features_in_, tuple(Column(name) for name in names), named=len(names) > 0)
        return getattr(getattr(like, "_preprocessing", None), "schema", None) or bare

    @property
    def words(self) -> list[str]:
        """The names and categories, which a later file is likely to have too."""
        return [*self.targets, *(name for column in self.columns for name in column.features)]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}

        columns = [Column(**frozen(column)) for column in stored["columns"]]
        return cls(**frozen(stored | {"columns": columns}))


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
    """

    data: Any
    target: np.ndarray | None
    schema: Schema
    format: str
    split: dict[str, np.ndarray] | None = None
    filled_cells: int = 0
    dropped_rows: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"schema": self.schema.as_json()}  # which names no private class

    def __setstate__(self, state: dict[str, Any]) -> None:
        schema = state["schema"]  # release 1 pickled the object
        vars(self).update(
            state, schema=Schema.from_json(schema) if type(schema) is dict else schema
        )

    @property
    def feature_names(self) -> list[str]:
        names = [name for column in self.schema.columns for name in column.features]
        return names or numbered(self.schema.width, self.schema.first_index or 0)

    @property
    def target_names(self) -> list[str]:
        return list(self.schema.targets)

    @property
    def categories(self) -> dict[str, list[str]]:
        return {c.name: list(c.categories) for c in self.schema.columns if c.categories}


@dataclass(frozen=True)
class Request:
    """The arguments of `read_dataset`."""

    target: Any = None
    like: Schema | None = None
    labels: bool = False
    categorical: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    fill: str | float | None = None
    missing: Sequence[str] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = None
    escape: str | None = None
    skip_lines: Sequence[int] = ()
    drop_unlabelled: bool = False
    format: str | None = None
    as_frame: bool = False

    @property
    def names_target(self) -> bool:
        return self.target is not None and self.target is not False

    def answered(self, answer: dict[str, Any]) -> "Request":
        """Return the request with these arguments too. A list adds to the one that is there."""
        lists = {n: [*getattr(self, n), *v] for n, v in answer.items() if isinstance(v, list)}
        changes: dict[str, Any] = answer | lists
        return replace(self, **changes)


def numbered(count: int, first: int = 1) -> list[str]:
    """Make names for columns that have none."""
    return [str(number) for number in range(first, first + count)]
