"""The sparse product's two passes on a CPU, and the choice of an accumulator."""

from typing import Any

import numpy as np

from clnn.errors import InputError, format_bytes
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import thread_seconds
from clnn.runtime.device import SCRATCH_BYTES, Device
from clnn.runtime.kernels import Kernels, threads
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import round_up
from clnn.sparse import product_steps
from clnn.sparse.matrix import Compressed
from clnn.sparse.scan import scan
from clnn.sparse.semiring import Semiring, empty_sums

MARK_SPAN = 4096  # indices under one word of word_marks, which costs about a term to read
_SHORT_LINE = 16 * MARK_SPAN
_CACHED_SUMS = 2**20  # bytes
_REUSE = 8  # times that an entry of b must be used, for masks to be worth a look


def _dense_bytes(length: int, itemsize: int, direct: bool) -> int:
    """Count one thread's marks and lists, and its sums unless terms go `direct` to the result."""
    return round_up(length, MARK_SPAN) * (1 if direct else 2 * itemsize + 5) // 2


def choose_accumulator(
    device: Device, lines: int, length: int, span: int, terms: int, budget: int
) -> str:
    """Choose "dense", unless it passes the `budget` of bytes or has too few terms to pay.

    It is cleared once over its `length`, and searched over a `span` of indices for each line.
    """
    fits = threads(device, terms) * _dense_bytes(length, 0, direct=True) <= budget
    busy = terms >= max(length // 64, lines * (span // MARK_SPAN) // 4)
    return "dense" if fits and (busy or length <= _SHORT_LINE) else "hash"


class Threads:
    """Shares the lines of a product among threads, by their `work`. See product_cpu.mako.

    Their accumulators may take `budget` bytes in all.
    """

    def __init__(self, queue: Queue, a: Compressed, b: Compressed, work: Buffer) -> None:
        self._queue, self._lines = queue, a.lines
        self.budget = min(a.nbytes + b.nbytes + SCRATCH_BYTES, queue.device.max_buffer)
        work, total = scan(queue, work)
        self.terms = int(queue.read(total)[0])
        self.arguments = product_steps.operands(a, b) | {"work": work}

    def count(self, nbytes: int) -> int:
        """Choose as many threads as the work is worth, and as have room for so many bytes each."""
        steps = 4 * (self.terms + self._lines)
        return max(1, min(threads(self._queue.device, steps), self.budget // nbytes))

    def run(self, kernels: Kernels, name: str, items: int, /, **arguments: Any) -> None:
        seconds = thread_seconds(scattered=2 * self.terms) / items
        launches, each = max(1, int(seconds / SLICE_SECONDS)), 32 * items
        for launch in range(launches):
            kernels.run(
                name,
                items,
                seconds / launches,
                **self.arguments | arguments,
                effort_share=1 / launches,
                chunks=launches * each,
                last_chunk=(launch + 1) * each,
                next_chunk=self._queue.upload(np.array([launch * each], np.int32)),
            )


class Passes:
    """`symbolic`, then `numeric`. `work` has each line's multiplications."""

    def __init__(
        self,
        queue: Queue,
        a: Compressed,
        b: Compressed,
        work: Buffer,
        variant: str,
        clips: bool,
        semiring: Semiring | None,
    ) -> None:
        self._queue, self._a, self._b, self._semiring = queue, a, b, semiring
        self._threads = shared = Threads(queue, a, b, work)
        self._budget, self.terms, self._share = shared.budget, shared.terms, shared.count
        self._counts = queue.scratch(a.lines, np.int32)
        self._arguments = shared.arguments | {"counts": self._counts}
        span = product_steps.mean_span(queue, a, b) if b.length > _SHORT_LINE else b.length
        if variant == "auto":
            sizes = a.lines, b.length, span, self.terms
            variant = choose_accumulator(queue.device, *sizes, self._budget)
        self._hashes = variant == "hash"
        if self._hashes:
            self._kernels = Kernels(
                queue,
                "sparse/product_hash_cpu",
                "cpu",
                dtype=a.dtype.name,
                clips=clips,
                semiring=semiring,
            )
        else:
            self._prepare_dense(clips, span)

    def _prepare_dense(self, clips: bool, span: int) -> None:
        queue, b, itemsize = self._queue, self._b, self._b.dtype.itemsize
        masks = product_steps.masks(queue, b) if self.terms >= _REUSE * b.entries else None
        # Indices that lie close together touch few cache lines, however long the accumulator is.
        roomy = self._share(_dense_bytes(b.length, itemsize, False)) == self._share(1)
        roomy &= _dense_bytes(b.length, itemsize, False) <= self._budget
        direct = not (roomy and (masks or b.length * itemsize <= _CACHED_SUMS))
        needed = _dense_bytes(b.length, itemsize, direct)
        if needed > self._budget:
            raise InputError(
                f'variant "dense" needs {format_bytes(needed)} for an accumulator of {b.length} '
                f"places; {format_bytes(self._budget)} is the most that these operands may take. "
                'Use variant="auto".'
            )
        options = {"dtype": b.dtype.name, "clips": clips, "masks": bool(masks), "direct": direct}
        searched = self._a.lines * (span // MARK_SPAN)
        options["sorts"] = span > _SHORT_LINE and 2 * searched >= self.terms
        self._kernels = Kernels(
            queue, "sparse/product_dense_cpu", "cpu", 1, **options, semiring=self._semiring
        )
        shifted = self._arguments["shifted"] = queue.scratch(b.lines, np.uint8)
        shifts = b.arguments("b_") | {"b_lines": b.lines, "shifted": shifted}
        self._kernels.run("find_shifts", self._kernels.groups(4 * b.lines), **shifts)
        room, self._items = round_up(b.length, MARK_SPAN), self._share(needed)
        size = self._items * room
        self._arguments |= masks or dict.fromkeys(("m_pointers", "m_indices", "m_values"))
        self._arguments |= {
            "room": room,
            "all_marks": self._queue.zeros(size // 32, np.uint64),
            "all_lists": queue.scratch(size // 32, np.uint32),
            "all_slots": queue.scratch(size // 32, np.int32) if direct else None,
            "all_sums": None if direct else empty_sums(queue, size, b.dtype, self._semiring),
            "all_stamps": None if direct or masks else queue.scratch(size, np.uint16),
        }

    def symbolic(self) -> Buffer:
        """Count each line's entries."""
        if self._hashes:
            self._make_tables(min(self._most(None), self._b.length, self._b.entries), 4)
        self._run("symbolic")
        return self._counts

    def numeric(self, result: dict[str, Any]) -> Buffer:
        """Fill the result, and give each line's number of entries that are not zero."""
        dtype, kept = self._a.dtype, self._queue.scratch(self._a.lines, np.int32)
        if self._hashes:
            room = self._make_tables(self._most(self._counts), dtype.itemsize + 6)
            self._arguments |= {
                "all_sums": empty_sums(self._queue, self._items * room, dtype, self._semiring),
                "all_lists": self._queue.scratch(self._items * (room // 2 + 1), np.int32),
            }
        self._run("numeric", kept=kept, counted=True, **result)
        return kept

    def _make_tables(self, keys: int, place_bytes: int) -> int:
        room = min(round_up(max(2 * keys, 4096), 64), 2**32 - 64)
        self._items = self._share(place_bytes * room)
        self._arguments |= {
            "room": room,
            "all_keys": self._queue.zeros(self._items * room, np.uint32),
        }
        return room

    def _most(self, counts: Buffer | None) -> int:
        """Find the most entries of a line if `counts` is given, else the most multiplications."""
        most = self._queue.empty(self._kernels.groups(self._a.lines), np.int64)
        self._kernels.run("find_most", most.size, **self._arguments | {"counts": counts}, most=most)
        return int(self._queue.read(most).max())

    def _run(self, name: str, **arguments: Any) -> None:
        self._threads.run(self._kernels, name, self._items, **self._arguments, **arguments)
