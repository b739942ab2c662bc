"""The CPU family's backprop for batches of a few samples: many batches in one launch."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network.workload import FEW_ROWS, Launcher, Workload
from clnn.runtime.device import Device, lanes
from clnn.runtime.phases import BOARD_LINE, Phases, can_wait
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div

PART_WEIGHTS = 6000  # in an average layer; with fewer, a thread would mostly wait for the others


@dataclass(frozen=True)
class OnlinePlan:
    """Each layer is cut into a share for each of `threads`."""

    work: Workload
    lanes: int
    threads: int

    template = "network/backprop_online_cpu"
    group_size = 1
    parts = 0

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(lanes=self.lanes, most_rows=FEW_ROWS)

    @property
    def tallies(self) -> int:
        return self.threads * BOARD_LINE  # so that each is on a cache line of its own

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, threads = self.work, self.work.layout, self.threads
        arguments = arguments | {
            "scratch": queue.zeros((2 + threads) * FEW_ROWS * layout.units, layout.dtype),
            "spare": queue.zeros(2 * layout.network.sizes[-1] * self.lanes, layout.dtype),
            "units": layout.units,
            "batch": work.batch,
        }
        stages = 2 * len(layout.network.layers) + 2
        seconds = work.seconds(queue.device, work.batch) * queue.device.compute_units / threads
        phases = Phases(queue, program["run"], arguments, threads, seconds / stages)

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            phases.launch(queue, range(ceil_div(rows, work.batch) * stages), total=rows, **rest)

        return run


def plan(device: Device, work: Workload) -> OnlinePlan:
    layout = work.layout
    worth = layout.size // (PART_WEIGHTS * len(layout.network.layers))
    threads = max(1, min(device.compute_units, worth * can_wait(device)))
    return OnlinePlan(work, lanes(device, layout.dtype), threads)
