"""What every kind of layer must say about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clnn.formats.onnx_graph import Value
from clnn.runtime.tiles import ceil_div


class Action(IntEnum):
    """What one stage of a pass does with a chunk of samples."""

    GATHER = 0  # fetch their rows
    FORWARD = 1  # a layer's outputs
    HEAD = 2  # the predictions, the loss and the last deltas
    BACKWARD = 3  # the deltas of a layer's inputs
    GRADIENT = 4  # a layer's gradient, and the optimiser's step if the chunk is a whole batch
    UPDATE = 5  # the optimiser's step, by a gradient that was summed over several chunks


class Padding(NamedTuple):
    """The kernels read a tensor in multiples of so many `columns` and `rows`, or `lanes`."""

    columns: int
    rows: int
    lanes: int = 1


class Tensor(NamedTuple):
    """`shape` is what the user sees. It is stored in the corner of `room`, usually transposed."""

    shape: tuple[int, ...]
    room: tuple[int, ...]
    is_penalised: bool = False
    is_transposed: bool = True


# Enough for a forward pass on any device. Each tensor is then one contiguous array.
COMPACT = Padding(columns=1, rows=4)
KINDS: dict[str, type["Layer"]] = {}


@dataclass(frozen=True)
class Layer(ABC):
    """The description of one layer, without its weights. `kind` names its template.

    Its saved form is its dataclass fields and its `tensors`. Its `fields` are attributes that the
    kernels' ``Layer`` has too. The flags say what its template offers and needs.
    """

    fan_in: int
    fan_out: int
    activation: str = "identity"
    dropout: bool = False

    kind: ClassVar[str]
    fields: ClassVar[tuple[str, ...]] = ()
    # It has pieces for one unit of one sample.
    has_unit_kernels: ClassVar[bool] = True
    # It has pieces for a few samples at a time, forwards and backwards.
    predicts_by_rows: ClassVar[bool] = False
    learns_by_rows: ClassVar[bool] = False
    # Its kernels can train many models in one launch.
    joins_cohorts: ClassVar[bool] = False
    # As a first layer, it takes a sparse matrix's entries, or dense rows, where they lie.
    reads_entries: ClassVar[bool] = False
    reads_rows: ClassVar[bool] = False
    # It reads its inputs only with the samples side by side, even for its gradient or on a GPU.
    reads_by_sample: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        KINDS.setdefault(cls.kind, cls)

    @abstractmethod
    def tensors(self, padding: Padding, itemsize: int) -> dict[str, Tensor]:
        """Name what it stores. The names become fields of the kernels' ``Layer``."""

    def links(self) -> dict[str, int]:
        """Name its arrays of integers and give their sizes. They too become fields."""
        return {}

    @abstractmethod
    def draw(self, random: np.random.RandomState, glorot: float) -> dict[str, np.ndarray]:
        """Return values to start training from."""

    @abstractmethod
    def onnx(self, x: Value, tensors: dict[str, Any]) -> Value:
        """Give the sums that go to the activation.

        An ensemble's `tensors` have a first axis of members. Its vectors are matrices of one row.
        """

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Give each tensor's shape as the host has it."""
        return {name: tensor.shape for name, tensor in self.tensors(COMPACT, 1).items()}

    @property
    @abstractmethod
    def flops(self) -> int:
        """The operations in one sample's forward pass, by which the launches are planned."""

    @property
    def multiplications(self) -> int:
        """Those that one sample's forward pass needs, where `flops` may count other costs too."""
        return self.flops // 2

    @property
    def step_flops(self) -> int:
        """The operations in a step of training that do not depend on the batch."""
        return 0

    @property
    def spare(self) -> int:
        """The reals of working memory that a CPU's thread needs for its gradient."""
        return 0

    def gpu_groups(self, action: Action, items: int, samples: int) -> int:
        """Count the work-groups of so many `items` for its GPU kernel for this action.

        Unless a kind says otherwise, an item takes one unit of one sample.
        """
        return ceil_div(
            (self.fan_out if action is Action.FORWARD else self.fan_in) * samples, items
        )
