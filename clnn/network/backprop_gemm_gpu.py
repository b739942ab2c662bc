"""The GPU family's `gemm` backprop: a launch for each wide layer, and one for all narrow ones."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.network import dense_gpu, efforts
from clnn.network.dense_gpu import NARROW_ROWS, NARROW_WIDTH, is_dense
from clnn.network.description import Stage
from clnn.network.layers.base import Action
from clnn.network.layout import Layout
from clnn.network.workload import Launcher, Workload
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import GpuTile, ceil_div, even_step, group_size

_PART_ROWS = 128  # the fewest samples worth a work-group of their own in the gradient
_ITEMS = 64  # in a group of the kernels that take an element to a work-item
_TILE_ROWS = 64  # samples in the largest tile


@dataclass(frozen=True)
class GemmPlan:
    """Chunks of `capacity` rows go through the layers; the gradient is summed in `cuts`.

    The layers from `first_narrow` on share one kernel, whose groups have `group_size` items.
    """

    work: Workload
    group_size: int
    capacity: int
    cuts: int
    first_narrow: int
    dense_tiles: int

    template = "network/backprop_gemm_gpu"

    @property
    def items(self) -> int:
        return min(self.group_size, _ITEMS)

    @property
    def parameters(self) -> dict[str, Hashable]:
        sizes = {"group": self.items, "narrow_group": self.group_size, "widest": NARROW_WIDTH}
        return self.work.parameters(**sizes)

    @property
    def tallies(self) -> int:
        is_narrow = self.first_narrow < len(self.work.layout.network.layers)
        heads = ceil_div(self.capacity, NARROW_ROWS if is_narrow else self.items)
        if not self.work.learning:
            return heads
        gradients = self.dense_tiles + _gradient_groups(self.work, self.items).total()
        return max(heads, ceil_div(self.work.layout.size, self.items), gradients * self.cuts)

    @property
    def parts(self) -> int:
        several = self.work.learning and self.cuts > 1
        return self.cuts if several or self.work.gathers(self.capacity) else 0

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        layout = self.work.layout
        area = (layout.units - _left_out(layout)) * self.capacity * self.work.models
        arguments |= {
            "acts": queue.empty(area, layout.dtype),
            "deltas": queue.empty(area, layout.dtype),
            "capacity": self.capacity,
            "parts": self.cuts,
        }
        return _Launches(self, queue, program, arguments)

    def placement(self, number: int, arguments: dict[str, Any]) -> dict[str, Any]:
        """Tell network/rewiring where a pass has left a layer's inputs and deltas."""
        layout, rows = self.work.layout, self.capacity
        inputs, outputs = (unit - _left_out(layout) for unit in layout.starts[number : number + 2])
        places = {"inputs_at": inputs * rows, "deltas_at": outputs * rows, "unit_stride": rows}
        runs = {"runs": 1, "run": rows, "input_jump": 0, "delta_jump": 0}
        return places | runs | {name: arguments[name] for name in ("acts", "deltas")}


