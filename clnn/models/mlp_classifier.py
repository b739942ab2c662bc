"""The multilayer perceptron for classes."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from clnn.coding.targets import Labels
from clnn.errors import InputError
from clnn.models.estimator import estimator
from clnn.models.mlp import BaseMLP, has_partial_fit
from clnn.models.tasks import Classifier, ClassWeight
from clnn.sklearn_private import StrOptions
from clnn.training.settings import Activation, Sizes
from clnn.training.tasks import Classification


@estimator
class MLPClassifier(Classifier, BaseMLP):
    """A multilayer perceptron for binary, multiclass or multilabel data, on an OpenCL device.

    Every parameter and attribute of `sklearn.neural_network.MLPClassifier` means the same here.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : str or callable, default="relu"
        The hidden units' function: "relu", "leaky_relu" (of slope 0.01), "gelu", "silu", "tanh",
        "logistic", "softsign" or "identity". It may also be a formula of NumPy's ufuncs, such as
        ``lambda x: x + np.sin(x) ** 2``, which is compiled into the kernels with its slope.
    solver : {"adam", "adamw", "sgd", "rprop", "lbfgs", "pso", "es"}, default="adam"
        How the weights are found. "rprop" and "lbfgs" take the whole set as one batch. "pso" is
        a particle swarm and "es" an evolution strategy, and neither needs a gradient.
    alpha : float, default=0.0001
        The strength of the L2 penalty, which is divided by the batch's size. For "adamw" it is
        the weight decay instead: each step takes `alpha` times the learning rate off a weight.
    batch_size : int or "auto", default="auto"
        The samples in one step. "auto" is 200, or all if there are fewer. For "es" it is 16 to 64,
        or twice that with an `objective`.
    learning_rate : {"constant", "cosine", "invscaling", "adaptive"}, default="constant"
        The rate's schedule. "cosine" warms up and then falls to 0 over `max_iter` epochs. Only
        "sgd" follows "invscaling", and "adaptive", which divides by 5 when progress stops.
    learning_rate_init : float, default=0.001
        The first learning rate, or the highest for "cosine". It is the first step of "rprop".
    power_t : float, default=0.5
        "invscaling" divides the rate by the number of samples seen, to this power. The rate of
        "es" falls with this power of its steps.
    max_iter : int, default=200
        The most epochs, or iterations of "lbfgs" and "pso".
    shuffle : bool, default=True
        Whether each epoch takes the samples in a new order.
    random_state : int, RandomState or None, default=None
        The seed of the first weights, the order of samples, dropout and the validation split.
    tol : float, default=1e-4
        The least improvement that counts as progress.
    verbose : bool, default=False
        Whether to print the loss after each epoch.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights.
    momentum : float, default=0.9
        The share of each step of "sgd" that is carried into the next.
    nesterovs_momentum : bool, default=True
        Whether that momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether to hold out samples, stop when their score stalls, and keep the best epoch.
    validation_fraction : float, default=0.1
        The share of the samples that `early_stopping` holds out.
    beta_1 : float, default=0.9
        The decay of Adam's mean of the gradients.
    beta_2 : float, default=0.999
        The decay of Adam's mean of their squares.
    epsilon : float, default=1e-8
        What Adam adds to its denominator.
    n_iter_no_change : int, default=10
        Training stops after more than this many epochs without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    scoring : str, callable or None, default=None
        What `early_stopping` or `X_val` watches: "loss", or any scorer of scikit-learn's, by name
        or as a function of (model, X, y). By default `X_val` watches the loss, and
        `early_stopping` the accuracy or R²; for an `objective` or a robust loss, it watches that.
    warmup_fraction : float, default=0.05
        The share of all steps over which "cosine" rises from 0.
    dropout : float, default=0.0
        The share of hidden units left out for each sample in training.
    density : float, default=None
        Before a fit, prune each hidden layer to this share of its weights, by magnitude. Weights
        that are zero then stay zero. See `clnn.SparseNetwork.from_mlp`.
    connections : int, sparse matrix or list, default=None
        Make the hidden layers sparse from the start. A number gives each unit that many inputs,
        chosen at random. A list has a number, a pattern or None (dense) for each hidden layer, and
        perhaps for the output layer. A pattern is shaped as that layer's `coefs_`, and its stored
        places are the connections.
    rewire : {"set", "rigl"}, default=None
        With `connections`, each unit now and then drops its weights nearest zero and grows as many
        new ones: at random for "set", and for "rigl" where the gradient is largest.
    rewire_fraction : float, default=0.3
        The share of the weights to replace. For "rigl" it falls along half a cosine, and reaches 0
        after three quarters of `max_iter` epochs.
    rewire_every : int, default=None
        The steps between two rewirings. By default it is an epoch, and for "rigl" at most 100.
    lazy_updates : bool, default=False
        For sparse X, whether a step moves only the first layer's weights for the features that its
        batch has. That is faster for millions of features, but is not scikit-learn's result.
    target_loss : float, default=None
        Training stops once an epoch's loss is at most this.
    callback : callable, default=None
        It is called with the model after each epoch, and a true result stops training.
    scaling : {"standard", "standard_nonbinary", "minmax"}, default=None
        How to scale each feature, as measured in the first fit. "standard_nonbinary" leaves
        columns of 0 and 1 as they are, so that a rare category does not become a huge input.
    initial_weights : list of (weights, biases), default=None
        Where the first layers start, shaped as `coefs_` and `intercepts_` are. Later layers start
        at random.
    checkpoint : str or path, default=None
        A file that `fit` keeps its state in, and goes on from if it is there. One that was made
        with other data or settings is refused. `clnn.load` opens it as a model.
    checkpoint_every : int, default=None
        The epochs between checkpoints. By default they take at most a twentieth of the time.
    checkpoint_notes : dict, default=None
        Anything that JSON can hold. `clnn.load` gives it back from the checkpoint.
    resume : bool, str or path, default=True
        False overwrites the `checkpoint` instead of going on from it. A path names another
        checkpoint to go on from.
    objective : str, callable or None, default=None
        What "pso" or "es" minimises in place of the `loss`. For classes it may be "error_rate",
        "balanced_error_rate" or "f1", which stands for 1 − F1. A function of (targets, outputs)
        returns a cost for each particle: the outputs have shape (particles, samples, outputs). A
        classifier's targets are class numbers, and a regressor's have shape (samples, outputs).
    swarm_size : int, default=64
        The number of particles.
    inertia : float, default=0.729
        The share of its velocity that a particle keeps.
    cognitive : float, default=1.494
        How hard a particle is pulled to its own best position.
    social : float, default=1.494
        How hard it is pulled to the best position of its neighbourhood.
    velocity_limit : float or None, default=0.2
        The most that a weight of a particle moves in one iteration.
    weight_bounds : float or (low, high), default=None
        Where a particle's weights must stay. A number b means -b..b, and `low` and `high` may be
        arrays with a value for each weight.
    neighborhood : {"global", "ring"}, default="global"
        The whole swarm, or a particle and the two beside it.
    pairs : int or "auto", default="auto"
        The mirrored pairs of members in a step of "es", rounded up to a multiple of 16. "auto" is
        the square root of the number of weights, up to 256.
    noise : float, default=0.25
        How far a member's weights lie from the mean's, as a share of the spread of their layer's
        first weights.
    device : str, int, Device or list, default=None
        Where to compute. See `clnn.get_device`.
    comm : mpi4py communicator, default=None
        Its ranks all call `fit`, each with the whole set or each with its share. They all get the
        same model, and predict on their own.
    dtype : {"float32", "float64"}, default="float32"
        The type of the weights and of all arithmetic.
    precision : {"float32", "bfloat16"}, default="float32"
        With "bfloat16", large float32 products may round their operands to 8 significant bits, on
        a device that is faster so. Sums, weights and saved files stay float32.
    variant : str, default="auto"
        The training kernels: for backprop "fused", "gemm", "sample" or "neuron", and for a swarm
        "vector", "gemm", "private" or "local".
    loss : {"log_loss", "squared_error"}, default="log_loss"
        The squared error is taken through logistic outputs.
    class_weight : dict, list of dict or "balanced", default=None
        Each class's weight, which multiplies `sample_weight`. Multilabel data takes a list.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    coefs_ : list of ndarray or csc_array
        Each layer's weights, of shape (fan_in, fan_out). They are sparse for the layers that have
        `connections`. You may edit or replace them.
    intercepts_ : list of ndarray
        Each layer's biases.
    stop_reason_ : str or None
        Why the last fit ended: "max_iter", "max_fun", "no_change", "target", "callback" or
        "interrupt". It is None while one goes on.
    n_iter_ : int
        The epochs that the last fit ran.
    t_ : int
        The samples seen in all training.
    loss_ : float
        The last epoch's training loss.
    best_loss_ : float or None
        The lowest training loss, if training stopped by that.
    loss_curve_ : list of float
        The training loss of each epoch.
    validation_loss_curve_ : list of float or None
        The validation loss after each epoch.
    validation_scores_ : list of float or None
        The validation score after each epoch, with `early_stopping` or `scoring`.
    best_validation_score_ : float or None
        The highest of those scores.
    checkpoint_error_ : OSError or None
        Why the latest checkpoint could not be written. That does not end a fit.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray
        Their names, if X had any.
    n_layers_ : int
        The number of layers, counting the inputs.
    n_outputs_ : int
        The number of output units.
    out_activation_ : str
        The output units' function.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = clnn.MLPClassifier((64,), scaling="minmax", target_loss=0.1, random_state=0)
    >>> model.fit(X[10:], y[10:]).predict(X[:5])
    array([0, 1, 2, 3, 4])
    >>> model.stop_reason_
    'target'
    """

    hidden_layer_sizes: Sizes = (100,)
    activation: Activation = "relu"
    _: KW_ONLY
    loss: Annotated[str, StrOptions({"log_loss", "squared_error"})] = "log_loss"
    class_weight: ClassWeight = None

    @available_if(has_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        classes: Any = None,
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
        classes : array-like, default=None
            All labels that will ever occur. The first call needs it.

        Returns
        -------
        self
        """
        held_out = X_val, y_val, sample_weight_val
        return self._train((X, y, sample_weight), held_out, incremental=True, classes=classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self.__clnn_fitted__().expected(X, self.device)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give the output layer's weighted sums, before they become probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two, a positive value stands for the second of `classes_`.
        """
        fitted = self.__clnn_fitted__()
        if fitted.network.head.labels:  # the head would subtract the logarithm of the softmax's sum
            fitted = fitted.first_layers(len(self.coefs_), "identity")
        sums = fitted.answers(X, self.device, lambda outputs, _: outputs[0])
        return sums.ravel() if sums.shape[1] == 1 else sums

    def _task(self, incremental: bool, classes: Any) -> Classification:
        return Classification(self.loss, self.class_weight, incremental, classes)

    def _targets_by_hand(self, outputs: int) -> Labels:
        classes = np.asarray(self._required("classes_"))
        independent = self.out_activation_ == "logistic" and self.loss == "log_loss"
        labels = Labels(classes, multilabel=independent and outputs > 1)
        expected = ("softmax", "logistic") if labels.exclusive else ("logistic",)
        if labels.outputs != outputs or self.out_activation_ not in expected:
            raise InputError(
                f"{len(classes)} classes_ do not suit {outputs} outputs with out_activation_="
                f"{self.out_activation_!r}. Two classes take one logistic output, and more take "
                "a softmax output each."
            )
        return labels
