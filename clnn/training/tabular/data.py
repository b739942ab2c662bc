"""What a tabular fit is given: its job, and its tables with their targets coded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clnn.coding import checks
from clnn.coding.table import TableEncoder, checked_table
from clnn.coding.targets import Labels
from clnn.columns.embedding import Encoding
from clnn.columns.outlook import Outlook
from clnn.datasets.splits import given_groups
from clnn.errors import InputError
from clnn.formats.table import Table
from clnn.network.fitted import Decoder, FittedNetwork
from clnn.runtime.samples import Samples
from clnn.training.job import Data
from clnn.training.tabular.recipe import TabularSettings
from clnn.training.tabular.schema import declare, schema_for
from clnn.training.tabular.targets import TargetRows
from clnn.training.tasks import Regression, Task

_MOST_REPEATED = 2000  # rows that whole weights may become


class TabularJob(NamedTuple):
    """As for a perceptron's `Job`. The `scorer` rates a network on X, y and weights."""

    owner: str
    parameters: dict[str, Any]
    settings: TabularSettings
    task: Task
    like: Any
    scorer: Callable[[FittedNetwork, Any, Any, Any], float] | None


@dataclass(eq=False)
class _Answered(FittedNetwork):
    """Answers a scorer's table with the outputs that one member has just given for it."""

    given: Any = None

    def answers(self, X: Any, spec: Any, decode: Decoder | None) -> np.ndarray:
        if X is not self.given[0] or decode is None:
            raise InputError("a tabular model's scorer can predict only the X it is given.")
        return decode(self.given[1][None].astype(np.float64), self)


class TableData:
    """The rows that have weight, as a `table` with its `schema`, `groups` and `targets`.

    `coding` makes the targets, for so many `outputs`. `validation` is a table, its y and targets.
    """

    def __init__(self, job: TabularJob, data: Data, groups: Any, validation: Data) -> None:
        (X, y, weights), self._job, settings = data, job, job.settings
        if (validation[0] is None) != (validation[1] is None):
            raise InputError("X_val and y_val must be given together.")
        self.table = table = checked_table(X)
        names = getattr(y, "columns", [getattr(y, "name", None)])
        y = self._checked(y, table)
        groups = None if groups is None else given_groups(groups, table.rows)
        declare(table, settings.categorical_features, settings.numeric_features)
        self.schema = schema_for(table, tuple(n for n in names if isinstance(n, str)), job.like)
        if (weights := checks.sample_weights(weights, table.rows)) is not None:
            checks.relative_weights(weights, np.dtype(float))  # which refuses all zeros
            kept, weights = _weighted_rows(weights)
            table.hold(table.at_rows(kept), kept)
            y, groups = y[kept], None if groups is None else groups[kept]
        self._y, self.groups, self.coding = y, groups, job.task.for_table(y)
        self.outputs = job.task.outputs(self.coding, y)
        self.targets, self.validation = self._encoded(y, weights), None
        if validation[0] is not None:
            with checks.input_errors("In X_val and y_val: "):
                y = self._checked(validation[1], other := checked_table(validation[0]))
                self.validation = other, y, self._encoded(y, None)

    def _checked(self, y: Any, table: Table) -> np.ndarray:
        y, is_numeric = checks.plain_targets(y), isinstance(self._job.task, Regression)
        y = y.toarray() if hasattr(y, "toarray") else y
        return checks.checked_targets(y, table.rows, self._job.owner, is_numeric, not is_numeric)

    def _encoded(self, y: np.ndarray, weights: Any) -> TargetRows:
        dtype = checks.float_dtype(self._job.settings.dtype)
        coded: Any = self._job.task.encoded(
            self.coding, Samples(None, y, weights), self.outputs, dtype
        )
        return TargetRows(
            coded.y, coded.weights, self.coding if isinstance(self.coding, Labels) else None
        )

    def encoder(self, encoding: Encoding, outlook: Outlook | None = None) -> TableEncoder:
        table, schema = self.table, replace(self.schema, columns=encoding.columns)
        return TableEncoder(self._job.owner, table.names, table.named, schema, encoding, outlook)

    def scorer(self, bare: FittedNetwork, rows: np.ndarray, weights: Any) -> Callable[..., float]:
        """Return what scores a member's outputs for rows, which count on through `validation`."""
        table, y, scorer = self.table, self._y, self._job.scorer
        if self.validation and rows[0] >= table.rows:
            rows, (table, y, _) = rows - table.rows, self.validation
        X, known = table.at_rows(rows), (bare.network, bare.members, bare.encoder, bare.targets)
        assert scorer
        return lambda outputs: scorer(_Answered(*known, given=(X, outputs)), X, y[rows], weights)


def _weighted_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that have weight, and those weights.

    On a small table, a whole weight repeats its row instead. It then counts in the encoding too.
    """
    if (weights == weights.round()).all() and weights.sum() <= _MOST_REPEATED:
        return np.arange(len(weights)).repeat(weights.astype(int)), None
    return np.flatnonzero(weights), weights[weights > 0]
