"""The variant `sample`: a work-item for each sample, and a tree of sums of their gradients."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network import efforts
from clnn.network.workload import Launcher, Workload
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size

_SLOWNESS = 100  # against the tuned kernels, roughly; it only paces the queue


@dataclass(frozen=True)
class SamplePlan:
    """Kharbanda and Campbell. A gradient per sample is large, so only `capacity` exist at once."""

    work: Workload
    group_size: int
    capacity: int

    template = "network/papers/sample"
    parts = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(group=self.group_size)

    @property
    def tallies(self) -> int:
        return max(self.capacity, ceil_div(self.work.layout.size, self.group_size))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, size = self.work, self.work.layout, self.group_size
        arguments = arguments | {
            "acts": queue.empty(layout.units * self.capacity, layout.dtype),
            "deltas": queue.empty(layout.units * self.capacity, layout.dtype),
            "each": queue.zeros(layout.size * self.capacity, layout.dtype),
            "capacity": self.capacity,
            "parts": self.parts,
        }
        propagate, add_pairs, update = (
            queue.bind(program[name], size, **arguments)
            for name in ("propagate", "add_pairs", "update_all")
        )
        propagate = propagate.given(effort=efforts.counted(work, work.stages))
        seconds = work.seconds(queue.device, self.capacity) * _SLOWNESS

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            for step, first, count, is_last in work.chunks(self.capacity, rows, ends):
                chunk = rest | {"first": first, "count": count, "step": step}
                queue.launch(propagate, ceil_div(count, size), seconds, **chunk)
                for _ in range(max(1, (count - 1).bit_length())):
                    pairs = ceil_div(count, 2)
                    queue.launch(add_pairs, layout.size * ceil_div(pairs, size), count=count)
                    count = pairs
                if is_last:
                    queue.launch(update, ceil_div(layout.size, size), step=step, **rest)

        return run


def plan(device: Device, work: Workload) -> SamplePlan:
    room = work.scratch_rows(device, work.layout.size + 2 * work.layout.units)
    return SamplePlan(work, group_size(device, 64), min(work.batch, room))
