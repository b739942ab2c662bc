"""The entries of a product that are above a threshold, without ever holding all of that product."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.runtime.device import scratch_bytes
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from clnn.runtime.tiles import round_up
from clnn.sparse import host, product_steps
from clnn.sparse.blocks import Blocks
from clnn.sparse.matrix import Compressed, allocate, blank, require_storable
from clnn.sparse.product_cpu import Threads
from clnn.sparse.scan import scan


def _in_type(threshold: float, dtype: np.dtype) -> Any:
    """Give the value of this type that entries must be above, or None if all of them are."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(threshold)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return None if threshold < low else dtype.type(math.floor(min(threshold, high)))


def of_matrix(queue: Queue, matrix: Compressed, threshold: float, keeps_zeros: bool) -> Compressed:
    least, stays = (
        _in_type(threshold, matrix.dtype),
        Strided.empty(queue, (matrix.entries,), np.dtype(bool)),
    )

    def test(x: Any) -> Any:
        is_above = (x == x) if least is None else (x > least)
        return is_above if keeps_zeros else is_above & x.astype(bool)

    elementwise.enqueue(queue, test, stays, Strided.whole(matrix.values, queue.device, stays.shape))
    return product_steps.without_zeros(queue, matrix, stays=stays.buffer)


def of_product(queue: Queue, blocks: Blocks, threshold: float) -> Compressed:
    """The result is by rows, and in order."""
    shape, dtype = blocks.shape, blocks.dtype
    if blocks.is_empty:
        return blank(queue, shape, True, dtype)
    if blocks.are_summed_in_place and (result := _in_one_pass(queue, blocks, threshold)):
        return result
    pieces, counts, entries = [], [np.zeros(1, int)], 0
    for own, _, block in blocks:
        if isinstance(block, np.ndarray):
            block = replace(host.send(own, host.with_every_entry(block), ""), checked=True)
        pieces.append(piece := of_matrix(own, block, threshold, blocks.semiring is not None))
        counts.append(np.diff(own.read(piece.pointers)))
        require_storable(
            queue.device, shape[0], entries := entries + piece.entries, dtype, "The result"
        )
    pointers = np.concatenate(counts).cumsum().astype(np.int32)
    result, start = allocate(queue, shape, True, entries, dtype, queue.placed(pointers)), 0
    for piece in pieces:
        queue.insert(result.indices, start, piece.indices)
        queue.insert(result.values, start, piece.values)
        start += piece.entries
    queue.wait()  # A piece may lie on an array of its block.
    return result


def _in_one_pass(queue: Queue, blocks: Blocks, threshold: float) -> Compressed | None:
    """Select from each row as it is summed. If a first guess of the size is low, sum them again."""
    a, b, dtype = blocks.a, blocks.b, blocks.dtype
    threads, room = Threads(queue, a, b, blocks.work), round_up(b.length, 64)
    nbytes, least = room * (2 * dtype.itemsize + 4), _in_type(threshold, dtype)
    if nbytes > threads.budget or least is None:
        return None
    items, kernels = (
        threads.count(nbytes),
        Kernels(queue, "sparse/top_cpu", "cpu", dtype=dtype.name),
    )
    guess = min(threads.terms, scratch_bytes(queue.device) // (2 * (4 + dtype.itemsize)))
    own: dict[str, Any] = {
        "room": room,
        "threshold": queue.upload(np.array([least])),
        "all_sums": queue.zeros(items * room, dtype),
        "all_found": queue.scratch(items * room, dtype),
        "all_places": queue.scratch(items * room, np.int32),
        "counts": queue.scratch(a.lines, np.int32),
    }
    loose = allocate(queue, blocks.shape, True, guess, dtype).arguments("c_")
    threads.run(
        kernels, "above", items, **own, **loose, capacity=guess, cursor=queue.zeros(1, np.int32)
    )
    pointers, total = scan(queue, own["counts"])
    result = allocate(queue, blocks.shape, True, int(queue.read(total)[0]), dtype, pointers)
    if result.entries > guess:
        threads.run(
            kernels, "above", items, **own, **result.arguments("c_"), capacity=0, cursor=None
        )
    else:
        kernels.run(
            "collect",
            kernels.groups(result.entries + a.lines),
            **loose,
            **result.arguments("d_"),
            lines=a.lines,
        )
    return result
