"""The multilayer perceptron for real values."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from clnn.errors import InputError
from clnn.models import fitting, regression_losses
from clnn.models.estimator import estimator
from clnn.models.mlp import BaseMLP, has_partial_fit
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.preprocessing.quantities import Quantities, as_matrix
from clnn.models.preprocessing.scaling import fit_scaler, prepare
from clnn.network.losses import ROBUST
from clnn.public import documented_like
from clnn.sklearn_private import StrOptions


@documented_like(MLPClassifier, without=("classes_",))
@estimator
class MLPRegressor(RegressorMixin, BaseMLP):
    """A multilayer perceptron for one real value or several, on an OpenCL device.

    Every parameter and attribute of `sklearn.neural_network.MLPRegressor` means the same here.
    It has the additions of `clnn.MLPClassifier`, apart from `class_weight`.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error" learns the mean, "absolute_error" the median, and "quantile" any quantile.
        "huber" is the squared error for small errors and the absolute error for large ones.
        "poisson" is for counts, and has exponential outputs.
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

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    quantile: float = 0.5
    huber_delta: float = 1.0
    output_activation: str = "auto"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        **regression_losses.CONSTRAINTS,
        "output_activation": [StrOptions({"auto", "identity", "logistic"})],
    }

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
        fitting.fit(self, (X, y, sample_weight), (X_val, y_val, sample_weight_val), True)
        return self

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
        return self._decode(*self._outputs(X))

    def _learn_targets(self, y: Any, earlier: Any, classes: Any, incremental: bool) -> Quantities:
        regression_losses.warn_if_unused(self)
        poisson = self.loss == "poisson"
        if poisson and self.output_activation != "auto":
            raise InputError(
                "loss='poisson' has exponential outputs; use output_activation='auto'."
            )
        logistic = self.output_activation == "logistic"
        output = "exp" if poisson else "logistic" if logistic else "identity"
        if earlier and self.scaling and output != self.out_activation_:
            raise InputError(
                f"The targets are scaled for {self.out_activation_} outputs, so the model cannot "
                f"go on with {output} ones. Set warm_start=False and call fit."
            )
        self.out_activation_ = output
        if earlier:
            return earlier
        self.n_outputs_ = (targets := as_matrix(y)).shape[1]
        if poisson or not self.scaling:
            return Quantities()
        if logistic or (self.scaling == "minmax" and self.loss not in ROBUST):
            return Quantities(fit_scaler("minmax", targets))
        return Quantities(regression_losses.standard_scaler(self, targets))

    @property
    def _loss_parameter(self) -> float:
        return regression_losses.loss_parameter(self)

    def _encode(self, y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        targets = as_matrix(y)
        if targets.shape[1] != self.n_outputs_:
            raise InputError(
                f"y has {targets.shape[1]} columns, but the model has {self.n_outputs_} outputs."
            )
        regression_losses.require_counts(self, targets)
        scaler = cast(Quantities, self._preprocessing.targets).scaler
        return prepare(targets, scaler, self._dtype), weights
