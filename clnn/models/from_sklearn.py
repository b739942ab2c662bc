"""`from_sklearn`: one of scikit-learn's fitted networks as one of clnn's."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import neural_network, preprocessing
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from clnn.coding.scaling import Scaler
from clnn.coding.targets import Labels
from clnn.errors import DeviceError, InputError
from clnn.models.estimator import checked_params
from clnn.models.mlp import BaseMLP
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.mlp_regressor import MLPRegressor
from clnn.models.rbm import BernoulliRBM
from clnn.network.tensors import Tensors
from clnn.public import public
from clnn.rbm.inference import WEIGHTS
from clnn.runtime.device import computes_in
from clnn.runtime.selection import DeviceSpec, get_devices
from clnn.training.state import Progress, TrainingState
from clnn.training.trained import Trained

COUNTERPARTS: dict[Any, Any] = {
    neural_network.MLPClassifier: MLPClassifier,
    neural_network.MLPRegressor: MLPRegressor,
    neural_network.BernoulliRBM: BernoulliRBM,
}
OF_A_MACHINE = (*WEIGHTS, "h_samples_", "random_state_")
OF_THE_DATA = ("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "out_activation_")


@public
def from_sklearn(model: Any, **parameters: Any) -> Any:
    """Make a clnn model that answers as a fitted one of scikit-learn's does, and can train on.

    Parameters
    ----------
    model : MLPClassifier, MLPRegressor or BernoulliRBM of scikit-learn's, or a Pipeline
        A Pipeline must be scalers and then an MLP; the scalers become the model's own `scaling`.
    **parameters
        Further parameters for the clnn model. Its `dtype` is that of the weights, or "float32" if
        no device has float64, unless it is given here. "float32" is about twice as fast.

    Returns
    -------
    MLPClassifier, MLPRegressor or BernoulliRBM
        It is fitted, and has the optimiser's state. `partial_fit`, or `fit` with `warm_start`, goes
        on from there.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.neural_network import MLPClassifier
    >>> theirs = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> clnn.from_sklearn(theirs).predict([[1]]).tolist()
    ['yes']
    """
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    *scalers, last = [step for step in steps if step not in (None, "passthrough")] or [None]
    known = next((kind for kind in COUNTERPARTS if isinstance(last, kind)), None)
    if known is None:
        raise InputError(
            "from_sklearn takes scikit-learn's MLPClassifier, MLPRegressor or BernoulliRBM, not a "
            f"{type(last).__module__.partition('.')[0]}.{type(last).__name__}."
        )
    check_is_fitted(last)
    is_machine = known is neural_network.BernoulliRBM
    if is_machine and scalers:
        raise InputError(
            f"A BernoulliRBM has no scaling to hold a {type(scalers[0]).__name__}. Convert the "
            "machine alone, and put it back into the Pipeline."
        )
    for name in parameters.keys() & {"activation", "hidden_layer_sizes", "n_components"}:
        raise InputError(f"{name} belongs to the fitted network, so from_sklearn cannot change it.")
    own = {name: getattr(last, name) for name in known().get_params() if hasattr(last, name)}
    dtype = (last.components_ if is_machine else last.coefs_[0]).dtype
    own["dtype"] = dtype.name
    if dtype == np.float64 and "dtype" not in parameters:  # else OpenCL need not be opened yet
        own["dtype"] = "float64" if _has_device_for(dtype, parameters.get("device")) else "float32"
    checked_params(ours := COUNTERPARTS[known](**deepcopy(own)).set_params(**parameters))
    weights = OF_A_MACHINE if is_machine else ("coefs_", "intercepts_")
    copy_attributes(last, ours, OF_THE_DATA + weights)
    if not is_machine:
        _take_training(ours, last, scalers)
    return ours


def _has_device_for(dtype: np.dtype, spec: DeviceSpec) -> bool:
    """A machine with no driver may still convert a model, for use elsewhere."""
    try:
        return computes_in(get_devices(spec, dtype)[0], dtype)
    except DeviceError:
        return True


def copy_attributes(source: Any, target: Any, names: tuple[str, ...]) -> None:
    vars(target).update({n: deepcopy(getattr(source, n)) for n in names if hasattr(source, n)})


def _take_training(ours: BaseMLP, theirs: Any, scalers: list[Any]) -> None:
    """Give a model that has scikit-learn's attributes its scaling and its optimiser's state."""
    if ours.scaling and not scalers:
        raise InputError(
            "scaling cannot be added to a fitted model. Pass a Pipeline with a scaler."
        )
    encoder: Any = (fitted := (trained := ours.__clnn_trained__()).fitted).encoder
    for step in scalers:
        shift, scale = _affine(step)
        before = encoder.scaler or Scaler(np.zeros(encoder.width), np.ones(encoder.width))
        encoder = replace(encoder, scaler=Scaler(before.restore(shift), before.scale * scale))
    if scalers:
        encoder = replace(encoder, names=getattr(scalers[0], "feature_names_in_", None))
        is_standard = type(scalers[-1]).__name__ in ("StandardScaler", "RobustScaler")
        ours.scaling = ours.scaling or ("standard" if is_standard else "minmax")
    if isinstance(targets := fitted.targets, Labels):
        targets = replace(targets, sparse=theirs._label_binarizer.sparse_input_)
    state = _state(theirs, fitted.network.dtype)
    fitted = replace(fitted, encoder=encoder, targets=targets).with_tensors(state.tensors)
    fitted_with = trained.fitted_with | {"scaling": ours.scaling}
    ours.__clnn_adopt__(Trained(fitted, replace(state, tensors=[]), fitted_with))
    ours.loss_ = getattr(theirs, "loss_", math.nan)


def _affine(step: Any) -> tuple[Any, Any]:
    """Return what a scaler subtracts, and what it then divides by."""
    kind = type(step)
    if kind is preprocessing.StandardScaler:
        return step.mean_ if step.with_mean else 0, step.scale_ if step.with_std else 1
    if kind is preprocessing.RobustScaler:
        return step.center_ if step.with_centering else 0, step.scale_ if step.with_scaling else 1
    clips = getattr(step, "clip", False)
    if kind is preprocessing.MinMaxScaler and not clips:
        return -step.min_ / step.scale_, 1 / step.scale_
    if kind is preprocessing.MaxAbsScaler and not clips:
        return 0, step.scale_
    raise InputError(
        f"A {kind.__name__}{' with clip=True' * bool(clips)} is more than a shift and a scale, "
        "which is all that a clnn model holds. Convert the last step alone, and put it back into "
        "the Pipeline."
    )


def _state(mlp: Any, dtype: np.dtype) -> TrainingState:
    depth, optimizer = len(mlp.coefs_), getattr(mlp, "_optimizer", None)

    def tensors(arrays: list[np.ndarray]) -> Tensors:
        pairs = zip(arrays[:depth], arrays[depth:], strict=True)
        return [{"weights": w.astype(dtype), "biases": b.astype(dtype)} for w, b in pairs]

    names = {"adam": ("ms", "vs"), "sgd": ("velocities",)}.get(mlp.solver, ())
    slots = [tensors(getattr(optimizer, name)) for name in names if hasattr(optimizer, name)]
    curves = {"loss": list(map(float, getattr(mlp, "loss_curve_", ())))}
    watch, best = "loss", getattr(mlp, "best_loss_", None)
    if scores := getattr(mlp, "validation_scores_", None):
        curves["validation_score"] = list(map(float, scores))
        watch, best = "validation_score", -mlp.best_validation_score_
    rate = getattr(optimizer, "learning_rate", mlp.learning_rate_init)
    progress = Progress(
        epochs=int(getattr(mlp, "n_iter_", 0)),
        samples_seen=int(getattr(mlp, "t_", 0)),
        steps=int(getattr(optimizer, "t", 0)),
        rate=float(rate if mlp.solver == "sgd" else mlp.learning_rate_init),
        best=math.inf if best is None else float(best),
        stale=int(getattr(mlp, "_no_improvement_count", 0)),
    )
    weights = tensors([*mlp.coefs_, *mlp.intercepts_])
    return TrainingState(weights, slots, {}, progress, curves, mlp.solver, watch)
