"""What TabularClassifier and TabularRegressor share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from clnn.errors import InputError, warn
from clnn.formats.dataset import Column, Schema, numbered
from clnn.models import parameters, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.preprocessing import Preprocessing, resident
from clnn.models.saving import tabular as saving
from clnn.models.tabular import folds, training
from clnn.models.tabular.encoding import Encoding
from clnn.models.tabular.ensemble import Ensemble
from clnn.models.tabular.table import RawTable
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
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
    }
    _private = ("_preprocessing", "_encoding", "_ensemble")

    random_state: Any
    n_outputs_: int
    _preprocessing: Preprocessing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, like: Any = None) -> Self:
        """Learn what each column holds, and train the networks.

        Parameters
        ----------
        X : DataFrame, array-like or list of dicts, of shape (n_samples, n_features)
            Numbers, text, categories, truth values and dates, with any gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss.
        like : result of `clnn.read_dataset`, default=None
            The dataset that X is taken from. The model remembers how its file was written.

        Returns
        -------
        self
        """
        ranks = RankGroup.of(self.comm)
        with ranks.together(), self._fitting(), validation.input_errors():
            devices = ranks.devices(self.device, self._dtype)
            samples, given = self._learn_coding(RawTable.of(X), y, sample_weight, like)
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
        self, table: RawTable, y: Any, weights: Any, like: Any
    ) -> tuple[Samples, Samples]:
        """Return the rows that count: as the networks take them, and as the caller gave them."""
        target_names = getattr(y, "columns", [getattr(y, "name", None)])
        y = self._checked_targets(y, len(table))
        if (weights := validation.sample_weights(weights, len(table))) is not None:
            validation.relative_weights(weights, self._dtype)  # which refuses all zeros
            rows, weights = folds.weighted_rows(weights)
            table, y = table.taken(rows), _safe_indexing(y, rows)
        self.n_features_in_ = table.width
        if table.names:
            table.places(table.names)  # which refuses twins
            self.feature_names_in_ = np.array(table.names, object)
        self._encoding = encoding = Encoding.of(table, self._declared(table))
        self.column_kinds_ = {column.name: column.kind for column in encoding.columns}
        if set(self.column_kinds_.values()) == {"ignored"}:
            warn("Every column of X is constant or names the rows, so all rows get one answer.")
        given = Samples(table, y, weights)
        coding, targets, weights = self._learn_targets(y, weights)
        names = tuple(name for name in target_names if isinstance(name, str))
        self._preprocessing = Preprocessing(None, coding, self._schema(table, names, like))
        self.n_outputs_ = coding.outputs if is_classifier(self) else targets.shape[1]
        x = encoding(table, range(table.width), self._dtype)
        targets = validation.finite(targets, None, self._dtype, "y")
        return Samples(x, targets, validation.relative_weights(weights, self._dtype)[0]), given

    def _checked_targets(self, y: Any, rows: int) -> np.ndarray:
        y = resident.unwrapped(y, False)
        if y is not None and np.ndim(gaps := np.asarray(pd.isna(y))) and gaps.any():
            raise InputError(
                f"Input y contains NaN: row {np.argwhere(gaps)[0, 0]} has no target. Leave out "
                "such rows."
            )
        # scikit-learn would make floats of nullable labels.
        if isinstance(y, pd.Series) and y.dtype.kind in "biuO":
            y = y.astype(object).infer_objects().to_numpy()
        if isinstance(y, np.ndarray) and pd.api.types.infer_dtype(y) in ("mixed", "mixed-integer"):
            raise InputError(f"Unknown label type: y mixes types, as in {y[:5].tolist()}.")
        y = validate_data(self, y=y, multi_output=True, y_numeric=not is_classifier(self))
        y = y.toarray() if hasattr(y, "toarray") else y
        check_consistent_length(range(rows), y)
        return column_or_1d(y, warn=is_classifier(self)) if y.shape[1:] == (1,) else y

    def _declared(self, table: RawTable) -> set[int]:
        """Find the columns of `categorical_features`."""
        given = [] if self.categorical_features is None else list(self.categorical_features)
        if given and all(isinstance(item, bool | np.bool_) for item in given):
            if len(given) == table.width:
                return set(np.flatnonzero(given).tolist())
        elif all(isinstance(item, Integral) and 0 <= int(item) < table.width for item in given):
            return set(given)
        elif set(given) <= set(table.names or ()):
            return set(table.places(given))
        raise InputError(
            f"categorical_features must be names, places from 0 or a mask of the {table.width} "
            f"columns of X; got {self.categorical_features!r}."
        )

    def _schema(self, table: RawTable, targets: tuple[str, ...], like: Any) -> Schema:
        """Say how a file is to be read for this model."""
        known = Schema(table.width, targets=targets, named=bool(table.names))
        if like is not None and len((known := Schema.of(like)).columns) != table.width:
            raise InputError(
                f"X has {table.width} columns, and like has {len(known.columns)}. Read it with "
                "as_frame=True."
            )
        names = table.names or [column.name for column in known.columns] or numbered(table.width)
        read = known.columns or tuple(map(Column, names))
        each = zip(read, names, self.column_kinds_.values(), strict=True)
        columns = tuple(Column(n, (), c.usual, c.fill, kind != "number") for c, n, kind in each)
        return replace(known, width=table.width, columns=columns, is_raw=True)

    def _network(self, hidden: list[int], dtype: np.dtype, dropout: bool = False) -> Network:
        first = self._encoding.layer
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
            table = RawTable.of(X)
            x = self._encoding(table, self._places(table), self._ensemble.network.dtype)
        except ValueError:
            with validation.input_errors():
                raise
        return self._ensemble.outputs(x, self.device, self._devices).astype(np.float64)

    def _places(self, table: RawTable) -> Any:
        """Find the training table's columns: by name if both have names, else by their order."""
        is_named = "feature_names_in_" in self.__dict__
        if table.names and (is_named or self.column_kinds_.keys() == set(table.names)):
            return table.places(list(self.column_kinds_))
        if table.width != self.n_features_in_:
            raise InputError(
                f"X has {table.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if is_named:
            warn("X does not have valid feature names, so its columns are taken in their order.")
        return range(table.width)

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


def _best_epoch(state: TrainingState) -> int:
    if "validation_score" in state.curves:
        return 1 + int(np.argmax(state.curves["validation_score"]))
    losses = state.curves.get("validation_loss")
    return 1 + int(np.argmin(losses)) if losses else state.progress.epochs
