"""The GPU family's `gemm` backprop: a launch for each stage."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network.layers.base import Action
from clnn.network.layers.sparse import Sparse
from clnn.network.layout import Layout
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
        area = (layout.units - _left_out(layout)) * self.capacity
        arguments |= {
            "acts": queue.empty(area, layout.dtype),
            "deltas": queue.empty(area, layout.dtype),
            "capacity": self.capacity,
            "parts": self.cuts,
        }
        calls = {
            name: queue.bind(kernel, size, **arguments) for name, kernel in program.kernels.items()
        }
        layers, seconds = layout.network.layers, work.seconds(queue.device, self.capacity)
        stages, first_layer = work.stages, layers[0]
        gradients = _gradient_tiles(work, tile) if stages[-1].action is Action.UPDATE else {}
        defers = arguments["stamps"] is not None
        updated = layout.size - defers * first_layer.fan_in * first_layer.fan_out

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            def launch(action: Action, number: int, /, **more: Any) -> None:
                if groups := layers[number].gpu_groups(action, tile, count):
                    call = calls[f"{layers[number].kind}_{action.name.lower()}"]
                    queue.launch(call, groups, l=number, **chunk, **more)

            for step, first, count, is_last in work.chunks(self.capacity, rows, ends):
                chunk = rest | {"first": first, "count": count, "step": step}
                if defers or not _left_out(layout):
                    launch(Action.GATHER, 0)
                for action, number in stages:
                    if action is Action.HEAD:
                        queue.launch(calls["head"], ceil_div(count, size), seconds, **chunk)
                    elif action in (Action.FORWARD, Action.BACKWARD):
                        launch(action, number)
                for kind, tiles in gradients.items():
                    queue.launch(calls[f"{kind}_gradient"], tiles * self.cuts, **chunk)
                if self.parts and is_last:
                    queue.launch(calls["update_all"], ceil_div(updated, size), **chunk)
                if defers and is_last:
                    launch(Action.UPDATE, 0, is_last=first + count == rows)

        return run

    def placement(self, number: int, arguments: dict[str, Any]) -> dict[str, Any]:
        """Tell network/rewiring where a pass has left a layer's inputs and deltas."""
        layout, rows = self.work.layout, self.capacity
        inputs, outputs = (unit - _left_out(layout) for unit in layout.starts[number : number + 2])
        places = {"inputs_at": inputs * rows, "deltas_at": outputs * rows, "unit_stride": rows}
        runs = {"runs": 1, "run": rows, "input_jump": 0, "delta_jump": 0}
        return places | runs | {name: arguments[name] for name in ("acts", "deltas")}


def _left_out(layout: Layout) -> int:
    """Count the units that the scratch has no room for. See stages_gpu.mako."""
    return 0 if isinstance(layout.network.layers[0], Sparse) else layout.starts[1]


def _gradient_tiles(work: Workload, tile: GpuTile) -> Counter[str]:
    """Count the tiles of each kind's gradient, which takes all its layers in one launch."""
    tiles: Counter[str] = Counter()
    for layer in work.layout.network.layers:
        tiles[layer.kind] += layer.gpu_groups(Action.GRADIENT, tile, 0)
    return tiles


def plan(device: Device, work: Workload) -> GemmPlan:
    layout = work.layout
    units = layout.units - _left_out(layout)
    slice_rows = int(work.batch * SLICE_SECONDS / work.seconds(device, work.batch))
    capacity = min(work.batch, work.scratch_rows(device, 2 * units), max(slice_rows, 256))
    capacity = work.total if work.ends_at_deltas else capacity
    # The tile is compiled in, so it goes by the network alone: a new row count builds nothing.
    widest = max(layer.fan_out for layer in layout.network.layers)
    tile = gpu_tile(device, layout.dtype, widest, 256, max_block=4)
    wanted = ceil_div(4 * device.compute_units, _gradient_tiles(work, tile).total())
    parts = min(wanted, capacity // _PART_ROWS, work.scratch_rows(device, layout.size))
    is_whole = layout.network.reads_entries or work.ends_at_deltas
    return GemmPlan(work, tile, capacity, 1 if is_whole else max(1, parts))
