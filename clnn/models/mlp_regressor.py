"""The multilayer perceptron for real values."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from clnn.models.estimator import estimator
from clnn.models.mlp import BaseMLP, has_partial_fit
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.tasks import RegressionLoss, Regressor
from clnn.public import documented_like
from clnn.sklearn_private import StrOptions
from clnn.training.settings import Activation, Sizes
from clnn.training.tasks import Regression


@documented_like(MLPClassifier, without=("classes_",))
@estimator
class MLPRegressor(Regressor, BaseMLP):
    """A multilayer perceptron for one real value or several, on an OpenCL device.

    Every parameter and attribute of `sklearn.neural_network.MLPRegressor` means the same here.
    It has the additions of `clnn.MLPClassifier`, apart from `class_weight`.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error" learns the mean, "absolute_error" the median, and "quantile" any quantile.
        "huber" is the squared error for small errors and the absolute error for large ones.
        "poisson" is for counts, and has exponential outputs. A function of ``(target, output)``
        is a formula, as for `activation`, and is averaged over samples and outputs.
    quantile : float, default=0.5
        The share of the targets that the "quantile" loss puts below the prediction.
    huber_delta : float, default=1.0
        The error at which "huber" turns from squared to absolute, in scaled units with `scaling`.
    scaling : {"standard", "standard_nonbinary", "minmax"}, default=None
        How to scale each feature, as measured in the first fit. "standard_nonbinary" leaves
        columns of 0 and 1 as they are. The targets are scaled too, unless the loss is "poisson",
        and to 0..1 for logistic outputs. Losses are in the scaled units, and predictions are not.
    output_activation : {"auto", "identity", "logistic"}, default="auto"
        The output units' function, unless the loss is "poisson".

    Examples
    --------
    >>> import clnn, numpy as np
    >>> X = np.linspace(-3, 3, 500).reshape(-1, 1)
    >>> model = clnn.MLPRegressor(
    ...     activation="gelu", solver="adamw", learning_rate="cosine", learning_rate_init=0.02,
    ...     random_state=0,
    ... )
    >>> model.fit(X, np.sin(X[:, 0])).score(X, np.sin(X[:, 0])) > 0.99
    True
    """

    loss: RegressionLoss = "squared_error"
    hidden_layer_sizes: Sizes = (100,)
    activation: Activation = "relu"
    _: KW_ONLY
    output_activation: Annotated[str, StrOptions({"auto", "identity", "logistic"})] = "auto"

    @available_if(has_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train for one more epoch.

        Parameters
        ----------
        X, y, sample_weight, X_val, y_val, sample_weight_val
            As for `fit`.

        Returns
        -------
        self
        """
        return self._train((X, y, sample_weight), (X_val, y_val, sample_weight_val), True)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the values for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            It is a vector if there is one output.
        """
        return self.__clnn_fitted__().predict(X, self.device)

    def _task(self, incremental: bool, classes: Any) -> Regression:
        loss: Any = self._formulas().get("loss", self.loss)
        return Regression(loss, self.quantile, self.huber_delta, self.output_activation)
