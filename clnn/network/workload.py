"""What the backprop variants have in common: one pass of a network over some rows."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from clnn.network.description import Stage, kernel_spec
from clnn.network.layers.base import Action
from clnn.network.layout import Layout
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, budget, scratch_bytes
from clnn.runtime.program import Program
from clnn.runtime.queue import BuildPlan, Queue

FEW_ROWS = 8  # in a batch; up to this, the kernels lay units across the lanes instead of samples
_CARD_SCRATCH = 2**29  # bytes; a large batch should fill a card in one piece


@dataclass(frozen=True)
class Workload:
    """A pass over `total` rows in batches. Unless it is `learning`, it ends at the outputs.

    With `sparse`, the rows are a CSR matrix. With `in_pieces`, a batch may take several calls of
    the launcher. One that `ends_at_deltas` is a single chunk, and takes no gradient. With a
    `cohort`, so many models each make such a pass.
    """

    layout: Layout
    sparse: bool
    total: int
    batch: int
    learning: bool
    in_pieces: bool = False
    ends_at_deltas: bool = False
    cohort: int = 0

    @property
    def models(self) -> int:
        return max(1, self.cohort)

    @cached_property
    def stages(self) -> list[Stage]:
        stages = self.layout.network.stages(self.learning)
        return [s for s in stages if s.action < Action.GRADIENT or not self.ends_at_deltas]

    @property
    def row_flops(self) -> int:
        return self.layout.flops * (3 if self.learning else 1)

    @property
    def step_flops(self) -> int:
        return self.layout.step_flops * self.learning

    @property
    def is_online(self) -> bool:
        """Whether it is for the kernels that learn from a few samples at a time."""
        has_kernels = all(layer.learns_by_rows for layer in self.layout.network.layers)
        return self.learning and self.batch <= FEW_ROWS and has_kernels and not self.in_pieces

    def seconds(self, device: Device, rows: int) -> float:
        """Estimate how long this many rows take on the tuned kernels."""
        # However few its rows, a batch reads every weight and moves it; a row has its overhead.
        batches = -(-rows // self.batch)
        flops = (rows + 16 * batches) * (self.row_flops + 4000) + batches * self.step_flops
        return rough_seconds(device, flops)

    def scratch_rows(self, device: Device, elements_a_row: int) -> int:
        """Count the rows of this size that the scratch may hold at once."""
        room = scratch_bytes(device) if device.shares_memory else budget(device, 8, _CARD_SCRATCH)
        room //= self.models if device.family == "gpu" else 1  # a CPU's threads have the scratch
        return max(1, room // (elements_a_row * self.layout.dtype.itemsize))

    def gathers(self, capacity: int) -> bool:
        """Tell whether a batch's gradient is summed in memory, given chunks of this many rows."""
        is_needed = self.in_pieces or self.batch > capacity or self.layout.network.reads_entries
        return self.learning and is_needed and not self.ends_at_deltas

    def chunks(self, capacity: int, rows: int, ends: bool) -> Iterator[tuple[int, int, int, bool]]:
        """Cut the batches up: each chunk's step, first position and size, and if it is the last."""
        batch = self.batch if ends else rows + 1
        for step, start in enumerate(range(0, rows, batch)):
            end = min(start + batch, rows)
            for first in range(start, end, capacity):
                yield step, first, min(capacity, end - first), ends and first + capacity >= end

    def extent(self, rows: int, ends: bool) -> dict[str, int]:
        """Give the arguments from which a kernel finds the same batches itself."""
        return {"batch": self.batch if ends else rows + 1, "total": rows + (not ends)}

    def parameters(self, **more: Hashable) -> dict[str, Hashable]:
        spec = kernel_spec(self.layout.network, self.sparse, self.cohort > 0)
        return {"dtype": spec.dtype, "spec": spec, **more}


class Launcher(Protocol):
    def __call__(self, queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
        """Queue a pass over so many rows, with the `rest` of the arguments that were not bound.

        Unless a batch `ends` with them, they are all of one, and their gradient is only gathered.
        """


class Plan(BuildPlan, Protocol):
    """A variant's choices for one device and workload, and the launches that follow from them."""

    @property
    def tallies(self) -> int:
        """How many tallies of the loss its kernels write."""

    @property
    def parts(self) -> int:
        """How many gradients its kernels add to: arrays of the parameters' size, zero at first."""

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        """Allocate the scratch, add it to the `arguments`, and bind the kernels."""
