"""Small dense products by one direct call on a CPU."""

from functools import lru_cache
from typing import Any

import numpy as np

from clnn.dense.matmul_calls import Calls, calls_for, layout_arguments
from clnn.dense.matmul_plans import MOST_VECTORS, Shape, rough_flops
from clnn.runtime import costs, forks
from clnn.runtime.buffer import aligned_empty
from clnn.runtime.call import Call
from clnn.runtime.costs import HostCpu, host_cpu
from clnn.runtime.direct import C_TYPES
from clnn.runtime.selection import DeviceSpec


def product(a: np.ndarray, b: np.ndarray, spec: DeviceSpec, variant: str, precision: str) -> Any:
    """Multiply operands whose shapes agree, or return None if that is for the queued path."""
    first, second = a.flags, b.flags
    is_whole = first.forc and second.forc and first.aligned and second.aligned
    is_plain = is_whole and a.dtype == b.dtype and a.dtype in C_TYPES
    if not (is_plain and (cpu := host_cpu(spec, variant))):
        return None
    orders = first.c_contiguous, second.c_contiguous
    planned = _planned(cpu, a.shape, b.shape, a.dtype, *orders, variant, precision, forks.is_forked)
    return planned and planned(a, b)


class _Product:
    def __init__(self, calls: Calls, shape: Shape, result: tuple[int, ...]) -> None:
        self._plan, self._dtype, self._result = calls.plan, shape.dtype, result
        a_strides = (shape.depth, 1) if shape.a_along_k else (1, shape.m)
        b_strides = (1, shape.depth) if shape.b_along_k else (shape.n, 1)
        self._call = calls.multiply.given(
            **layout_arguments("a", 0, a_strides), **layout_arguments("b", 0, b_strides)
        )
        self._idle: list[tuple[Call, np.ndarray]] = []

    def __call__(self, a: np.ndarray, b: np.ndarray) -> Any:
        try:
            call, next_task = own = self._idle.pop()
        except IndexError:
            scratch, next_task = aligned_empty(self._plan.scratch, self._dtype), np.zeros(1, "i")
            call = self._call.given(scratch=scratch, next_task=next_task)
            own = call, next_task
        c, next_task[0] = np.empty(self._result, self._dtype), 0
        call.run(self._plan.groups, a=a, b=b, c=c)
        self._idle.append(own)
        return c if self._result else c[()]


@lru_cache(maxsize=32)
def _planned(
    cpu: HostCpu,
    left: tuple[int, ...],
    right: tuple[int, ...],
    dtype: np.dtype,
    a_by_rows: bool,
    b_by_rows: bool,
    variant: str,
    precision: str,
    is_forked: bool,
) -> _Product | None:
    (m, depth), n = (1, *left)[-2:], (*right, 1)[1]
    nbytes = (m * n + (m + n) * depth) * dtype.itemsize
    seconds = costs.thread_seconds(rough_flops(m, n, depth, variant), nbytes)
    if not m * n * depth or not (cpu.takes(costs.DENSE_PRODUCT, seconds) or is_forked):
        return None
    a_along_k, b_along_k = a_by_rows or m == 1, not b_by_rows or n == 1
    thin = min(m, n) <= MOST_VECTORS and (b_along_k if n < m else a_along_k)
    shape = Shape(m, n, depth, dtype, a_along_k, b_along_k, thin, precision, b_by_rows or n == 1)
    calls = calls_for(cpu.for_work(seconds)[0], shape, variant)
    return None if calls.add else _Product(calls, shape, left[:-1] + right[1:])
