"""The multilayer perceptron for real values."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from clnn.errors import InputError
from clnn.models.mlp import BaseMLP, has_partial_fit
from clnn.models.scaling import Scaler, fit_scaler, prepare
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import StrOptions


class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's MLPRegressor on an OpenCL device, for one output or several.

    Every parameter and fitted attribute of `sklearn.neural_network.MLPRegressor` means the same
    here, and `loss` comes first as it does there. It has the additions of `clnn.MLPClassifier`
    apart from `class_weight`, and these.

    Parameters
    ----------
    output_activation : ``"auto"``, or ``"logistic"`` for squared error through logistic outputs.
    scaling : also scales the targets, to 0..1 for logistic outputs, and predictions back to their
        units. Losses are in the scaled units. Poisson targets are left as they are.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        "loss": [StrOptions({"squared_error", "poisson"})],
        "output_activation": [StrOptions({"auto", "identity", "logistic"})],
    }

    _y_scaler: Scaler | None = None

    def __init__(
        self,
        loss: str = "squared_error",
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
        output_activation: str = "auto",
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
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train for one more epoch."""
        return self._fit(X, y, sample_weight, (X_val, y_val), incremental=True)

    def predict(self, X: Any) -> np.ndarray:
        """The outputs for each row: a vector if there is one output, else a matrix."""
        return self._decode(*self._outputs(X))

    def _decode(self, outputs: np.ndarray, dtype: type) -> np.ndarray:
        if self._y_scaler is not None:
            outputs, dtype = self._y_scaler.restore(outputs), np.float64  # the shift may be large
        return (outputs.ravel() if self.n_outputs_ == 1 else outputs).astype(dtype, copy=False)

    def _learn_targets(self, y: Any, first: bool, classes: Any, incremental: bool) -> None:
        poisson = self.loss == "poisson"
        if poisson and self.output_activation != "auto":
            raise InputError(
                "loss='poisson' has exponential outputs; use output_activation='auto'."
            )
        logistic = self.output_activation == "logistic"
        output = "exp" if poisson else "logistic" if logistic else "identity"
        if not first and self.scaling and output != self.out_activation_:
            raise InputError(
                f"The targets are scaled for {self.out_activation_} outputs, so the model cannot "
                f"go on with {output} ones. Set warm_start=False and call fit."
            )
        self.out_activation_ = output
        if first:
            targets = _matrix(y)
            self.n_outputs_ = targets.shape[1]
            method = "minmax" if logistic else self.scaling
            self._y_scaler = fit_scaler(method, targets) if self.scaling and not poisson else None

    def _encode(self, y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        targets = _matrix(y)
        if targets.shape[1] != self.n_outputs_:
            raise InputError(
                f"y has {targets.shape[1]} columns, but the model has {self.n_outputs_} outputs."
            )
        if self.loss == "poisson" and (targets < 0).any():
            raise InputError(f"loss='poisson' needs y >= 0; the least is {targets.min()}.")
        return prepare(targets, self._y_scaler, self._dtype), weights

    def _rate(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        return float(r2_score(targets, outputs.astype(np.float64), sample_weight=weights))


def _matrix(y: Any) -> np.ndarray:
    y = y.toarray() if scipy.sparse.issparse(y) else y
    if y.dtype.kind not in "biuf":
        raise InputError(f"y must hold numbers, not {y.dtype}. Use MLPClassifier for labels.")
    return y.reshape(len(y), -1)
