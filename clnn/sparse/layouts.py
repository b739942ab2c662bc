"""The layouts that a CPU may keep of a device matrix, for its products with vectors."""

from typing import Any

import numpy as np

from clnn.runtime.buffer import aligned_empty
from clnn.runtime.call import Call
from clnn.runtime.costs import HostCpu
from clnn.runtime.device import Device, lanes
from clnn.runtime.direct import direct_call
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, round_up
from clnn.sparse.direct import COMMON, Arrays
from clnn.sparse.matrix import Compressed
from clnn.sparse.transposition import stored

# With fewer entries than these, a call's fixed cost is most of its time.
_FEWEST_ON_DIAGONALS, _FEWEST_IN_PANELS = 5000, 50_000
_LEAST_SHARE = 0.75  # The diagonals must have room for so much of the matrix.
_LONG_ROW = 16  # Rows of so many entries in the mean are quick enough as they are.
_MOST_HEIGHT = 2**16


def product_call(cpu: HostCpu, a: Arrays, threads: int) -> tuple[Call, int] | None:
    """Lay a matrix out, if that pays. Give the call that takes `b` and `c`, and its groups."""
    device, entries = cpu.threaded if threads > 1 else cpu.alone, len(a.values)
    if a.values.dtype.char not in "fd":
        return None
    if (
        a.by_rows
        and entries >= _FEWEST_ON_DIAGONALS
        and (call := _by_diagonals(device, a, threads))
    ):
        return call, 1 if threads == 1 else 4 * threads
    is_slow = not a.by_rows or (threads > 1 and entries < _LONG_ROW * a.shape[0])
    return _by_panels(device, a, threads) if is_slow and entries >= _FEWEST_IN_PANELS else None


def _by_panels(device: Device, a: Arrays, threads: int) -> tuple[Call, int]:
    (rows, columns), dtype, entries = a.shape, a.values.dtype, len(a.values)
    count = round_up(ceil_div(rows, _MOST_HEIGHT), 1 if threads == 1 else 2 * threads)
    count = ceil_div(rows, height := ceil_div(rows, count))
    layout: dict[str, Any] = {"height": height, "starts": np.zeros(count + 2, "i")}
    layout |= {"columns": np.empty(entries, "i"), "rows": np.empty(entries, np.uint16)}
    layout["p_values"] = np.empty(entries, dtype)
    find, gather = (
        direct_call(device, "sparse/panels_cpu", name, **COMMON, dtype=dtype.name)
        for name in ("find_panels", "gather")
    )
    with Queue(device) as queue:
        pointers, indices, values = map(queue.share, a[:3])
        matrix = stored(queue, Compressed(a.shape, a.by_rows, pointers, indices, values), False)
        find.run(1, **matrix.arguments(), lines=columns, count=count, **layout)
    return gather.given(**layout, all_rows=rows), count


def _by_diagonals(device: Device, a: Arrays, threads: int) -> Call | None:
    dtype, (lines, length) = a.values.dtype, a.sides
    options: dict[str, Any] = COMMON | {
        "dtype": dtype.name,
        "lanes": (width := lanes(device, dtype)),
    }
    find, gather = (
        direct_call(device, "sparse/diagonals_cpu", name, **options).given(
            **a.arguments(), lines=lines
        )
        for name in ("find_diagonals", "gather")
    )
    counts, pointers = np.empty(slices := ceil_div(lines, width), "i"), np.zeros(slices + 1, "i")
    layout: dict[str, Any] = dict.fromkeys(("columns", "present", "d_values")) | {
        "d_pointers": pointers
    }
    find.run(threads, length=length, counts=counts, **layout)
    if (count := int(np.cumsum(counts, out=pointers[1:])[-1])) * width < _LEAST_SHARE * len(
        a.values
    ):
        return None
    if count * width * dtype.itemsize > device.max_buffer:
        return None
    layout |= {"columns": np.empty(count, "i"), "present": np.empty(count, np.uint16)}
    layout["d_values"] = aligned_empty(count * width, dtype)
    find.run(threads, length=length, counts=counts, **layout)
    return gather.given(**layout)
