"""Small dense products by one direct call of the CPU's kernels."""

from functools import lru_cache
from typing import Any

import numpy as np

from clnn.dense.matmul_plans import MOST_VECTORS, Shape, plan
from clnn.runtime import forks
from clnn.runtime.buffer import aligned_empty
from clnn.runtime.direct import BESIDE_A_GPU, C_TYPES, NearCpu, direct_kernel, near_cpu
from clnn.runtime.selection import DeviceSpec

_FLOPS, _BYTES = 6e10, 1.5e10  # that one thread gets through in a second, roughly
_LONGEST = 0.02  # seconds


def product(a: np.ndarray, b: np.ndarray, spec: DeviceSpec) -> Any:
    """Multiply operands whose shapes agree, or return None if that is for the queued path."""
    first, second = a.flags, b.flags
    is_whole = first.forc and second.forc and first.aligned and second.aligned
    if not (is_whole and a.dtype == b.dtype and a.dtype in C_TYPES and (cpu := near_cpu(spec))):
        return None
    orders = first.c_contiguous, second.c_contiguous
    planned = _planned(cpu, a.shape, b.shape, a.dtype, *orders, forks.is_forked)
    return planned and planned(a, b)


class _Product:
    def __init__(self, kernel: Any, chosen: Any, shape: Shape, result: tuple[int, ...]) -> None:
        self._kernel, self._plan, self._dtype, self._result = kernel, chosen, shape.dtype, result
        m, n, depth = shape.m, shape.n, shape.depth
        self._a = (0, depth, 1) if shape.a_along_k else (0, 1, m)
        self._b = (0, 1, depth) if shape.b_along_k else (0, n, 1)
        self._sizes, self._is_thin = (m, n, depth, chosen.span), shape.thin
        self._idle: list[tuple[np.ndarray, tuple[Any, ...]]] = []

    def __call__(self, a: np.ndarray, b: np.ndarray) -> Any:
        try:
            next_task, rest = own = self._idle.pop()
        except IndexError:
            next_task, rest = own = self._scratch()
        c, next_task[0] = np.empty(self._result, self._dtype), 0
        self._kernel(self._plan.groups, a, *self._a, b, *self._b, c, *self._sizes, *rest)
        self._idle.append(own)
        return c if self._result else c[()]

    def _scratch(self) -> tuple[np.ndarray, tuple[Any, ...]]:
        """Return the counter of tasks, and the kernel's last arguments."""
        blocks, next_task = self._plan.arguments, np.zeros(1, np.int32)
        scratch = self._kernel.keep(aligned_empty(self._plan.scratch, self._dtype), True)
        if self._is_thin:
            return next_task, (blocks["block_width"], scratch)
        *sizes, stride = blocks.values()
        return next_task, (*sizes, scratch, stride, self._kernel.keep(next_task, True))


@lru_cache(maxsize=32)
def _planned(
    cpu: NearCpu,
    left: tuple[int, ...],
    right: tuple[int, ...],
    dtype: np.dtype,
    a_by_rows: bool,
    b_by_rows: bool,
    is_forked: bool,
) -> _Product | None:
    (m, depth), n = (1, *left)[-2:], (*right, 1)[1]
    seconds = 2 * m * n * depth / _FLOPS + (m * n + (m + n) * depth) * dtype.itemsize / _BYTES
    longest = _LONGEST if cpu.is_chosen else BESIDE_A_GPU
    if not m * n * depth or (seconds > longest and not is_forked):
        return None
    a_along_k, b_along_k = a_by_rows or m == 1, not b_by_rows or n == 1
    thin = min(m, n) <= MOST_VECTORS and (b_along_k if n < m else a_along_k)
    shape, device = Shape(m, n, depth, dtype, a_along_k, b_along_k, thin), cpu.for_work(seconds)[0]
    if (chosen := plan(device, shape)).span < depth:  # its cuts would have to be added up
        return None
    kernel = direct_kernel(device, chosen.template, "matmul", **chosen.parameters)
    return _Product(kernel, chosen, shape, left[:-1] + right[1:])
