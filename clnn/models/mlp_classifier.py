"""The multilayer perceptron for classes."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from clnn.errors import InputError
from clnn.models.estimator import fallback
from clnn.models.labels import Labels
from clnn.models.mlp import BaseMLP, has_partial_fit
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import StrOptions


class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's MLPClassifier on an OpenCL device: binary, multiclass or multilabel.

    Every parameter and fitted attribute of `sklearn.neural_network.MLPClassifier` means the same
    here. These are added.

    Parameters
    ----------
    activation : also ``"softsign"``.
    solver : also ``"rprop"``, which takes the whole set as one batch. Its first step has the
        length `learning_rate_init`. And ``"pso"``, a particle swarm.
    loss : ``"log_loss"``, or ``"squared_error"`` through logistic outputs.
    class_weight : a dict from class to weight, a list of them for multilabel data, or
        ``"balanced"``. It multiplies `sample_weight`.
    dropout : the share of hidden units left out for each sample in training.
    density : before a fit, prune each hidden layer to this share of its weights, by magnitude.
        Weights that are zero then stay zero. See `clnn.SparseNetwork.from_mlp`.
    target_loss : stop once an epoch's training loss is at most this.
    callback : called with the model after each epoch; a true result stops training.
    scaling : ``"standard"`` or ``"minmax"`` to scale each feature as measured in the first fit.
    initial_weights : a (weights, biases) pair for each of the first layers to start from, shaped
        as `coefs_` and `intercepts_` are. Later layers start at random.
    swarm_size : the number of particles.
    inertia, cognitive, social : how much of its velocity a particle keeps, and how hard it is
        pulled to its own best position and to that of its neighbourhood.
    velocity_limit : the most that a weight moves in one iteration, or None.
    weight_bounds : for a swarm, a number b for -b..b, or (low, high), each a number or an array.
    neighborhood : ``"global"``, or ``"ring"`` for a particle and the two beside it.
    device : see `clnn.get_device`.
    comm : an mpi4py communicator, whose ranks all call `fit`: each with the whole set, or each with
        its share. They all get the same model, and predict on their own.
    dtype : ``"float32"`` or ``"float64"``, for the weights and all arithmetic.
    variant : the training kernels. ``"auto"``; for backprop ``"fused"``, ``"gemm"``, ``"sample"``
        or ``"neuron"``; for a swarm ``"vector"``, ``"gemm"``, ``"private"`` or ``"local"``.

    Attributes
    ----------
    validation_loss_curve_ : the validation loss after each epoch, or None without validation.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        "loss": [StrOptions({"log_loss", "squared_error"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        loss: str = "log_loss",
        class_weight: Any = None,
        dropout: float = 0.0,
        density: float | None = None,
        target_loss: float | None = None,
        callback: Callable[[Any], Any] | None = None,
        scaling: str | None = None,
        initial_weights: Any = None,
        swarm_size: int = 64,
        inertia: float = 0.729,
        cognitive: float = 1.494,
        social: float = 1.494,
        velocity_limit: float | None = 0.2,
        weight_bounds: Any = None,
        neighborhood: str = "global",
        device: DeviceSpec = None,
        comm: Any = None,
        dtype: Any = "float32",
        variant: str = "auto",
    ) -> None:
        self._keep(locals())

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
    ) -> Self:
        """Train for one more epoch. The first call must list all `classes`."""
        return self._fit(X, y, sample_weight, (X_val, y_val), incremental=True, classes=classes)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row; for multilabel data, a 0 or 1 for each label."""
        return self._decode(*self._outputs(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, a row for each sample."""
        return self._probabilities(*self._outputs(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        outputs, dtype = self._outputs(X)
        return self._labels.log_probabilities(outputs.astype(dtype, copy=False))

    def _decode(self, outputs: np.ndarray, dtype: type) -> Any:
        return self._labels.decode(outputs)

    def _probabilities(self, outputs: np.ndarray, dtype: type) -> np.ndarray:
        return self._labels.probabilities(outputs.astype(dtype, copy=False))

    @fallback
    def _labels(self) -> Labels:
        """For a model whose fitted attributes were set by hand."""
        classes, outputs = np.asarray(self._set_by_hand("classes_")), self.n_outputs_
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

    @property
    def _exclusive(self) -> bool:
        return self._labels.exclusive

    def _learn_targets(self, y: Any, first: bool, classes: Any, incremental: bool) -> None:
        if incremental and self.class_weight == "balanced":
            raise InputError(
                "class_weight='balanced' needs all the data at once. For partial_fit, pass a dict "
                "from sklearn.utils.class_weight.compute_class_weight."
            )
        found = Labels.of(y)
        listed = None if classes is None else unique_labels(classes)
        if first:
            if incremental and listed is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
            self._labels = found if listed is None or found.multilabel else Labels(listed)
            self.classes_ = self._labels.classes if listed is None else listed
            self.n_outputs_ = self._labels.outputs
        elif listed is not None and not np.array_equal(listed, self.classes_):
            raise InputError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        elif not incremental and set(found.classes) != set(self._labels.classes):
            raise InputError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found.classes}"
            )
        softmax = self._exclusive and self.loss == "log_loss"
        self.out_activation_ = "softmax" if softmax else "logistic"

    def _encode(self, y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        targets = self._labels.encode(y)
        if self.class_weight is None:
            return targets, weights
        if isinstance(self.class_weight, dict) and not self._labels.multilabel:
            classes = self._labels.classes.tolist()
            unknown = self.class_weight.keys() - set(classes)
            # A fold of cross-validation may lack a class; a mistyped one leaves another unweighted.
            if unknown and not self.class_weight.keys() >= set(classes):
                raise InputError(
                    f"class_weight names {sorted(unknown, key=str)}; the classes are {classes}."
                )
            each = np.array([self.class_weight.get(c, 1) for c in classes], float)[targets.ravel()]
        else:
            labels = y.toarray() if scipy.sparse.issparse(y) else y
            each = compute_sample_weight(self.class_weight, labels)
        if not (each >= 0).all():
            raise InputError(f"class_weight must not be negative; got {self.class_weight}.")
        return targets, each if weights is None else each * weights

    def _rate(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        right = (self._labels.choose(outputs) == targets).all(axis=1)
        return float(np.average(right.astype(np.float64), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
