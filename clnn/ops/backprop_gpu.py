"""The GPU family's `gemm` and `fused` backprop."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError, format_bytes
from clnn.ops.sweep import Launcher, Sweep
from clnn.ops.tiles import GpuTile, ceil_div, gpu_tile, group_size
from clnn.runtime.buffer import Local
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue

_PART_ROWS = 128  # the fewest samples worth a work-group of their own in the gradient
_FUSED_ROWS = 8  # the fewest samples that `fused` will take at a time, batch allowing
_LOCAL_RESERVE = 256  # bytes of local memory that some drivers keep for themselves


@dataclass(frozen=True)
class GemmPlan:
    """Chunks of `capacity` rows go through tiled products; the gradient is summed in `cuts`."""

    sweep: Sweep
    tile: GpuTile
    capacity: int
    cuts: int

    template = "backprop_gemm_gpu"

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.sweep.parameters(tile=self.tile)

    @property
    def group_size(self) -> int:
        return self.tile.group_size

    @property
    def slots(self) -> int:
        by_item = ceil_div(max(self.capacity, self.sweep.layout.size), self.group_size)
        return max(by_item, _gradient_tiles(self.sweep, self.tile) * self.cuts)

    @property
    def parts(self) -> int:
        several = self.sweep.learning and self.cuts > 1
        return self.cuts if several or self.sweep.gathers(self.capacity) else 0

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        sweep, layout, tile, size = self.sweep, self.sweep.layout, self.tile, self.group_size
        area = (layout.units - layout.layers[0].outputs) * self.capacity
        arguments = arguments | {
            "acts": queue.empty(area, layout.dtype),
            "deltas": queue.empty(area, layout.dtype),
            "capacity": self.capacity,
            "parts": self.cuts,
        }
        forward, head, backward, gradient, apply = (
            queue.bind(program[name], size, **arguments)
            for name in ("forward", "head", "backward", "gradient", "apply")
        )
        layers = list(enumerate(layout.layers))
        gradient_groups = _gradient_tiles(sweep, tile) * self.cuts
        seconds = sweep.seconds(queue.device, self.capacity)

        def run(key: int, rows: int, ends: bool) -> None:
            for step, first, count, is_last in sweep.chunks(self.capacity, rows, ends):
                chunk = {"key": key, "first": first, "count": count}
                for index, layer in layers:
                    queue.launch(forward, tile.groups(layer.fan_out, count), l=index, **chunk)
                queue.launch(head, ceil_div(count, size), seconds, step=step, **chunk)
                if not sweep.learning:
                    continue
                for index, layer in layers[:0:-1]:
                    queue.launch(backward, tile.groups(layer.fan_in, count), l=index, **chunk)
                queue.launch(gradient, gradient_groups, step=step, **chunk)
                if self.parts and is_last:
                    queue.launch(apply, ceil_div(layout.size, size), key=key, step=step)

        return run


def _gradient_tiles(sweep: Sweep, tile: GpuTile) -> int:
    return sum(tile.groups(layer.fan_out, layer.fan_in + 1) for layer in sweep.layout.layers)


def plan_gemm(device: Device, sweep: Sweep) -> GemmPlan:
    layout = sweep.layout
    units = layout.units - layout.layers[0].outputs
    slice_rows = int(sweep.batch * SLICE_SECONDS / sweep.seconds(device, sweep.batch))
    capacity = min(sweep.batch, sweep.scratch_rows(device, 2 * units), max(slice_rows, 256))
    # The tile is compiled in, so it goes by the network alone: a new row count builds nothing.
    widest = max(layer.fan_out for layer in layout.layers)
    tile = gpu_tile(device, layout.dtype, widest, 256, max_block=4)
    wanted = ceil_div(4 * device.compute_units, _gradient_tiles(sweep, tile))
    parts = min(wanted, capacity // _PART_ROWS, sweep.scratch_rows(device, layout.size))
    return GemmPlan(sweep, tile, capacity, max(1, parts))


@dataclass(frozen=True)
class FusedPlan:
    """One work-group takes chunks of `capacity` rows, `span` rows to a launch."""

    sweep: Sweep
    group_size: int
    capacity: int
    span: int

    template = "backprop_fused_gpu"

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.sweep.parameters(group=self.group_size)

    @property
    def slots(self) -> int:
        return self.group_size

    @property
    def parts(self) -> int:
        return int(self.sweep.gathers(self.capacity))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        sweep, layout = self.sweep, self.sweep.layout
        area = Local(layout.units * (self.capacity + 1))
        call = queue.bind(
            program["epoch"],
            self.group_size,
            **arguments,
            parameters=Local(layout.size),
            acts=area,
            deltas=area,
            capacity=self.capacity,
        )
        seconds = _one_group_seconds(queue.device, sweep, min(self.span, sweep.total))

        def run(key: int, rows: int, ends: bool) -> None:
            rest = sweep.extent(rows, ends) | {"key": key}
            for first in range(0, rows, self.span):
                last = min(first + self.span, rows)
                queue.launch(call, 1, seconds, first=first, last=last, **rest)

        return run


def _one_group_seconds(device: Device, sweep: Sweep, rows: int) -> float:
    return sweep.seconds(device, rows) * device.compute_units


def _fused_bytes(sweep: Sweep, capacity: int) -> int:
    layout = sweep.layout
    return (
        layout.size + 2 * layout.units * (capacity + 1)
    ) * layout.dtype.itemsize + _LOCAL_RESERVE


def _fused_capacity(device: Device, sweep: Sweep) -> int:
    """The most rows that fit in local memory: even, so that their stride is odd. 0 if too few."""
    wanted = min(sweep.batch + sweep.batch % 2, 256)
    fitting = (n for n in range(wanted, 0, -2) if _fused_bytes(sweep, n) <= device.local_memory)
    capacity = next(fitting, 0)
    return capacity if capacity >= min(wanted, _FUSED_ROWS) else 0


def is_small(device: Device, sweep: Sweep) -> bool:
    """Whether one work-group ends a batch in less time than `gemm` spends on its launches."""
    launches = 2 * len(sweep.layout.layers) + 1
    quick = sweep.batch * sweep.row_flops <= launches * knob(device, "gpu.launch_flops")
    return quick and _fused_capacity(device, sweep) > 0


def plan_fused(device: Device, sweep: Sweep) -> FusedPlan:
    capacity = _fused_capacity(device, sweep)
    if not capacity:
        needed = _fused_bytes(sweep, min(sweep.batch + sweep.batch % 2, _FUSED_ROWS))
        raise InputError(
            f'variant "fused" needs {format_bytes(needed)} of local memory for this network; '
            f'the device has {format_bytes(device.local_memory)}. Use variant="auto".'
        )
    rows = int(sweep.batch * SLICE_SECONDS / _one_group_seconds(device, sweep, sweep.batch))
    unit = sweep.batch if sweep.batch <= max(rows, capacity) else capacity
    return FusedPlan(sweep, group_size(device), capacity, max(1, rows // unit) * unit)
