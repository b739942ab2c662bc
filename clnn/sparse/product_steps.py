"""The steps around a sparse product's two passes.

Line i of a product is the sum of `b`'s lines, weighted by `a`'s line i.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.sparse.matrix import Compressed, allocate
from clnn.sparse.scan import scan

_MASK_GAIN = 2  # entries for each mask, from which on masks save more than they cost
_SAMPLES = 64


def _kernels(queue: Queue, dtype: np.dtype) -> Kernels:
    return Kernels(queue, "sparse/product_steps", queue.device.family, dtype=dtype.name)


def operands(a: Compressed, b: Compressed) -> dict[str, Any]:
    return a.arguments("a_") | b.arguments("b_") | {"lines": a.lines, "length": b.length}


def count_terms(queue: Queue, a: Compressed, b: Compressed) -> Buffer:
    """Count each line's multiplications."""
    kernels, work = _kernels(queue, a.dtype), queue.scratch(a.lines, np.int64)
    kernels.run("count_terms", kernels.groups(max(a.lines, a.entries)), **operands(a, b), work=work)
    return work


def mean_span(queue: Queue, a: Compressed, b: Compressed) -> int:
    """Estimate the distance from the first index of a product's line to its last."""
    spans = queue.empty(_SAMPLES, np.int32)
    _kernels(queue, a.dtype).run("sample_spans", 1, **operands(a, b), samples=_SAMPLES, spans=spans)
    return int(queue.read(spans).mean())


def masks(queue: Queue, b: Compressed) -> dict[str, Buffer] | None:
    """Return the kernels' arguments for `b`'s indices as words of bits, if those are few enough."""
    kernels, counts = _kernels(queue, b.dtype), queue.scratch(b.lines, np.int32)
    shared: dict[str, Any] = b.arguments("b_") | {"b_lines": b.lines, "counts": counts}
    groups = kernels.groups(b.entries)
    absent = dict.fromkeys(("m_pointers", "m_indices", "m_values"))
    kernels.run("make_masks", groups, **shared, **absent)
    pointers, total = scan(queue, counts)
    size = int(queue.read(total)[0])
    if size * _MASK_GAIN > b.entries or 8 * size > queue.device.max_buffer:
        return None
    buffers = (
        pointers,
        queue.scratch(size, np.int32),
        queue.scratch(size, np.uint64),
    )
    made = dict(zip(absent, buffers, strict=True))
    kernels.run("make_masks", groups, **shared, **made)
    return made


def without_zeros(
    queue: Queue,
    product: Compressed,
    kept: Buffer | None = None,
    copies: bool = False,
    fetches: bool = False,
    stays: Buffer | None = None,
) -> Compressed:
    """Drop the stored zeros. `kept` has each line's number of other entries, if that is known.

    With flags that say whether each entry `stays`, those decide instead.
    A product that shares an operand's arrays `copies` them even if it has no zeros. One that is
    bound for the host and unlikely to have any `fetches` its arrays while they are being counted.
    """
    kernels = _kernels(queue, product.dtype)
    if kept is None:
        kept = queue.scratch(product.lines, np.int32)
        arguments = product.arguments("c_") | {"lines": product.lines, "kept": kept, "stays": stays}
        kernels.run("count_kept", kernels.groups(product.entries + product.lines), **arguments)
    pointers, total = scan(queue, kept)
    wanted = (product.values, product.indices, product.pointers) if fetches else ()
    fetched = tuple(map(queue.take_later, wanted))
    entries = int(queue.read(total)[0])
    if entries == product.entries and not copies:
        return replace(product, fetched=fetched)
    result = allocate(queue, product.shape, product.by_rows, entries, product.dtype, pointers)
    kernels.run(
        "compact",
        kernels.groups(product.entries),
        **product.arguments("c_"),
        **result.arguments("d_"),
        lines=product.lines,
        entries=product.entries,
        stays=stays,
        room=Local(kernels.group_size),
    )
    return result


def extended(queue: Queue, matrix: Compressed, values: np.ndarray, across: bool) -> Compressed:
    """Return the matrix with one more line or, `across`, with one more place in every line.

    That has those of the `values` that are not zero.
    """
    pointers, places = queue.read(matrix.pointers).astype(np.int64), np.flatnonzero(values)
    sides = matrix.lines + (not across), matrix.length + across
    shape, entries = sides if matrix.by_rows else sides[::-1], matrix.entries + len(places)
    if across:
        pointers[1:] += np.cumsum(values != 0)
    else:
        pointers = np.hstack([pointers, entries])
    sent = queue.upload(pointers.astype(np.int32))
    result = allocate(queue, shape, matrix.by_rows, entries, matrix.dtype, sent)
    if across:
        kernels = _kernels(queue, matrix.dtype)
        arguments = matrix.arguments("c_") | result.arguments("d_") | {"last": queue.upload(values)}
        sizes = {"lines": matrix.lines, "length": matrix.length}
        kernels.run("widen", kernels.groups(entries), **arguments, **sizes)
    else:
        line = (
            (result.indices, matrix.indices, places),
            (result.values, matrix.values, values[places]),
        )
        for target, source, more in line:
            queue.insert(target, 0, source)
            queue.insert(target, source.size, queue.upload(more.astype(source.dtype)))
    return replace(result, in_order=matrix.in_order)
