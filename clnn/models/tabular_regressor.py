"""The tabular model for real values."""

from numbers import Real
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.models.estimator import estimator
from clnn.models.tabular import BaseTabular
from clnn.models.tabular_classifier import TabularClassifier
from clnn.models.tasks import Regressor
from clnn.network.fitted import FittedNetwork
from clnn.public import documented_like
from clnn.training.settings import Seed
from clnn.training.tasks import Regression


@documented_like(TabularClassifier, without=("classes_",))
@estimator
class TabularRegressor(Regressor, BaseTabular):
    """An ensemble of small networks that predicts real values from a table, taken as it is.

    It takes the columns that `clnn.TabularClassifier` takes. It scales the targets to a spread of
    1, or counts to a mean of 1, and its curves are in those units.

    Parameters
    ----------
    n_estimators : int, default=8
        The number of networks, whose values are averaged.
    scoring : str, callable or None, default=None
        A scorer of scikit-learn's, to choose each network's best epoch. By default the loss does.
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson" or a formula, as for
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

    random_state: Seed = None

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
        return self.__clnn_fitted__().expected(X, self.device, return_std)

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

        def decode(outputs: np.ndarray, fitted: FittedNetwork) -> np.ndarray:
            if not fitted.errors:
                raise InputError(
                    "This model has no held-out errors, or too few. Fit it again with "
                    "early_stopping=True, on 16 rows or more of several groups, or with 8 in X_val."
                )
            ends = fitted.errors.interval(outputs.mean(axis=0), coverage)
            is_count = fitted.network.head.output == "exp"
            return fitted.targets.expected(np.maximum(ends, 0) if is_count else ends).swapaxes(0, 1)

        ends = self.__clnn_fitted__().answers(X, self.device, decode)
        return ends[:, 0], ends[:, 1]

    def _task(self) -> Regression:
        loss: Any = self._formulas().get("loss", self.loss)
        return Regression(loss, self.quantile, self.huber_delta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
