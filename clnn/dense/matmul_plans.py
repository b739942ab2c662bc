"""The variants of the dense product: for a device and a shape, the kernel and its blocks."""

from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from clnn.runtime import bfloat16, tiles
from clnn.runtime.device import Device, budget, lanes, multiprocessors, with_family
from clnn.runtime.knobs import knob
from clnn.runtime.tiles import ceil_div, even_step
from clnn.runtime.variants import Variants, on_both

MOST_VECTORS = 4  # with more, a CPU gains by packing the other operand

_THREAD_FLOPS = 2_000_000  # less work than this does not pay for waking a thread
_THREAD_BYTES = 2**19  # nor does less to read
_THIN_RUN = 1024  # matmul_thin_cpu's RUN
_SHORTEST_CUT = 256  # of the inner dimension; adding the cuts up then costs under 1%
_LONGEST_CUT = 2**16
_NAIVE_SLOWNESS = 20
_FEWEST_ABREAST = 16  # columns, from which the naive kernel fills a CPU's lanes


@dataclass(frozen=True)
class Shape:
    """An `m` × `depth` by `depth` × `n` product, and which way each operand lies in memory.

    It is `thin` if the operand with the shorter side is a few vectors, one after the other, and the
    other operand has no gaps the way that it lies.
    """

    m: int
    n: int
    depth: int
    dtype: np.dtype
    a_along_k: bool = True
    b_along_k: bool = False
    thin: bool = False
    precision: str = "float32"
    b_is_dense_by_rows: bool = False


@dataclass(frozen=True)
class Plan:
    """The inner dimension is cut every `span` steps: see dense/cuts.mako."""

    template: str
    parameters: dict[str, Hashable]
    groups: int
    group_size: int
    span: int
    arguments: dict[str, int] = field(default_factory=dict)
    scratch: int = 0


def _common(shape: Shape) -> dict[str, Hashable]:
    return {"dtype": shape.dtype.name, "denormals": True}


