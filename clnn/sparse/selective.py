"""A product with `mask`, `top_k` or `threshold`: its checks, its dtype and its format."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.runtime.queue import Queue
from clnn.sparse import masked, threshold, top
from clnn.sparse.blocks import Blocks
from clnn.sparse.matrix import Compressed
from clnn.sparse.operand import Operand, as_stored, product_dtype
from clnn.sparse.semiring import Semiring
from clnn.sparse.transposition import stored


def selective_product(
    queue: Queue,
    left: Operand | np.ndarray,
    right: Operand | np.ndarray,
    mask: Operand | None,
    top_k: Any,
    least: Any,
    semiring: Semiring | None,
) -> Compressed:
    """The result is stored as `left` is if that is sparse, else as the mask is, else by rows."""
    is_count = isinstance(top_k, Integral) and not isinstance(top_k, bool) and int(top_k) > 0
    if top_k is not None and not is_count:
        raise InputError(f"top_k must be a whole number above 0; got {top_k!r}.")
    least = least.item() if getattr(least, "shape", None) == () else least
    if least is not None and not _is_number(least):
        raise InputError(f"threshold must be a real number; got {least!r}.")
    if mask and mask.shape != (shape := (left.shape[0], right.shape[1])):
        raise InputError(f"The mask has shape {mask.shape}, and the product {shape}.")
    dtype = semiring.dtype if semiring else product_dtype(queue.device, left.dtype, right.dtype)
    if (top_k or least is not None) and dtype.kind == "c":
        raise InputError(f"top_k and threshold need real operands: {dtype} numbers have no order.")
    like = mask if isinstance(left, np.ndarray) else left
    if semiring and not mask:  # A dense product would not tell which places have no term.
        left, right = (
            as_stored(x, n) if isinstance(x, np.ndarray) else x
            for x, n in ((left, "A"), (right, "B"))
        )
    elif not mask and isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        dtype = product_dtype(queue.device, dtype, np.dtype(np.float32))  # as for clnn.matmul
    a, b = (
        x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else x.on_device(queue, dtype)
        for x in (left, right)
    )
    by_rows = like is None or like.by_rows
    if mask:
        product = masked.multiply(queue, a, b, mask.on_device(queue, mask.dtype), by_rows, semiring)
        product = top.of_matrix(queue, product, top_k, semiring) if top_k else product
    elif top_k:
        product = top.of_product(queue, Blocks(queue, a, b, semiring), top_k)
    else:
        return stored(
            queue, threshold.of_product(queue, Blocks(queue, a, b, semiring), least), by_rows
        )
    if least is not None:
        product = threshold.of_matrix(queue, product, least, semiring is not None)
    return stored(queue, product, by_rows)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and value == value
