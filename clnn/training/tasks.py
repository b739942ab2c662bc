"""What is to be learned, classes or values: how the targets are coded, and the network's head."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.utils.multiclass import unique_labels

from clnn.coding.checks import finite, relative_weights
from clnn.coding.scaling import Scaler, fit_scaler, prepare
from clnn.coding.targets import Labels, Quantities, as_matrix
from clnn.columns.percentiles import LARGEST
from clnn.errors import InputError, warn
from clnn.formula.text import Formula
from clnn.network.fitted import FittedNetwork
from clnn.network.losses import ROBUST, Head, needs_own_units
from clnn.runtime.samples import Samples

_QUARTILES_APART = 1.349  # standard deviations, in a normal distribution


@dataclass(frozen=True)
class Classification:
    """A fit that is `incremental` sees a part of the data, and may be told all `classes`."""

    loss: str
    class_weight: Any
    incremental: bool = False
    classes: Any = None

    def for_table(self, y: Any) -> Labels:
        labels = Labels.of(y)
        return replace(labels, is_certain=len(labels.classes) == 1)

    def for_perceptron(self, y: Any, scaling: str | None, earlier: FittedNetwork | None) -> Labels:
        """Find the labels. A fit that goes on has the `earlier` ones, which `y` must suit."""
        if self.incremental and self.class_weight == "balanced":
            raise InputError(
                "class_weight='balanced' needs all the data at once. For partial_fit, pass a dict "
                "from sklearn.utils.class_weight.compute_class_weight."
            )
        found, listed = Labels.of(y), None if self.classes is None else unique_labels(self.classes)
        if listed is not None and found.multilabel and len(listed) != found.outputs:
            listed = found.classes
        if earlier is None:
            if self.incremental and listed is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
            return found if listed is None else replace(found, classes=listed)
        labels = cast(Labels, earlier.targets)
        if listed is not None and not np.array_equal(listed, labels.classes):
            raise InputError(
                f"`classes={self.classes!r}` is not the same as on last call to partial_fit, "
                f"was: {labels.classes!r}"
            )
        if not (self.incremental or labels.multilabel or set(found.classes) == set(labels.classes)):
            raise InputError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {labels.classes}, `y` has {found.classes}"
            )
        return labels

    def head(self, labels: Any) -> Head:
        output = "softmax" if labels.exclusive and self.loss == "log_loss" else "logistic"
        return Head(output, self.loss, labels.exclusive, True)

    def outputs(self, labels: Any, y: Any) -> int:
        return int(labels.outputs)

    def encoded(self, labels: Any, given: Samples, outputs: int, dtype: np.dtype) -> Samples:
        y = labels.encode(given.y)
        weights = labels.weighted(self.class_weight, given.y, y, given.weights)
        return _for_kernels(given, y, weights, dtype)


@dataclass(frozen=True)
class Regression:
    loss: str
    quantile: float
    huber_delta: float
    output_activation: str = "auto"

    def __post_init__(self) -> None:
        if self.quantile != 0.5 and self.loss != "quantile":  # The model would learn the mean.
            warn(f"quantile={self.quantile} has no effect without loss='quantile'.")
        if isinstance(self.loss, Formula) and not self.loss.graph.reads(1):
            raise InputError("The loss does not use its second argument, which is the output.")
        if self.loss == "poisson" and self.output_activation != "auto":
            raise InputError(
                "loss='poisson' has exponential outputs; use output_activation='auto'."
            )

    def for_table(self, y: Any) -> Quantities:
        """Scale the targets to a spread of 1, or counts to a mean of 1."""
        if (largest := float(np.abs(values := as_matrix(y)).max())) > LARGEST:
            raise InputError(f"y holds {largest:.3g}, whose square overflows. Scale it down.")
        ordered = np.sort(values, axis=0)  # so that their order has no say
        if self.loss != "poisson":
            return Quantities(self._standard_scaler(ordered))
        means = ordered.mean(axis=0, dtype=np.float64)
        return Quantities(Scaler(np.zeros_like(means), np.where(means > 0, means, 1)))

    def for_perceptron(self, y: Any, scaling: str | None, earlier: FittedNetwork | None) -> Any:
        """Scale the targets with the inputs. A fit that goes on keeps the `earlier` scaling."""
        output = self.head(None).output
        if earlier and scaling and output != earlier.network.head.output:
            raise InputError(
                f"The targets are scaled for {earlier.network.head.output} outputs, so the model "
                f"cannot go on with {output} ones. Set warm_start=False and call fit."
            )
        if earlier or output == "exp" or not scaling:
            return earlier.targets if earlier else Quantities()
        may_be_bounded = self.loss not in ROBUST and not needs_own_units(self.loss)
        if output == "logistic" or (scaling == "minmax" and may_be_bounded):
            return Quantities(fit_scaler("minmax", as_matrix(y)))
        return Quantities(self._standard_scaler(as_matrix(y)))

    def head(self, quantities: Any) -> Head:
        output = "logistic" if self.output_activation == "logistic" else "identity"
        parameter = float({"quantile": self.quantile, "huber": self.huber_delta}.get(self.loss, 0))
        if callable(self.loss):
            parameter = self._unit(quantities and quantities.scaler)
        return Head("exp" if self.loss == "poisson" else output, self.loss, parameter=parameter)

    def _unit(self, scaler: Scaler | None) -> float:
        """Give the factor that takes scaled targets to the units that a formula is to see."""
        if not (scaler and needs_own_units(self.loss)):
            return 1.0
        if scaler.shift.any() or np.ptp(scaler.scale):
            raise InputError(
                "This loss needs the targets in their own units, but they are scaled for logistic "
                "outputs or for an earlier fit's loss. Fit anew, with scaling=None."
            )
        return float(scaler.scale[0])

    def outputs(self, quantities: Any, y: Any) -> int:
        return as_matrix(y).shape[1]

    def encoded(self, quantities: Any, given: Samples, outputs: int, dtype: np.dtype) -> Samples:
        if (width := (y := as_matrix(given.y)).shape[1]) != outputs:
            raise InputError(f"y has {width} columns, but the model has {outputs} outputs.")
        if self.loss == "poisson" and (y < 0).any():
            raise InputError(f"loss='poisson' needs y >= 0; the least is {y.min()}.")
        return _for_kernels(given, prepare(y, quantities.scaler, dtype), given.weights, dtype)

    def _standard_scaler(self, targets: np.ndarray) -> Scaler:
        """Bring the targets to a spread near 1, around the best constant answer.

        For a robust loss it goes by quantiles, since one outlier can set a standard deviation.
        A formula that needs its own units gets them back by one factor, so all are only divided.
        """
        if needs_own_units(self.loss):
            spread = fit_scaler("standard", targets).scale
            return Scaler(
                np.zeros_like(spread), np.full_like(spread, np.exp(np.log(spread).mean()))
            )
        if self.loss not in ROBUST:
            return fit_scaler("standard", targets)
        level, values = self.quantile if self.loss == "quantile" else 0.5, targets.astype(float)
        low, median, high, best = np.quantile(values, [0.25, 0.5, 0.75, level], axis=0)
        spread = np.maximum((high - low) / _QUARTILES_APART, np.abs(best - median))
        spread = np.where(spread > 0, spread, np.abs(values - median).mean(axis=0))
        return Scaler(best, np.where(spread > 0, spread, 1))


Task = Classification | Regression


def _for_kernels(given: Samples, y: np.ndarray, weights: Any, dtype: np.dtype) -> Samples:
    weights, unit = relative_weights(weights, dtype)
    y = finite(y, None, dtype, "y") if y.dtype.kind == "f" else y.astype(dtype, order="C")
    return Samples(given.x, y, weights, given.rows, given.offset, unit)
