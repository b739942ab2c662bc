"""Which rows `clnn train` holds out: whole groups, and the latest rows of a file in time order."""

import argparse
import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from clnn.columns.learning import learned
from clnn.columns.times import readings
from clnn.datasets.dataset import Dataset
from clnn.datasets.splits import copies, given_groups
from clnn.errors import InputError
from clnn.formats.frames import as_table
from clnn.formats.table import Table

_IN_ORDER = 0.9  # of the steps from row to row; the others may be where the next shop's rows begin
_FEWEST_TIMES = 5
_WIDE = 256  # features, with which rows are never equal by chance


@dataclass(frozen=True)
class Splitter:
    """Each row has its number among the `groups`, its class, and maybe its one of the `times`."""

    groups: np.ndarray
    classes: np.ndarray | None
    times: np.ndarray | None
    says: str
    seed: int

    @classmethod
    def of(cls, dataset: Dataset, y: np.ndarray, kind: str, options: argparse.Namespace) -> Self:
        groups, name, times, says = np.arange(len(y)), "", None, ""
        if options.group:
            name, cells = named_column(dataset, options.data, "--group", options.group)
            groups = given_groups(cells, len(y), f"{options.data}: --group {name}")
            says = f"Holding out whole groups of {name!r}."
        elif options.group is None:
            groups = copies(_identities(dataset.data), y)
        if options.time:
            name, cells = named_column(dataset, options.data, "--time", options.time)
            if (times := _times(name, cells, options)) is None:
                raise InputError(f"{options.data}: --time {name} holds neither dates nor numbers.")
            says = f"Holding out the latest {'groups' if options.group else 'rows'} by {name!r}."
        elif options.time is None and not options.group and (found := _order(dataset, options)):
            name, times = found
            says = (
                f"The file is in time order, so the latest rows by {name!r} are held out. "
                "--no-time takes them at random."
            )
        has_classes = kind == "classification" and y.ndim == 1
        return cls(groups, y if has_classes else None, times, says, options.seed)

    def hold_out(self, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that stay, and those that are held out."""
        codes = pd.factorize(self.groups[rows])[0]
        _, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
        if self.times is None:
            order = self._at_random(rows[firsts])
        else:  # a group counts from its first row, and rows of one time stay together
            starts = pd.Series(self.times[rows]).groupby(codes).min().fillna(-np.inf).to_numpy()
            order = np.argsort(-starts, kind="stable")[: np.count_nonzero(starts > starts.min())]
        if not len(order):
            raise InputError(
                f"No rows can be held out of these {len(rows)}: each is the only one of its kind, "
                "or all are of one group or time. Use --test-fraction 0, or check --target."
            )
        taken = order[: 1 + sizes[order].cumsum().searchsorted(np.ceil(share * len(rows)))]
        held = np.isin(codes, taken) if self.times is None else starts[codes] >= starts[taken[-1]]
        return np.sort(rows[~held]), np.sort(rows[held])

    def can_spare(self, rows: np.ndarray, share: float) -> bool:
        """Tell whether about that `share` can be held out, which a few large groups prevent."""
        with suppress(InputError):
            return len(self.hold_out(rows, share)[1]) <= 3 * share * len(rows)
        return False

    def _at_random(self, firsts: np.ndarray) -> np.ndarray:
        """Order groups so that classes are taken in proportion. Each class's last is left out."""
        shuffled = np.random.default_rng(self.seed).permutation(len(firsts))
        if self.classes is None:
            return shuffled[1:]
        labels = self.classes[firsts[shuffled]]
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        places = pd.Series(classes).groupby(classes).cumcount().to_numpy()
        spare = places + 1 < sizes[classes]
        return shuffled[spare][np.argsort(((places + 0.5) / sizes[classes])[spare], kind="stable")]


def named_column(dataset: Dataset, path: str, flag: str, given: str) -> tuple[str, pd.Series]:
    """Find the column that an option names, among those that were kept or else the raw features."""
    layout = dataset.schema.layout
    name = layout[Table([np.empty(0)] * len(layout), list(layout), path).find(given)]
    if name in dataset.target_names:
        raise InputError(f"{flag} is also the target. Name another with --target.")
    return name, _columns(dataset)[name]


def _columns(dataset: Dataset) -> dict[str, pd.Series]:
    raw = dataset.data.set_axis(dataset.feature_names, axis=1) if dataset.schema.is_raw else {}
    return {**raw, **dataset.kept} if dataset.kept is not None else {}


def _times(name: str, cells: pd.Series, options: argparse.Namespace) -> np.ndarray | None:
    table = as_table({name: cells})
    table.day_first, table.blanks = options.day_first, tuple(map(str.lower, options.missing or ()))
    column = learned(table, 0, True)
    return column.read(table, 0)[0].astype(np.float64) if column.width else None


def _order(dataset: Dataset, options: argparse.Namespace) -> tuple[str, np.ndarray] | None:
    """Find a column of dates that the rows are sorted by, up or down. It may be an ignored one."""
    dates = {column.name for column in dataset.schema.columns if column.kind == "date"}
    for name, cells in _columns(dataset).items():
        if name not in dates and (name not in dataset.kept or not any(map(readings, cells[:20]))):
            continue
        with warnings.catch_warnings(), suppress(InputError):
            warnings.simplefilter("ignore")
            if (times := _times(name, cells, options)) is not None:
                steps = np.diff(times[~np.isnan(times)])
                most = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
                if most >= max(_FEWEST_TIMES - 1, _IN_ORDER * np.count_nonzero(steps)):
                    return name, times
    return None


def _identities(x: Any) -> list[np.ndarray]:
    """Give the columns, or for very many of them a digest that stands for two unrelated ones."""
    if isinstance(x, pd.DataFrame):
        return [pd.factorize(cells)[0] for _, cells in x.items()]
    if scipy.sparse.issparse(x):
        return [x @ np.random.default_rng(0).random(x.shape[1])] * 2
    if x.shape[1] > _WIDE:
        return [np.array([zlib.crc32(row.tobytes()) for row in x])] * 2
    return list(x.T)
