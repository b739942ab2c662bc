"""What the restricted Boltzmann machines and their stack share: parameters, inputs and outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError, warn
from clnn.models import parameters, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.export.skl2onnx_hooks import ConvertedBySkl2onnx
from clnn.models.parameters import COUNT, FRACTION, FROM_ZERO, POSITIVE
from clnn.models.pickling import fallback
from clnn.models.preprocessing import Preprocessing, resident, scaling
from clnn.models.saving import preprocessing as saving
from clnn.models.validation import input_errors
from clnn.network.compression import is_mostly_zero
from clnn.parallel.pool import ROW_UNIT, pool_for
from clnn.parallel.rows import joined
from clnn.rbm import steps, transform_entries, transform_rows_cpu
from clnn.rbm.machine import Machine, Weights, infer
from clnn.rbm.steps import Steps
from clnn.runtime.device import Device
from clnn.runtime.direct import near_cpu
from clnn.runtime.keeping import DeviceState
from clnn.runtime.samples import rows_of
from clnn.runtime.strided import Strided
from clnn.sklearn_private import Interval

_ROUNDING = 1e-6  # a scaler's results may be this far outside its range
_CACHED = 2**16  # elements that stay in cache from finding their least to finding their greatest


class BaseBoltzmann(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DeviceEstimator, ConvertedBySkl2onnx, ABC
):
    """One or more machines, each on the hidden units of the one before."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [POSITIVE],
        "batch_size": [COUNT],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "gibbs_steps": [COUNT],
        "shuffle": ["boolean"],
        "persistent": ["boolean"],
        "momentum": [FRACTION],
        "weight_decay": [FROM_ZERO],
        "target_error": [FROM_ZERO, None],
        **{n: parameters.CONSTRAINTS[n] for n in ("verbose", "random_state", "device", "dtype")},
    }

    _private = ("_preprocessing", "_kept")

    @fallback
    def _preprocessing(self) -> Preprocessing:
        return Preprocessing()

    @cached_property
    def _kept(self) -> DeviceState:
        return DeviceState()

    @property
    @abstractmethod
    def _gaussian(self) -> bool:
        """Whether the inputs are real values rather than probabilities."""

    @abstractmethod
    def _machines(self, by_entries: bool = False) -> list[Machine]:
        """Return the weights as they stand, which the user may have edited.

        A first layer that is read `by_entries` is not searched for NaN: that shows in its outputs.
        """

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
        check_is_fitted(self)
        X, dtype = self._inputs(X)
        machines = self._machines(by_entries := is_mostly_zero(X))
        if by_entries and X.shape[1] == machines[0].weights.visible.size:
            X, machines = self._hidden_by_entries(machines[0].weights, X), machines[1:]
        hidden = self._few_hidden(machines, X) if machines else X
        if hidden is None:
            route = [(number, steps.TRANSFORM) for number in range(len(machines))]
            hidden = self._infer(machines, route, X)
        return np.asarray(hidden, dtype)

    def _hidden_by_entries(self, weights: Weights, X: Any) -> np.ndarray:
        def work(device: Device, first: int, end: int) -> np.ndarray:
            return transform_entries.transform(device, self._kept, weights, rows_of(X, first, end))

        devices = tuple(self._devices(16 * X.nnz * weights.hidden.size))
        pool = pool_for(devices, ROW_UNIT, X.dtype, "entries", weights.components.shape)
        return validation.finite_outputs(joined(pool.run(X.shape[0], work)), weights)

    def _few_hidden(self, machines: Sequence[Machine], X: Any) -> np.ndarray | None:
        """Take the direct path. It gives None for all that it cannot answer."""
        if not (cpu := near_cpu(self.device)):
            return None
        for machine in machines:
            X = transform_rows_cpu.transform(cpu, machine.weights, X)
        return None if X is None else validation.finite_outputs(X)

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
        check_is_fitted(self)
        machines = self._machines()
        route = [(number, steps.TRANSFORM) for number in range(len(machines))]
        route += [(number, steps.DECODE) for number, _ in reversed(route)]
        X, dtype = self._inputs(X)
        return self._unscaled(self._infer(machines, route, X), dtype)

    def _infer(
        self,
        machines: Sequence[Machine],
        route: Sequence[tuple[int, Steps]],
        X: Any,
        **options: Any,
    ) -> np.ndarray:
        if X.shape[1] != (inputs := machines[0].weights.visible.size):
            raise InputError(f"X has {X.shape[1]} features, but the machine has {inputs}.")
        kept, weights = self._kept, [array for machine in machines for array in machine.weights]
        flops = 2 * X.shape[0] * sum(machines[n].weights.components.size * len(s) for n, s in route)
        if options:  # a row's draws depend on its place
            device = self._device("Sampling from a machine", flops)
            outputs = infer(device, kept, machines, route, X, **options)
            return validation.finite_outputs(outputs, weights)

        def work(device: Device, first: int, end: int) -> np.ndarray:
            return infer(device, kept, machines, route, rows_of(X, first, end))

        shapes = (machine.weights.components.shape for machine in machines)
        pool = pool_for(tuple(self._devices(flops)), ROW_UNIT, X.dtype, *route, *shapes)
        return validation.finite_outputs(joined(pool.run(X.shape[0], work)), weights)

    def _unscaled(self, visible: np.ndarray, dtype: type) -> np.ndarray:
        scaler = self._preprocessing.x_scaler
        return (scaler.restore(visible) if scaler else visible).astype(dtype, copy=False)

    def _inputs(self, X: Any, first: bool = False, scale: str | None = None) -> tuple[Any, type]:
        """Return `X` as the kernels take it, and the float type that scikit-learn answers in."""
        if self._gaussian and scipy.sparse.issparse(X):
            raise TypeError("Gaussian units take dense data, not sparse. Use X.toarray().")
        with input_errors():
            X = validation.checked(self, X, stays=True, reset=first)
            dtype = np.float32 if X.dtype == np.float32 else np.float64
            if first:
                self._preprocessing = Preprocessing(scaling.fit_scaler(scale, X) if scale else None)
                self._kept = DeviceState()
            scaler = self._preprocessing.x_scaler
            if isinstance(X, Strided):
                limits = (-np.inf, np.inf) if self._gaussian else (-_ROUNDING, 1 + _ROUNDING)
                if (there := resident.prepared(X, scaler, self._dtype, limits)) is not None:
                    return there, dtype
                X = X.read()
            X = scaling.prepare(X, scaler, self._dtype)
            least, greatest = _extremes(X)
            if not np.isfinite([least, greatest]).all():
                validation.finite(X, None, self._dtype)
        if not self._gaussian and (least < -_ROUNDING or greatest > 1 + _ROUNDING):
            warn(
                f"Bernoulli units take values in 0..1, and X ranges over {least!s}..{greatest!s}. "
                "Scale it, or use Gaussian units."
            )
        return X, dtype

    def _pack(self) -> dict[str, Any]:
        return {"arrays": saving.describe(self._preprocessing)[1]}

    def _unpack(self, form: dict[str, Any]) -> None:
        self._preprocessing = saving.build({}, form["arrays"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._gaussian
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _extremes(X: Any) -> tuple[Any, Any]:
    """Find the least and the greatest element in one pass. Both are NaN if any element is."""
    values = X.data if scipy.sparse.issparse(X) else X.ravel()
    ends = [X.dtype.type(0)] * (values.size < X.shape[0] * X.shape[1])
    for first in range(0, values.size, _CACHED):
        part = values[first : first + _CACHED]
        ends += [part.min(), part.max()]
    found = np.array(ends)
    return found.min(), found.max()
