"""The dense layers' part of the GPU family's `gemm` backprop: a tile and cuts for each product."""

import math
from functools import partial
from typing import Any, NamedTuple, cast

from clnn.network.layers.base import Action, Layer
from clnn.network.layers.dense import Dense
from clnn.network.workload import Workload
from clnn.runtime.call import Call
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.queue import Build, Queue
from clnn.runtime.tiles import Cuts, GpuTile, ceil_div, cuts_to_fill, gpu_tile

NARROW_ROWS, NARROW_WIDTH = 4, 512  # see layers/dense_narrow_gpu.mako
_NARROW_WEIGHTS = 2**17  # that a multiprocessor reads in the time of the launches that this saves
_LOCAL_RESERVE = 1024  # bytes


def is_dense(layer: Layer) -> bool:
    return layer.kind == Dense.kind


def first_narrow(device: Device, work: Workload, rows: int, group_size: int) -> int:
    """Number the layer from which one kernel takes all the rest. That is the depth if none does."""
    layers = work.layout.network.layers
    needed = (NARROW_WIDTH + group_size) * NARROW_ROWS * work.layout.dtype.itemsize
    if needed + _LOCAL_RESERVE > device.local_memory:
        return len(layers)
    rounds = math.ceil(ceil_div(rows, NARROW_ROWS) / (2 * multiprocessors(device)))
    weights = 0
    for number, layer in reversed(list(enumerate(layers))):
        weights += layer.fan_in * layer.fan_out
        fits = is_dense(layer) and max(layer.fan_in, layer.fan_out) <= NARROW_WIDTH
        if not fits or rounds * weights > _NARROW_WEIGHTS:
            return number + 1
    return 0


def _tile(work: Workload, m: int, n: int, device: Device) -> GpuTile:
    return gpu_tile(device, work.layout.dtype, m, n, max_block=4)


def _plan(work: Workload, m: int, n: int, device: Device) -> Build:
    tile = _tile(work, m, n, device)
    return Build("network/dense_gpu", work.parameters(tile=tile), tile.group_size)


def _gradient_shape(work: Workload) -> tuple[int, int]:
    """Give the sides of the largest gradient, whose tile serves for all."""
    layers = filter(is_dense, work.layout.network.layers)
    return max(((x.fan_out, x.fan_in + 1) for x in layers), key=math.prod, default=(1, 1))


def gradient_tiles(device: Device, work: Workload, tile: GpuTile | None = None) -> int:
    tile = tile or _tile(work, *_gradient_shape(work), device)
    layers = filter(is_dense, work.layout.network.layers)
    return sum(tile.groups(layer.fan_out, layer.fan_in + 1) for layer in layers)


class Product(NamedTuple):
    """One layer's product, forwards or backwards, which has so many `units` for each sample."""

    call: Call
    tile: GpuTile
    units: int
    depth: int
    cuts: Cuts

    def groups(self, samples: int) -> int:
        return self.cuts.parts * self.tile.groups(self.units, samples)


class Products:
    """Builds and binds the products of a pass over chunks of `capacity` rows."""

    def __init__(
        self, queue: Queue, work: Workload, capacity: int, arguments: dict[str, Any]
    ) -> None:
        self._queue, self._work, self._capacity = queue, work, capacity
        self._arguments = arguments
        self._calls: dict[tuple[str, GpuTile], Call] = {}

    def _bound(self, name: str, m: int, n: int) -> tuple[Call, GpuTile]:
        plan, program = self._queue.plan_and_build(partial(_plan, self._work, m, n))
        if (key := (name, tile := cast(GpuTile, plan.parameters["tile"]))) not in self._calls:
            self._calls[key] = self._queue.bind(program[name], plan.group_size, **self._arguments)
        return self._calls[key], tile

    def of_layer(self, action: Action, layer: Layer) -> Product:
        sides = layer.fan_out, layer.fan_in
        units, depth = sides if action is Action.FORWARD else sides[::-1]
        call, tile = self._bound(f"dense_{action.name.lower()}", units, self._capacity)
        cuts = cuts_to_fill(self._queue.device, tile.groups(units, self._capacity), depth)
        return Product(call, tile, units, depth, cuts)

    def gradient(self) -> tuple[Call, int]:
        """Return the kernel for all dense layers' gradients, and its number of tiles."""
        call, tile = self._bound("dense_gradient", *_gradient_shape(self._work))
        return call, gradient_tiles(self._queue.device, self._work, tile)
