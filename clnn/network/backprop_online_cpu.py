"""The CPU family's backprop for batches of a few samples: many batches in one launch."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network import efforts, loop_cpu
from clnn.network.layers.base import Action
from clnn.network.workload import FEW_ROWS, Launcher, Workload
from clnn.runtime.device import Device, lanes
from clnn.runtime.phases import BOARD_LINE, Phases, can_wait, shares_a_launch
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div

PART_WEIGHTS = 6000  # in an average layer; with fewer, a thread would mostly wait for the others


@dataclass(frozen=True)
class OnlinePlan:
    """Each layer is cut into a share for each of the `busy_units`."""

    device: Device
    work: Workload
    busy_units: int

    template = "network/backprop_online_cpu"
    group_size = 1
    parts = held_scratch = 0

    @property
    def parameters(self) -> dict[str, Hashable]:
        width = lanes(self.device, self.work.layout.dtype)
        return self.work.parameters(
            actions=tuple(Action.__members__),
            lanes=width,
            most_rows=FEW_ROWS,
            has_loop=loop_cpu.has_loop(self.device, self.work),
        )

    @property
    def tallies(self) -> int:
        return self.busy_units * BOARD_LINE  # so that each is on a cache line of its own

    @property
    def loops(self) -> bool:
        """Whether a launch can take whole epochs. It has no validation."""
        is_joined = shares_a_launch(self.device, self.busy_units, self._phase_seconds)
        return is_joined and loop_cpu.has_loop(self.device, self.work)

    @property
    def _stages(self) -> int:
        return 2 * len(self.work.layout.network.layers) + 2

    @property
    def _phase_seconds(self) -> float:
        seconds = self.work.seconds(self.device, self.work.batch) / self._stages
        return seconds * self.device.compute_units / self.busy_units

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, threads = self.work, self.work.layout, self.busy_units
        spare = 2 * layout.network.sizes[-1] * lanes(self.device, layout.dtype)
        own = loop_cpu.NO_LOOP | {
            "scratch": queue.zeros((2 + threads) * FEW_ROWS * layout.units, layout.dtype),
            "spare": queue.zeros(spare, layout.dtype),
            "units": layout.units,
            "batch": work.batch,
            "clocks": None,
            "effort": efforts.timer(work, joins_backward=True),
        }
        phases = Phases(queue, program["run"], arguments | own, threads, self._phase_seconds)

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            count = ceil_div(rows, work.batch) * self._stages
            loop_cpu.launch(queue, phases, count, total=rows, **rest)

        return run


def plan(device: Device, work: Workload) -> OnlinePlan:
    layout = work.layout
    worth = layout.size // (PART_WEIGHTS * len(layout.network.layers))
    threads = max(1, min(device.compute_units, worth * can_wait(device)))
    return OnlinePlan(device, work, threads)
