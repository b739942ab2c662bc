"""What TabularClassifier and TabularRegressor share."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from clnn.coding.checks import float_dtype
from clnn.coding.table import TableEncoder
from clnn.coding.targets import Labels
from clnn.columns.column import warn_of_ignored
from clnn.errors import warn
from clnn.models import scoring
from clnn.models.estimator import DeviceEstimator, checked_params
from clnn.network import saved_form
from clnn.network.fitted import FittedNetwork
from clnn.training.state import Stop, TrainingState
from clnn.training.tabular import fitting
from clnn.training.tabular.data import TabularJob
from clnn.training.tabular.recipe import TabularSettings, answering_precision
from clnn.training.tasks import Task


class BaseTabular(TabularSettings, DeviceEstimator, ABC):
    _private = ("_fitted",)
    _saved_attributes = (
        *("n_iter_", "best_epochs_", "loss_", "loss_curve_", "validation_loss_curve_"),
        *("stop_reason_", "best_validation_loss_", "feature_importances_"),
    )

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
        data, validation = (X, y, sample_weight), (X_val, y_val, None)
        with self._fitting():
            self._adopt(*fitting.fit(self.comm, partial(self._job, like), data, groups, validation))
        return self

    @abstractmethod
    def _task(self) -> Task: ...

    def _job(self, like: Any) -> TabularJob:
        parameters = checked_params(self) | self._formulas(anew=True)
        settings = TabularSettings(**{n: parameters[n] for n in TabularSettings.__annotations__})
        scorer = self._score if scoring.scorer_of(self.scoring) else None
        return TabularJob(type(self).__name__, parameters, settings, self._task(), like, scorer)

    def _score(self, fitted: FittedNetwork, X: Any, y: Any, weights: Any) -> float:
        """Give the scorer a model of its own, since several devices may score at once."""
        (model := clone(self))._hold(fitted)
        return scoring.score(model, X, y, weights)

    def _hold(self, fitted: FittedNetwork) -> None:
        """Set the attributes that follow from the network."""
        encoder = cast(TableEncoder, fitted.encoder)
        self._fitted, self.n_outputs_ = fitted, fitted.network.sizes[-1]
        self._set_features(
            encoder.width, np.array(encoder.names, object) if encoder.is_named else None
        )
        kinds = (own.kind for own in encoder.schema.columns)
        self.column_kinds_ = dict(zip(encoder.names, kinds, strict=True))
        if isinstance(fitted.targets, Labels):
            self.classes_ = fitted.targets.classes

    def _adopt(self, fitted: FittedNetwork, states: list[TrainingState], importances: Any) -> None:
        self._hold(fitted)
        self.feature_importances_ = importances
        warn_of_ignored(fitted.encoder.schema.columns if fitted.encoder.schema else ())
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

    def __clnn_fitted__(self) -> FittedNetwork:
        if "_fitted" not in vars(self):
            check_is_fitted(self)
            self._restore()
        fitted, precision = self._fitted, answering_precision(self.precision)
        if fitted.network.dtype == self.dtype and fitted.network.precision == precision:
            return fitted
        return fitted.computing_in(float_dtype(self.dtype), precision)

    def _pack(self) -> dict[str, Any]:
        return dict(zip(("description", "arrays"), saved_form.saved(self._fitted), strict=True))

    def _unpack(self, form: dict[str, Any]) -> None:
        if ("labels" in form["description"]) != is_classifier(self):
            raise ValueError("a classifier has labels, and a regressor has none")
        self._hold(saved_form.restored(form["description"], form["arrays"]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "column_kinds_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _mean_curve(states: list[TrainingState], name: str, epochs: int) -> list[float]:
    """A member that has stopped counts with its last value."""
    curves = [state.curves[name] for state in states]
    return list(np.mean([own + own[-1:] * (epochs - len(own)) for own in curves], axis=0).tolist())


def _best_epoch(state: TrainingState) -> int:
    if "validation_score" in state.curves:
        return 1 + int(np.argmax(state.curves["validation_score"]))
    losses = state.curves.get("validation_loss")
    return 1 + int(np.argmin(losses)) if losses else state.progress.epochs
