"""One fit of a tabular model: from its rows to its encoding, its ensembles and what they show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clnn.coding.checks import float_dtype, generator, hidden_sizes, input_errors
from clnn.columns.column import Column, Ignored
from clnn.columns.embedding import Cells, Encoding
from clnn.columns.outlook import Outlook
from clnn.columns.selection import Evidence, selected
from clnn.datasets.splits import copies, hashed, held_out
from clnn.errors import warn
from clnn.formats.table import Table
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.dense import perceptron
from clnn.network.layers.embedding import Embedding
from clnn.network.losses import ROBUST, needs_own_units
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum
from clnn.runtime.samples import Samples
from clnn.training.job import Data
from clnn.training.scores import Score
from clnn.training.settings import of_all_ranks
from clnn.training.state import Stop, TrainingState
from clnn.training.tabular.data import TableData, TabularJob
from clnn.training.tabular.held_out import calibration, errors_of, shuffling_costs
from clnn.training.tabular.lasting import with_seasons, with_what_lasts
from clnn.training.tabular.recipe import DROPOUT, Recipe, answering_precision
from clnn.training.tabular.targets import mixed

# For each member, the rows that it learns from, and those that it validates on or None.
Plan = list[tuple[np.ndarray, Any]]

_FEWEST_VALIDATED, _FEWEST_ERRORS = 2, 8
_FOLDS = 6  # by which columns are judged; an even number, so that they make two halves
_BRIEF, _LONGER = 300, 800  # steps, to learn the columns' own effects, and those of two together
_PAIRED_CELLS, _FEWEST_PAIRS = 2**17, 1000  # outputs, and rows, that calibration takes
_SHUFFLED_ROWS = 2**15  # that are predicted for the importances


class Result(NamedTuple):
    """`states` are those of the networks for rows within training's dates."""

    fitted: FittedNetwork
    states: list[TrainingState]
    importances: np.ndarray


def fit(
    comm: Any, job_of: Callable[[], TabularJob], data: Data, groups: Any, validation: Data
) -> Result:
    """The job is made here, so that one rank's bad parameter is an error on all ranks."""
    with (ranks := RankGroup.of(comm)).together(), input_errors():
        job = job_of()
        if ranks.size > 1:
            ranks.require_same(of_all_ranks(job.parameters))
        return _Fit(job, ranks, TableData(job, data, groups, validation)).run()


