"""The transposes for CPUs. Each counts the entries of every new line, and then places them."""

from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.kernels import Kernels, threads
from clnn.sparse.matrix import (
    Compressed,
    new_flag,
    refuse_indices,
)

_MOST_BINS = 1024  # each is a stream of writes, with its own cache lines and page
_CACHED_BYTES = 2**22  # a result this small is written in cache, in whatever order
_WINDOW = 2**13  # entries in one sample of the pattern
_OPEN_LINES = 2**11  # of the result, that can be written in turn and stay in cache


def _arguments(matrix: Compressed, result: Compressed) -> dict[str, Any]:
    sizes = {"lines": matrix.lines, "length": matrix.length, "entries": matrix.entries}
    return matrix.arguments("", matrix.raw) | result.arguments("t_", matrix.raw) | sizes


def _cpu_kernels(queue: Queue, matrix: Compressed, packs: bool = True) -> Kernels:
    return Kernels(queue, "sparse/transpose_cpu", "cpu", dtype=matrix.raw.str, packs=packs)


def count_parts(device: Device, entries: int, bins: int) -> int:
    """Choose a part for each thread, while their histograms are no larger than the indices."""
    return max(1, min(threads(device, entries), entries // bins))


def _find_slots(
    queue: Queue, kernels: Kernels, matrix: Compressed, shift: int, bin_starts: Buffer
) -> tuple[int, dict[str, Any]]:
    """Count and scan. Returns the number of parts, and the arguments that give their slots."""
    bins = bin_starts.size - 1
    parts = count_parts(queue.device, matrix.entries, bins)
    slots = {
        "shift": shift,
        "bins": bins,
        "slots": queue.empty(parts * bins, np.int32, on_host=True),
    }
    found, spans = new_flag(queue), queue.empty(parts, np.int32)
    sizes = {"entries": matrix.entries, "length": matrix.length}
    kernels.run("count", parts, indices=matrix.indices, **sizes, **slots, found=found)
    if parts > 1:
        kernels.run("add_up", parts, **slots, spans=spans)
    kernels.run("scan", parts, **slots, spans=spans, bin_starts=bin_starts)
    if not matrix.checked and queue.read(found)[0]:
        refuse_indices(queue, matrix)
    return parts, slots


def scatter(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    kernels = _cpu_kernels(queue, matrix)
    parts, slots = _find_slots(queue, kernels, matrix, 0, result.pointers)
    kernels.run("scatter", parts, **_arguments(matrix, result), **slots)


def gather(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    kernels = _cpu_kernels(queue, matrix)
    parts, slots = _find_slots(queue, kernels, matrix, 0, result.pointers)
    line_of = queue.empty(matrix.entries, np.int32, on_host=True)
    for name in ("invert", "gather"):
        kernels.run(name, parts, **_arguments(matrix, result), **slots, line_of=line_of)


def bin_shift(device: Device, length: int, entries: int, itemsize: int) -> int:
    """Choose bins of 2^shift indices. The index within one must fit 16 bits."""
    bins = min(_MOST_BINS, ceil_div(entries * (4 + itemsize), knob(device, "cpu.bin_bytes")))
    return min(16, (ceil_div(length, bins) - 1).bit_length())


def blocked(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    shift = bin_shift(queue.device, matrix.length, matrix.entries, matrix.dtype.itemsize)
    packs = (matrix.lines - 1).bit_length() + shift <= 32
    kernels = _cpu_kernels(queue, matrix, packs)
    bin_starts = queue.empty(ceil_div(matrix.length, 1 << shift) + 1, np.int32)
    parts, slots = _find_slots(queue, kernels, matrix, shift, bin_starts)
    starts = queue.read(bin_starts)
    arguments = _arguments(matrix, result) | slots
    arguments["within"] = None if packs else queue.empty(matrix.entries, np.uint16, on_host=True)
    kernels.run("spread", parts, **arguments)

    # Runs of bins with equal shares of the entries, and room in each for its largest.
    first_bins = np.unique(np.searchsorted(starts, np.arange(parts) * matrix.entries // parts))
    first_bins = first_bins[first_bins < len(starts) - 1].astype(np.int64)
    rooms = np.append(0, np.maximum.reduceat(np.diff(starts), first_bins)).cumsum(dtype=np.int64)
    kernels.run(
        "sort_bins",
        len(first_bins),
        **arguments,
        bin_starts=bin_starts,
        first_bins=queue.upload(np.append(first_bins, len(starts) - 1)),
        rooms=queue.upload(rooms),
        all_keys=queue.empty(int(rooms[-1]), np.uint32, on_host=True),
        all_values=queue.empty(int(rooms[-1]), matrix.raw, on_host=True),
        cursors=queue.empty(len(first_bins) << shift, np.int32),
    )


def choose_variant(queue: Queue, matrix: Compressed) -> str:
    """Choose `scatter` while the lines that it is writing to stay in cache, else `blocked`."""
    if matrix.length <= _OPEN_LINES or matrix.nbytes <= _CACHED_BYTES or matrix.entries < _WINDOW:
        return "scatter"
    different = queue.empty(min(16, matrix.entries // _WINDOW), np.int32)
    sample = {"indices": matrix.indices, "entries": matrix.entries, "window": _WINDOW}
    _cpu_kernels(queue, matrix).run("survey", different.size, **sample, different=different)
    return "blocked" if queue.read(different).mean() > _OPEN_LINES else "scatter"
