"""A network and its samples as the kernels see them: the host's side of lib/network.mako."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import InputError
from clnn.ops.tiles import cpu_tile, round_up
from clnn.runtime.device import Device, require_room
from clnn.runtime.queue import Queue

ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "softsign")

_CHOICES = {
    "dtype": ("float32", "float64"),
    "activation": ACTIVATIONS,
    "output": (*ACTIVATIONS, "exp", "softmax"),
    "loss": ("squared_error", "poisson", "log_loss"),
    "solver": ("sgd", "adam", "rprop", "gradient"),
}


@dataclass(frozen=True)
class Recipe:
    """All that is compiled into a network's kernels. Sizes, row counts and rates are not.

    With `labels`, the targets are one column of class numbers instead of a row of outputs.
    The solver ``"gradient"`` moves nothing and leaves the gradient as its first state array.
    With `masked`, weights that are zero stay zero. With `logits`, the outputs are logarithms, which
    keep a probability near 0 or 1: of the odds, or with `labels` of the probability itself.
    """

    dtype: str
    activation: str
    output: str
    loss: str
    labels: bool
    solver: str
    dropout: bool
    sparse: bool
    masked: bool = False
    logits: bool = False

    def __post_init__(self) -> None:
        # These strings become kernel source, so only known ones may pass.
        for name, known in _CHOICES.items():
            if getattr(self, name) not in known:
                raise InputError(f"{name} must be one of {known}; got {getattr(self, name)!r}.")
            # An equal object, such as an enum's member, may be written as something else.
            object.__setattr__(self, name, known[known.index(getattr(self, name))])


class Settings(NamedTuple):
    """The kernels' ``Settings``. The decays are 1 − beta, which float32 holds more exactly."""

    alpha: float = 0.0
    dropout: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    decay_1: float = 0.0
    decay_2: float = 0.0
    epsilon: float = 0.0


class Layer(NamedTuple):
    """The kernels' ``Layer``."""

    fan_in: int
    fan_out: int
    stride: int
    weights: int
    biases: int
    inputs: int
    outputs: int


class Parameters(NamedTuple):
    """One value per weight and per bias, shaped as scikit-learn's `coefs_` and `intercepts_`."""

    coefs: list[np.ndarray]
    intercepts: list[np.ndarray]

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.coefs[0]), *(coef.shape[1] for coef in self.coefs))


class Layout:
    """Where each parameter lies in a device's flat array, which has `size` elements."""

    def __init__(self, device: Device, sizes: Sequence[int], dtype: np.dtype) -> None:
        self.dtype = dtype
        panel = cpu_tile(device, dtype).panel if device.family == "cpu" else 1
        padded = [round_up(size, panel) for size in sizes]
        units = [0, *accumulate(padded)]
        # Rows that are a multiple of 1 KiB apart would all fall into the same few cache sets.
        strides = [
            width + panel if panel > 1 and width * dtype.itemsize % 1024 == 0 else width
            for width in padded[:-1]
        ]
        rows = [round_up(size, min(panel, 4)) for size in sizes[1:]]
        weights = [0, *accumulate(a * b for a, b in zip(strides, rows, strict=True))]
        biases = list(accumulate(padded[1:], initial=weights[-1]))
        self.layers = [
            Layer(fan_in, fan_out, strides[i], weights[i], biases[i], units[i], units[i + 1])
            for i, (fan_in, fan_out) in enumerate(pairwise(sizes))
        ]
        self.size: int = biases[-1]
        self.units: int = units[-1]
        self.forward_flops = 2 * sum(a * b for a, b in pairwise(sizes))

    def views(self, flat: np.ndarray) -> Parameters:
        """The parts of a flat array, as views."""
        coefs, intercepts = [], []
        for layer in self.layers:
            block = flat[layer.weights :][: layer.fan_out * layer.stride]
            coefs.append(block.reshape(layer.fan_out, layer.stride)[:, : layer.fan_in].T)
            intercepts.append(flat[layer.biases :][: layer.fan_out])
        return Parameters(coefs, intercepts)

    def pack(self, arrays: Sequence[Parameters], flat: np.ndarray | None = None) -> np.ndarray:
        """A flat array for each of `arrays`: new ones, or the first rows of a `flat` of zeros."""
        flat = np.zeros((len(arrays), self.size), self.dtype) if flat is None else flat
        for row, source in zip(flat, arrays, strict=False):
            for targets, values in zip(self.views(row), source, strict=True):
                for target, value in zip(targets, values, strict=True):
                    target[...] = value
        return flat

    def unpack(self, flat: np.ndarray) -> Parameters:
        """Weights stay in the device's order, by column. Turning them would cost more than a
        small prediction does.
        """
        return Parameters(*([view.copy("K") for view in views] for views in self.views(flat)))


@dataclass(frozen=True)
class Samples:
    """Rows on the host, already in the network's dtype.

    `x` is a C-ordered matrix or a canonical CSR one. `rows` picks and orders those to use.
    With `first`, they are spread over ranks: `x` has only the rows from that one on that are here.
    The caller's sample weights were `weight_unit` times the `weights`.
    """

    x: Any
    y: np.ndarray | None = None
    weights: np.ndarray | None = None
    rows: np.ndarray | None = None
    first: int | None = None
    weight_unit: float = 1.0

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    def __len__(self) -> int:
        if self.rows is not None:
            return len(self.rows)
        return self.x.shape[0] if self.y is None else len(self.y)

    def own(self) -> tuple["Samples", np.ndarray]:
        """The part that is here, and the position of each of its rows among all."""
        first = self.first or 0
        here = slice(first, first + self.x.shape[0])
        y, weights = (None if a is None else a[here] for a in (self.y, self.weights))
        if self.rows is None:
            return Samples(self.x, y, weights), np.arange(here.start, here.stop)
        positions = np.flatnonzero((self.rows >= here.start) & (self.rows < here.stop))
        return Samples(self.x, y, weights, self.rows[positions] - first), positions

    def total_weight(self) -> float:
        if self.weights is None:
            return len(self)
        used = self.weights if self.rows is None else self.weights[self.rows]
        return float(used.sum(dtype=np.float64))

    def taken(self, rows: np.ndarray | slice) -> "Samples":
        """These rows of the arrays alone."""
        y, weights = (None if a is None else a[rows] for a in (self.y, self.weights))
        return Samples(self.x[rows], y, weights)


class DeviceNetwork:
    """In device memory: a network's parameters, `slots` arrays of optimiser state, then `tail`."""

    def __init__(
        self,
        queue: Queue,
        recipe: Recipe,
        arrays: Sequence[Parameters],
        slots: int = 0,
        tail: np.ndarray | None = None,
    ) -> None:
        self.queue = queue
        self.recipe = recipe
        self.dtype = np.dtype(recipe.dtype)
        self.layout = Layout(queue.device, arrays[0].sizes, self.dtype)
        require_room(
            queue.device, (1 + slots) * self.layout.size * self.dtype.itemsize, "The network"
        )
        self.arrays = 1 + slots
        size, rest = self.arrays * self.layout.size, np.ravel(() if tail is None else tail)

        def fill(flat: np.ndarray) -> None:
            self.layout.pack(arrays, flat[:size].reshape(self.arrays, -1))
            flat[size:] = rest

        self.state = queue.filled(size + rest.size, self.dtype, fill)
        self.arguments = {
            "table": queue.upload(np.array(self.layout.layers, np.int64)),
            "depth": len(self.layout.layers),
            "state": self.state,
            "size": self.layout.size,
        }
