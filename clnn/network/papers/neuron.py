"""The variant `neuron`: a work-item for each neuron, and one sample at a time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError
from clnn.network.workload import Launcher, Workload
from clnn.runtime.device import Device, lanes
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size

_SLOWNESS = 20  # against the tuned kernels, roughly; it only paces the queue


@dataclass(frozen=True)
class NeuronPlan:
    """Krpan and Jakobović: S · (2(L − 1) + 1) launches for S samples and L layers of units.

    A work-item has as many neurons as a vector has `lanes`.
    """

    work: Workload
    group_size: int
    lanes: int

    template = "network/papers/neuron"

    @property
    def parts(self) -> int:
        return int(self.work.gathers(1))

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(lanes=self.lanes)

    @property
    def tallies(self) -> int:
        return self.work.layout.units

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, neurons = self.work, self.work.layout, self.group_size * self.lanes
        arguments = arguments | {
            "acts": queue.zeros(layout.units, layout.dtype),
            "deltas": queue.zeros(layout.units, layout.dtype),
            "spare": queue.empty(2 * layout.network.sizes[-1] * self.lanes, layout.dtype),
        }
        forward, backward, update = (
            queue.bind(program[name], self.group_size, **arguments)
            for name in ("forward", "backward", "update_unit")
        )
        layers = list(enumerate(ceil_div(size, neurons) for size in layout.network.sizes[1:]))
        all_groups = ceil_div(layout.units, neurons)
        seconds = work.seconds(queue.device, 1) * _SLOWNESS / 16

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            for step, position, _, is_last in work.chunks(1, rows, ends):
                sample = rest | {"position": position, "step": step}
                for index, groups in layers:
                    queue.launch(forward, groups, l=index, **sample)
                for index, groups in reversed(layers):
                    queue.launch(backward, groups, l=index, **sample)
                ending = {"ends": is_last, "last_position": rows - 1}
                queue.launch(update, all_groups, seconds, **ending, **sample)

        return run


def plan(device: Device, work: Workload) -> NeuronPlan:
    if any(layer.kind != "dense" for layer in work.layout.network.layers):
        raise InputError('variant "neuron" takes dense layers only. Use variant="auto".')
    if device.family == "cpu":
        return NeuronPlan(work, 1, lanes(device, work.layout.dtype))
    return NeuronPlan(work, group_size(device, 64), 1)
