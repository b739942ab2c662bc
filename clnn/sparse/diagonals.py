"""A second layout that a CPU keeps of a device matrix, if most of its entries lie on diagonals."""

from typing import Any

import numpy as np

from clnn.runtime.buffer import aligned_empty
from clnn.runtime.call import Call
from clnn.runtime.device import Device, lanes
from clnn.runtime.direct import direct_call
from clnn.runtime.tiles import ceil_div
from clnn.sparse.direct import COMMON, Arrays

_FEWEST_ENTRIES = 5000  # With fewer, a call's fixed cost is most of its time.
_LEAST_SHARE = 0.75  # The diagonals must have room for so much of the matrix.


def product_call(device: Device, a: Arrays, threads: int) -> Call | None:
    """Bind the kernel that multiplies a matrix by a vector, or return None if it would not pay."""
    dtype, (lines, length) = a.values.dtype, a.sides
    if not a.by_rows or dtype.char not in "fd" or len(a.values) < _FEWEST_ENTRIES:
        return None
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
