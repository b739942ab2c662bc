"""What the backprop variants have in common: one pass of a network over some rows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from clnn.ops.network import Layout, Recipe
from clnn.ops.tiles import rough_seconds
from clnn.runtime.device import Device, budget
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue

# What one pass may take for activations and partial gradients, whatever the size of the data.
SCRATCH_BYTES = 64 * 2**20

# Queues a pass, given its dropout key, its number of rows, and whether its last batch ends there.
# Rows that end no batch are all of one, and their gradient is only gathered.
Launcher = Callable[[int, int, bool], None]


def scratch_bytes(device: Device) -> int:
    return budget(device, 8, SCRATCH_BYTES)


@dataclass(frozen=True)
class Sweep:
    """A pass over `total` rows in batches. Unless it is `learning`, it ends at the outputs.

    With `in_pieces`, a batch may take several calls of the launcher.
    """

    recipe: Recipe
    layout: Layout
    total: int
    batch: int
    learning: bool
    in_pieces: bool = False

    @property
    def row_flops(self) -> int:
        return self.layout.forward_flops * (3 if self.learning else 1)

    def seconds(self, device: Device, rows: int) -> float:
        """Roughly how long this many rows take on the tuned kernels."""
        # However few its rows, a batch reads every weight and moves it; a row has its overhead.
        batches = -(-rows // self.batch)
        return rough_seconds(device, (rows + 16 * batches) * (self.row_flops + 4000))

    def scratch_rows(self, device: Device, elements_a_row: int) -> int:
        """How many rows of this size the scratch may hold at once."""
        return max(1, scratch_bytes(device) // (elements_a_row * self.layout.dtype.itemsize))

    def gathers(self, capacity: int) -> bool:
        """Whether a batch's gradient must be summed over several chunks of this many rows."""
        return self.learning and (self.in_pieces or self.batch > capacity)

    def chunks(self, capacity: int, rows: int, ends: bool) -> Iterator[tuple[int, int, int, bool]]:
        """Cut the batches up: each chunk's step, first position and size, and if it is the last."""
        batch = self.batch if ends else rows + 1
        for step, start in enumerate(range(0, rows, batch)):
            end = min(start + batch, rows)
            for first in range(start, end, capacity):
                yield step, first, min(capacity, end - first), ends and first + capacity >= end

    def extent(self, rows: int, ends: bool) -> dict[str, int]:
        """The same, for kernels that find the batches themselves."""
        return {"batch": self.batch if ends else rows + 1, "total": rows + (not ends)}

    def parameters(self, **more: Hashable) -> dict[str, Hashable]:
        return {"dtype": self.recipe.dtype, "recipe": self.recipe, **more}


class SweepPlan(Protocol):
    """A variant's choices for one device and sweep, and the launches that follow from them."""

    @property
    def template(self) -> str: ...
    @property
    def parameters(self) -> dict[str, Hashable]: ...
    @property
    def group_size(self) -> int: ...
    @property
    def slots(self) -> int:
        """How many tallies of the loss its kernels write."""

    @property
    def parts(self) -> int:
        """How many gradients its kernels add to: arrays of the parameters' size, zero at first."""

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        """Allocate the scratch and bind the kernels."""
