"""The tabular model for classes."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import logit

from clnn.coding.targets import Labels
from clnn.models.estimator import estimator
from clnn.models.tabular import BaseTabular
from clnn.models.tasks import Classifier, ClassWeight
from clnn.training.settings import Seed
from clnn.training.tasks import Classification


@estimator
class TabularClassifier(Classifier, BaseTabular):
    """An ensemble of small networks that classifies the rows of a table, taken as it is.

    The columns may hold numbers, free text, categories, truth values and dates, with gaps. They
    are found by name, and an unseen category works. The defaults need no tuning, and the
    probabilities are calibrated on held-out rows.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None
        The seed of the first weights, the order of samples, dropout and the validation splits.
    n_estimators : int, default=8
        The number of networks, whose answers are averaged.
    hidden_layer_sizes : int or sequence of int, default=(128, 128, 128)
        The number of units in each hidden layer.
    max_iter : int or "auto", default="auto"
        The epochs. "auto" is up to 32, with more for small tables and fewer for very large ones,
        and stops a network that has ceased to gain.
    batch_size : int or "auto", default="auto"
        The most samples in one step. "auto" is 256, or fewer for small tables.
    learning_rate_init : float, default=0.016
        The highest learning rate. The rate warms up, and then falls along half a cosine.
    alpha : float, default=0.02
        The weight decay: each step takes `alpha` times the learning rate off a weight.
    dropout : float or "auto", default="auto"
        The share of hidden units left out for each sample in training. "auto" is 0.03, or 0 for a
        regressor's quantile loss.
    early_stopping : bool, default=True
        Whether each network holds out rows of its own, and keeps the epoch that was best on them.
    validation_fraction : float, default=0.125
        The share of the rows that each holds out.
    scoring : str, callable or None, default=None
        "loss", or a scorer of scikit-learn's, to choose each network's best epoch. By default it
        is the one with the least error rate plus half the Brier score.
    categorical_features : list, default=None
        Columns to take as categories whatever they hold: their names, places or a mask.
    numeric_features : list, default=None
        Columns to take as numbers, even if they look like codes or only number the rows.
    verbose : bool, default=False
        Whether to show a progress bar.
    device : str, int, Device or list, default=None
        Where to compute. Several devices share the networks out. See `clnn.get_device`.
    comm : mpi4py communicator, default=None
        Its ranks share the networks out. Each passes the whole table, and gets the whole model.
    dtype : {"float32", "float64"}, default="float32"
        The type of the weights and of the networks' arithmetic.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        As for `clnn.MLPClassifier`. "auto" allows bfloat16 in training, and predicts in float32.
    class_weight : dict, list of dict or "balanced", default=None
        Each class's weight, which multiplies `sample_weight`. Multilabel data takes a list.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    column_kinds_ : dict
        How each column is taken: "number", "category", "date", "text" or "ignored". `fit` warns
        of those that it leaves out, and says why.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the error that is added by shuffling it among held-out rows.
    n_iter_ : int
        The epochs that were run.
    best_epochs_ : ndarray
        The epoch, from 1, that each network has kept.
    best_validation_loss_ : float or None
        Their mean validation loss at those epochs.
    loss_ : float
        The last epoch's training loss.
    loss_curve_ : list of float
        The training loss of each epoch, as a mean over the networks.
    validation_loss_curve_ : list of float or None
        The validation loss after each epoch, likewise.
    stop_reason_ : str
        "max_iter", "no_change" if all networks stopped before that, or "interrupt" after Ctrl-C.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, if X had any.
    n_outputs_ : int
        The number of output units.

    Examples
    --------
    >>> import clnn, pandas as pd
    >>> X = pd.DataFrame({"plan": ["free", "pro", "pro", None] * 9, "age": [23, 41, None, 35] * 9})
    >>> y = ["left", "stayed", "stayed", "left"] * 9
    >>> model = clnn.TabularClassifier(random_state=0).fit(X, y)
    >>> model.predict(pd.DataFrame({"age": [40], "plan": ["pro"]})).tolist()
    ['stayed']
    >>> model.column_kinds_
    {'plan': 'category', 'age': 'number'}
    """

    random_state: Seed = None
    _: KW_ONLY
    class_weight: ClassWeight = None

    def predict_proba(self, X: Any, return_std: bool = False) -> Any:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dicts
            As for `predict`.
        return_std : bool, default=False
            Whether to return the standard deviation among the networks too.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or two of them
            The columns are in the order of `classes_`.
        """
        return self.__clnn_fitted__().expected(X, self.device, return_std)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give each class a score that rises with its probability.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dicts
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            For two classes it is the log-odds of the second, and for multilabel data those of each
            label. For more classes it is the logarithm of each one's probability.
        """
        logs, labels = self.predict_log_proba(X), self.__clnn_fitted__().targets
        assert isinstance(labels, Labels)
        if labels.multilabel:
            return np.asarray(logit(np.exp(logs).clip(np.finfo(float).tiny, np.nextafter(1, 0))))
        return logs if labels.exclusive else logs[:, -1] - logs[:, 0]

    def _task(self) -> Classification:
        return Classification("log_loss", self.class_weight)
