"""Sparse × sparse, by Mofrad's method: count, allocate exactly, fill, and drop the zeros."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.variants import Variants
from clnn.sparse import product_cpu, product_gpu, product_steps
from clnn.sparse.matrix import Compressed, LateChecks, allocate, blank, checked
from clnn.sparse.scan import scan
from clnn.sparse.semiring import Semiring, swapped
from clnn.sparse.transposition import stored

# The variant is the kind of accumulator. Each entry makes the product's two passes: a CPU's from
# each line's number of terms, and a GPU's from the flag of its late checks.
VARIANTS: Variants[Callable[..., product_cpu.Passes | product_gpu.Passes]] = {
    name: {
        "cpu": partial(product_cpu.Passes, variant=name),
        "gpu": partial(product_gpu.Passes, variant=name),
    }
    for name in ("auto", "dense", "hash")
}


class Clip(NamedTuple):
    """Make each entry of a product ``clip(entry + bias[column], 0, cap)``.

    No bias may be positive, since the places that have no entry stay without one.
    """

    bias: Buffer
    cap: float
    reach: float = np.inf  # sums further from zero become NaN


class Overfull(Exception):
    """A product has more entries than its caller has room for."""


def multiply(
    queue: Queue,
    left: Compressed,
    right: Compressed,
    variant: str = "auto",
    clip: Clip | None = None,
    most: int | None = None,
    fetches: bool = False,
    semiring: Semiring | None = None,
) -> Compressed:
    """Return the product of two matrices of one dtype, stored as `left` is, in order and without
    zeros, unless it has a `semiring`.

    It is `Overfull` if it touches more than `most` places. For `fetches`, see `without_zeros`.
    """
    shape, by_rows, dtype = (left.shape[0], right.shape[1]), left.by_rows, left.dtype
    same, checks, is_gpu = right is left, LateChecks(queue), queue.device.family == "gpu"
    left = checks.add(left) if is_gpu else checked(queue, left)
    if same:
        right = left
    else:
        right = checked(queue, stored(queue, checks.add(right) if is_gpu else right, by_rows))
    if not (left.entries and right.entries):
        checks.raise_faults()
        return blank(queue, shape, by_rows, dtype)
    a, b = (left, right) if by_rows else (right, left)
    known = checks.found if is_gpu else product_steps.count_terms(queue, a, b)
    options = {"clips": bool(clip), "semiring": swapped(semiring, not by_rows)}
    passes = VARIANTS[variant][queue.device.family](queue, a, b, known, **options)
    pointers, total = scan(queue, passes.symbolic())
    counted = queue.take_later(total)
    checks.raise_faults()
    entries = int(counted[0])
    if most is not None and entries > most:
        raise Overfull
    product = allocate(queue, shape, by_rows, entries, dtype, pointers)
    if not product.entries:
        return product
    finishing: dict[str, Any] = {
        "bias": clip and clip.bias,
        "bias_along": by_rows,
        "cap": clip and queue.upload(np.array([clip.cap, clip.reach], dtype)),
    }
    if isinstance(passes, product_cpu.Passes):  # A GPU's terms are not counted.
        finishing["effort"] = Effort(2 * passes.terms, a.nbytes + b.nbytes + product.nbytes)
    kept = passes.numeric(product.arguments("c_") | finishing)
    if semiring:
        return product
    return product_steps.without_zeros(queue, product, kept, fetches=fetches and is_gpu)
