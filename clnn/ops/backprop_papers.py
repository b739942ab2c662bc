"""The papers' own backprop designs, `neuron` and `sample`. They run on either family."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.ops.sweep import Launcher, Sweep
from clnn.ops.tiles import ceil_div, group_size
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue

_SLOWNESS = 100  # against the tuned kernels, roughly; it only paces the queue


@dataclass(frozen=True)
class NeuronPlan:
    """Krpan and Jakobović: S · (2(L − 1) + 1) launches for S samples and L layers of units."""

    sweep: Sweep
    group_size: int

    template = "backprop_neuron"
    parts = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.sweep.parameters()

    @property
    def slots(self) -> int:
        return self.sweep.layout.units

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        sweep, layout, size = self.sweep, self.sweep.layout, self.group_size
        arguments = arguments | {
            "acts": queue.empty(layout.units, layout.dtype),
            "deltas": queue.empty(layout.units, layout.dtype),
        }
        forward, backward, update = (
            queue.bind(program[name], size, **arguments)
            for name in ("forward", "backward", "update")
        )
        layers = [(i, ceil_div(layer.fan_out, size)) for i, layer in enumerate(layout.layers)]
        neurons = ceil_div(layout.units - layout.layers[0].outputs, size)
        seconds = sweep.seconds(queue.device, 1) * _SLOWNESS / 16

        def run(key: int, rows: int, ends: bool) -> None:
            for step, position, _, is_last in sweep.chunks(1, rows, ends):
                for index, groups in layers:
                    queue.launch(forward, groups, key=key, position=position, l=index)
                for index, groups in reversed(layers):
                    queue.launch(backward, groups, key=key, position=position, l=index, step=step)
                queue.launch(
                    update, neurons, seconds, key=key, position=position, step=step, ends=is_last
                )

        return run


def plan_neuron(device: Device, sweep: Sweep) -> NeuronPlan:
    return NeuronPlan(sweep, group_size(device, 64))


@dataclass(frozen=True)
class SamplePlan:
    """Kharbanda and Campbell. A gradient per sample is large, so only `capacity` exist at once."""

    sweep: Sweep
    group_size: int
    capacity: int

    template = "backprop_sample"
    parts = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.sweep.parameters(group=self.group_size)

    @property
    def slots(self) -> int:
        return max(self.capacity, ceil_div(self.sweep.layout.size, self.group_size))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        sweep, layout, size = self.sweep, self.sweep.layout, self.group_size
        arguments = arguments | {
            "acts": queue.empty(layout.units * self.capacity, layout.dtype),
            "deltas": queue.empty(layout.units * self.capacity, layout.dtype),
            "each": queue.zeros(layout.size * self.capacity, layout.dtype),
            "capacity": self.capacity,
            "parts": self.parts,
        }
        propagate, add_pairs, apply = (
            queue.bind(program[name], size, **arguments)
            for name in ("propagate", "add_pairs", "apply")
        )
        seconds = sweep.seconds(queue.device, self.capacity) * _SLOWNESS

        def run(key: int, rows: int, ends: bool) -> None:
            for step, first, count, is_last in sweep.chunks(self.capacity, rows, ends):
                chunk = {"key": key, "first": first, "count": count, "step": step}
                queue.launch(propagate, ceil_div(count, size), seconds, **chunk)
                for _ in range(max(1, (count - 1).bit_length())):
                    pairs = ceil_div(count, 2)
                    queue.launch(add_pairs, ceil_div(layout.size * pairs, size), count=count)
                    count = pairs
                if is_last:
                    queue.launch(apply, ceil_div(layout.size, size), key=key, step=step)

        return run


def plan_sample(device: Device, sweep: Sweep) -> SamplePlan:
    room = sweep.scratch_rows(device, sweep.layout.size + 2 * sweep.layout.units)
    return SamplePlan(sweep, group_size(device, 64), min(sweep.batch, room))
