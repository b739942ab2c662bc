"""The losses, and the outputs that they take. Their code is in cl_kernels/network/losses.mako."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError
from clnn.network.activations import ACTIVATIONS

# Loss: the output functions that it can follow.
LOSSES = {
    "squared_error": (*ACTIVATIONS, "softmax"),
    "log_loss": ("logistic", "softmax"),
    "poisson": ("exp",),
}
_OUTPUTS = dict.fromkeys(output for outputs in LOSSES.values() for output in outputs)


def known_name(what: str, name: Any, known: Collection[str]) -> str:
    """Return the table's own string, which is safe as kernel source. An enum's member is not."""
    for candidate in known:
        if isinstance(name, str) and name == candidate:
            return candidate
    raise InputError(f"{what} must be one of {', '.join(known)}; got {name!r}.")


@dataclass(frozen=True)
class Head:
    """What follows a network's last weighted sums: the `output` function and the `loss`.

    With `labels`, the targets are one column of class numbers instead of a row of outputs.
    With `logits`, predictions are logarithms, which keep a probability near 0 or 1: of the odds,
    or with `labels` of the probability itself.
    """

    output: str
    loss: str
    labels: bool = False
    logits: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "output", known_name("The output", self.output, _OUTPUTS))
        object.__setattr__(self, "loss", known_name("loss", self.loss, LOSSES))