def _cut(device: Device, shape: Shape, wanted: int) -> tuple[int, int]:
    """Return the number of cuts, which is at most `wanted`, and their span."""
    room = budget(device, 16) // (shape.m * shape.n * shape.dtype.itemsize)
    cuts = max(1, min(wanted, room, shape.depth // _SHORTEST_CUT))
    span = tiles.round_up(ceil_div(shape.depth, cuts), 32)
    return ceil_div(shape.depth, span), span


def _plan_naive(device: Device, shape: Shape) -> Plan:
    size = tiles.group_size(device)
    groups = ceil_div(shape.m * shape.n, size)
    if abreast := device.kind == "cpu" and shape.b_is_dense_by_rows and shape.n >= _FEWEST_ABREAST:
        size = min(size, 4 * _FEWEST_ABREAST if shape.n >= 4 * _FEWEST_ABREAST else _FEWEST_ABREAST)
        groups = shape.m * ceil_div(shape.n, size)
    return Plan(
        "dense/matmul_naive", _common(shape) | {"abreast": abreast}, groups, size, shape.depth
    )


def _plan_cpu(device: Device, shape: Shape) -> Plan:
    if shape.thin:
        return _plan_thin(device, shape)
    m, n, itemsize = shape.m, shape.n, shape.dtype.itemsize
    tile = tiles.cpu_tile(device, shape.dtype)
    if tuned := knob(device, "cpu.product_tile"):
        tile = tiles.CpuTile(tile.lanes, *tuned)
    if rounding := bfloat16.rounding(device, shape.dtype, shape.precision, m, n, shape.depth):
        tile = tiles.CpuTile(tile.lanes, 6, 64 // tile.lanes)
    threads = max(1, min(device.compute_units, 2 * m * n * shape.depth // _THREAD_FLOPS))
    # Threads that shared a small result would each read the whole of a long operand.
    long = threads > 1 and shape.depth >= 16 * max(m, n)
    cuts, span = _cut(device, shape, 2 * threads if long else 1)
    sharing = ceil_div(threads, cuts)
    # A strip of A is rounded anew for each block, so then the slabs are thin and the blocks wide.
    deepest = knob(device, "cpu.slab_bytes") // itemsize // (2 if rounding else 1)
    slab = even_step(min(span, shape.depth), deepest, 32 if rounding else 1)
    room = knob(device, "cpu.packed_bytes") // (slab * (2 if rounding else itemsize))
    widest = max(1, min(room, 1024) // tile.panel) * tile.panel
    # Each block packs its own part of B, so cut across first and down only to feed the threads.
    # Several blocks a thread let one that starts late, or runs slowly, take fewer.
    wanted = max(tiles.round_up(ceil_div(n, widest), sharing), 4 * threads // cuts)
    across = min(wanted, ceil_div(n, 4 * tile.panel))
    width = tiles.round_up(ceil_div(n, across), tile.panel)
    across = ceil_div(n, width)
    down = 1 if across % sharing == 0 or across >= 8 * sharing else sharing
    height = tiles.round_up(ceil_div(m, down), tile.rows)
    stride = tiles.round_up(tile.rows * (tile.panel + slab) + slab * width, 64)
    stride += slab * (tile.rows + tile.panel) * bool(rounding)
    groups = min(threads, cuts * across * ceil_div(m, height))
    blocks = {"block_height": height, "block_width": width, "slab": slab, "scratch_stride": stride}
    parameters = _common(shape) | asdict(tile) | {"rounding": rounding}
    return Plan("dense/matmul_cpu", parameters, groups, 1, span, blocks, groups * stride)


def _plan_thin(device: Device, shape: Shape) -> Plan:
    turned = shape.n < shape.m
    count, width = sorted((shape.m, shape.n))
    along_k = shape.a_along_k if turned else shape.b_along_k
    nbytes = width * shape.depth * shape.dtype.itemsize
    threads = max(1, min(device.compute_units, nbytes // _THREAD_BYTES))
    # A thread's part of the matrix is best in one piece, so it is cut between its lines.
    cuts, span = _cut(device, shape, 1 if along_k and width >= 8 * threads else threads)
    step = tiles.round_up(ceil_div(width, ceil_div(threads, cuts)), 4 if along_k else 16)
    groups = cuts * ceil_div(width, step)
    layout = {"turned": turned, "along_k": along_k, "count": count}
    parameters = _common(shape) | layout | {"lanes": lanes(device, shape.dtype)}
    scratch = groups * count * _THIN_RUN
    return Plan(
        "dense/matmul_thin_cpu", parameters, groups, 1, span, {"block_width": step}, scratch
    )


def _cut_for_gpu(device: Device, shape: Shape, blocks: int, items: int) -> tuple[int, int]:
    """Cut to fill the device, and so that no one group comes near a display's watchdog."""
    # A multiprocessor hides the latency of memory with about a thousand items.
    filling = int(multiprocessors(device) * ceil_div(1024, max(items, 64)))
    wanted = filling // blocks if 4 * blocks < filling or shape.thin else 1
    return _cut(device, shape, max(wanted, ceil_div(shape.depth, _LONGEST_CUT)))


def _plan_gpu(device: Device, shape: Shape) -> Plan:
    device = with_family(device, "gpu")
    if min(shape.m, shape.n) <= MOST_VECTORS:
        return _plan_thin_gpu(device, replace(shape, thin=True))
    tile = tiles.gpu_tile(device, shape.dtype, shape.m, shape.n)
    blocks = tile.groups(shape.m, shape.n)
    cuts, span = _cut_for_gpu(device, shape, blocks, tile.group_size)
    layout = {"tile": tile, "a_along_k": shape.a_along_k, "b_along_k": shape.b_along_k}
    return Plan("dense/matmul_gpu", _common(shape) | layout, cuts * blocks, tile.group_size, span)


def _plan_thin_gpu(device: Device, shape: Shape) -> Plan:
    turned, size = shape.n < shape.m, tiles.group_size(device)
    count, width = sorted((shape.m, shape.n))
    along_k = shape.a_along_k if turned else shape.b_along_k
    # A warp reads neighbours, and the items that few lines leave over share them further.
    spare = size // tiles.power_above(width)
    sharing = max(min(size, 32) if along_k else size // 32, spare, 1)
    sharing = min(sharing, tiles.power_above(shape.depth))
    blocks = ceil_div(width, size // sharing)
    cuts, span = _cut_for_gpu(device, shape, blocks, size)
    parameters = _common(shape) | {"turned": turned, "along_k": along_k, "count": count}
    return Plan(
        "dense/matmul_thin_gpu", parameters, cuts * blocks, size, span, {"sharing": sharing}
    )


VARIANTS: Variants[Callable[[Device, Shape], Plan]] = {
    "auto": {"cpu": _plan_cpu, "gpu": _plan_gpu},
    "naive": on_both(_plan_naive),
    "cpu": on_both(_plan_cpu),
    "gpu": on_both(_plan_gpu),
}


def rough_flops(m: int, n: int, depth: int, variant: str) -> int:
    """Count the operations that a tiled kernel would do in the time that this variant takes."""
    return 2 * m * n * depth * (_NAIVE_SLOWNESS if variant == "naive" else 1)


def plan(device: Device, shape: Shape, variant: str = "auto") -> Plan:
    """Choose the kernel and its blocks."""
    return VARIANTS[variant][device.family](device, shape)
