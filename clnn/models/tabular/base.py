"""What TabularClassifier and TabularRegressor share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from clnn.columns.column import warn_of_ignored
from clnn.columns.embedding import Encoding
from clnn.datasets.splits import given_groups
from clnn.errors import InputError, warn
from clnn.formats.table import Table
from clnn.models import parameters, scoring, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.preprocessing import Preprocessing
from clnn.models.saving import tabular as saving
from clnn.models.tabular.ensemble import FittedTable
from clnn.models.tabular.fitting import Result, Rows, TabularFit
from clnn.models.tabular.table import checked_table, declare, places_in, schema_for
from clnn.models.tabular.targets import Targets
from clnn.models.tabular.training import DROPOUT, Recipe
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.layers.embedding import Embedding
from clnn.network.losses import Head
from clnn.parallel.ranks import RankGroup
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import Interval, StrOptions
from clnn.training.state import Stop, TrainingState

_AS_FOR_AN_MLP = (
    *("hidden_layer_sizes", "learning_rate_init", "alpha", "early_stopping"),
    *("scoring", "random_state", "verbose", "device", "comm", "dtype"),
)
_MOST_REPEATED = 2000  # rows that whole weights may become
_AUTO = StrOptions({"auto"})


@dataclass(eq=False, repr=False, kw_only=True)
class TabularParameters:
    """TabularClassifier's docstring describes them."""

    n_estimators: int = 8
    hidden_layer_sizes: Any = (128, 128, 128)
    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate_init: float = 0.016
    alpha: float = 0.02
    dropout: float | str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.125
    scoring: Any = None
    categorical_features: Any = None
    numeric_features: Any = None
    verbose: bool = False
    device: DeviceSpec = None
    comm: Any = None
    dtype: Any = "float32"


