"""A product at the stored places of a mask alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import lanes, require_room, scratch_bytes
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, round_up
from clnn.sparse import product_steps
from clnn.sparse.matrix import Compressed, blank, checked
from clnn.sparse.product_cpu import Threads
from clnn.sparse.transposition import flipped, in_order, stored

_TERM_FLOPS = 60  # of a tiled product, that take as long as one term here
_NO_MATRIX = {f"{side}_{name}": None for side in "ab" for name in ("pointers", "indices")}

Factor = Compressed | np.ndarray


def multiply(
    queue: Queue, left: Factor, right: Factor, mask: Compressed, by_rows: bool
) -> Compressed:
    """Return the product of operands of one dtype, in order, without zeros and stored `by_rows`."""
    is_left_dense, is_right_dense = (isinstance(x, np.ndarray) for x in (left, right))
    # The kernels work by rows, and take a single dense operand on the right.
    if is_left_dense if is_left_dense != is_right_dense else not by_rows:
        return stored(queue, _by_rows(queue, right.T, left.T, mask.T).T, by_rows)
    return stored(queue, _by_rows(queue, left, right, mask), by_rows)


def _by_rows(queue: Queue, left: Factor, right: Factor, mask: Compressed) -> Compressed:
    a, b, mask = (_as_read(queue, x) for x in (left, right, mask))
    sizes = (x.size if isinstance(x, np.ndarray) else x.entries for x in (a, b, mask))
    if 0 in sizes:
        return blank(queue, mask.shape, True, a.dtype)
    values = queue.empty(mask.entries, a.dtype, on_host=True)
    product = replace(in_order(queue, mask), values=values, name="The product")
    if isinstance(a, np.ndarray):
        _at_each_place(
            queue, product, "dense", _dense(queue, a, "a") | _dense(queue, b.T, "b"), len(b), len(b)
        )
    elif isinstance(b, np.ndarray):
        operands = a.arguments("a_") | _dense(queue, b, "b")
        _at_each_place(queue, product, "mixed", operands, ceil_div(a.entries, a.lines))
    elif queue.device.family == "cpu" or 4 * b.length > b.nbytes + scratch_bytes(queue.device):
        _by_lines(queue, a, in_order(queue, b), product)  # it needs no pointer for each column
    else:
        operands = in_order(queue, a).arguments("a_") | flipped(queue, b).arguments("b_")
        _at_each_place(queue, product, "sparse", operands, 8 * ceil_div(a.entries, a.lines))
    return product_steps.without_zeros(queue, product, copies=True)


def _as_read(queue: Queue, x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else checked(queue, stored(queue, x, True))


def _dense(queue: Queue, array: np.ndarray, side: str) -> dict[str, Any]:
    require_room(queue.device, array.nbytes, "A dense operand")
    return {f"{side}_values": queue.share(array)}


def _at_each_place(
    queue: Queue,
    product: Compressed,
    kind: str,
    operands: dict[str, Any],
    terms: int,
    depth: int = 0,
) -> None:
    """Fill each place on its own, from about so many `terms`."""
    device, dtype = queue.device, product.dtype
    if device.family == "cpu" and kind == "dense" and dtype.kind == "f":
        options: dict[str, Any] = {"dtype": dtype.name, "lanes": lanes(device, dtype)}
        kernels = Kernels(queue, "sparse/masked_dense_cpu", "cpu", **options)
    else:
        kernels = Kernels(queue, "sparse/masked", device.family, dtype=dtype.name, operands=kind)
    arguments = _NO_MATRIX | operands | product.arguments("c_")
    arguments |= {"lines": product.lines, "length": product.length, "depth": depth}
    seconds = rough_seconds(device, _TERM_FLOPS * terms)
    all_seconds, kernel = seconds * product.entries, kernels.program["masked"]
    for piece in queue.slices(kernel, product.entries, all_seconds, kernels.group_size):
        first, count = piece.start, len(piece)
        groups = kernels.groups(count * terms if device.family == "cpu" else count)
        kernels.run("masked", groups, count * seconds, **arguments, first=first, count=count)


def _by_lines(queue: Queue, a: Compressed, b: Compressed, product: Compressed) -> None:
    threads = Threads(queue, a, b, product_steps.count_terms(queue, a, b))
    room = round_up(b.length, 512)
    room *= 5 * room <= threads.budget  # an int and a bit for each place
    items = threads.count(max(5 * room, 1))
    arguments = product.arguments("c_") | {"room": room}
    arguments["all_marks"] = queue.zeros(items * room // 64, np.uint64)
    arguments["all_slots"] = queue.scratch(items * room, np.int32)
    kernels = Kernels(queue, "sparse/masked_cpu", "cpu", dtype=a.dtype.name, marks=bool(room))
    threads.run(kernels, "masked", items, **arguments)
