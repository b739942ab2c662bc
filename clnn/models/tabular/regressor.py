"""The tabular model for real values."""

from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from clnn.errors import InputError
from clnn.models.estimator import estimator
from clnn.models.preprocessing.quantities import Quantities, as_matrix
from clnn.models.preprocessing.scaling import Scaler, fit_scaler, prepare
from clnn.models.tabular.base import BaseTabular
from clnn.models.tabular.classifier import TabularClassifier
from clnn.network.losses import Head
from clnn.public import documented_like

_LARGEST = 1e150


@documented_like(TabularClassifier, without=("classes_",))
@estimator
class TabularRegressor(RegressorMixin, BaseTabular):
    """An ensemble of small networks that predicts real values from a table, taken as it is.

    It takes the columns that `clnn.TabularClassifier` takes. Its loss is the squared error, and its
    curves are in units of the targets' variance.

    Parameters
    ----------
    n_estimators : int, default=8
        The number of networks, whose values are averaged.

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
        outputs = self._outputs(X)
        each = cast(Scaler, cast(Quantities, self._preprocessing.targets).scaler).restore(outputs)
        each = each[..., 0] if self.n_outputs_ == 1 else each
        mean = each.sum(axis=0) / len(each)
        return (mean, each.std(axis=0)) if return_std else mean

    @property
    def _head(self) -> Head:
        return Head("identity", "squared_error")

    def _learn_targets(self, y: np.ndarray, weights: Any) -> tuple[Quantities, np.ndarray, Any]:
        if (largest := np.abs(values := as_matrix(y)).max()) > _LARGEST:
            raise InputError(f"y holds {largest:.3g}, whose square overflows. Scale it down.")
        scaler = fit_scaler("standard", np.sort(values, axis=0))  # so that their order has no say
        return Quantities(scaler), prepare(values, scaler, self._dtype), weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
