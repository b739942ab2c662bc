"""A product with `mask` or `top_k`: its checks, and the choice of its dtype and format."""

from numbers import Integral
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.runtime.queue import Queue
from clnn.sparse import masked, top
from clnn.sparse.matrix import Compressed
from clnn.sparse.operand import Operand, product_dtype
from clnn.sparse.transposition import stored


def selective_product(
    queue: Queue,
    left: Operand | np.ndarray,
    right: Operand | np.ndarray,
    mask: Operand | None,
    top_k: Any,
) -> Compressed:
    """The result is stored as `left` is if that is sparse, else as the mask is, else by rows."""
    is_count = isinstance(top_k, Integral) and not isinstance(top_k, bool) and int(top_k) > 0
    if top_k is not None and not is_count:
        raise InputError(f"top_k must be a whole number above 0; got {top_k!r}.")
    if mask and mask.shape != (shape := (left.shape[0], right.shape[1])):
        raise InputError(f"The mask has shape {mask.shape}, and the product {shape}.")
    dtype = product_dtype(queue.device, left.dtype, right.dtype)
    if top_k and dtype.kind == "c":
        raise InputError(f"top_k needs real operands: {dtype} numbers have no order.")
    if not mask and isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        dtype = product_dtype(queue.device, dtype, np.dtype(np.float32))  # as for clnn.matmul
    a, b = (
        x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else x.on_device(queue, dtype)
        for x in (left, right)
    )
    like = mask if isinstance(left, np.ndarray) else left
    by_rows = like is None or like.by_rows
    if mask is None:
        return stored(queue, top.of_product(queue, a, b, top_k), by_rows)
    product = masked.multiply(queue, a, b, mask.on_device(queue, mask.dtype), by_rows)
    return stored(queue, top.of_matrix(queue, product, top_k), by_rows) if top_k else product
