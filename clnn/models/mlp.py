"""What MLPClassifier and MLPRegressor share: parameters in, a network's description, attributes."""

import math
import operator
from abc import ABC, abstractmethod
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models import connections, fitting, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.export.skl2onnx_hooks import ConvertedBySkl2onnx
from clnn.models.initial import as_weights
from clnn.models.parameters import AIMS, CONSTRAINTS, SOLVERS, MLPParameters
from clnn.models.pickling import fallback
from clnn.models.preprocessing import Preprocessing
from clnn.models.preprocessing.labels import choose
from clnn.models.raw_rows import as_features, naming_the_column
from clnn.models.saving import mlp as saving
from clnn.network import compression
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.losses import Head
from clnn.network.optimizers import OPTIMIZERS
from clnn.network.prediction import Predictor
from clnn.parallel.pool import ROW_UNIT, pool_for
from clnn.parallel.rows import joined
from clnn.runtime.device import Device
from clnn.runtime.direct import near_cpu
from clnn.runtime.samples import Samples, rows_of
from clnn.runtime.strided import Dense
from clnn.training.state import Progress, Tensors, TrainingState, shapes

_MOST_OUTPUTS = 2**22  # that are held at once on the way to labels


def has_partial_fit(model: "BaseMLP") -> bool:
    if model.solver in list(SOLVERS) and SOLVERS[model.solver].runs_on_host:
        raise AttributeError(f"partial_fit is not available with solver={model.solver!r}.")
    return True


