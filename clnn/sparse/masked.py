"""A product at the stored places of a mask alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import lanes, require_room, scratch_bytes
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, round_up
from clnn.sparse import product_steps
from clnn.sparse.matrix import Compressed, blank, checked
from clnn.sparse.product_cpu import Threads
from clnn.sparse.semiring import Semiring, swapped
from clnn.sparse.transposition import flipped, in_order, stored

_TERM_FLOPS = 60  # of a tiled product, that take as long as one term here
_NO_MATRIX = {f"{side}_{name}": None for side in "ab" for name in ("pointers", "indices")}

Factor = Compressed | np.ndarray


def multiply(
    queue: Queue,
    left: Factor,
    right: Factor,
    mask: Compressed,
    by_rows: bool,
    semiring: Semiring | None = None,
) -> Compressed:
    """Return the product of operands of one dtype, in order and stored `by_rows`.

    It has no zeros, or with a `semiring` every place that has a term.
    """
    is_left_dense, is_right_dense = (isinstance(x, np.ndarray) for x in (left, right))
    # The kernels work by rows, and take a single dense operand on the right.
    if is_left_dense if is_left_dense != is_right_dense else not by_rows:
        return stored(queue, _by_rows(queue, right.T, left.T, mask.T, swapped(semiring)).T, by_rows)
    return stored(queue, _by_rows(queue, left, right, mask, semiring), by_rows)


def _by_rows(
    queue: Queue, left: Factor, right: Factor, mask: Compressed, semiring: Semiring | None
) -> Compressed:
    a, b = (_as_read(queue, x) for x in (left, right))
    places = _as_read(queue, mask)
    sizes = (x.size if isinstance(x, np.ndarray) else x.entries for x in (a, b, places))
    if 0 in sizes:
        return blank(queue, mask.shape, True, a.dtype)
    values = queue.empty(mask.entries, a.dtype, on_host=True)
    product = replace(in_order(queue, places), values=values, name="The product")
    fill(queue, a, b, product, semiring, stays := semiring and queue.zeros(mask.entries, bool))
    return product_steps.without_zeros(queue, product, copies=True, stays=stays)


def fill(
    queue: Queue,
    a: Any,
    b: Any,
    product: Compressed,
    semiring: Semiring | None,
    stays: Buffer | None = None,
) -> None:
    """Queue a product's values, by rows. Each place that has a term gets a flag in any `stays`."""
    own: dict[str, Any] = {"stays": stays}
    if isinstance(a, np.ndarray):
        own |= _dense(queue, a, "a") | _dense(queue, b.T, "b")
        _at_each_place(queue, product, "dense", semiring, own, len(b), len(b))
    elif isinstance(b, np.ndarray):
        own |= a.arguments("a_") | _dense(queue, b, "b")
        _at_each_place(queue, product, "mixed", semiring, own, ceil_div(a.entries, a.lines))
    elif queue.device.family == "cpu" or 4 * b.length > b.nbytes + scratch_bytes(queue.device):
        _by_lines(queue, a, in_order(queue, b), product, semiring, stays)  # It needs no columns.
    else:
        own |= in_order(queue, a).arguments("a_") | flipped(queue, b).arguments("b_")
        _at_each_place(queue, product, "sparse", semiring, own, 8 * ceil_div(a.entries, a.lines))


def _as_read(queue: Queue, x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else checked(queue, stored(queue, x, True))


def _dense(queue: Queue, array: np.ndarray, side: str) -> dict[str, Any]:
    require_room(queue.device, array.nbytes, "A dense operand")
    return {f"{side}_values": queue.share(array)}


def _at_each_place(
    queue: Queue,
    product: Compressed,
    kind: str,
    semiring: Semiring | None,
    operands: dict[str, Any],
    terms: int,
    depth: int = 0,
) -> None:
    """Fill each place on its own, from about so many `terms`."""
    device, dtype = queue.device, product.dtype
    if device.family == "cpu" and kind == "dense" and dtype.kind == "f" and not semiring:
        options: dict[str, Any] = {"dtype": dtype.name, "lanes": lanes(device, dtype)}
        kernels = Kernels(queue, "sparse/masked_dense_cpu", "cpu", **options)
    else:
        kernels = Kernels(
            queue,
            "sparse/masked",
            device.family,
            dtype=dtype.name,
            operands=kind,
            semiring=semiring,
        )
    arguments = _NO_MATRIX | operands | product.arguments("c_")
    arguments |= {"lines": product.lines, "length": product.length, "depth": depth}
    seconds = rough_seconds(device, _TERM_FLOPS * terms)
    all_seconds, kernel = seconds * product.entries, kernels.program["masked"]
    for piece in queue.slices(kernel, product.entries, all_seconds, kernels.group_size):
        first, count = piece.start, len(piece)
        groups = kernels.groups(count * terms if device.family == "cpu" else count)
        kernels.run("masked", groups, count * seconds, **arguments, first=first, count=count)


def _by_lines(
    queue: Queue,
    a: Compressed,
    b: Compressed,
    product: Compressed,
    semiring: Semiring | None,
    stays: Buffer | None,
) -> None:
    threads = Threads(queue, a, b, product_steps.count_terms(queue, a, b))
    room = round_up(b.length, 512)
    room *= 5 * room <= threads.budget  # an int and a bit for each place
    items = threads.count(max(5 * room, 1))
    arguments = product.arguments("c_") | {"room": room, "stays": stays}
    arguments["all_marks"] = queue.zeros(items * room // 64, np.uint64)
    arguments["all_slots"] = queue.scratch(items * room, np.int32)
    kernels = Kernels(
        queue, "sparse/masked_cpu", "cpu", dtype=a.dtype.name, marks=bool(room), semiring=semiring
    )
    threads.run(kernels, "masked", items, **arguments)
