"""The caller's table: a DataFrame, an array or some records, with cells of any type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from clnn.errors import InputError
from clnn.models.preprocessing import resident


@dataclass(frozen=True)
class RawTable:
    """`cells` is a DataFrame or a matrix. It has `names` unless its labels just count from 0."""

    cells: Any
    names: list[str] | None

    @classmethod
    def of(cls, X: Any) -> "RawTable":
        cells = X if isinstance(X, pd.DataFrame) else _converted(resident.unwrapped(X, False))
        if 0 in cells.shape:
            check_array(np.empty(cells.shape))  # for scikit-learn's words
        labels = cells.columns.tolist() if isinstance(cells, pd.DataFrame) else []
        is_named = labels != list(range(len(labels)))
        return cls(cells, list(map(str, labels)) if is_named else None)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def column(self, at: int) -> Any:
        """Return a Series or a vector."""
        return self.cells[:, at] if isinstance(self.cells, np.ndarray) else self.cells.iloc[:, at]

    def objects(self) -> np.ndarray:
        """Return a matrix of Python objects. For a few rows that is quicker than `column`."""
        cells = self.cells
        return cells.astype(object) if isinstance(cells, np.ndarray) else cells.to_numpy(object)

    def taken(self, rows: np.ndarray) -> "RawTable":
        return RawTable(self.cells.take(rows, axis=0), self.names)

    def places(self, wanted: Sequence[str]) -> list[int]:
        """Find each of the columns by its name."""
        names = self.names or []
        known = {name: at for at, name in enumerate(names)}
        if absent := [name for name in wanted if name not in known]:
            raise InputError(f"X lacks the columns {absent[:10]}. It has {names[:30]}.")
        if len(known) < len(names):
            counts = Counter(names)
            if twin := next((name for name in wanted if counts[name] > 1), None):
                raise InputError(f"X has two columns named {twin!r}. Rename one.")
        return [known[name] for name in wanted]


def _converted(X: Any) -> Any:
    if scipy.sparse.issparse(X):
        raise TypeError(
            "Sparse data was passed for X, and a table is dense. Use X.toarray(), or an "
            "MLPClassifier or MLPRegressor."
        )
    if isinstance(X, Mapping):
        return pd.DataFrame(X if any(map(np.ndim, X.values())) else [X])
    is_list = isinstance(X, list | tuple)
    if is_list and X and isinstance(X[0], Mapping):
        return pd.DataFrame(X)
    cells = np.asarray(X, object if is_list else None)
    if hasattr(X, "columns"):  # another library's frame
        return pd.DataFrame(cells, columns=list(X.columns))
    if cells.ndim != 2:
        raise InputError(
            f"X must be a table with rows of one length; got shape {cells.shape}. Reshape your "
            "data: one row of a DataFrame is X.iloc[[0]], and one column X[['name']]."
        )
    return pd.DataFrame(cells) if cells.dtype.kind in "mM" else cells
