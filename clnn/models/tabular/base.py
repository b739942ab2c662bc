"""What TabularClassifier and TabularRegressor share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from clnn.columns.column import Ignored, warn_of_ignored
from clnn.columns.embedding import Encoding
from clnn.columns.learning import learned
from clnn.columns.schema import Schema
from clnn.datasets.dataset import schema_of
from clnn.errors import InputError, warn
from clnn.formats.frames import as_table
from clnn.formats.table import Table
from clnn.models import parameters, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.preprocessing import Preprocessing, resident
from clnn.models.saving import tabular as saving
from clnn.models.tabular import folds, training
from clnn.models.tabular.ensemble import Ensemble
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.layers.embedding import Embedding
from clnn.network.losses import Head
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum
from clnn.runtime.samples import Samples
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import Interval, StrOptions
from clnn.training.state import Stop, TrainingState

_AS_FOR_AN_MLP = (
    *("hidden_layer_sizes", "learning_rate_init", "alpha", "early_stopping"),
    *("scoring", "random_state", "verbose", "device", "comm", "dtype"),
)
_CATEGORIES = ("category", "dictionary")  # how pandas' and Arrow's types for them begin
_AUTO = StrOptions({"auto"})


@dataclass(eq=False, repr=False, kw_only=True)
class TabularParameters:
    """TabularClassifier's docstring describes them."""

    n_estimators: int = 8
    hidden_layer_sizes: Any = (128, 128, 128)
    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate_init: float = 0.01
    alpha: float = 0.03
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
    _private = ("_preprocessing", "_encoding", "_ensemble")

    random_state: Any
    n_outputs_: int
    _preprocessing: Preprocessing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, like: Any = None) -> Self:
        """Learn what each column holds, and train the networks.

        Parameters
        ----------
        X : any DataFrame, array-like, dict or list of dicts, of shape (n_samples, n_features)
            Numbers, text, categories, truth values and dates, with any gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss.
        like : result of `clnn.read_dataset`, default=None
            The dataset that X is taken from. The model reads columns as that dataset does.

        Returns
        -------
        self
        """
        ranks = RankGroup.of(self.comm)
        with ranks.together(), self._fitting(), validation.input_errors():
            devices = ranks.devices(self.device, self._dtype)
            samples, given = self._learn_coding(_table(X), y, sample_weight, like)
            hidden = validation.hidden_sizes(self.hidden_layer_sizes)
            network = self._network(hidden, self._dtype)
            if ranks.size > 1:
                own = {
                    n: v for n, v in self._own_params().items() if n not in parameters.OF_ONE_RANK
                }
                ranks.require_same({name: parameters.spelled(value) for name, value in own.items()})
                ranks.require_same(
                    {"table, by its checksum": (checksum(samples.x), checksum(samples.y))}
                )
            trained = replace(
                self._network(hidden, self._dtype, training.dropout_of(self) > 0), optimizer="adamw"
            )
            states = training.train(self, trained, samples, given, devices, ranks)
            self._ensemble = Ensemble(network, [state.tensors for state in states])
            self._note_curves(states)
        return self

    @abstractmethod
    def _learn_targets(self, y: np.ndarray, weights: Any) -> tuple[Any, np.ndarray, Any]:
        """Return how the targets are coded, the network's targets, and each sample's weight."""

    @property
    @abstractmethod
    def _head(self) -> Head: ...

    def _learn_coding(
        self, table: Table, y: Any, weights: Any, like: Any
    ) -> tuple[Samples, Samples]:
        """Return the rows that count: as the networks take them, and as the caller gave them."""
        target_names = getattr(y, "columns", [getattr(y, "name", None)])
        names = tuple(name for name in target_names if isinstance(name, str))
        y, schema = self._checked_targets(y, len(table)), self._schema(table, names, like)
        if (weights := validation.sample_weights(weights, len(table))) is not None:
            validation.relative_weights(weights, self._dtype)  # which refuses all zeros
            rows, weights = folds.weighted_rows(weights)
            table, y = as_table(table.at_rows(rows)), _safe_indexing(y, rows)
        self.n_features_in_ = schema.width
        if table.named:
            self.feature_names_in_ = np.array(table.names, object)
        self._encoding = encoding = Encoding.of(table, schema.columns)
        kinds = (column.kind for column in encoding.columns)
        self.column_kinds_ = dict(zip(table.names, kinds, strict=True))
        warn_of_ignored(encoding.columns)
        if set(self.column_kinds_.values()) == {"ignored"}:
            warn("Every column of X is left out, so all rows get one answer.")
        given = Samples(table, y, weights)
        coding, targets, weights = self._learn_targets(y, weights)
        self._preprocessing = Preprocessing(None, coding, replace(schema, columns=encoding.columns))
        self.n_outputs_ = coding.outputs if is_classifier(self) else targets.shape[1]
        x = encoding(table, table.columns, self._dtype)
        targets = validation.finite(targets, None, self._dtype, "y")
        return Samples(x, targets, validation.relative_weights(weights, self._dtype)[0]), given

    def _checked_targets(self, y: Any, rows: int) -> np.ndarray:
        y = validation.plain_targets(y)
        y = validate_data(self, y=y, multi_output=True, y_numeric=not is_classifier(self))
        y = y.toarray() if hasattr(y, "toarray") else y
        check_consistent_length(range(rows), y)
        return column_or_1d(y, warn=is_classifier(self)) if y.shape[1:] == (1,) else y

    def _declared(self, table: Table, parameter: str) -> frozenset[int]:
        """Find the columns that a parameter names."""
        value, width = getattr(self, parameter), len(table.names)
        given = [] if value is None else list(value)
        if given and all(isinstance(item, bool | np.bool_) for item in given):
            if len(given) == width:
                return frozenset(np.flatnonzero(given).tolist())
        elif all(isinstance(item, Integral) and 0 <= int(item) < width for item in given):
            return frozenset(given)
        elif table.named and set(given) <= set(table.names):
            return frozenset(map(table.find, given))
        raise InputError(
            f"{parameter} must be names, places from 0 or a mask of the {width} columns of X; got "
            f"{value!r}."
        )

    def _schema(self, table: Table, targets: tuple[str, ...], like: Any) -> Schema:
        """Learn how each column is read, unless `like` knows and no parameter says otherwise."""
        width = len(table.names)
        known = (
            Schema(width, targets=targets, named=table.named) if like is None else schema_of(like)
        )
        if like is not None and not (known.is_raw and known.width == width):
            raise InputError(
                f"X has {width} columns, and like has {known.width} features. Read it with "
                "as_frame=True."
            )
        typed = (at for at in table.columns if str(table.vector(at).dtype).startswith(_CATEGORIES))
        table.categorical = self._declared(table, "categorical_features").union(typed)
        table.numeric = self._declared(table, "numeric_features")
        table.blanks, columns = tuple(map(str.lower, known.missing)), []
        for name in table.names:
            at = table.find(name)  # which refuses twins
            is_new = (
                not known.columns or known.is_inferred or at in {*table.categorical, *table.numeric}
            )
            column = learned(table, at, width == 1) if is_new else known.columns[at]
            name = name if table.named or like is None else known.columns[at].name
            columns.append(replace(column, name=name))
        return replace(known, columns=tuple(columns), is_raw=True, is_inferred=False)

    def _network(self, hidden: list[int], dtype: np.dtype, dropout: bool = False) -> Network:
        first = Embedding.of(*self._encoding.sizes)
        others = perceptron([first.fan_out, *hidden, self.n_outputs_], "silu", dropout)
        return Network((first, *others), self._head, dtype)

    def _note_curves(self, states: list[TrainingState]) -> None:
        self.n_iter_ = epochs = min(state.progress.epochs for state in states)
        means = {
            name: np.mean([state.curves[name][:epochs] for state in states], axis=0).tolist()
            for name in states[0].curves
        }
        self.loss_curve_, self.loss_ = means["loss"], means["loss"][-1]
        self.validation_loss_curve_ = means.get("validation_loss")
        best = list(map(_best_epoch, states))
        self.best_epochs_, self.best_validation_loss_ = np.array(best), None
        if self.validation_loss_curve_:
            losses = [s.curves["validation_loss"][n - 1] for s, n in zip(states, best, strict=True)]
            self.best_validation_loss_ = float(np.mean(losses))
        is_whole = len(states) == self.n_estimators and all(s.stop is Stop.MAX_ITER for s in states)
        self.stop_reason_ = "max_iter" if is_whole else "interrupt"

    def _outputs(self, X: Any) -> np.ndarray:
        """Return an array of shape (members, rows, outputs), in float64."""
        if "_ensemble" not in self.__dict__ and not self._restore():
            check_is_fitted(self)
        try:
            table = _table(X)
            x = self._encoding(table, self._places(table), self._ensemble.network.dtype)
        except ValueError:
            with validation.input_errors():
                raise
        return self._ensemble.outputs(x, self.device, self._devices).astype(np.float64)

    def _places(self, table: Table) -> Any:
        """Find the training table's columns: by name if both have names, else by their order."""
        is_named, names = "feature_names_in_" in self.__dict__, list(self.column_kinds_)
        if table.names == names:
            return table.columns
        if table.named and (is_named or set(names) == set(table.names)):
            exact = dict(zip(table.names, table.columns, strict=True))
            is_plain = len(exact) == len(table.names) and exact.keys() >= set(names)
            places = list(map(exact.get if is_plain else table.called, names))
            each = zip(names, places, self._encoding.columns, strict=True)
            if absent := [n for n, at, own in each if at is None and not isinstance(own, Ignored)]:
                raise InputError(f"X lacks the columns {absent[:10]}. It has {table.names[:30]}.")
            return places
        if len(table.names) != self.n_features_in_:
            raise InputError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if is_named:
            warn("X does not have valid feature names, so its columns are taken in their order.")
        return table.columns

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


def _table(X: Any) -> Table:
    if scipy.sparse.issparse(X := resident.unwrapped(X, False)):
        raise TypeError(
            "Sparse data was passed for X, and a table is dense. Use X.toarray(), or an "
            "MLPClassifier or MLPRegressor."
        )
    if not (table := as_table(X)).rows * len(table.names):
        check_array(np.empty((table.rows, len(table.names))))  # for scikit-learn's words
    return table


def _best_epoch(state: TrainingState) -> int:
    if "validation_score" in state.curves:
        return 1 + int(np.argmax(state.curves["validation_score"]))
    losses = state.curves.get("validation_loss")
    return 1 + int(np.argmin(losses)) if losses else state.progress.epochs
