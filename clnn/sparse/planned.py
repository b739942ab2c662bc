"""The numeric pass of a product, for operands whose patterns are known. It works by rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.call import Call
from clnn.runtime.costs import HostCpu, thread_seconds
from clnn.runtime.device import SCRATCH_BYTES
from clnn.runtime.direct import direct_call
from clnn.runtime.kernels import Kernels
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
        own = {"a_values": values[0], "b_values": values[1], "c_values": result, "copy": None}
        groups = kernels.groups(self._terms if queue.device.family == "cpu" else self.pattern.lines)
        return kernels.run("fill", groups, **self._slots, **own, effort=self._effort(result.dtype))

    def run_directly(
        self, cpu: HostCpu, values: list[np.ndarray], c: np.ndarray, copy: Any, semiring: Any
    ) -> bool:
        """Fill `c`, and any `copy` of its indices, by direct calls. Tell if that was possible."""
        if not self._slots:
            return False
        for at, order in enumerate(self._orders):
            if order:
                threads = cpu.threads_for(thread_seconds(steps=order.size))
                given, values[at] = values[at], np.empty(order.size, c.dtype)
                call = self._call(cpu, threads, "arrange", c.dtype, semiring, at)
                call.run(threads, given=given, values=values[at])
        threads = cpu.threads_for(thread_seconds(steps=2 * self._terms + c.size))
        call = self._call(cpu, threads, "fill", c.dtype, semiring, 0)
        groups = 1 if threads == 1 else 4 * threads
        call.run(groups, a_values=values[0], b_values=values[1], c_values=c, copy=copy)
        return True

    def _call(
        self, cpu: HostCpu, threads: int, name: str, dtype: np.dtype, semiring: Any, at: int
    ) -> Call:
        if not (call := self._calls.get(key := (threads > 1, name, dtype, semiring, at))):
            device, order = cpu.threaded if threads > 1 else cpu.alone, self._orders[at]
            own = self._slots | {"effort": self._effort(dtype)}
            if name == "arrange" and order:
                own = {"order": order, "entries": order.size}
            # The in-thread device has a context of its own, so it is given the host's memory.
            for label, value in own.items():
                if isinstance(value, Buffer):
                    own[label] = (
                        value.host if value.host is not None else Queue(cpu.threaded).read(value)
                    )
            call = direct_call(
                device, "sparse/planned", name, **COMMON, dtype=dtype.name, semiring=semiring
            )
            call = self._calls[key] = call.given(**own)
        return call
