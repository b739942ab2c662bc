"""The losses, and the outputs that they take. Their code is in cl_kernels/network/losses.mako."""

from dataclasses import dataclass

import numpy as np

from clnn.formula.text import Formula, is_formula
from clnn.network.activations import ACTIVATIONS, known_name
from clnn.runtime.samples import Samples

ROBUST = ("absolute_error", "huber", "quantile")  # the losses that an outlier cannot rule
# Loss: the output functions that it can follow.
LOSSES = {
    "squared_error": (*ACTIVATIONS, "softmax"),
    "log_loss": ("logistic", "softmax"),
    "poisson": ("exp",),
    **dict.fromkeys(ROBUST, ("identity", "logistic")),
}
_OUTPUTS = dict.fromkeys(output for outputs in LOSSES.values() for output in outputs)
_LARGE_COUNT = 20  # a mean from which scikit-learn's start, at counts near 1, is far off


@dataclass(frozen=True)
class Head:
    """What follows a network's last weighted sums: the `output` function and the `loss`.

    With `labels`, the targets are one column of class numbers instead of a row of outputs.
    With `logits`, predictions are logarithms, which keep a probability near 0 or 1: of the odds,
    or with `labels` of the probability itself. `parameter` is the quantile or Huber's delta.
    A loss that is a formula sees the targets and the outputs multiplied by it.
    """

    output: str
    loss: str
    labels: bool = False
    logits: bool = False
    parameter: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "output", known_name("The output", self.output, _OUTPUTS, 1))
        object.__setattr__(self, "loss", known_name("loss", self.loss, LOSSES, 2))


def needs_own_units(loss: str) -> bool:
    """Tell whether it is a formula whose best answer would change if the targets were standardised.

    That is so unless moving and stretching the targets and the outputs only stretches the loss.
    """
    if not is_formula(loss):
        return False
    sizes = 2.0 ** np.arange(-20, 31, 2)
    pairs = np.hstack([np.outer(signs, sizes) for signs in ((1, 3), (3, 1), (-1, 2), (1, -5))])
    with np.errstate(all="ignore"):
        before, after = (
            Formula(loss)(*own) * np.ones(pairs.shape[1]) for own in (pairs, 4 * pairs + 5)
        )
        stretch = np.abs(after).max() / np.abs(before).max()
        return not (np.isfinite(stretch) and np.allclose(after, stretch * before, 1e-6, 0))


def large_counts(head: Head, samples: Samples) -> np.ndarray | None:
    """Return each output's mean count, if the loss is Poisson's and any is large."""
    if head.loss != "poisson":
        return None
    means = np.average(np.asarray(samples.y, np.float64), 0, samples.weights)
    return np.maximum(means, 1) if means.max() > _LARGE_COUNT else None


def quantile_of(head: Head, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return each column's quantile that a robust loss aims at. It is one of the values."""
    level = head.parameter if head.loss == "quantile" else 0.5
    if weights is None:
        return np.quantile(values, level, axis=0, method="inverted_cdf")
    order, columns = np.argsort(values, axis=0), np.arange(values.shape[1])
    totals = np.cumsum(weights[order], axis=0, dtype=np.float64)  # NumPy 1 has no weighted quantile
    return values[order[np.argmax(totals >= level * totals[-1], axis=0), columns], columns]


def starting_biases(head: Head, samples: Samples) -> np.ndarray | None:
    """Return output biases near the best constant answer, or None to draw them as usual.

    Training would take long to get there: a robust loss has a bounded slope, and an exponential
    output overshoots. A formula may not be defined near 0.
    """
    if needs_own_units(head.loss) and head.output == "identity":
        return np.asarray(np.average(np.asarray(samples.y, np.float64), 0, samples.weights))
    if head.loss in ROBUST and head.output == "identity":
        return quantile_of(head, np.asarray(samples.y), samples.weights)
    return None if (counts := large_counts(head, samples)) is None else np.log(counts)