class BaseMLP(MLPParameters, DeviceEstimator, ConvertedBySkl2onnx, ABC):
    """A multilayer perceptron. A subclass says how its targets are coded."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = CONSTRAINTS
    _private = ("_preprocessing", "_state", "_predictor", "_repeat")

    _is_packed_by_input = False  # as a first layer that reads a sparse matrix's entries needs

    hidden_layer_sizes: Any
    activation: str
    loss: str
    out_activation_: str
    checkpoint_error_: OSError | None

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
        fitting.fit(self, (X, y, sample_weight), (X_val, y_val, sample_weight_val), like=like)
        return self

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
        self._require_fitted()
        if not (hidden := len(self.coefs_) - 1):
            raise InputError("The model has no hidden layer.")
        if not (isinstance(layer, Integral) and -hidden <= layer < hidden):
            raise InputError(
                f"layer must be a whole number from {-hidden} to {hidden - 1}, since the model "
                f"has {hidden} hidden layer{'s' * (hidden > 1)}; got {layer!r}."
            )
        return self._layer_outputs(X, int(layer) % hidden + 1, self.activation)

    @abstractmethod
    def _learn_targets(self, y: Any, earlier: Any, classes: Any, incremental: bool) -> Any:
        """Return how the targets are coded, and set `n_outputs_` and `out_activation_`.

        A fit that goes on has the `earlier` coding, which `y` must suit.
        """

    @abstractmethod
    def _encode(self, y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the network's targets for `y`, and each sample's weight."""

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool) -> tuple[Any, Any, Any]:
        numeric = not is_classifier(self)
        # Ranks, checkpoints and RigL read the rows on the host.
        stays = self.comm is self.checkpoint is None and self.rewire != "rigl"
        X, y = validation.checked(
            self, X, y, stays, reset=reset, multi_output=True, y_numeric=numeric
        )
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        return X, y, validation.sample_weights(weights, X.shape[0])

    def _encoded(self, given: Samples) -> Samples:
        """Bring checked samples into the form that the kernels read."""
        targets, weights = self._encode(given.y, given.weights)
        weights, unit = validation.relative_weights(weights, self._dtype)
        x = validation.finite(given.x, self._preprocessing.x_scaler, self._dtype)
        y = validation.finite(targets, None, self._dtype, "y")
        return replace(given, x=x, y=y, weights=weights, weight_unit=unit)

    @property
    def _loss_parameter(self) -> float:
        return 0.0

    @property
    def _head(self) -> Head:
        loss, parameter = self._fitted_with["loss"], self._fitted_with.get("loss_parameter", 0.0)
        return Head(self.out_activation_, loss, parameter=parameter)

    def _network_of(self, *sizes: int) -> Network:
        layers = perceptron(sizes, self.activation, bool(self.dropout))
        optimizer = self.solver if self.solver in OPTIMIZERS else "gradient"
        return Network(layers, self._head, self._dtype, optimizer, self.density is not None)

    def _network_to_train(self, inputs: int) -> Network:
        hidden = validation.hidden_sizes(self.hidden_layer_sizes)
        return self._network_of(inputs, *hidden, self.n_outputs_)

    def _network(self, tensors: Tensors) -> Network:
        sizes = self.n_features_in_, *(layer["biases"].size for layer in tensors)
        return connections.connected(self._network_of(*sizes), [t["weights"] for t in tensors])

    def _packed_network(self, tensors: Tensors) -> Network:
        network = self._network(tensors)
        return compression.with_sparse_input(network) if self._is_packed_by_input else network

    def _network_for(self, tensors: Tensors, X: Any) -> Network:
        """Choose the layer kinds that are fastest for these inputs."""
        network, is_sparse = self._network(tensors), not isinstance(X, Dense)
        if is_sparse and (self._is_packed_by_input or compression.is_mostly_zero(X)):
            network = compression.with_sparse_input(network, X)
        if self.density is not None:
            network = compression.with_pruned_layers(network, tensors, X.shape[0])
        return network

    def _tensors(self) -> Tensors:
        """Return the weights as they stand, which the user may have edited."""
        coefs = [as_weights(coef, "coefs_") for coef in self.coefs_]
        intercepts = [np.asarray(intercept) for intercept in self.intercepts_]
        sizes = [self.n_features_in_, *(intercept.size for intercept in intercepts)]
        if [coef.shape for coef in coefs] != list(pairwise(sizes)) or sizes[-1] != self.n_outputs_:
            raise InputError(
                f"coefs_ has shapes {[coef.shape for coef in coefs]} and intercepts_ has sizes "
                f"{sizes[1:]}; the model has {sizes[0]} inputs and {self.n_outputs_} outputs."
            )
        return [{"weights": w, "biases": b} for w, b in zip(coefs, intercepts, strict=True)]

    def _present_state(self) -> TrainingState:
        """Return the state of training. An optimiser starts anew on other shapes or patterns."""
        state = replace(self._state, tensors=self._tensors())
        fit = all(shapes(slot) == shapes(state.tensors) for slot in state.slots)
        if fit and all(connections.have_one_pattern(slot, state.tensors) for slot in state.slots):
            return state
        return replace(state, slots=[], progress=replace(state.progress, steps=0, passes=0))

    def _set_tensors(self, tensors: Tensors) -> None:
        self.coefs_ = [layer["weights"] for layer in tensors]
        self.intercepts_ = [layer["biases"] for layer in tensors]

    def _adopt(self, state: TrainingState) -> None:
        """Set the fitted attributes."""
        self._state, progress, curves = replace(state, tensors=[]), state.progress, state.curves
        self._set_tensors(state.tensors)
        self.n_layers_ = len(self.coefs_) + 1
        self.n_iter_ = progress.epochs
        self.t_ = progress.samples_seen
        self.loss_curve_ = curves.get("loss", [])
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else math.nan
        self.validation_loss_curve_ = curves.get("validation_loss")
        self.validation_scores_ = curves.get("validation_score")
        self.best_loss_ = progress.best if state.watch == "loss" else None
        self.best_validation_score_ = -progress.best if state.watch == "validation_score" else None
        self.stop_reason_ = state.stop and state.stop.name.lower()

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor()

    def _pack_weights(self, network: Network | None = None) -> None:
        """Move the weights into one block, unless that would change their type."""
        tensors = self._tensors()
        network = network or self._packed_network(tensors)
        if all(array.dtype == network.dtype for layer in tensors for array in layer.values()):
            self._predictor, views = self._predictor.packed(network, tensors)
            self._set_tensors(views)

    def _inputs(self, X: Any) -> tuple[Any, type]:
        """Return `X` as the network takes it, and the float type that scikit-learn answers in."""
        with naming_the_column(X := self._features(X), self), validation.input_errors():
            return self._scaled(validation.checked(self, X, reset=False))

    def _features(self, X: Any) -> Any:
        return as_features(X, self._preprocessing.schema, vars(self).get("feature_names_in_"))

    def _as_known(self, y: Any) -> Any:
        """Spell the targets of raw rows as the training file did."""
        return y

    def _scaled(self, X: Any) -> tuple[Any, type]:
        with validation.input_errors():
            scaled = validation.finite(X, self._preprocessing.x_scaler, self._dtype)
        return scaled, np.float32 if X.dtype == np.float32 else np.float64

    def _outputs(self, X: Any, choices: bool = False) -> tuple[np.ndarray, type]:
        """Run the network. With `choices`, a classifier gets class numbers instead of outputs."""
        is_plain = type(X) in validation.PLAIN and "feature_names_in_" not in self.__dict__
        if not is_plain or (outputs := self._few_outputs(X, choices)) is None:
            self._require_fitted()
            with naming_the_column(X := self._features(X), self), validation.input_errors():
                X = validation.checked(self, X, stays=True, reset=False)
                is_dense = isinstance(X, np.ndarray) and X.size < 2**20
                floats = X.astype(np.float64) if is_dense and X.dtype.kind in "biu" else X
                if not is_dense or (outputs := self._few_outputs(floats, choices)) is None:
                    outputs = self._many_outputs(self._scaled(X)[0], choices)
        return outputs, np.float32 if X.dtype == np.float32 else np.float64

    def _few_outputs(self, X: Any, choices: bool) -> np.ndarray | None:
        """Take the direct path. It gives None for all that it cannot answer, bad input included."""
        try:
            settings = self.activation, self.out_activation_, self.dtype, self.device
            now = (*settings, self._preprocessing, *self.coefs_, *self.intercepts_)
        except (AttributeError, TypeError):
            return None
        then, predictor = self._predictor.for_owner
        if len(now) != len(then) or not all(map(operator.is_, now, then)):
            scaler, tensors = self._preprocessing.x_scaler, self._tensors()
            scaling = np.append(scaler.shift, scaler.scale).astype(np.float64) if scaler else None
            given = near_cpu(self.device), self._packed_network(tensors), tensors, scaling
            self._predictor.for_owner = now, (predictor := self._predictor.for_rows(*given))
        return predictor(X, choices) if predictor else None

    def _layer_outputs(self, X: Any, depth: int, activation: str) -> np.ndarray:
        """Run the first `depth` layers, and end in this `activation`."""
        (X, dtype), tensors = self._inputs(X), self._tensors()[:depth]
        *others, last = (network := self._network_for(tensors, X)).layers
        layers = *others, replace(last, activation="identity", dropout=False)
        network = replace(network, layers=layers, head=Head(activation, "squared_error"))
        return self._run(network, tensors, X).astype(dtype, copy=False)

    def _many_outputs(self, X: Any, choices: bool) -> np.ndarray:
        return self._run(self._network_for(tensors := self._tensors(), X), tensors, X, choices)

    def _run(self, network: Network, tensors: Tensors, X: Any, choices: bool = False) -> np.ndarray:
        predictor = self._predictor
        step = max(ROW_UNIT, _MOST_OUTPUTS // network.sizes[-1]) if choices else X.shape[0]

        def work(device: Device, first: int, end: int) -> np.ndarray:
            parts = []
            for start in range(first, end, step):
                rows = rows_of(X, start, min(start + step, end))
                outputs = predictor(device, network, tensors, rows)
                validation.finite_outputs(outputs, [*self.coefs_, *self.intercepts_], start)
                parts.append(choose(outputs).ravel() if choices else outputs)
            return joined(parts)

        flops = X.shape[0] * sum(layer.flops for layer in network.layers)
        devices = tuple(self._devices(flops))
        pool = pool_for(devices, ROW_UNIT, network, isinstance(X, Dense))
        return joined(pool.run(X.shape[0], work))

    def _decode(self, outputs: np.ndarray, dtype: type) -> Any:
        return self._preprocessing.targets.decode(outputs, dtype)

    def _without_weights(self) -> Self:
        """Return a copy that can only bring inputs to the network and its outputs back."""
        dropped = dict.fromkeys(("callback", "comm", "connections", "device", "initial_weights"))
        dropped |= dict.fromkeys(AIMS)
        bare: Self = self._own_class(**self._own_params() | dropped)
        names = (*saving.ATTRIBUTES, "_preprocessing")
        bare.__dict__.update({name: getattr(self, name) for name in names if hasattr(self, name)})
        return deepcopy(bare)

    # A model may be given scikit-learn's fitted attributes by hand. It then lacks the next five.

    @fallback
    def n_features_in_(self) -> int:
        return int(np.shape(self.coefs_[0])[0])

    @fallback
    def n_outputs_(self) -> int:
        return int(np.size(self.intercepts_[-1]))

    @fallback
    def _fitted_with(self) -> dict[str, Any]:
        loss = {"exp": "poisson", "softmax": "log_loss"}.get(self.out_activation_, self.loss)
        return {"loss": loss, "scaling": None, "density": None}

    @fallback
    def _preprocessing(self) -> Preprocessing:
        return Preprocessing()

    @fallback
    def _state(self) -> TrainingState:
        progress = Progress(getattr(self, "n_iter_", 0), getattr(self, "t_", 0))
        curves = {"loss": list(getattr(self, "loss_curve_", ()))}
        return TrainingState([], progress=progress, curves=curves)

    def _set_by_hand(self, name: str) -> Any:
        if not hasattr(self, name):
            raise NotFittedError(f"This {type(self).__name__} has no {name}. Set it, or call fit.")
        return getattr(self, name)

    def _require_fitted(self) -> None:
        check_is_fitted(self)
        for name in ("intercepts_", "out_activation_"):
            self._set_by_hand(name)

    def _pack(self) -> dict[str, Any]:
        return saving.pack_private(vars(self).get("_preprocessing"), vars(self).get("_state"))

    def _unpack(self, form: dict[str, Any]) -> None:
        self.__dict__.update(saving.unpack_private(form))
        if "_state" in vars(self):
            self.__dict__.setdefault("stop_reason_", None)
            with suppress(AttributeError, ValueError):  # faulty edits are reported on use
                self._pack_weights()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
