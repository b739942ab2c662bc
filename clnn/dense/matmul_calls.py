"""A dense product's plan with its kernels bound, kept for later products of that shape."""

from functools import lru_cache
from typing import Any, NamedTuple

from clnn.dense.matmul_plans import Plan, Shape, plan
from clnn.runtime.buffer import Local
from clnn.runtime.call import Call
from clnn.runtime.device import Device
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from clnn.runtime.tiles import ceil_div


class Calls(NamedTuple):
    """`multiply` gives a result for each of the `cuts` of the inner dimension; `add` sums them."""

    plan: Plan
    cuts: int
    multiply: Call
    add: Call | None


@lru_cache(maxsize=256)
def calls_for(device: Device, shape: Shape, variant: str = "auto") -> Calls:
    """Bind all but the operands and the working memory."""
    queue = Queue(device)
    chosen, program = queue.plan_and_build(lambda limits: plan(limits, shape, variant))
    cuts, size = ceil_div(shape.depth, chosen.span), chosen.group_size
    sizes = {"m": shape.m, "n": shape.n, "depth": shape.depth, "span": chosen.span}
    elements = shape.m * shape.n + (shape.m + shape.n) * shape.depth
    effort = Effort(2 * shape.m * shape.n * shape.depth, elements * shape.dtype.itemsize)
    own = sizes | chosen.arguments | {"room": Local(size), "effort": effort}
    multiply = queue.bind(program["matmul"], size, **own)
    if cuts == 1:
        return Calls(chosen, cuts, multiply, None)
    add = queue.bind(program["add_cuts"], size, cuts=cuts, size=shape.m * shape.n)
    return Calls(chosen, cuts, multiply, add)


def layout_arguments(name: str, offset: int, strides: tuple[int, ...]) -> dict[str, Any]:
    """Name a matrix's offset and strides as kernels do."""
    rows, columns = strides
    return {f"{name}_offset": offset, f"{name}_row_stride": rows, f"{name}_column_stride": columns}


def strided_arguments(name: str, matrix: Strided) -> dict[str, Any]:
    """Name them, and its buffer."""
    return {name: matrix.buffer} | layout_arguments(name, matrix.offset, matrix.strides)
