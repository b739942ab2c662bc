"""Products by direct calls on a CPU. As in `direct`, None leaves a case to the queued path."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime import costs, forks
from clnn.runtime.call import Call
from clnn.runtime.costs import HostCpu
from clnn.runtime.direct import direct_call, is_plain
from clnn.runtime.phases import new_board
from clnn.runtime.profiling import Effort
from clnn.runtime.tiles import ceil_div, round_up
from clnn.sparse import host, layouts, times_dense
from clnn.sparse.direct import COMMON, NUMBERS, Arrays, flipped
from clnn.sparse.product_cpu import MARK_SPAN

_MASKED_LINE = 7  # From so many entries in the mean, B's lines may be marked a word at a time.
_NO_MASKS = dict.fromkeys(("m_pointers", "m_indices", "m_values"))
_LONGEST_LINE = 2**17  # Up to this, the sums of a product's line stay in cache.
_MOST_UNCOUNTED_TERMS = 300_000  # Fewer are done by the time that threads have been woken twice.


@lru_cache(maxsize=64)
def _kernel(cpu: HostCpu, is_shared: bool, name: str, dtype: np.dtype, masks: bool = False) -> Call:
    parameters = COMMON | dict.fromkeys(("clips", "direct", "sorts"), False) | {"masks": masks}
    device = cpu.threaded if is_shared else cpu.alone
    call = direct_call(device, "sparse/direct_product_cpu", name, dtype=dtype.name, **parameters)
    return call.given(**_NO_MASKS, first_phase=0, phases=4 if name == "count_terms" else 2)


def sparse_product(cpu: HostCpu, left: Arrays, right: Arrays) -> Any:
    shape, inner, dtype = (left.shape[0], right.shape[1]), left.shape[1], left.values.dtype
    lines, length = shape if left.by_rows else shape[::-1]
    if inner != right.shape[0] or right.values.dtype != dtype or length > _LONGEST_LINE:
        return None
    estimate = costs.thread_seconds(scattered=len(left.values) * len(right.values) / inner)
    if not cpu.takes(costs.SPARSE_PRODUCT, estimate):
        return None
    if not (alike := right if right.by_rows == left.by_rows else flipped(cpu, right)):
        return None
    a, b = (left, alike) if left.by_rows else (alike, left)
    room, numbers = round_up(length, MARK_SPAN), np.empty(lines + 3 + inner // 8, np.int64)
    operands = a.arguments("a_") | b.arguments("b_")
    operands |= {"lines": lines, "length": length, "numbers": numbers}
    b_entries = -1 if b is alike is not right else len(b.values)  # its own transpose is sound
    sizes = {"a_entries": len(a.values), "b_lines": inner, "b_entries": b_entries}
    if (size := len(b.values)) >= _MASKED_LINE * (len(b.pointers) - 1):
        arrays = np.empty(inner + 1, np.int32), np.empty(size, np.int32), np.empty(size, np.uint64)
        operands |= dict(zip(_NO_MASKS, arrays, strict=True))
    parts = cpu.threads_for(costs.thread_seconds(scattered=len(a.values) + len(b.values)), lines)
    counting = _kernel(cpu, parts > 1, "count_terms", dtype)
    counting.run(parts, **operands, **sizes, board=new_board(parts), parts=parts)
    seconds = costs.thread_seconds(scattered=(terms := int(numbers[lines + 1])))
    if not cpu.takes(costs.SPARSE_PRODUCT, seconds):
        return None
    # With few terms it is quicker to make room for them all than to count the entries first.
    pointers = np.empty(lines + 1, np.int32)
    counts, pointers[0] = terms > _MOST_UNCOUNTED_TERMS, 0
    parts = cpu.threads_for(seconds, 1 + terms // room) if counts else 1

    masks = counts and "m_pointers" in operands and bool(1.5 * operands["m_pointers"][-1] <= size)
    operands |= {"room": room, "c_pointers": pointers, "parts": parts}

    def run(name: str, place_bytes: int, **rest: Any) -> None:
        scratch = np.zeros(parts * room * (2 * place_bytes + 1) // 16, np.uint64)
        call = _kernel(cpu, parts > 1, name, dtype, masks)
        call.run(parts, **operands, scratch=scratch, board=new_board(parts), **rest)

    if counts:
        run("count_all", 2)
    entries = pointers[-1] if counts else terms
    indices, values = np.empty(entries, np.int32), np.empty(entries, dtype)
    result = {"c_indices": indices, "c_values": values, "kept": np.empty(lines, np.int32)}
    stored = len(a.values) + len(b.values) + int(entries) * counts
    effort = Effort(2 * terms, stored * (4 + dtype.itemsize))
    run("fill_all", dtype.itemsize, **result, counted=counts, effort=effort)
    if (kept := pointers[-1]) < entries:  # as in SciPy, a little unused memory is not worth a copy
        indices, values = (
            x[:kept].copy() if 2 * kept < entries else x[:kept] for x in (indices, values)
        )
    return host.assembled(left.as_array, left.by_rows, shape, values, indices, pointers)


@lru_cache(maxsize=64)
def _dense_kernel(cpu: HostCpu, is_shared: bool, name: str, dtype: np.dtype, width: int) -> Call:
    device = cpu.threaded if is_shared else cpu.alone
    parameters = COMMON | times_dense.cpu_parameters(device, dtype, width, True)
    call = direct_call(device, "sparse/times_dense_cpu", name, **parameters)
    return call.given(width=width, found=None)


class DenseProduct(NamedTuple):
    """Multiplies one matrix by dense operands of one type and width, into the argument `result`."""

    call: Call
    groups: int
    result: str
    rows: int

    def __call__(self, dense: np.ndarray) -> np.ndarray:
        result = np.empty((self.rows, *dense.shape[1:]), dense.dtype)
        self.call.run(self.groups, b=dense, **{self.result: result})
        return result


def dense_product(
    cpu: HostCpu, a: Arrays, dense: np.ndarray, kept: dict[Any, DenseProduct | None] | None
) -> np.ndarray | None:
    """Multiply by a dense matrix or vector. What is `kept` serves later calls on this matrix."""
    if not is_plain(dense) or not dense.size:
        return None
    if kept is None:
        return once(dense) if (once := _planned(cpu, a, dense, False)) else None
    key = a.by_rows, dense.shape, dense.dtype, forks.is_forked
    if key not in kept:
        if len(kept) >= 8:
            kept.clear()
        kept[key] = _planned(cpu, a, dense, True)
    return product(dense) if (product := kept.get(key)) else None


def _planned(cpu: HostCpu, a: Arrays, dense: np.ndarray, is_kept: bool) -> DenseProduct | None:
    if dense.ndim not in (1, 2) or len(dense) != a.shape[1] or dense.dtype != a.values.dtype:
        return None
    width = dense.size // len(dense)
    seconds = costs.thread_seconds(steps=a.steps * ceil_div(width, 4))
    threads, (lines, length) = cpu.threads_for(seconds), a.sides
    effort = times_dense.effort_of(a.shape, len(a.values), width, dense.dtype)
    may_lay_out = is_kept and width == 1 and cpu.takes(costs.GATHERING, seconds)
    if may_lay_out and (found := layouts.product_call(cpu, a, threads)):
        return DenseProduct(found[0].given(effort=effort), found[1], "c", a.shape[0])
    path = costs.GATHERING if a.by_rows else costs.SCATTERING
    if not cpu.takes(path, seconds) or dense.dtype not in NUMBERS:
        return None
    # Several shares a thread let one that starts late, or runs slowly, take fewer.
    groups = 4 * threads if threads > 1 and a.by_rows else 1
    name, result = ("gather", "c") if a.by_rows else ("scatter", "parts")
    call = _dense_kernel(cpu, groups > 1, name, dense.dtype, width)
    call = call.given(**a.arguments(), lines=lines, length=length, effort=effort)
    return DenseProduct(call, groups, result, a.shape[0])
