"""Transposing and sorting by a stable radix sort, whose scratch does not grow with the threads."""

from dataclasses import replace

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.kernels import Kernels
from clnn.sparse.matrix import Compressed, checked
from clnn.sparse.scan import scan

_BITS = 8  # in a digit

Pair = tuple[Buffer, Buffer]  # the entries' keys, and their numbers


def _kernels(queue: Queue, matrix: Compressed) -> Kernels:
    return Kernels(queue, "sparse/transpose_gpu", "gpu", dtype=matrix.raw.str, bits=_BITS)


def _passes(limit: int) -> int:
    return max(1, ceil_div((limit - 1).bit_length(), _BITS))


def _sort(
    queue: Queue,
    kernels: Kernels,
    keys: Buffer,
    numbers: Buffer | None,
    passes: int,
    sides: list[Pair],
) -> None:
    """Sort in passes that write to the two `sides` in turn, the last of them to the first side."""
    groups = kernels.groups(keys.size // 8)
    counts = queue.empty(groups << _BITS, np.int32)
    for done in range(passes):
        new_keys, new_numbers = sides[(passes - 1 - done) % 2]
        shared = {"keys": keys, "entries": keys.size, "shift": done * _BITS}
        kernels.run("count", groups, **shared, counts=counts)
        kernels.run(
            "place",
            groups,
            **shared,
            numbers=numbers,
            slots=scan(queue, counts).starts,
            new_keys=new_keys,
            new_numbers=new_numbers,
            voters=Local(ceil_div(kernels.group_size, 32) << _BITS),
        )
        keys, numbers = new_keys, new_numbers


def transpose(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    matrix, entries, passes = checked(queue, matrix), matrix.entries, _passes(matrix.length)
    kernels, sides = _kernels(queue, matrix), [(queue.empty(entries, np.int32), result.indices)]
    if passes > 1:
        sides.append((queue.empty(entries, np.int32), queue.empty(entries, np.int32)))
    _sort(queue, kernels, matrix.indices, None, passes, sides)
    kernels.run(
        "finish",
        kernels.groups(max(entries, matrix.length)),
        **matrix.arguments("", matrix.raw),
        **result.arguments("t_", matrix.raw),
        lines=matrix.lines,
        length=matrix.length,
        entries=entries,
        keys=sides[0][0],
    )


def put_in_order(queue: Queue, matrix: Compressed) -> Compressed:
    """Sort each line of a checked matrix. Transposing twice would need a pointer for each index."""
    kernels, entries, passes = _kernels(queue, matrix), matrix.entries, _passes(matrix.lines)
    sides = [(queue.empty(entries, np.int32), queue.empty(entries, np.int32)) for _ in range(2)]
    shared = matrix.arguments("", matrix.raw) | {"lines": matrix.lines, "entries": entries}
    _sort(queue, kernels, matrix.indices, None, _passes(matrix.length), sides)
    (keys, numbers), groups = sides[0], kernels.groups(entries)
    kernels.run("find_lines", groups, **shared, numbers=numbers, keys=keys)
    if passes % 2:  # the first pass must not write where it reads
        sides.reverse()
    _sort(queue, kernels, keys, numbers, passes, sides)
    (indices, numbers), values = sides[0], queue.empty(entries, matrix.raw)
    kernels.run("fetch", groups, **shared, numbers=numbers, t_indices=indices, t_values=values)
    return replace(matrix, indices=indices, values=values.view(matrix.dtype), in_order=True)
