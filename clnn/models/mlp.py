"""What MLPClassifier and MLPRegressor share: parameters in, fitted attributes out."""

import math
import operator
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Annotated, Any, Self, cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Labels, Quantities, Targets, restored_targets
from clnn.errors import InputError
from clnn.formats.saved_values import Arrays, Description, Saved
from clnn.models import scoring
from clnn.models.estimator import DeviceEstimator, checked_params, own_class, own_params
from clnn.models.skl2onnx_hooks import ConvertedBySkl2onnx
from clnn.network import compression
from clnn.network.fitted import FittedNetwork
from clnn.network.losses import Head
from clnn.network.tensors import as_weights
from clnn.sklearn_private import StrOptions
from clnn.swarm import objectives
from clnn.swarm.solver import EvolutionStrategy, ParticleSwarm
from clnn.training import connections, fitting
from clnn.training.gradient_descent import GradientDescent
from clnn.training.job import Data, Job
from clnn.training.lbfgs import Lbfgs
from clnn.training.settings import Settings, dense_network
from clnn.training.solver import Solver
from clnn.training.state import Progress, TrainingState
from clnn.training.tasks import Task
from clnn.training.trained import Trained, restored_state, saved_state

SOLVERS: dict[str, type[Solver]] = {
    **dict.fromkeys(("sgd", "adam", "adamw", "rprop"), GradientDescent),
    "lbfgs": Lbfgs,
    "pso": ParticleSwarm,
    "es": EvolutionStrategy,
}
_VARIANTS = {name for solver in SOLVERS.values() for name in solver.variants}
_CURVES = {"loss": "loss_curve_", "validation_loss": "validation_loss_curve_"}
_CURVES["validation_score"] = "validation_scores_"
# The attributes that describe the network, besides its weights.
_DEFINING: tuple[str, ...] = ("activation", "dtype", "precision", "out_activation_")
_DEFINING += ("n_features_in_", "feature_names_in_")


