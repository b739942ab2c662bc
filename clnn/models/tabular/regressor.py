"""The tabular model for real values."""

from dataclasses import KW_ONLY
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
        outputs = self._outputs(X)
        each = cast(Scaler, cast(Quantities, self._preprocessing.targets).scaler).restore(outputs)
        each = each[..., 0] if self.n_outputs_ == 1 else each
        mean = each.sum(axis=0) / len(each)
        return (mean, each.std(axis=0)) if return_std else mean

    @property
    def _head(self) -> Head:
        output = "exp" if self.loss == "poisson" else "identity"
        return Head(output, self.loss, parameter=regression_losses.loss_parameter(self))

    def _learn_targets(self, y: np.ndarray, weights: Any) -> tuple[Quantities, np.ndarray, Any]:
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
        return Quantities(scaler), prepare(values, scaler, self._dtype), weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
