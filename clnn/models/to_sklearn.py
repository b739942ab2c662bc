"""`to_sklearn`: a fitted perceptron or machine as one of scikit-learn's."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from clnn.coding.targets import Labels
from clnn.errors import InputError, warn
from clnn.formats.limits import require_memory
from clnn.models.estimator import own_class, own_params
from clnn.models.from_sklearn import COUNTERPARTS, OF_A_MACHINE, OF_THE_DATA, copy_attributes
from clnn.models.mlp import BaseMLP
from clnn.models.rbm import BernoulliRBM
from clnn.network.fitted import FittedNetwork
from clnn.public import public

# The values of clnn's that scikit-learn has too. Its default stands in for any other.
_SHARED = {
    "solver": ("adam", "sgd", "lbfgs"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
    "loss": ("squared_error", "poisson"),
}
_ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
# clnn's own parameters that change what further training would learn.
_OF_TRAINING = (
    *("loss", "dropout", "density", "connections", "class_weight", "objective", "scoring"),
    *("persistent", "gibbs_steps", "momentum", "weight_decay"),
)


@public
def to_sklearn(model: Any) -> Any:
    """Make one of scikit-learn's models that answers as a fitted clnn model does.

    Parameters
    ----------
    model : MLPClassifier, MLPRegressor or BernoulliRBM
        Its scaling is folded into the weights, and sparse weights become dense. A function that
        scikit-learn cannot compute is refused. A way of training that it lacks gives a warning.

    Returns
    -------
    The class of the same name in `sklearn.neural_network`
        It is fitted, and needs neither clnn nor OpenCL.

    Examples
    --------
    >>> import clnn
    >>> model = clnn.MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> theirs = clnn.to_sklearn(model)
    >>> type(theirs).__module__.partition(".")[0], theirs.predict([[1]]).tolist()
    ('sklearn', ['yes'])
    """
    kind = next((theirs for theirs, ours in COUNTERPARTS.items() if isinstance(model, ours)), None)
    if kind is None:
        raise InputError(
            "to_sklearn takes clnn's MLPClassifier, MLPRegressor or BernoulliRBM, not a "
            f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}. clnn.to_onnx "
            "takes all of clnn's models."
        )
    check_is_fitted(model)
    is_machine, ours, usual = isinstance(model, BernoulliRBM), own_params(model), own_class(model)
    theirs = {name: ours[name] for name in kind().get_params()}
    if not is_machine:
        theirs = {n: v for n, v in theirs.items() if n not in _SHARED or v in _SHARED[n]}
    result = kind(**deepcopy(theirs))
    copy_attributes(model, result, OF_THE_DATA + OF_A_MACHINE * is_machine)
    if is_machine:
        result._n_features_out = model.__clnn_fitted__().network.sizes[-1]
    else:
        _take_network(result, model)
    lost = [n for n in dict.fromkeys((*_SHARED, *_OF_TRAINING)) if n in ours and n not in theirs]
    lost = [n for n in lost if not _is_same(ours[n], getattr(usual, n))]
    if lost:
        listed = ", ".join(f"{n}={ours[n]!r}" if np.isscalar(ours[n]) else n for n in lost)
        warn(f"scikit-learn has no {listed}. The model answers alike, but would train otherwise.")
    return result


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (np.isscalar(value) and value == default)


def _take_network(result: Any, model: BaseMLP) -> None:
    (tensors,) = (fitted := (trained := model.__clnn_trained__()).fitted).members
    _require_expressible(fitted, model.activation)
    result.n_features_in_, result.n_outputs_ = fitted.encoder.width, fitted.network.sizes[-1]
    size = sum(math.prod(layer["weights"].shape) for layer in tensors)
    require_memory("The model, with dense weights,", 8 * size)
    weights = [layer["weights"] for layer in tensors]
    coefs = [(w.toarray() if scipy.sparse.issparse(w) else w).astype(np.float64) for w in weights]
    intercepts = [layer["biases"].astype(np.float64) for layer in tensors]
    if scaler := fitted.encoder.scaler:
        coefs[0] = coefs[0] / scaler.scale[:, None]
        intercepts[0] = intercepts[0] - scaler.shift @ coefs[0]
    if isinstance(fitted.targets, Labels):
        labels = fitted.targets
        example = np.eye(labels.outputs, dtype=int) if labels.multilabel else labels.classes
        result._label_binarizer = LabelBinarizer().fit(
            scipy.sparse.csr_matrix(example) if labels.sparse else example
        )
    elif scaler := fitted.targets.scaler:
        coefs[-1], intercepts[-1] = coefs[-1] * scaler.scale, scaler.restore(intercepts[-1])
    result.coefs_, result.intercepts_ = coefs, intercepts
    result._best_coefs, result._best_intercepts = deepcopy((coefs, intercepts))
    result.hidden_layer_sizes, result.n_layers_ = tuple(map(len, intercepts[:-1])), len(coefs) + 1
    state = trained.state
    result.n_iter_, result.t_ = state.progress.epochs, state.progress.samples_seen
    result.loss_curve_ = list(state.curves.get("loss", ()))
    result.loss_ = getattr(model, "loss_", None)
    # Its losses may be in other units, so its patience starts anew.
    result._no_improvement_count, result.best_loss_ = 0, None if result.early_stopping else math.inf
    result.validation_scores_, result.best_validation_score_ = None, None
    if result.early_stopping:
        result.validation_scores_ = list(state.curves.get("validation_score", ()))
        result.best_validation_score_ = max(result.validation_scores_, default=-math.inf)


def _require_expressible(fitted: FittedNetwork, activation: str) -> None:
    targets, output, lacking = fitted.targets, fitted.network.head.output, None
    if activation not in _ACTIVATIONS:
        lacking = f"activation={activation!r}"
    elif not isinstance(targets, Labels) and output == "logistic":
        lacking = "output_activation='logistic' for a regressor"
    elif isinstance(targets, Labels) and targets.exclusive and output != "softmax":
        lacking = "loss='squared_error' for more than two classes"
    if lacking:
        raise InputError(f"scikit-learn has no {lacking}. clnn.to_onnx can export this model.")
