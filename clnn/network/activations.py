"""The activation functions. Each is a formula, from which its C, slope and ONNX form follow."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from clnn.errors import InputError
from clnn.formula.overflow import without_overflow
from clnn.formula.slopes import slope_of
from clnn.formula.source import Writer
from clnn.formula.text import formula_of, is_formula
from clnn.formula.tracing import Graph, graph_of

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "softsign": lambda z: z / (abs(z) + 1),
    "leaky_relu": lambda z: np.maximum(z, z * 0.01),
    "silu": lambda z: z * expit(z),
    "gelu": lambda z: z * ndtr(z),
}
# The slopes of two lines that meet at 0. The output's sign tells which, and 0 counts as negative.
_TWO_LINES = {"relu": (0.0, 1.0), "leaky_relu": (0.01, 1.0)}


class Derived(NamedTuple):
    """A function's `value`, and its `slope` against the last input, which takes the value too."""

    value: Graph
    slope: Graph
    arity: int

    @property
    def stores_slope(self) -> bool:
        """Whether the output does not tell the slope, so that the forward pass must keep it."""
        return self.slope.reads(0)

    def source(self, name: str, dtype: str, lanes: int) -> str:
        """Write the C functions NAME_of and NAME_slope."""
        return "".join(
            Writer(lanes).function(f"{name}_{part}", graph, self.arity + more, np.dtype(dtype))
            for part, graph, more in (("of", self.value, 0), ("slope", self.slope, 1))
        )


@lru_cache(maxsize=256)
def derived(function: str, arity: int = 1) -> Derived:
    """Take an activation's name, "exp", or a formula's text."""
    value = without_overflow(
        formula_of((ACTIVATIONS | {"exp": np.exp}).get(function, function), arity)
    )
    if function in _TWO_LINES:
        return Derived(
            value, graph_of(lambda z, a: np.where(a > 0, *_TWO_LINES[function][::-1]), 2), 1
        )
    return Derived(value, slope_of(value, arity), arity)


def known_name(what: str, name: Any, known: Collection[str], arity: int = 0) -> str:
    """Return the table's own string, which is safe as kernel source. An enum's member is not.

    With an `arity`, a formula of so many inputs will do too.
    """
    if arity and is_formula(name):
        return formula_of(name, arity)
    for candidate in known:
        if isinstance(name, str) and name == candidate:
            return candidate
    allowed = ", ".join([*known, *["or a function"] * bool(arity)])
    raise InputError(f"{what} must be one of {allowed}; got {name!r}.")


def known_activation(value: Any) -> str:
    return known_name("activation", value, ACTIVATIONS, 1)
