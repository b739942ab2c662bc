"""What the restricted Boltzmann machines and their stack share: parameters, inputs and outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError, warn
from clnn.models import parameters, scaling, validation
from clnn.models.estimator import DeviceEstimator
from clnn.models.parameters import COUNT, FRACTION, FROM_ZERO, POSITIVE
from clnn.models.scaling import Scaler
from clnn.models.spreading import ROW_UNIT, joined
from clnn.models.validation import input_errors
from clnn.ops import rbm_steps
from clnn.ops.rbm import Machine, infer
from clnn.ops.rbm_steps import Steps
from clnn.runtime.device import Device
from clnn.runtime.sharing import crew_for
from clnn.sklearn_private import Interval
from clnn.sparse.inference import rows_of

_ROUNDING = 1e-6  # a scaler's results may be this far outside its range
_CACHED = 2**16  # elements that stay in cache from finding their least to finding their greatest


class BaseBoltzmann(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DeviceEstimator, ABC):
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

    _x_scaler: Scaler | None = None

    @property
    @abstractmethod
    def _gaussian(self) -> bool:
        """Whether the inputs are real values rather than chances."""

    @abstractmethod
    def _machines(self) -> list[Machine]:
        """The weights as they stand, which the caller may have edited."""

    def transform(self, X: Any) -> np.ndarray:
        """The chance that each hidden unit, of the top layer in a stack, is on for each row."""
        check_is_fitted(self)
        machines = self._machines()
        route = [(number, rbm_steps.TRANSFORM) for number in range(len(machines))]
        X, dtype = self._inputs(X)
        return self._infer(machines, route, X).astype(dtype, copy=False)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Run up to the top and down again, on means: it restores a corrupted pattern.

        Bernoulli units come back as chances, and Gaussian ones in the units of `X`.
        """
        check_is_fitted(self)
        machines = self._machines()
        route = [(number, rbm_steps.TRANSFORM) for number in range(len(machines))]
        route += [(number, rbm_steps.DECODE) for number, _ in reversed(route)]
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
        if options:  # a row's draws depend on its place
            outputs = infer(self._device("Sampling from a machine"), machines, route, X, **options)
            return validation.finite_outputs(outputs)

        def work(device: Device, first: int, end: int) -> np.ndarray:
            return infer(device, machines, route, rows_of(X, first, end))

        shapes = (machine.weights.components.shape for machine in machines)
        crew = crew_for(tuple(self._devices()), ROW_UNIT, X.dtype, *route, *shapes)
        return validation.finite_outputs(joined(crew.run(X.shape[0], work)))

    def _unscaled(self, visible: np.ndarray, dtype: type) -> np.ndarray:
        restored = self._x_scaler.restore(visible) if self._x_scaler else visible
        return restored.astype(dtype, copy=False)

    def _inputs(self, X: Any, first: bool = False, scale: str | None = None) -> tuple[Any, type]:
        """`X` as the kernels take it, and the float type that scikit-learn would answer it in."""
        if self._gaussian and scipy.sparse.issparse(X):
            raise TypeError("Gaussian units take dense data, not sparse. Use X.toarray().")
        with input_errors():
            X = validation.checked(self, X, reset=first)
            dtype = np.float32 if X.dtype == np.float32 else np.float64
            if first:
                self._x_scaler = scaling.fit_scaler(scale, X) if scale else None
            X = scaling.prepare(X, self._x_scaler, self._dtype)
            least, greatest = _extremes(X)
            if not np.isfinite([least, greatest]).all():
                validation.finite(X, None, self._dtype)
        if not self._gaussian and (least < -_ROUNDING or greatest > 1 + _ROUNDING):
            warn(
                f"Bernoulli units take values in 0..1, and X ranges over {least!s}..{greatest!s}. "
                "Scale it, or use Gaussian units."
            )
        return X, dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._gaussian
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _extremes(X: Any) -> tuple[Any, Any]:
    """The least and the greatest element, in one pass over memory. Both are NaN if any is."""
    values = X.data if scipy.sparse.issparse(X) else X.ravel()
    ends = [X.dtype.type(0)] * (values.size < X.shape[0] * X.shape[1])
    for part in gen_batches(values.size, _CACHED) if values.size else ():
        ends += [values[part].min(), values[part].max()]
    return np.min(ends), np.max(ends)


def reporter(name: str, gaussian: bool) -> Callable[[int, float, float], None]:
    """Print a line for each epoch, as scikit-learn does."""
    measure = "negative free energy" if gaussian else "pseudo-likelihood"

    def report(epoch: int, score: float, seconds: float) -> None:
        print(f"[{name}] Iteration {epoch}, {measure} = {score:.2f}, time = {seconds:.2f}s")

    return report
