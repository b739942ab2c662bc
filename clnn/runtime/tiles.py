"""Tile sizes of the two kernel families, as pure functions of a device and a shape."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clnn.runtime.device import GPU_GROUP_SIZE, Device, lanes, multiprocessors
from clnn.runtime.knobs import knob


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def power_above(value: int) -> int:
    """Return the least power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


def power_below(value: int) -> int:
    """Return the greatest power of two that is at most `value`, or 1."""
    return 1 << (max(1, value).bit_length() - 1)


def even_step(total: int, most: int, multiple: int = 1) -> int:
    """Find the step that cuts `total` into the fewest, most even pieces of up to about `most`."""
    return round_up(ceil_div(total, ceil_div(total, max(most, 1))), multiple)


def group_size(device: Device, most: int = GPU_GROUP_SIZE) -> int:
    """Return the largest power of two, up to `most`, that the device allows in a work-group."""
    return 1 << (min(most, device.max_group_size, knob(device, "gpu.group_size")).bit_length() - 1)


@dataclass(frozen=True)
class CpuTile:
    """A register tile of `rows` × `vectors` accumulators, each of `lanes` elements."""

    lanes: int
    rows: int
    vectors: int

    @property
    def panel(self) -> int:
        return self.vectors * self.lanes


def cpu_tile(device: Device, dtype: np.dtype) -> CpuTile:
    """Fill three quarters of the vector registers with sums; the operands take the rest."""
    return CpuTile(lanes(device, dtype), rows=6, vectors=device.vector_registers // 8)


@dataclass(frozen=True)
class GpuTile:
    """A group of `side`² items, each with `block`² sums, that steps through k by `slab`."""

    side: int
    block: int
    slab: int

    @property
    def size(self) -> int:
        return self.side * self.block

    @property
    def group_size(self) -> int:
        return self.side**2

    @property
    def run(self) -> int:
        """The neighbouring sums along a side, which one load from local memory serves."""
        return min(self.block, 4)

    @property
    def padding(self) -> int:
        """Words added to a row of the slab, so that 32 neighbouring fetches hit 32 banks."""
        return 32 * self.block // self.side % 32

    @property
    def local_elements(self) -> int:
        return 2 * self.slab * (self.size + self.padding)

    def groups(self, m: int, n: int) -> int:
        return ceil_div(m, self.size) * ceil_div(n, self.size)


_FETCH_COST = 40  # a tile of this side would spend as long on its loads as on its arithmetic
_SHORTEST_SPAN = 64

# Largest first. The last fits any device.
_GPU_TILES = (
    GpuTile(16, 8, 8),
    GpuTile(16, 4, 16),
    GpuTile(8, 4, 16),
    GpuTile(4, 4, 8),
    GpuTile(1, 1, 4),
)


def gpu_tile(device: Device, dtype: np.dtype, m: int, n: int, max_block: int = 8) -> GpuTile:
    """Return the quickest tile that the device allows and that gives every unit a group.

    A network's kernels need registers of their own, and so have a `max_block`.
    """
    usual = [tile for tile in _GPU_TILES if tile.block <= max_block]
    if tuned := knob(device, "gpu.product_tile" if max_block == 8 else "gpu.network_tile"):
        first = GpuTile(*tuned)
        usual = [first, *(tile for tile in usual if tile.size < first.size)]
    allowed = [
        tile
        for tile in usual
        if tile.group_size <= device.max_group_size
        and tile.local_elements * dtype.itemsize <= device.local_memory // 2
        and tile.block**2 * dtype.itemsize <= 256  # bytes of registers for the sums
    ] or [_GPU_TILES[-1]]
    # A group of under 64 items leaves a GPU's lanes idle, however many groups there are.
    worthwhile = [tile for tile in allowed if tile.group_size >= 64] or allowed[:1]
    filling = [tile for tile in worthwhile if tile.groups(m, n) >= device.compute_units]

    def cost(tile: GpuTile) -> float:
        rounds = math.ceil(tile.groups(m, n) / multiprocessors(device))
        return rounds * tile.size * (tile.size + _FETCH_COST)

    return min(filling, key=cost, default=worthwhile[-1])


class Cuts(NamedTuple):
    """A product's inner dimension is cut into `parts` of `span` steps, to be added in order."""

    parts: int
    span: int


def cuts_to_fill(device: Device, groups: int, depth: int) -> Cuts:
    """Cut a long product whose `groups` would leave some of a GPU's units without work."""
    if groups >= device.compute_units or depth < 4 * _SHORTEST_SPAN:
        return Cuts(1, depth)
    wanted = max(device.compute_units, math.ceil(4 * multiprocessors(device)))
    span = max(depth // ceil_div(wanted, groups) // 16 * 16, _SHORTEST_SPAN)
    return Cuts(ceil_div(depth, span), span)
