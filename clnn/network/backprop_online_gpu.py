"""The GPU family's backprop for batches of a few samples: two launches for each layer."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network import efforts
from clnn.network.description import Stage
from clnn.network.layers.base import Action
from clnn.network.workload import FEW_ROWS, Launcher, Workload
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size

_ABREAST = 32  # items that read neighbouring weights
_CUT_ROWS = 8  # of the first layer's weights, for one item


@dataclass(frozen=True)
class OnlinePlan:
    """A group has `slices` of `abreast` items each."""

    work: Workload
    abreast: int
    slices: int

    template = "network/backprop_online_gpu"
    parts = 0

    @property
    def parameters(self) -> dict[str, Hashable]:
        most_rows = 1 if self.work.batch == 1 else FEW_ROWS
        return self.work.parameters(most_rows=most_rows, abreast=self.abreast, slices=self.slices)

    @property
    def group_size(self) -> int:
        return self.abreast * self.slices

    @property
    def tallies(self) -> int:
        groups = (self._backward(n)[0] for n in range(len(self.work.layout.network.layers)))
        return max(FEW_ROWS, self.group_size * max(groups))

    def _backward(self, number: int) -> tuple[int, int]:
        """Count a layer's groups on the way back, and those of them that share its outputs."""
        layer = self.work.layout.network.layers[number]
        cuts = 1 if number else min(ceil_div(layer.fan_out, self.slices * _CUT_ROWS), 16)
        return cuts * ceil_div(layer.fan_in, self.abreast), cuts

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, size = self.work, self.work.layout, self.group_size
        area = (layout.units - layout.starts[1]) * work.batch
        arguments = arguments | {
            "acts": queue.empty(area, layout.dtype),
            "deltas": queue.empty(area, layout.dtype),
            "capacity": work.batch,
        }
        calls = [(queue.bind(program["head"], size, **arguments), ceil_div(work.batch, size))]
        for number, layer in reversed(list(enumerate(layout.network.layers))):
            groups, cuts = self._backward(number)
            forward, backward = (
                queue.bind(
                    program[f"{layer.kind}_row_{way}"], size, **arguments, l=number, cuts=cuts
                )
                for way in ("forward", "backward")
            )
            forward = forward.given(effort=efforts.counted(work, [Stage(Action.FORWARD, number)]))
            back = [Stage(action, number) for action in (Action.BACKWARD, Action.GRADIENT)]
            backward = backward.given(effort=efforts.counted(work, back))
            calls = [(forward, ceil_div(layer.fan_out, self.slices)), *calls, (backward, groups)]
        seconds = work.seconds(queue.device, work.batch) / len(calls)

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            for step, first, count, _ in work.chunks(work.batch, rows, ends):
                for call, groups in calls:
                    queue.launch(call, groups, seconds, first=first, count=count, step=step, **rest)

        return run


def plan(device: Device, work: Workload) -> OnlinePlan:
    fitting = device.local_memory // (2 * FEW_ROWS * work.layout.dtype.itemsize)
    size = group_size(device, max(1, min(256, fitting)))
    return OnlinePlan(work, min(size, _ABREAST), ceil_div(size, _ABREAST))