def has_partial_fit(model: "BaseMLP") -> bool:
    if model.solver in list(SOLVERS) and SOLVERS[model.solver].runs_on_host:
        raise AttributeError(f"partial_fit is not available with solver={model.solver!r}.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMLP(Settings, DeviceEstimator, ConvertedBySkl2onnx, ABC):
    """A multilayer perceptron. Users may edit its fitted attributes, or set them by hand.

    So its last result, `_trained`, holds only while they are the objects that it has `_seen`. Else
    a network is made anew of them and of what they do not show, which is `_learned`.
    """

    solver: Annotated[str, StrOptions(set(SOLVERS))] = "adam"
    objective: Annotated[Any, StrOptions(set(objectives.NAMES)), callable, None] = None
    variant: Annotated[str, StrOptions(_VARIANTS)] = "auto"

    _private = ("_trained", "_seen", "_learned")
    _seen = cast(Sequence[Any], ())
    _is_packed_by_input = False  # as a first layer that reads a sparse matrix's entries needs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        like: Any = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss.
        X_val, y_val : array-like, default=None
            A validation set. Training stops once its loss, or the score of `scoring`, has not
            improved by `tol` for `n_iter_no_change` epochs. The best epoch's weights are restored.
        sample_weight_val : array-like, default=None
            Each validation sample's weight.
        like : result of `clnn.read_dataset`, default=None
            The dataset that X is taken from. The model remembers how its file was read, so that
            ``clnn predict`` and ``read_dataset(like=model)`` read other files in the same way, and
            every method takes raw rows in a DataFrame or a dict.

        Returns
        -------
        self
        """
        return self._train((X, y, sample_weight), (X_val, y_val, sample_weight_val), like=like)

    def hidden_outputs(self, X: Any, layer: int = -1) -> np.ndarray:
        """Give a hidden layer's activations, as an embedding or an autoencoder's code.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        layer : int, default=-1
            Its place in `hidden_layer_sizes`: 0 is the first hidden layer, and -1 the last.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
        """
        if not (hidden := len((fitted := self.__clnn_fitted__()).network.layers) - 1):
            raise InputError("The model has no hidden layer.")
        if not (isinstance(layer, Integral) and -hidden <= layer < hidden):
            raise InputError(
                f"layer must be a whole number from {-hidden} to {hidden - 1}, since the model "
                f"has {hidden} hidden layer{'s' * (hidden > 1)}; got {layer!r}."
            )
        fitted = fitted.first_layers(int(layer) % hidden + 1, fitted.network.layers[0].activation)
        return fitted.expected(X, self.device)

    @abstractmethod
    def _task(self, incremental: bool, classes: Any) -> Task: ...

    def _train(
        self,
        data: Data,
        validation: Data,
        incremental: bool = False,
        like: Any = None,
        classes: Any = None,
    ) -> Self:
        is_plain = incremental and all(own is None for own in (data[2], *validation))
        repeat = self._trained.repeat if is_plain and self._is_as_seen() else None
        if trained := repeat and repeat(
            self._trained, own_params(self) | self._formulas(True), *data[:2], classes
        ):
            self.__clnn_adopt__(trained)
        else:
            with self._fitting():
                job_of = partial(self.__clnn_job__, like, incremental, classes)
                self.__clnn_adopt__(trained := fitting.fit(self.comm, job_of, data, validation))
        if trained.warning:
            warnings.warn(trained.warning, stacklevel=3)
        return self

    def __clnn_job__(self, like: Any, incremental: bool = False, classes: Any = None) -> Job:
        parameters = checked_params(self) | self._formulas(anew=True)
        goes_on = self.warm_start or incremental
        return Job(
            own_class(self).__name__,
            type(self).__name__,
            parameters,
            SOLVERS[self.solver].of(parameters),
            self._task(incremental, classes),
            self.__clnn_trained__() if goes_on and self.__sklearn_is_fitted__() else None,
            incremental,
            like,
            self._after_epoch,
            self._score if scoring.scorer_of(self.scoring) else None,
        )

    def _after_epoch(self, trained: Trained) -> tuple[bool, dict[str, Any]]:
        self.__clnn_adopt__(trained)
        before, stops = own_params(self), bool(self.callback and self.callback(self))
        changes = {n: value for n, value in own_params(self).items() if value is not before[n]}
        if changes:
            checked_params(self)
            changes |= {n: own for n, own in self._formulas().items() if n in changes}
        return stops, {n: value for n, value in changes.items() if repr(value) != repr(before[n])}

    def _score(self, trained: Trained, X: Any, y: Any, weights: Any) -> float:
        self.__clnn_adopt__(replace(trained, fitted=trained.fitted.packed()))
        return scoring.score(self, X, y, weights)

    def __clnn_adopt__(self, trained: Trained) -> None:
        """Set the fitted attributes, and any parameters that training has changed."""
        fitted, state, curves = trained.fitted, trained.state, trained.state.curves
        self.__dict__.update(trained.changes)
        encoder = cast(MatrixEncoder, fitted.encoder)
        self._set_features(encoder.width, encoder.names)
        self.n_outputs_ = fitted.network.sizes[-1]
        if isinstance(fitted.targets, Labels):
            self.classes_ = fitted.targets.classes
        self.out_activation_, self.n_layers_ = fitted.network.head.output, len(fitted.network.sizes)
        self.n_iter_, self.t_ = state.progress.epochs, state.progress.samples_seen
        self.loss_curve_ = curves.get("loss", [])
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else math.nan
        self.validation_loss_curve_ = curves.get("validation_loss")
        self.validation_scores_, best = curves.get("validation_score"), state.progress.best
        self.best_loss_ = best if state.watch == "loss" else None
        self.best_validation_score_ = -best if state.watch == "validation_score" else None
        self.stop_reason_ = state.stop and state.stop.name.lower()
        self.checkpoint_error_, self._fitted_with = trained.checkpoint_error, trained.fitted_with
        self._is_packed_by_input = fitted.network.reads_entries
        self._hold(trained)

    def _hold(self, trained: Trained) -> None:
        fitted, (tensors,) = trained.fitted, trained.fitted.members
        self.coefs_ = [layer["weights"] for layer in tensors]
        self.intercepts_ = [layer["biases"] for layer in tensors]
        self._trained, self._learned = trained, (fitted.encoder, fitted.targets, trained.state)
        # A sparse layer's pattern may be edited in place, and a callback may have set parameters.
        network, holds = fitted.network, all(type(coef) is np.ndarray for coef in self.coefs_)
        activation = self._formulas().get("activation", self.activation)
        holds &= all(layer.activation == activation for layer in network.layers[:-1])
        holds &= network.dtype == self.dtype and network.precision == self.precision
        self._seen = self._defining() if holds else []

    def _defining(self) -> list[Any]:
        get = self.__dict__.get
        return [*map(get, _DEFINING), *get("coefs_", ()), *get("intercepts_", ())]

    def _is_as_seen(self) -> bool:
        now, seen = self._defining(), self._seen
        return len(now) == len(seen) and all(map(operator.is_, now, seen))

    def __clnn_fitted__(self) -> FittedNetwork:
        return (self._trained if self._is_as_seen() else self.__clnn_trained__()).fitted

    def __clnn_trained__(self) -> Trained:
        """Give the model as its attributes now have it."""
        self._restore()
        if self._is_as_seen():
            return replace(self._trained, changes={}, warning=None)
        check_is_fitted(self)
        coefs = [as_weights(coef, "coefs_") for coef in self.coefs_]
        intercepts = [np.asarray(intercept) for intercept in self._required("intercepts_")]
        width = getattr(self, "n_features_in_", None) or coefs[0].shape[0]
        sizes = [width, *map(np.size, intercepts)]
        outputs, output = getattr(self, "n_outputs_", sizes[-1]), self._required("out_activation_")
        if [coef.shape for coef in coefs] != list(pairwise(sizes)) or sizes[-1] != outputs:
            raise InputError(
                f"coefs_ has shapes {[coef.shape for coef in coefs]} and intercepts_ has sizes "
                f"{sizes[1:]}; the model has {width} inputs and {outputs} outputs."
            )
        encoder, targets, state = vars(self).get("_learned") or self._by_hand(outputs)
        names = getattr(self, "feature_names_in_", None)
        encoder = replace(encoder, owner=type(self).__name__, width=width, names=names)
        parameters = own_params(self) | self._formulas()
        loss = {"exp": "poisson", "softmax": "log_loss"}.get(output, parameters["loss"])
        usual = {"loss": loss, "scaling": None, "density": None}
        fitted_with = getattr(self, "_fitted_with", usual)
        is_labels = isinstance(targets, Labels)
        head = Head(output, fitted_with["loss"], getattr(targets, "exclusive", False), is_labels)
        head = replace(head, parameter=fitted_with.get("loss_parameter") or 0.0)
        network = connections.connected(dense_network(sizes, head, parameters), coefs)
        network = compression.with_sparse_input(network) if self._is_packed_by_input else network
        tensors = [{"weights": w, "biases": b} for w, b in zip(coefs, intercepts, strict=True)]
        predictors = self._trained.fitted.predictors if "_trained" in vars(self) else []
        fitted = FittedNetwork(network, [tensors], encoder, targets, predictors=predictors)
        return Trained(fitted, state, fitted_with)

    def _by_hand(self, outputs: int) -> tuple[MatrixEncoder, Targets, TrainingState]:
        """Stand in for `_learned`, if the model was given scikit-learn's fitted attributes."""
        progress = Progress(getattr(self, "n_iter_", 0), getattr(self, "t_", 0))
        curves = {"loss": list(getattr(self, "loss_curve_", ()))}
        state = TrainingState([], progress=progress, curves=curves)
        return MatrixEncoder(), self._targets_by_hand(outputs), state

    def _targets_by_hand(self, outputs: int) -> Targets:
        return Quantities()

    def _required(self, name: str) -> Any:
        if not hasattr(self, name):
            raise NotFittedError(f"This {type(self).__name__} has no {name}. Set it, or call fit.")
        return getattr(self, name)

    def _hold_packed(self) -> None:
        self._seen = []
        self._hold(replace(trained := self.__clnn_trained__(), fitted=trained.fitted.packed()))

    def __copy__(self) -> Self:
        """Give the copy curves of its own, since `partial_fit` extends them in place."""
        other = super().__copy__()
        if "_trained" in vars(self):
            state = replace(self._trained.state, curves=deepcopy(self._trained.state.curves))
            other._trained = replace(self._trained, state=state, repeat=None)
            other._learned = *self._learned[:2], state
            for name, attribute in _CURVES.items():
                setattr(other, attribute, state.curves.get(name, getattr(self, attribute, None)))
        return other

    def __clnn_saved__(self) -> Saved:
        return self.__clnn_trained__().saved(
            own_class(self).__name__, own_params(self) | self._formulas()
        )

    @classmethod
    def __clnn_restore__(cls, description: Description, arrays: Arrays) -> Self:
        trained, parameters = Trained.restored(description, arrays)
        parameters["checkpoint_notes"] = description.get("checkpoint")
        checked_params(model := cls(**parameters))
        if isinstance(trained.fitted.targets, Labels) != hasattr(model, "predict_proba"):
            raise ValueError("a classifier has labels, and a regressor has none")
        model.__clnn_adopt__(trained)
        model._hold_packed()
        return model

    def _pack(self) -> dict[str, Any]:
        """Describe what the public attributes do not hold."""
        encoder, targets, state = self._learned
        form: dict[str, Any] = {"description": {}, "arrays": {}}
        for description, arrays in (encoder.saved(), targets.saved(), saved_state(state)):
            form["description"] |= description
            form["arrays"] |= arrays
        return form

    def _unpack(self, form: dict[str, Any]) -> None:
        saved = form["description"], form["arrays"]
        if any(saved):  # A model whose attributes were set by hand has nothing.
            state = restored_state(*saved) if "progress" in saved[0] else TrainingState([])
            self._learned = MatrixEncoder.restored(*saved), restored_targets(*saved), state
            self.__dict__.setdefault("stop_reason_", None)
            with suppress(AttributeError, ValueError):  # faulty edits are reported on use
                self._hold_packed()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
