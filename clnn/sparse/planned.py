"""The numeric pass of a product, for operands whose patterns are known. It works by rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.call import Call
from clnn.runtime.costs import HostCpu, host_cpu, thread_seconds
from clnn.runtime.device import SCRATCH_BYTES
from clnn.runtime.direct import direct_call, is_plain
from clnn.runtime.kernels import Kernels
from clnn.runtime.phases import new_board
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.sparse import masked, product, product_steps
from clnn.sparse.direct import COMMON
from clnn.sparse.matrix import Compressed
from clnn.sparse.scan import scan
from clnn.sparse.semiring import Semiring
from clnn.sparse.transposition import in_order, stored

_MOST_SLOTS = 2**16  # A line of the result may have so many entries, for a slot to fit 16 bits.
_MOST_ITEM_TERMS = 1024  # A GPU's work-item takes a whole line if none has more terms than this.


class NumericPass:
    """`pattern` is the product's, with every place that has a term. It keeps the operands' too."""

    def __init__(
        self, queue: Queue, left: Compressed, right: Compressed, mask: Compressed | None
    ) -> None:
        self._forms: list[Compressed] = []
        self._orders: list[Buffer | None] = []
        for given in (left, right):
            numbers = queue.upload(np.arange(given.entries, dtype=np.int32))
            form = in_order(queue, stored(queue, replace(given, values=numbers), True))
            self._orders.append(None if form.values is numbers else form.values)
            self._forms.append(replace(form, values=queue.upload(np.ones(form.entries, bool))))
        a, b = self._forms
        self.pattern = c = (
            masked.multiply(queue, a, b, mask, True) if mask else product.multiply(queue, a, b)
        )
        self._slots: dict[str, Any] = {}
        self._calls: dict[Any, Call] = {}
        if not mask and c.entries:
            self._find_slots(queue)
        if self._slots and host_cpu(queue.device):
            arrays = [queue.read(x) for own in (left, right) for x in (own.pointers, own.indices)]
            self._known, self._seen = np.concatenate(arrays), [(x.shape, x.dtype) for x in arrays]
            self._are_alike = all(map(np.array_equal, arrays[:2], arrays[2:]))

    def _find_slots(self, queue: Queue) -> None:
        """Keep each term's slot, if that takes no more memory than the matrices and the scratch."""
        (a, b), c, device = self._forms, self.pattern, queue.device
        work, _ = scan(queue, product_steps.count_terms(queue, a, b))
        terms = queue.read(work)
        room = min(12 * (a.entries + b.entries + c.entries) + SCRATCH_BYTES, device.max_buffer)
        is_short = np.diff(queue.read(c.pointers)).max() <= _MOST_SLOTS
        is_short &= device.family == "cpu" or np.diff(terms).max() <= _MOST_ITEM_TERMS
        if is_short and 2 * (count := int(terms[-1])) <= room:
            self._terms, slots = count, queue.scratch(count, np.uint16)
            own = product_steps.operands(a, b) | c.arguments("c_") | {"work": work, "slots": slots}
            self._slots = {name: value for name, value in own.items() if "values" not in name}
            kernels = Kernels(
                queue, "sparse/planned", device.family, dtype="float32", semiring=None
            )
            kernels.run("find_slots", kernels.groups(count), **self._slots)

    def _effort(self, dtype: np.dtype) -> Effort:
        entries = sum(own.entries for own in (*self._forms, self.pattern))
        return Effort(2 * self._terms, entries * dtype.itemsize + 2 * self._terms, dtype)

    def enqueue(
        self, queue: Queue, left: Buffer, right: Buffer, result: Buffer, semiring: Semiring | None
    ) -> None:
        """Queue the pass, on values of one type."""
        if not result.size:
            return
        own: dict[str, Any] = {"dtype": result.dtype.name, "semiring": semiring}
        kernels, values = (
            Kernels(queue, "sparse/planned", queue.device.family, **own),
            [left, right],
        )
        for at, order in enumerate(self._orders):
            if order:
                given, values[at] = values[at], queue.scratch(order.size, result.dtype)
                own = {"given": given, "order": order, "values": values[at]}
                kernels.run("arrange", kernels.groups(order.size), **own, entries=order.size)
        if not self._slots:
            a, b = (replace(form, values=v) for form, v in zip(self._forms, values, strict=True))
            return masked.fill(queue, a, b, replace(self.pattern, values=result), semiring)
        own = {"a_values": values[0], "b_values": values[1], "c_values": result}
        groups = kernels.groups(self._terms if queue.device.family == "cpu" else self.pattern.lines)
        return kernels.run("fill", groups, **self._slots, **own, effort=self._effort(result.dtype))

    def run_directly(
        self, cpu: HostCpu, left: Any, right: Any, c: np.ndarray, copy: Any, semiring: Any
    ) -> bool:
        """Fill `c`, and any `copy` of its indices, by one direct call. Tell if that was possible.

        The operands are SciPy's, of the plan's formats and shapes. Another pattern fails.
        """
        seen, values = (
            (left.indptr, left.indices, right.indptr, right.indices),
            (left.data, right.data),
        )
        if not self._slots or self._orders[0] or not all(map(is_plain, seen + values)):
            return False
        if [(own.shape, own.dtype) for own in seen + values] != [
            *self._seen,
            (self._seen[1][0], c.dtype),
            (self._seen[3][0], c.dtype),
        ]:
            return False
        parts = cpu.threads_for(thread_seconds(steps=2 * self._terms + c.size))
        if not (call := self._calls.get(key := (parts > 1, c.dtype, semiring))):
            call = self._calls[key] = self._bound(cpu, *key)
        is_twice = self._are_alike and seen[0] is seen[2] and seen[1] is seen[3]
        own = {
            "seen0": seen[0],
            "seen1": seen[1],
            "seen2": None if is_twice else seen[2],
            "seen3": None if is_twice else seen[3],
        }
        arranged = None if self._orders[1] is None else np.empty_like(values[1])
        own |= {"a_values": values[0], "given": values[1], "b_values": arranged, "c_values": c}
        differs = np.zeros(2, np.int32)
        call.run(parts, **own, copy=copy, differs=differs, board=new_board(parts), parts=parts)
        return not differs[0]

    def _bound(self, cpu: HostCpu, is_shared: bool, dtype: np.dtype, semiring: Any) -> Call:
        """The in-thread device has a context of its own, so it is given the host's memory."""
        queue, own = Queue(cpu.threaded), self._slots | {"order": self._orders[1]}
        own = {n: _on_host(queue, x) if isinstance(x, Buffer) else x for n, x in own.items()}
        own |= {
            "known": self._known,
            "sizes": np.array([size for (size,), _ in self._seen], np.int64),
        }
        options = COMMON | {"dtype": dtype.name, "semiring": semiring}
        call = direct_call(
            cpu.threaded if is_shared else cpu.alone, "sparse/planned", "multiply", **options
        )
        return call.given(**own, first_phase=0, phases=2, effort=self._effort(dtype))


def _on_host(queue: Queue, buffer: Buffer) -> np.ndarray:
    return queue.read(buffer) if buffer.host is None else buffer.host
