"""The GPU family's `gemm` backprop: a launch for each stage."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network.layers.base import Action
from clnn.network.workload import Launcher, Workload
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import GpuTile, ceil_div, gpu_tile

_PART_ROWS = 128  # the fewest samples worth a work-group of their own in the gradient


@dataclass(frozen=True)
class GemmPlan:
    """Chunks of `capacity` rows go through tiled products; the gradient is summed in `cuts`."""

    work: Workload
    tile: GpuTile
    capacity: int
    cuts: int

    template = "network/backprop_gemm_gpu"

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(tile=self.tile)

    @property
    def group_size(self) -> int:
        return self.tile.group_size

    @property
    def tallies(self) -> int:
        by_item = ceil_div(max(self.capacity, self.work.layout.size), self.group_size)
        return max(by_item, _gradient_tiles(self.work, self.tile).total() * self.cuts)

    @property
    def parts(self) -> int:
        several = self.work.learning and self.cuts > 1
        return self.cuts if several or self.work.gathers(self.capacity) else 0

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout, tile, size = self.work, self.work.layout, self.tile, self.group_size
        area = (layout.units - layout.starts[1]) * self.capacity
        arguments = arguments | {
            "acts": queue.empty(area, layout.dtype),
            "deltas": queue.empty(area, layout.dtype),
            "capacity": self.capacity,
            "parts": self.cuts,
        }
        calls = {
            name: queue.bind(kernel, size, **arguments) for name, kernel in program.kernels.items()
        }
        layers, seconds = layout.network.layers, work.seconds(queue.device, self.capacity)
        stages, gradients = work.stages, _gradient_tiles(work, tile) if work.learning else {}

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            for step, first, count, is_last in work.chunks(self.capacity, rows, ends):
                chunk = rest | {"first": first, "count": count, "step": step}
                for action, number in stages:
                    if action is Action.HEAD:
                        queue.launch(calls["head"], ceil_div(count, size), seconds, **chunk)
                    elif action in (Action.FORWARD, Action.BACKWARD):
                        call = calls[f"{layers[number].kind}_{action.name.lower()}"]
                        groups = layers[number].gpu_groups(action, tile, count)
                        queue.launch(call, groups, l=number, **chunk)
                for kind, tiles in gradients.items():
                    queue.launch(calls[f"{kind}_gradient"], tiles * self.cuts, **chunk)
                if self.parts and is_last:
                    queue.launch(calls["update_all"], ceil_div(layout.size, size), **chunk)

        return run


def _gradient_tiles(work: Workload, tile: GpuTile) -> Counter[str]:
    """Count the tiles of each kind's gradient, which takes all its layers in one launch."""
    tiles: Counter[str] = Counter()
    for layer in work.layout.network.layers:
        tiles[layer.kind] += layer.gpu_groups(Action.GRADIENT, tile, 0)
    return tiles


def plan(device: Device, work: Workload) -> GemmPlan:
    layout = work.layout
    units = layout.units - layout.starts[1]
    slice_rows = int(work.batch * SLICE_SECONDS / work.seconds(device, work.batch))
    capacity = min(work.batch, work.scratch_rows(device, 2 * units), max(slice_rows, 256))
    # The tile is compiled in, so it goes by the network alone: a new row count builds nothing.
    widest = max(layer.fan_out for layer in layout.network.layers)
    tile = gpu_tile(device, layout.dtype, widest, 256, max_block=4)
    wanted = ceil_div(4 * device.compute_units, _gradient_tiles(work, tile).total())
    parts = min(wanted, capacity // _PART_ROWS, work.scratch_rows(device, layout.size))
    return GemmPlan(work, tile, capacity, max(1, parts))
