"""A network as a list of layers, and the part of that which is compiled into its kernels."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clnn.network.activations import derived, known_activation, known_name
from clnn.network.layers.base import KINDS, Action, Layer, Padding
from clnn.network.losses import Head
from clnn.network.optimizers import OPTIMIZERS

_FIELDS = ("kind", "number", "activation", "dropout", "fan_in", "fan_out", "inputs", "outputs")
MODEL_FIELDS = (
    *("key", "x", "y", "sample_weights", "order", "state", "settings", "steps"),
    *("tallies", "gradients", "outputs", "acts", "deltas", "pieces"),
)


class Stage(NamedTuple):
    """The kernels' ``Stage``."""

    action: Action
    layer: int = 0


@dataclass(frozen=True)
class KernelSpec:
    """All that is compiled in. Depth, sizes, row counts and rates are not.

    `kinds` and `activations` are those that occur, apart from the identity. `layer_fields` are the
    columns of the table of layers. With `sparse`, the inputs are a CSR matrix. If it `is_cohort`, a
    program has an axis of models, and `model_fields` are the columns of its table of them.
    """

    dtype: str
    kinds: tuple[str, ...]
    layer_fields: tuple[str, ...]
    activations: tuple[str, ...]
    dropout: bool
    head: Head
    optimizer: str
    keeps_zeros: bool
    sparse: bool
    is_lazy: bool
    is_cohort: bool = False

    model_fields = MODEL_FIELDS

    def kinds_that(self, flag: str) -> list[str]:
        return [kind for kind in self.kinds if getattr(KINDS[kind], flag)]

    @property
    def reads_entries(self) -> bool:
        return bool(self.kinds_that("reads_entries"))

    @property
    def stored_slopes(self) -> list[str]:
        return [name for name in self.activations if derived(name).stores_slope]


@dataclass(frozen=True)
class Network:
    """Layers, a head and an optimiser. With `keeps_zeros`, weights that are zero stay zero.

    Its large products may round their operands to the `precision`.
    """

    layers: tuple[Layer, ...]
    head: Head
    dtype: np.dtype
    optimizer: str = "gradient"
    keeps_zeros: bool = False
    precision: str = "float32"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, and then of each layer's outputs."""
        return (self.layers[0].fan_in, *(layer.fan_out for layer in self.layers))

    @property
    def reads_entries(self) -> bool:
        return self.layers[0].reads_entries

    @property
    def has_unit_kernels(self) -> bool:
        return all(layer.has_unit_kernels for layer in self.layers)

    def stages(self, learning: bool) -> list[Stage]:
        """List what a pass does with each chunk of samples."""
        numbers = range(len(self.layers))
        stages = [Stage(Action.GATHER), *(Stage(Action.FORWARD, n) for n in numbers)]
        stages.append(Stage(Action.HEAD))
        if learning:
            stages += [Stage(Action.BACKWARD, n) for n in reversed(numbers[1:])]
            stages += [Stage(Action.BACKWARD)] * self.reads_entries
            stages += [*(Stage(Action.GRADIENT, n) for n in numbers), Stage(Action.UPDATE)]
        return stages


@lru_cache(maxsize=256)
def kernel_spec(network: Network, sparse: bool = False, is_cohort: bool = False) -> KernelSpec:
    fields = list(_FIELDS)
    for layer in network.layers:
        for name, tensor in layer.tensors(Padding(1, 1), 1).items():
            fields += [name, *[f"{name}_stride"] * (len(tensor.room) > 1)]
        fields += [*layer.links(), *layer.fields]
    used = {known_activation(layer.activation) for layer in network.layers}
    return KernelSpec(
        network.dtype.name,
        tuple(sorted({layer.kind for layer in network.layers})),
        tuple(dict.fromkeys(fields)),
        tuple(sorted(used - {"identity"})),
        any(layer.dropout for layer in network.layers),
        replace(network.head, parameter=0.0),
        known_name("optimizer", network.optimizer, OPTIMIZERS),
        network.keeps_zeros,
        sparse,
        getattr(network.layers[0], "is_lazy", False),
        is_cohort,
    )
