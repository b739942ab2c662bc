"""What every dataset reader returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples read from a file.

    Attributes
    ----------
    data : a row for each sample, a column for each feature.
    target : a label or value for each sample, a row of them, or None if the file has none.
    feature_names, target_names : the file's names for the columns, else their numbers from 1.
    split : the row numbers under ``"train"``, ``"validation"`` and ``"test"`` if the file says
        how to split it, else None.
    """

    data: np.ndarray
    target: np.ndarray | None
    feature_names: list[str]
    target_names: list[str]
    split: dict[str, np.ndarray] | None = None


def numbered(count: int, first: int = 1) -> list[str]:
    """Names for columns that have none."""
    return [str(number) for number in range(first, first + count)]
