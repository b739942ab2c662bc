"""The variant `neuron`: a work-item for each neuron, and one sample at a time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network.workload import Launcher, Workload
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size

_SLOWNESS = 100  # against the tuned kernels, roughly; it only paces the queue


@dataclass(frozen=True)
class NeuronPlan:
    """Krpan and Jakobović: S · (2(L − 1) + 1) launches for S samples and L layers of units."""

    work: Workload
    group_size: int

    template = "network/papers/neuron"
    parts = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters()

    @property
    def tallies(self) -> int:
        return self.work.layout.units

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, size = self.work, self.work.layout, self.group_size
        arguments = arguments | {
            "acts": queue.empty(layout.units, layout.dtype),
            "deltas": queue.empty(layout.units, layout.dtype),
        }
        forward, backward, update = (
            queue.bind(program[name], size, **arguments)
            for name in ("forward", "backward", "update_unit")
        )
        layers = [
            (i, ceil_div(layer.fan_out, size)) for i, layer in enumerate(layout.network.layers)
        ]
        neurons = ceil_div(layout.units - layout.starts[1], size)
        seconds = work.seconds(queue.device, 1) * _SLOWNESS / 16

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            for step, position, _, is_last in work.chunks(1, rows, ends):
                sample = rest | {"position": position, "step": step}
                for index, groups in layers:
                    queue.launch(forward, groups, l=index, **sample)
                for index, groups in reversed(layers):
                    queue.launch(backward, groups, l=index, **sample)
                queue.launch(update, neurons, seconds, ends=is_last, **sample)

        return run


def plan(device: Device, work: Workload) -> NeuronPlan:
    return NeuronPlan(work, group_size(device, 64))