class _Launches:
    """A plan's bound kernels. Calling it queues a pass, as a `Launcher` does."""

    def __init__(
        self, plan: GemmPlan, queue: Queue, program: Program, arguments: dict[str, Any]
    ) -> None:
        self._plan, work = plan, plan.work
        self._layers = layers = work.layout.network.layers
        self._defers = arguments["stamps"] is not None
        self._stages = [
            (action, number)
            for action, number in work.stages
            if action is Action.HEAD
            or (action in (Action.FORWARD, Action.BACKWARD) and number < plan.first_narrow)
        ]
        dense = dense_gpu.Products(queue, work, plan.capacity, arguments)
        self._products: dict[tuple[Action, int], dense_gpu.Product] = {
            (action, number): dense.of_layer(action, layers[number])
            for action, number in self._stages
            if action is not Action.HEAD and is_dense(layers[number])
        }
        cut = [p.cuts.parts * p.units for p in self._products.values() if p.cuts.parts > 1]
        pieces = max(cut, default=0) * plan.capacity * work.models
        self._pieces = arguments["pieces"] = queue.empty(pieces, work.layout.dtype)
        sizes = dict.fromkeys(program.kernels, plan.items) | {"dense_narrow": plan.group_size}
        if plan.first_narrow == len(layers):
            del sizes["dense_narrow"]
        self._calls = {
            name: queue.bind(program[name], size, **arguments) for name, size in sizes.items()
        }
        self._gradients = []
        if work.stages[-1].action is Action.UPDATE:
            others = _gradient_groups(work, plan.items).items()
            by_kind = {kind: (self._calls[f"{kind}_gradient"], groups) for kind, groups in others}
            by_kind |= {"dense": dense.gradient()} if any(map(is_dense, layers)) else {}
            for kind, (call, groups) in by_kind.items():
                own = [Stage(Action.GRADIENT, n) for n, x in enumerate(layers) if x.kind == kind]
                self._gradients.append((call.given(effort=efforts.counted(work, own)), groups))
        if "dense_narrow" in self._calls:
            own = [
                s
                for s in work.stages
                if s.layer >= plan.first_narrow and s.action in (Action.FORWARD, Action.BACKWARD)
            ]
            self._calls["dense_narrow"] = self._calls["dense_narrow"].given(
                effort=efforts.counted(work, own)
            )

    def __call__(self, queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
        plan, layout, first_layer = self._plan, self._plan.work.layout, self._layers[0]
        updated = layout.size - self._defers * first_layer.fan_in * first_layer.fan_out
        for step, first, count, is_last in plan.work.chunks(plan.capacity, rows, ends):
            chunk = rest | {"first": first, "count": count, "step": step}
            if self._defers or not _left_out(layout):
                self._of_kind(queue, Action.GATHER, 0, chunk)
            for action, number in self._stages:
                if action is Action.HEAD:
                    self._head(queue, chunk)
                elif (action, number) in self._products:
                    self._product(queue, action, number, chunk)
                else:
                    self._of_kind(queue, action, number, chunk)
            seconds = rough_seconds(queue.device, (count + 16) * layout.flops)
            for call, groups in self._gradients:
                queue.launch(call, groups * plan.cuts, seconds, **chunk)
            if plan.parts and is_last:
                queue.launch(self._calls["update_all"], ceil_div(updated, plan.items), **chunk)
            if self._defers and is_last:
                self._of_kind(queue, Action.UPDATE, 0, chunk | {"is_last": first + count == rows})

    def _of_kind(self, queue: Queue, action: Action, number: int, chunk: dict[str, Any]) -> None:
        layer, count = self._layers[number], chunk["count"]
        if groups := layer.gpu_groups(action, self._plan.items, count):
            flops = layer.step_flops if action is Action.UPDATE else count * layer.flops
            call = self._calls[f"{layer.kind}_{action.name.lower()}"]
            own = {"l": number, "effort": efforts.counted(self._plan.work, [Stage(action, number)])}
            queue.launch(call, groups, rough_seconds(queue.device, flops), **own, **chunk)

    def _product(self, queue: Queue, action: Action, number: int, chunk: dict[str, Any]) -> None:
        product, count = self._products[action, number], chunk["count"]
        seconds = rough_seconds(queue.device, 2 * (count + 16) * product.units * product.depth)
        own = chunk | {"l": number, "span": product.cuts.span, "pieces": self._pieces}
        own["effort"] = efforts.counted(self._plan.work, [Stage(action, number)])
        queue.launch(product.call, product.groups(count), seconds, **own)
        is_back = action is Action.BACKWARD
        is_left_to_narrow = not is_back and number + 1 == self._plan.first_narrow < len(
            self._layers
        )
        if product.cuts.parts > 1 and not is_left_to_narrow:
            groups = self._layers[number].gpu_groups(action, self._plan.items, count)
            own = chunk | {"l": number, "is_back": is_back, "cuts": product.cuts.parts}
            queue.launch(self._calls["dense_finish"], groups, **own)

    def _head(self, queue: Queue, chunk: dict[str, Any]) -> None:
        count, first_narrow = chunk["count"], self._plan.first_narrow
        if first_narrow == len(self._layers):
            queue.launch(self._calls["head"], ceil_div(count, self._plan.items), **chunk)
            return
        before = self._products.get((Action.FORWARD, first_narrow - 1))
        own = {"first_narrow": first_narrow, "cuts": before.cuts.parts if before else 1}
        queue.launch(self._calls["dense_narrow"], ceil_div(count, NARROW_ROWS), **chunk | own)


def _left_out(layout: Layout) -> int:
    """Count the units that the scratch has no room for. See stages_gpu.mako."""
    return 0 if layout.network.layers[0].reads_by_sample else layout.starts[1]


def _gradient_groups(work: Workload, items: int) -> Counter[str]:
    """Count the groups of each other kind's gradient, which takes all its layers in one launch."""
    groups: Counter[str] = Counter()
    for layer in work.layout.network.layers:
        if not is_dense(layer):
            groups[layer.kind] += layer.gpu_groups(Action.GRADIENT, items, 0)
    return groups


def plan(device: Device, work: Workload) -> GemmPlan:
    layout, size = work.layout, group_size(device)
    units = layout.units - _left_out(layout)
    slice_rows = int(work.batch * SLICE_SECONDS / work.seconds(device, work.batch))
    most = min(work.scratch_rows(device, 2 * units), max(slice_rows, 256))
    unit = _TILE_ROWS if most >= _TILE_ROWS else 1
    capacity = work.batch if work.batch <= most else even_step(work.batch, most - most % unit, unit)
    capacity = work.total if work.ends_at_deltas else capacity
    tiles = dense_gpu.gradient_tiles(device, work)
    groups = tiles + _gradient_groups(work, min(size, _ITEMS)).total()
    wanted = ceil_div(4 * device.compute_units, groups)
    parts = min(wanted, capacity // _PART_ROWS, work.scratch_rows(device, layout.size))
    is_whole = layout.network.reads_entries or work.ends_at_deltas
    first_narrow = dense_gpu.first_narrow(device, work, capacity, size)
    # The built kernel may ask for a smaller tile, which needs more tallies.
    most_tiles = max(tiles, dense_gpu.gradient_tiles(device, work, GpuTile(4, 4, 8)))
    return GemmPlan(
        work, size, capacity, 1 if is_whole else max(1, parts), first_narrow, most_tiles
    )