class _Fit:
    """It learns from the rows in `_order`, and judges columns by what brief fits get wrong."""

    def __init__(self, job: TabularJob, ranks: RankGroup, data: TableData) -> None:
        self._job, self._data, self._targets, settings = job, data, data.targets, job.settings
        # Dropout adds noise to the errors, so a quantile that is learned with it lies too far out.
        usual = 0 if job.task.loss == "quantile" else DROPOUT
        dropout = float(usual if settings.dropout == "auto" else settings.dropout)
        self._recipe = Recipe(
            settings, dropout, ranks.devices(settings.device, settings.dtype), ranks
        )
        self._hidden, self._count = hidden_sizes(settings.hidden_layer_sizes), data.table.rows
        self._random = ranks.from_first(generator(settings.random_state))
        self._device = self._recipe.devices[0]

    def run(self) -> Result:
        data, groups = self._data, self._data.groups
        cells, held_together = self._encode(data.table, data.schema.columns, groups)
        outlook, given = Outlook.of(self._encoding, cells.numbers), np.zeros(0, int)
        if data.validation:
            table, _, targets = data.validation
            with input_errors("In X_val and y_val: "):
                places = data.encoder(self._encoding).places(table)
                more = self._encoding.read(table, places, self._device)
            cells = Cells(*map(np.concatenate, zip(cells, more, strict=True)))
            self._targets = self._targets.joined(targets)
            given = self._count + np.arange(table.rows)
        is_outside = outlook.is_outside(cells.at(given)) if outlook else given < 0

        x, classes = self._inputs(cells), self._targets.classes(slice(self._count))
        plan = self._plan(held_together, classes, given[~is_outside])
        within, states = self._ensemble(x, plan)
        result = Result(within, states, self._importances(within, x, plan))
        if not outlook or _is_interrupted(states):
            return result
        try:
            outlook = self._lasting(outlook, cells.at(self._order), within.network)
            blocks = outlook.blocks(cells.at(slice(self._count))) if groups is None else groups
            plan = self._plan(blocks, 0 * classes, given[is_outside])
            outside, later = self._ensemble(self._inputs(outlook.shown(cells)), plan)
            if len(later) < len(states) or _is_interrupted(later):
                raise KeyboardInterrupt
        except KeyboardInterrupt:  # the first ensemble then answers for all dates
            if self._recipe.ranks.size > 1:
                raise
            return result._replace(states=[replace(own, stop=Stop.INTERRUPT) for own in states])
        within.encoder, within.outside = data.encoder(self._encoding, outlook), outside
        return result

    def _lasting(self, outlook: Outlook, cells: Cells, network: Network) -> Outlook:
        """Find what holds beyond the dates. Where it can be, a level is put into the targets."""
        ranks, targets = self._recipe.ranks, self._targets
        residuals = ranks.from_first(self._residuals(_BRIEF, outlook.shown(cells)))
        outlook, level = with_what_lasts(outlook, cells, residuals)
        is_additive = network.head.output == "identity" and not self._job.scorer
        is_lifted = is_additive and residuals.shape[1] == network.sizes[-1]
        if level and is_lifted:
            self._targets = replace(targets, values=targets.values.copy())
            self._targets.values[self._order] += level.lifts
        elif level:
            outlook = outlook.until(level.since)
        outlook = ranks.from_first(with_seasons(outlook, cells, partial(self._residuals, _LONGER)))
        # The latest level is not that of earlier rows, which the first ensemble knows better.
        later_only = np.array([-np.inf, outlook.span[1]])
        return replace(outlook, span=later_only) if level and is_lifted else outlook

    def _encode(self, table: Table, columns: Sequence[Column], groups: Any) -> tuple[Cells, Any]:
        """Choose the encoding, and an order of the rows that depends on their contents alone.

        Return the cells, and the groups of rows that are held out together.
        """
        ranks, targets = self._recipe.ranks, self._targets
        parsed = [own.width and own.read(table, at) for at, own in enumerate(columns)]
        identities, weights = _identities(table, columns, parsed), targets.weights_of(slice(None))
        hashes = hashed([*identities, *targets.values.T, weights], table.rows)
        if ranks.size > 1:
            ranks.require_same({"table, by its checksum": checksum(hashes)})
        order = hashes.argsort().astype(np.int32)
        self._order = order[weights[order] > 0]
        groups = copies(identities, targets.values) if groups is None else groups
        folds = held_out(groups, np.zeros_like(order), 1 / _FOLDS, _FOLDS, self._random)
        evidence = Evidence(targets.standardised(self._order), groups, np.argmax(folds, axis=0))

        def residuals_of(encoding: Encoding, cells: Cells) -> np.ndarray:
            self._encoding, rows, whole = encoding, self._order, 0 * evidence.targets
            own = self._residuals(_BRIEF, cells.at(rows), evidence.folds[rows] % 2)
            whole[rows] = own - own.mean(axis=0)
            return whole

        chosen = selected(table, columns, parsed, evidence, residuals_of, self._device)
        self._encoding, cells = ranks.from_first(chosen)
        return cells, groups

    def _inputs(self, cells: Cells) -> np.ndarray:
        return self._encoding.inputs(cells, self._targets.values.dtype)

    def _plan(self, groups: np.ndarray, classes: np.ndarray, given: np.ndarray) -> Plan:
        """Validate on the `given` rows if there are any, and else on whole groups."""
        order, settings = self._order, self._job.settings
        count, share = settings.n_estimators, settings.validation_fraction * settings.early_stopping
        if len(given):
            return [(order, given.astype(np.int32))] * count
        if share * len(order) < _FEWEST_VALIDATED:
            return [(order, None)] * count
        marks = held_out(groups[order], classes[order], share, count, self._random, 2)
        if np.mean(marks) < share / 2:
            if not np.ptp(groups[order]):
                warn("All rows are of one group or time, so none are held out to validate on.")
            return [(order, None)] * count
        return [(order[~held], order[held]) for held in marks]

    def _ensemble(self, x: np.ndarray, plan: Plan) -> tuple[FittedNetwork, list[TrainingState]]:
        """Train the members, and learn from their held-out rows."""
        ensemble, states = self._trained(self._recipe, x, plan)
        if plan[0][1] is None or len(states) < len(plan):
            return ensemble, states
        targets, (rows, pairs) = self._targets, self._pairs(ensemble, x, plan)
        if targets.labels:
            given = pairs, targets.truth(rows), targets.weights_of(rows), targets.labels.exclusive
            calibrated = calibration(*given, len(plan))
            members = [calibrated(own.tensors) for own in states]
            return replace(ensemble, members=members).packed(casts=True), states
        if len(rows) >= _FEWEST_ERRORS:
            ensemble.errors = errors_of(pairs, targets.truth(rows), len(plan))
        return ensemble, states

    def _pairs(self, ensemble: FittedNetwork, x: np.ndarray, plan: Plan) -> tuple[Any, np.ndarray]:
        """Return held-out rows, and the outputs of the first and the last member that held each."""
        rows = self._random.permutation(pd.unique(np.hstack([held for _, held in plan])))
        rows = rows[: max(_FEWEST_PAIRS, _PAIRED_CELLS // ensemble.network.sizes[-1])]
        holds = np.array([np.isin(rows, held) for _, held in plan])
        holders = np.array([holds.argmax(axis=0), len(plan) - 1 - holds[::-1].argmax(axis=0)])
        pairs = np.empty((2, len(rows), ensemble.network.sizes[-1]))
        for number in np.unique(holders):
            own = np.nonzero(holders == number)
            pairs[own] = self._outputs(ensemble, number, x[rows[own[1]]])
        return rows, pairs

    def _outputs(self, fitted: FittedNetwork, member: int, x: np.ndarray) -> np.ndarray:
        return fitted.predictors[member](self._device, fitted.network, fitted.members[member], x)

    def _bare(self, dropout: bool = False) -> FittedNetwork:
        """Describe the networks for the present encoding, without their weights."""
        data, first = self._data, Embedding.of(*self._encoding.sizes)
        others = perceptron([first.fan_out, *self._hidden, data.outputs], "silu", dropout)
        head, dtype = self._job.task.head(data.coding), float_dtype(self._job.settings.dtype)
        network = Network(
            (first, *others),
            head,
            dtype,
            precision=answering_precision(self._job.settings.precision),
        )
        return FittedNetwork(network, [], data.encoder(self._encoding), data.coding)

    def _trained(
        self, recipe: Recipe, x: np.ndarray, plan: Plan
    ) -> tuple[FittedNetwork, list[Any]]:
        """Members join one cohort only if they have as many rows, so shorter lists repeat some."""
        targets, network = self._targets, self._bare(recipe.dropout > 0).network
        kept = _evened([own for own, _ in plan])
        held: Any = [None] * len(plan)
        if plan[0][1] is not None:
            held = _evened([self._with_all_classes(own) for _, own in plan])
        splits = list(zip(kept, held, map(self._scorer, held), strict=True))
        samples, biases = Samples(x, targets.values, targets.weights), targets.biases(self._order)
        if needs_own_units(network.head.loss):  # whose targets are not centred
            biases = np.average(targets.values[self._order], 0, targets.weights_of(self._order))
        states = recipe.train(network, samples, splits, biases, self._random)
        return replace(self._bare(), members=[state.tensors for state in states]).packed(
            casts=True
        ), states

    def _with_all_classes(self, held: np.ndarray) -> np.ndarray:
        """A scorer may need a row of every class, so a rare one is borrowed from training."""
        if not (self._job.scorer and self._targets.labels) or held[0] >= self._count:
            return held
        for labels in self._targets.values.T:
            classes, firsts = np.unique(labels[self._order], return_index=True)
            held = np.hstack([held, self._order[firsts[~np.isin(classes, labels[held])]]])
        return held

    def _scorer(self, held: np.ndarray | None) -> Score | None:
        if held is None or self._job.settings.scoring == "loss":
            return None
        if not self._job.scorer:
            return self._targets.usual_score(held)
        weights = self._targets.weights
        return Score(
            self._data.scorer(self._bare(), held, None if weights is None else weights[held])
        )

    def _residuals(self, steps: int, cells: Cells, halves: Any = None) -> np.ndarray:
        """Return what two briefly trained networks get wrong about `cells`, which are in the order.

        Both learn all rows, or else each answers for the one of the `halves` that it has not.
        """
        rows, shown = self._order, self._inputs(cells)
        x = np.zeros_like(shown, shape=(len(self._targets.values), shown.shape[1]))
        x[rows] = shown
        halves = halves if halves is not None and np.ptp(halves) else None
        plan = [(rows if halves is None else rows[halves != n], None) for n in (0, 1)]
        epochs = max(1, steps // max(16, len(plan[0][0]) // 256))
        brief = replace(self._job.settings, max_iter=epochs, verbose=False)
        probe, states = self._trained(replace(self._recipe, settings=brief), x, plan)
        if _is_interrupted(states):
            raise KeyboardInterrupt
        each = (self._outputs(probe, n, shown) for n in (0, 1))
        first, second = (mixed(self._targets.errors(outputs, rows)) for outputs in each)
        return (first + second) / 2 if halves is None else np.where(halves[:, None], second, first)

    def _importances(self, ensemble: FittedNetwork, x: np.ndarray, plan: Plan) -> np.ndarray:
        """Shuffle each column among each member's held-out rows, or else among its own."""
        encoding, power = self._encoding, 1 if ensemble.network.head.loss in ROBUST else 2
        used = [at for at, own in enumerate(encoding.columns) if not isinstance(own, Ignored)]
        masks, costs = list(map(encoding.inputs_of, used)), np.zeros(len(encoding.columns))

        def losses(number: int, rows: np.ndarray, stacked: np.ndarray) -> Any:
            outputs = self._outputs(ensemble, number, stacked.reshape(-1, x.shape[1]))
            errors = self._targets.errors(outputs.reshape(len(stacked), len(rows), -1), rows)
            return (abs(errors) ** power).sum(axis=2) @ self._targets.weights_of(rows)

        most = max(16, _SHUFFLED_ROWS // (1 + len(used)) // len(plan))
        for number, (kept, held) in enumerate(plan[: len(ensemble.members)]):
            rows = self._random.permutation(kept if held is None else held)[:most]
            costs[used] += shuffling_costs(x[rows], masks, partial(losses, number, rows))
        return np.asarray(costs.clip(0) / (costs.clip(0).sum() or 1))


def _is_interrupted(states: list[TrainingState]) -> bool:
    return any(state.stop is Stop.INTERRUPT for state in states)


def _evened(lists: list[np.ndarray]) -> list[np.ndarray]:
    return [np.resize(own, max(map(len, lists))) for own in lists]


def _identities(table: Table, columns: Sequence[Column], parsed: list[Any]) -> list[np.ndarray]:
    """Give a vector for each column that counts, in which equal cells are equal in any table."""
    vectors = []
    for at, (column, own) in enumerate(zip(columns, parsed, strict=True)):
        if column.width:
            vectors.append(hashed([own[0].astype(np.float64), own[1].astype(int)], table.rows))
        elif not isinstance(column, Ignored):
            words = np.array(list(map(str, (cells := table.words(at)).distinct)), object)
            vectors.append(pd.util.hash_array(words)[cells.codes])
    return vectors
