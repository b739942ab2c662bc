"""What the restricted Boltzmann machines and their stack share: parameters, inputs and outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Annotated, Any

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from clnn.coding.checks import float_dtype, input_errors
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.scaling import Scaler, fit_scaler
from clnn.coding.targets import Quantities
from clnn.models.estimator import DeviceEstimator
from clnn.models.skl2onnx_hooks import ConvertedBySkl2onnx
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.dense import perceptron
from clnn.network.losses import Head
from clnn.rbm.inference import Inference, require_finite, visible_units
from clnn.rbm.machine import Machine
from clnn.runtime.keeping import DeviceState
from clnn.sklearn_private import Interval
from clnn.training.settings import (
    FROM_ZERO,
    POSITIVE,
    Count,
    Devices,
    Dtype,
    Flag,
    Fraction,
    FromZero,
    Seed,
)

EPOCHS = Interval(Integral, 0, None, closed="left")


@dataclass(eq=False, repr=False, kw_only=True)
class BaseBoltzmann(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DeviceEstimator, ConvertedBySkl2onnx, ABC
):
    """One or more machines, each on the hidden units of the one before."""

    learning_rate: Annotated[Any, POSITIVE] = 0.1
    batch_size: Count = 10
    n_iter: Annotated[Any, EPOCHS] = 10
    verbose: Annotated[int, "verbose"] = 0
    random_state: Seed = None
    shuffle: Flag = False
    persistent: Flag = True
    gibbs_steps: Count = 1
    momentum: Fraction = 0.0
    weight_decay: FromZero = 0.0
    target_error: Annotated[float | None, FROM_ZERO, None] = None
    device: Devices = None
    dtype: Dtype = "float32"

    @cached_property
    def _kept(self) -> DeviceState:
        return DeviceState()

    @property
    @abstractmethod
    def _gaussian(self) -> bool:
        """Whether the inputs are real values rather than probabilities."""

    @abstractmethod
    def __clnn_machines__(self) -> list[Machine]:
        """Return the weights as they stand, which the user may have edited."""

    def transform(self, X: Any) -> np.ndarray:
        """Give the probability that each hidden unit is on. In a stack, they are the top layer's.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible units.

        Returns
        -------
        ndarray of shape (n_samples, n_hidden_units)
        """
        inference, x, dtype = self._inference(X)
        return np.asarray(inference.transform(x), dtype)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Restore corrupted patterns, by running up to the top and down again without sampling.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible units.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Bernoulli units come back as probabilities, and Gaussian ones in the units of `X`.
        """
        inference, x, dtype = self._inference(X)
        visible, scaler = inference.reconstruct(x), inference.machines[0].scaler
        return (scaler.restore(visible) if scaler else visible).astype(dtype, copy=False)

    def _encoder(self, machine: Machine) -> MatrixEncoder:
        width, names = machine.weights.visible.size, vars(self).get("feature_names_in_")
        return MatrixEncoder(type(self).__name__, width, names, machine.scaler)

    def _inference(self, X: Any) -> tuple[Inference, Any, type]:
        """Return what runs the machines, and `X` as `_visible` does."""
        first = (machines := self.__clnn_machines__())[0]
        with input_errors():
            x = self._encoder(first).checked(X, stays=True)
        return Inference(machines, self.device, self._kept), *self._visible(x, first.scaler)

    def _first_inputs(self, X: Any, scaling: str | None) -> tuple[Any, type, Scaler | None]:
        """Learn the names and the scaler of `X`. Return it as `_visible` does, and the scaler."""
        with input_errors():
            encoder, x = MatrixEncoder.of(type(self).__name__, X, stays=True)
            scaler = fit_scaler(scaling, x) if scaling else None
        self._set_features(encoder.width, encoder.names)
        self._kept = DeviceState()
        return *self._visible(x, scaler), scaler

    def _visible(self, x: Any, scaler: Scaler | None) -> tuple[Any, type]:
        """Return `x` as the kernels take it, and the float type that scikit-learn answers in."""
        if self._gaussian and scipy.sparse.issparse(x):
            raise TypeError("Gaussian units take dense data, not sparse. Use X.toarray().")
        visible = visible_units(x, self._gaussian, scaler, float_dtype(self.dtype))
        return visible, np.float32 if x.dtype == np.float32 else np.float64

    @property
    def _n_features_out(self) -> int:
        return self.__clnn_machines__()[-1].weights.hidden.size

    def __clnn_fitted__(self) -> FittedNetwork:
        """Describe `transform` as a network."""
        require_finite(machines := self.__clnn_machines__())
        weights = [machine.weights for machine in machines]
        layers = perceptron(
            [weights[0].visible.size, *(own.hidden.size for own in weights)], "logistic"
        )
        network = Network(layers, Head("logistic", "squared_error"), float_dtype(self.dtype))
        tensors = [{"weights": own.components.T, "biases": own.hidden} for own in weights]
        encoder = self._encoder(machines[0])
        return FittedNetwork(network, [tensors], encoder, Quantities(name="features"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._gaussian
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
