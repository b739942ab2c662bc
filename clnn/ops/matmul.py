"""The dense matrix product."""

from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import as_strided

from clnn.errors import InputError
from clnn.ops import tiles
from clnn.ops.tiles import ceil_div, even_step
from clnn.runtime.device import Device, require_dtype, require_room, with_family
from clnn.runtime.knobs import knob
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices, only_device

_THREAD_FLOPS = 2_000_000  # less work than this does not pay for waking a thread


@dataclass(frozen=True)
class Shape:
    """An `m` × `depth` by `depth` × `n` product, and which way each operand lies in memory."""

    m: int
    n: int
    depth: int
    dtype: np.dtype
    a_along_k: bool = True
    b_along_k: bool = False


@dataclass(frozen=True)
class Plan:
    template: str
    parameters: dict[str, Hashable]
    groups: int
    group_size: int
    arguments: dict[str, int] = field(default_factory=dict)
    scratch: int = 0


def _plan_naive(device: Device, shape: Shape) -> Plan:
    size = tiles.group_size(device)
    return Plan("matmul_naive", _common(shape), ceil_div(shape.m * shape.n, size), size)


def _plan_cpu(device: Device, shape: Shape) -> Plan:
    m, n, itemsize = shape.m, shape.n, shape.dtype.itemsize
    tile = tiles.cpu_tile(device, shape.dtype)
    if tuned := knob(device, "cpu.product_tile"):
        tile = tiles.CpuTile(tile.lanes, *tuned)
    threads = max(1, min(device.compute_units, 2 * m * n * shape.depth // _THREAD_FLOPS))
    slab = even_step(shape.depth, knob(device, "cpu.slab_bytes") // itemsize)
    room = knob(device, "cpu.packed_bytes") // (slab * itemsize)
    widest = max(1, min(room, 1024) // tile.panel) * tile.panel
    # Each block packs its own part of B, so cut across first and down only to feed the threads.
    # Several blocks a thread let one that starts late, or runs slowly, take fewer.
    wanted = max(tiles.round_up(ceil_div(n, widest), threads), 4 * threads)
    across = min(wanted, ceil_div(n, 4 * tile.panel))
    width = tiles.round_up(ceil_div(n, across), tile.panel)
    across = ceil_div(n, width)
    down = 1 if across % threads == 0 or across >= 8 * threads else threads
    height = tiles.round_up(ceil_div(m, down), tile.rows)
    stride = tiles.round_up(tile.rows * (tile.panel + slab) + slab * width, 64)
    groups = min(threads, across * ceil_div(m, height))
    blocks = {"block_height": height, "block_width": width, "slab": slab, "scratch_stride": stride}
    return Plan("matmul_cpu", _common(shape) | asdict(tile), groups, 1, blocks, groups * stride)


def _plan_gpu(device: Device, shape: Shape) -> Plan:
    tile = tiles.gpu_tile(with_family(device, "gpu"), shape.dtype, shape.m, shape.n)
    layout = {"tile": tile, "a_along_k": shape.a_along_k, "b_along_k": shape.b_along_k}
    return Plan(
        "matmul_gpu", _common(shape) | layout, tile.groups(shape.m, shape.n), tile.group_size
    )


def _common(shape: Shape) -> dict[str, Hashable]:
    return {"dtype": shape.dtype.name, "denormals": True}


VARIANTS: dict[str, Callable[[Device, Shape], Plan]] = {
    "naive": _plan_naive,
    "cpu": _plan_cpu,
    "gpu": _plan_gpu,
}


@lru_cache(maxsize=256)
def plan(device: Device, shape: Shape, variant: str = "auto") -> Plan:
    """Choose the kernel and its blocks."""
    return VARIANTS[device.family if variant == "auto" else variant](device, shape)


def matmul(
    a: npt.ArrayLike, b: npt.ArrayLike, *, device: DeviceSpec = None, variant: str = "auto"
) -> Any:
    """Return ``a @ b``, computed on an OpenCL device.

    Parameters
    ----------
    a, b : matrices or vectors of real numbers, with any strides.
    device : see `get_device`.
    variant : ``"auto"``, ``"cpu"``, ``"gpu"`` or ``"naive"``.

    Returns
    -------
    A new array, shaped as NumPy's would be. It is float32 if float32 holds every value of both
    operands' types, and float64 otherwise.
    """
    if not isinstance(variant, str) or variant not in ("auto", *VARIANTS):
        raise InputError(f"variant must be one of auto, {', '.join(VARIANTS)}; got {variant!r}.")
    a, b = _operand(a, "a"), _operand(b, "b")
    if a.shape[-1] != b.shape[0]:
        raise InputError(
            f"Shapes {a.shape} and {b.shape} do not multiply: a has {a.shape[-1]} columns "
            f"and b has {b.shape[0]} rows."
        )
    dtype = np.result_type(a.dtype, b.dtype, np.float32)
    chosen = only_device(get_devices(device), "clnn.matmul")
    require_dtype(chosen, dtype)
    left = (a if a.ndim == 2 else a[None]).astype(dtype, copy=not a.flags.aligned)
    right = (b if b.ndim == 2 else b[:, None]).astype(dtype, copy=not b.flags.aligned)
    return _multiply(chosen, left, right, variant).reshape(a.shape[:-1] + b.shape[1:])[()]


def _operand(value: npt.ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        found = type(value).__name__ if array.dtype == object else array.dtype
        raise InputError(f"{name} must be a dense array of float32 or float64, not {found}.")
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector; its shape is {array.shape}.")
    return array


def _multiply(device: Device, a: np.ndarray, b: np.ndarray, variant: str) -> np.ndarray:
    (m, depth), n = a.shape, b.shape[1]
    if 0 in (m, n, depth):
        return np.zeros((m, n), a.dtype)
    with Queue(device) as queue:
        require_room(queue.device, m * n * a.itemsize, f"The {m} × {n} product")
        operands = strided(queue, a, "a") | strided(queue, b, "b")
        shape = Shape(
            m,
            n,
            depth,
            a.dtype,
            a_along_k=abs(operands["a_column_stride"]) <= abs(operands["a_row_stride"]),
            b_along_k=abs(operands["b_row_stride"]) < abs(operands["b_column_stride"]),
        )
        chosen, program = queue.fitted(lambda limits: plan(limits, shape, variant))
        if chosen.scratch:
            operands["scratch"] = queue.scratch(chosen.scratch, a.dtype)
            operands["next_block"] = queue.upload(np.zeros(1, np.int32))
        result = np.empty((m, n), a.dtype)
        c = queue.output(result)
        call = queue.bind(
            program["matmul"], chosen.group_size, **operands, **chosen.arguments, c=c, m=m, n=n
        )
        queue.launch(call, chosen.groups, depth=depth)
        return queue.read(c, result)


def strided(queue: Queue, matrix: np.ndarray, name: str) -> dict[str, Any]:
    """Kernel arguments for a matrix as it lies: the memory it spans, its offset and its strides."""
    strides = [stride // matrix.itemsize for stride in matrix.strides]
    if matrix.flags.forc:
        memory, offset = matrix.ravel("K"), 0
    else:
        reach = [(size - 1) * stride for size, stride in zip(matrix.shape, strides, strict=True)]
        span = sum(map(abs, reach)) + 1
        in_place = queue.device.shares_memory and span * matrix.itemsize <= queue.device.max_buffer
        if span > matrix.size and not in_place:
            return strided(queue, matrix.copy(order="K"), name)  # do not send the gaps
        lowest_first = matrix[tuple(slice(None, None, -1 if s < 0 else 1) for s in strides)]
        memory = as_strided(lowest_first, (span,), (matrix.itemsize,), writeable=False)
        offset = -sum(step for step in reach if step < 0)
    require_room(queue.device, memory.nbytes, f"Operand {name}")
    return {
        name: queue.share(memory),
        f"{name}_offset": offset,
        f"{name}_row_stride": strides[0],
        f"{name}_column_stride": strides[1],
    }
