"""A sparse product with a bias and ReLU fused in.

The kernels add a bias only where the product has an entry, which is right unless the bias is
positive. A positive one becomes one more term instead: a column of ones times a row of biases.
"""

from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.runtime.queue import Queue
from clnn.sparse import product
from clnn.sparse.matrix import Compressed, checked, require_storable
from clnn.sparse.operand import Operand, product_dtype
from clnn.sparse.product_steps import extended


def bias_vector(bias: Any, width: int, dtype: np.dtype, name: str = "bias") -> np.ndarray:
    """Return a finite number for each of `width` columns, from one or from as many."""
    values = np.asarray(bias.toarray() if scipy.sparse.issparse(bias) else bias)
    if values.dtype.kind not in "biuf" or values.shape not in ((), (1,), (width,), (1, width)):
        raise InputError(
            f"{name} must be a real number or {width} of them, one for each column; "
            f"got {values.dtype} of shape {values.shape}."
        )
    with np.errstate(over="ignore"):
        vector = np.broadcast_to(values.ravel(), width).astype(dtype)
    if not np.isfinite(vector).all():
        raise InputError(f"{name} must be finite in {dtype}.")
    return vector


def with_bias_term(
    queue: Queue, left: Compressed, right: Compressed, bias: np.ndarray
) -> tuple[Compressed, Compressed]:
    """Return operands whose product also has the positive part of the `bias` in every row."""
    if not (bias > 0).any():
        return left, right
    left, right = checked(queue, left), checked(queue, right)
    ones, row = np.ones(left.shape[0], left.dtype), np.maximum(bias, 0)
    return extended(queue, left, ones, left.by_rows), extended(queue, right, row, not right.by_rows)


def rectified_product(
    queue: Queue, left: Operand, right: Operand, bias: Any, variant: str
) -> Compressed:
    dtype = np.result_type(left.dtype, right.dtype, np.float32)
    if dtype.kind == "c":
        raise InputError(f"relu needs real operands, not {dtype}.")
    dtype = product_dtype(queue.device, dtype, dtype)
    vector = bias_vector(0 if bias is None else bias, right.shape[1], dtype)
    filled = left.shape[0] * int(np.count_nonzero(vector > 0))
    require_storable(queue.device, 0, filled, dtype, "The part that the positive bias fills")
    a, b = with_bias_term(
        queue, left.on_device(queue, dtype), right.on_device(queue, dtype), vector
    )
    clip = product.Clip(queue.upload(np.minimum(vector, 0)), np.inf)
    return product.multiply(queue, a, b, variant, clip)
