"""The tabular model for real values."""

from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import RegressorMixin

from clnn.errors import InputError
from clnn.models import regression_losses
from clnn.models.estimator import estimator
from clnn.models.preprocessing.quantities import Quantities, as_matrix
from clnn.models.preprocessing.scaling import Scaler, prepare
from clnn.models.tabular.base import BaseTabular
from clnn.models.tabular.classifier import TabularClassifier
from clnn.network.losses import Head
from clnn.public import documented_like

_LARGEST = 1e150


@documented_like(TabularClassifier, without=("classes_",))
@estimator
class TabularRegressor(RegressorMixin, BaseTabular):
    """An ensemble of small networks that predicts real values from a table, taken as it is.

    It takes the columns that `clnn.TabularClassifier` takes. It scales the targets to a spread of
    1, or counts to a mean of 1, and its curves are in those units.

    Parameters
    ----------
    n_estimators : int, default=8
        The number of networks, whose values are averaged.
    scoring : str, callable or None, default=None
        A scorer of scikit-learn's, to choose each network's best epoch. By default the loss does.
    loss : str, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile" or "poisson", as for
        `clnn.MLPRegressor`.
    quantile : float, default=0.5
        The share of the targets that the "quantile" loss puts below the prediction.
    huber_delta : float, default=1.0
        The error at which "huber" turns from squared to absolute, in units of the targets' spread.

    Examples
    --------
    >>> import clnn, numpy as np, pandas as pd
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    >>> sales = np.where(X["day"].dt.day_of_week < 5, 100, 300)
    >>> model = clnn.TabularRegressor(random_state=0).fit(X, sales)
    >>> values, spread = model.predict({"day": ["2025-03-07", "2025-03-08"]}, return_std=True)
    >>> values.round(-2)
    array([100., 300.])
    """

    random_state: int | np.random.RandomState | None = None
    _: KW_ONLY
    loss: str = "squared_error"
    quantile: float = 0.5
    huber_delta: float = 1.0

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseTabular._parameter_constraints,
        **regression_losses.CONSTRAINTS,
    }

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the values for each row.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dicts
            The rows. Columns that training did not have are passed over.
        return_std : bool, default=False
            Whether to return the standard deviation among the networks too. It shows where they
            are unsure, and leaves out the noise in the targets.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs), or two of them
        """
        return self._mean(X, self._restored, return_std)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give each row a range that should hold its target, from the errors on held-out rows.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dicts
            As for `predict`.
        coverage : float, default=0.9
            The share of new targets that should lie within their ranges.

        Returns
        -------
        low, high : ndarray
            Each is shaped as the result of `predict`.
        """
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise InputError(f"coverage must lie between 0 and 1; got {coverage!r}.")

        def answer(outputs: np.ndarray, ensemble: Any) -> np.ndarray:
            if not (ensemble and ensemble.errors):
                raise InputError(
                    "This model has no held-out errors, or too few. Fit it again with "
                    "early_stopping=True, on 16 rows or more of several groups, or with 8 in X_val."
                )
            ends = ensemble.errors.interval(outputs.mean(axis=0), coverage)
            is_count = ensemble.network.head.output == "exp"
            return self._restored(np.maximum(ends, 0) if is_count else ends).swapaxes(0, 1)

        ends = self._answers(X, answer)
        return ends[:, 0], ends[:, 1]

    @property
    def _scaler(self) -> Scaler:
        return cast(Scaler, cast(Quantities, self._preprocessing.targets).scaler)

    def _restored(self, outputs: np.ndarray) -> np.ndarray:
        values = self._scaler.restore(outputs)
        return values[..., 0] if self.n_outputs_ == 1 else values

    @property
    def _head(self) -> Head:
        output = "exp" if self.loss == "poisson" else "identity"
        return Head(output, self.loss, parameter=regression_losses.loss_parameter(self))

    def _learn_targets(self, y: np.ndarray) -> Quantities:
        if (largest := float(np.abs(values := as_matrix(y)).max())) > _LARGEST:
            raise InputError(f"y holds {largest:.3g}, whose square overflows. Scale it down.")
        regression_losses.warn_if_unused(self)
        regression_losses.require_counts(self, values)
        ordered = np.sort(values, axis=0)  # so that their order has no say
        if self.loss == "poisson":
            means = ordered.mean(axis=0, dtype=np.float64)
            scaler = Scaler(np.zeros_like(means), np.where(means > 0, means, 1))
        else:
            scaler = regression_losses.standard_scaler(self, ordered)
        self.n_outputs_ = values.shape[1]
        return Quantities(scaler)

    def _encode(self, y: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        if (width := (values := as_matrix(y)).shape[1]) != self.n_outputs_:
            raise InputError(f"y has {width} columns, and the model has {self.n_outputs_} outputs.")
        regression_losses.require_counts(self, values)
        return prepare(values, self._scaler, self._dtype), weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