class BaseTabular(TabularParameters, DeviceEstimator, ABC):
    """A subclass says how its targets are coded."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{name: parameters.CONSTRAINTS[name] for name in _AS_FOR_AN_MLP},
        "n_estimators": [parameters.COUNT],
        "dropout": [_AUTO, parameters.FRACTION],
        "max_iter": [_AUTO, parameters.COUNT],
        "batch_size": [_AUTO, parameters.COUNT],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "categorical_features": ["array-like", None],
        "numeric_features": ["array-like", None],
    }
    _private = ("_preprocessing", "_fitted")

    random_state: Any
    n_outputs_: int
    _preprocessing: Preprocessing
    _fitted: FittedTable
    _given: tuple[Any, np.ndarray] | None = None  # a scorer's X, and the outputs to answer it with

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        *,
        like: Any = None,
    ) -> Self:
        """Learn what each column holds, and train the networks.

        Parameters
        ----------
        X : any DataFrame, array-like, dict or list of dicts, of shape (n_samples, n_features)
            Numbers, text, categories, truth values and dates, with any gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient. The rows of a group are held out together,
            so that the model is judged, and calibrated, for new groups.
        X_val, y_val : default=None
            A validation set, in place of held-out rows.
        like : result of `clnn.read_dataset`, default=None
            The dataset that X is taken from. The model reads columns as that dataset does.

        Returns
        -------
        self
        """
        ranks = RankGroup.of(self.comm)
        with ranks.together(), self._fitting(), validation.input_errors():
            if (X_val is None) != (y_val is None):
                raise InputError("X_val and y_val must be given together.")
            if ranks.size > 1:
                own = {n: parameters.spelled(value) for n, value in self._own_params().items()}
                ranks.require_same({n: own[n] for n in own if n not in parameters.OF_ONE_RANK})
            rows, y, groups, columns = self._rows(checked_table(X), y, sample_weight, groups, like)
            given, val = [(rows.table, y)], None
            if X_val is not None:
                with validation.input_errors("In X_val and y_val: "):
                    given.append((table := checked_table(X_val), self._checked(y_val, table)))
                    places = self._places(table, rows.table.names, columns)
                    val = Rows(table, places, self._encoded(given[1][1], None))
            fit = self._fit_for(ranks, partial(self._scorer, given))
            self._adopt(fit.run(rows, columns, groups, val), rows.table.names)
        return self

    @abstractmethod
    def _learn_targets(self, y: np.ndarray) -> Any:
        """Return how the targets are coded, and set `n_outputs_`."""

    @abstractmethod
    def _encode(self, y: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        """Return the network's targets, and each sample's weight."""

    @property
    @abstractmethod
    def _head(self) -> Head: ...

    def _rows(self, table: Table, y: Any, weights: Any, groups: Any, like: Any) -> Any:
        """Learn how the table and its targets are coded. Return the rows that count."""
        names = getattr(y, "columns", [getattr(y, "name", None)])
        y = self._checked(y, table)
        groups = None if groups is None else given_groups(groups, table.rows)
        declare(table, self.categorical_features, self.numeric_features)
        schema = schema_for(table, tuple(name for name in names if isinstance(name, str)), like)
        if (weights := validation.sample_weights(weights, table.rows)) is not None:
            validation.relative_weights(weights, self._dtype)  # which refuses all zeros
            kept, weights = _weighted_rows(weights)
            table.hold(table.at_rows(kept), kept)
            y, groups = y[kept], None if groups is None else groups[kept]
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = schema.width
        if table.named:
            self.feature_names_in_ = np.array(table.names, object)
        self._preprocessing = Preprocessing(None, self._learn_targets(y), schema)
        return Rows(table, table.columns, self._encoded(y, weights)), y, groups, schema.columns

    def _checked(self, y: Any, table: Table) -> np.ndarray:
        y, numeric = validation.plain_targets(y), not is_classifier(self)
        y = validate_data(copy(self), y=y, multi_output=True, y_numeric=numeric)
        y = y.toarray() if hasattr(y, "toarray") else y
        check_consistent_length(range(table.rows), y)
        return column_or_1d(y, warn=is_classifier(self)) if y.shape[1:] == (1,) else y

    def _encoded(self, y: np.ndarray, weights: Any) -> Targets:
        values, weights = self._encode(y, weights)
        values = validation.finite(values, None, self._dtype, "y")
        weights = validation.relative_weights(weights, self._dtype)[0]
        return Targets(values, weights, getattr(self, "_labels", None))

    def _fit_for(self, ranks: RankGroup, scorer_for: Any) -> TabularFit:
        # Dropout adds noise to the errors, so a quantile that is learned with it lies too far out.
        usual = 0 if getattr(self, "loss", None) == "quantile" else DROPOUT
        dropout = float(usual if self.dropout == "auto" else self.dropout)
        settings = self.max_iter, self.batch_size, self.learning_rate_init, self.alpha, dropout
        recipe = Recipe(*settings, self.verbose, ranks.devices(self.device, self._dtype), ranks)
        hidden = validation.hidden_sizes(self.hidden_layer_sizes)
        return TabularFit(
            recipe,
            self.n_estimators,
            self.validation_fraction * self.early_stopping,
            partial(self._network, hidden, self._dtype),
            scoring.scorer_of(self.scoring) and scorer_for,
            self.scoring == "loss",
            ranks.from_first(check_random_state(self.random_state)),
        )

    def _scorer(self, given: list[tuple[Table, Any]], rows: np.ndarray, weights: Any) -> Any:
        """Let the scorer ask a copy of the model, which answers with one member's outputs."""
        is_own_set = rows >= (count := given[0][0].rows)
        (table, y), rows = given[-1 if is_own_set.any() else 0], rows - count * is_own_set
        X, twin = table.at_rows(rows), copy(self)

        def score(outputs: np.ndarray) -> float:
            twin._given = X, outputs[None].astype(np.float64)
            return scoring.score(twin, X, y[rows], weights)

        return score

    def _network(self, hidden: list[int], dtype: Any, encoding: Encoding, dropout: bool) -> Network:
        first = Embedding.of(*encoding.sizes)
        others = perceptron([first.fan_out, *hidden, self.n_outputs_], "silu", dropout)
        return Network((first, *others), self._head, dtype)

    def _adopt(self, result: Result, names: list[str]) -> None:
        self._fitted, states, self.feature_importances_ = result
        columns, schema = self._fitted.encoding.columns, self._preprocessing.schema
        assert schema
        self._preprocessing = replace(self._preprocessing, schema=replace(schema, columns=columns))
        self.column_kinds_ = dict(zip(names, (column.kind for column in columns), strict=True))
        warn_of_ignored(columns)
        if set(self.column_kinds_.values()) == {"ignored"}:
            warn("Every column of X is left out, so all rows get one answer.")
        self.n_iter_ = max(state.progress.epochs for state in states)
        means = {name: _mean_curve(states, name, self.n_iter_) for name in states[0].curves}
        self.loss_curve_, self.loss_ = means["loss"], means["loss"][-1]
        self.validation_loss_curve_ = means.get("validation_loss")
        best = list(map(_best_epoch, states))
        self.best_epochs_, self.best_validation_loss_ = np.array(best), None
        if self.validation_loss_curve_:
            losses = [s.curves["validation_loss"][n - 1] for s, n in zip(states, best, strict=True)]
            self.best_validation_loss_ = float(np.mean(losses))
        elif scoring.scorer_of(self.scoring):
            warn("scoring has no validation set to score, without early_stopping or enough rows.")
        stops = {state.stop for state in states}
        self.stop_reason_ = "max_iter" if Stop.MAX_ITER in stops else "no_change"
        if Stop.INTERRUPT in stops or len(states) < self.n_estimators:
            self.stop_reason_ = "interrupt"

    def _answers(self, X: Any, answer: Callable[[np.ndarray, Any], np.ndarray]) -> np.ndarray:
        """Gather an `answer` for each row, some rows at a time.

        It is given an ensemble, and its outputs in float64 as (members, rows, outputs).
        """
        if self._given is not None:
            if X is not self._given[0]:
                raise InputError("a tabular model's scorer can predict only the X it is given.")
            return answer(self._given[1], None)
        if "_fitted" not in self.__dict__ and not self._restore():
            check_is_fitted(self)
        encoding = self._fitted.encoding
        try:
            table = checked_table(X)
            places = self._places(table, list(self.column_kinds_), encoding.columns)
            cells = encoding.read(table, places, self._devices(0)[0] if encoding.texts else None)
        except ValueError:
            with validation.input_errors():
                raise
        whole = None
        for rows, ensemble, x in self._fitted.parts(cells):
            outputs = ensemble.outputs(x, self.device, self._devices).astype(np.float64)
            if len(part := answer(outputs, ensemble)) == table.rows:
                return part
            whole = np.empty((table.rows, *part.shape[1:]), part.dtype) if whole is None else whole
            whole[rows] = part
        return np.asarray(whole)

    def _mean(self, X: Any, decode: Callable[[np.ndarray], np.ndarray], with_std: bool) -> Any:
        """Average the members' decoded outputs, and if asked give their standard deviation."""

        def answer(outputs: np.ndarray, _: Any) -> np.ndarray:
            mean = (each := decode(outputs)).sum(axis=0) / len(each)
            return np.stack([mean, each.std(axis=0)], axis=1) if with_std else mean

        found = self._answers(X, answer)
        return (found[:, 0], found[:, 1]) if with_std else found

    def _places(self, table: Table, names: list[str], columns: Any) -> Any:
        is_named = "feature_names_in_" in self.__dict__
        return places_in(table, names, columns, is_named, type(self).__name__)

    def _pack(self) -> dict[str, Any]:
        description, arrays = saving.describe_private(self)
        return {"description": description, "arrays": arrays}

    def _unpack(self, form: dict[str, Any]) -> None:
        saving.build_private(self, form["description"], form["arrays"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_iter_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _weighted_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that have weight, and those weights.

    On a small table, a whole weight repeats its row instead. It then counts in the encoding too.
    """
    if (weights == weights.round()).all() and weights.sum() <= _MOST_REPEATED:
        return np.arange(len(weights)).repeat(weights.astype(int)), None
    return np.flatnonzero(weights), weights[weights > 0]


def _mean_curve(states: list[TrainingState], name: str, epochs: int) -> list[float]:
    """A member that has stopped counts with its last value."""
    curves = [state.curves[name] for state in states]
    return list(np.mean([own + own[-1:] * (epochs - len(own)) for own in curves], axis=0).tolist())


def _best_epoch(state: TrainingState) -> int:
    if "validation_score" in state.curves:
        return 1 + int(np.argmax(state.curves["validation_score"]))
    losses = state.curves.get("validation_loss")
    return 1 + int(np.argmin(losses)) if losses else state.progress.epochs
