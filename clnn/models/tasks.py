"""What the two classifiers share, and what the two regressors do."""

from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score

from clnn.network.losses import ROBUST
from clnn.sklearn_private import Interval, StrOptions
from clnn.training.settings import Positive

RegressionLoss = Annotated[Any, StrOptions({"squared_error", "poisson", *ROBUST}), callable]
ClassWeight = Annotated[Any, dict, list, StrOptions({"balanced"}), None]


class Classifier(ClassifierMixin):
    def predict(self, X: Any) -> Any:
        """Predict the likeliest class of each row.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. A tabular model passes over other columns.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. For multilabel data, there is a column of 0 or 1 for each label.
        """
        return self.__clnn_fitted__().predict(X, self.device)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """

        def decode(logits: np.ndarray, fitted: Any) -> np.ndarray:
            each = fitted.targets.log_probabilities(logits)
            return logsumexp(each, axis=0) - np.log(len(each)) if len(each) > 1 else each[0]

        return self.__clnn_fitted__().answers(X, self.device, decode)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        predicted, fitted = self.predict(X), self.__clnn_fitted__()
        y = fitted.targets.spelt(y) if fitted.encoder.schema else y
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin):
    loss: RegressionLoss = "squared_error"
    quantile: Annotated[float, Interval(Real, 0, 1, closed="neither")] = 0.5
    huber_delta: Positive = 1.0
