"""The transposes for CPUs. Each counts the entries of every new line, and then places them."""

from typing import Any

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import thread_seconds
from clnn.runtime.device import Device
from clnn.runtime.kernels import Kernels, threads
from clnn.runtime.knobs import knob
from clnn.runtime.phases import Phases
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div
from clnn.sparse.matrix import Compressed, refuse_indices

PHASES, NOTE = 4, 4  # of the kernel `transpose`, and the ints in its ``Note``
WINDOW = 2**13  # entries in one sample of the pattern
OPEN_LINES = 2**11  # of the result, that can be written in turn and stay in cache
_MOST_BINS = 1024  # each is a stream of writes, with its own cache lines and page
_BATCH = 32  # entries in the kernel's ``Batch``
_CACHED_BYTES = 2**22  # a result this small is written in cache, in whatever order


def _arguments(matrix: Compressed, result: Compressed) -> dict[str, Any]:
    sizes = {"lines": matrix.lines, "length": matrix.length, "entries": matrix.entries}
    return matrix.arguments("", matrix.raw) | result.arguments("t_", matrix.raw) | sizes


def _cpu_kernels(queue: Queue, matrix: Compressed, packs: bool = True) -> Kernels:
    return Kernels(queue, "sparse/transpose_cpu", "cpu", dtype=matrix.raw.str, packs=packs)


def count_parts(device: Device, entries: int, bins: int) -> int:
    """Choose a part for each thread, while their histograms are no larger than the indices."""
    return max(1, min(threads(device, entries), entries // bins))


def _find_slots(
    queue: Queue,
    kernels: Kernels,
    matrix: Compressed,
    result: Compressed,
    bin_starts: Buffer,
    shift: int = 0,
    places: bool = False,
) -> tuple[int, dict[str, Any]]:
    """Count, scan and perhaps place. Return the number of parts, and the kernels' arguments."""
    bins = bin_starts.size - 1
    parts = count_parts(queue.device, matrix.entries, bins)
    slots, notes = queue.scratch(parts * bins, np.int32), queue.zeros(NOTE * parts, "i")
    arguments = _arguments(matrix, result) | {"shift": shift, "bins": bins, "slots": slots}
    arguments |= {"bin_starts": bin_starts, "all_notes": notes}
    seconds = thread_seconds(scattered=matrix.entries) / parts
    nbytes = matrix.nbytes + result.nbytes if places else matrix.indices.nbytes
    effort = {"effort": lambda given: Effort(0, nbytes * given["phases"] / (PHASES - 1 + places))}
    phases = Phases(queue, kernels.program["transpose"], arguments | effort, parts, seconds)
    phases.launch(queue, range(PHASES - 1 + places))
    if not matrix.checked and queue.read(notes)[::NOTE].any():
        refuse_indices(queue, matrix)
    return parts, arguments


def scatter(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    _find_slots(queue, _cpu_kernels(queue, matrix), matrix, result, result.pointers, places=True)


def gather(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    kernels = _cpu_kernels(queue, matrix)
    parts, arguments = _find_slots(queue, kernels, matrix, result, result.pointers)
    line_of = queue.scratch(matrix.entries, np.int32)
    for name in ("invert", "gather"):
        kernels.run(name, parts, **arguments, line_of=line_of)


def bin_shift(device: Device, length: int, entries: int, itemsize: int) -> int:
    """Choose bins of 2^shift indices. The index within one must fit 16 bits."""
    bins = min(_MOST_BINS, ceil_div(entries * (4 + itemsize), knob(device, "cpu.bin_bytes")))
    return min(16, (ceil_div(length, bins) - 1).bit_length())


def blocked(queue: Queue, matrix: Compressed, result: Compressed) -> None:
    shift = bin_shift(queue.device, matrix.length, matrix.entries, matrix.dtype.itemsize)
    packs = (matrix.lines - 1).bit_length() + shift <= 32
    kernels = _cpu_kernels(queue, matrix, packs)
    bin_starts = queue.empty(ceil_div(matrix.length, 1 << shift) + 1, np.int32)
    parts, arguments = _find_slots(queue, kernels, matrix, result, bin_starts, shift)
    starts = queue.read(bin_starts)
    arguments["within"] = None if packs else queue.scratch(matrix.entries, np.uint16)
    own_bins, batch_bytes = parts * arguments["bins"], _BATCH * (matrix.dtype.itemsize + 6)
    batches = queue.scratch(own_bins * batch_bytes, np.uint8)
    sent, effort = queue.empty(own_bins, np.int32), Effort(0, matrix.nbytes + result.nbytes)
    kernels.run("spread", parts, **arguments, all_batches=batches, all_sent=sent, effort=effort)

    # Runs of bins with equal shares of the entries, and room in each for its largest.
    first_bins = np.unique(np.searchsorted(starts, np.arange(parts) * matrix.entries // parts))
    first_bins = first_bins[first_bins < len(starts) - 1].astype(np.int64)
    rooms = np.hstack([0, np.maximum.reduceat(np.diff(starts), first_bins)]).cumsum(dtype=np.int64)
    kernels.run(
        "sort_bins",
        len(first_bins),
        **arguments,
        effort=effort,
        first_bins=queue.upload(np.hstack([first_bins, len(starts) - 1])),
        rooms=queue.upload(rooms),
        all_keys=queue.scratch(int(rooms[-1]), np.uint32),
        all_values=queue.scratch(int(rooms[-1]), matrix.raw),
        cursors=queue.empty(len(first_bins) << shift, np.int32),
    )


def needs_survey(length: int, entries: int, nbytes: int) -> bool:
    """Tell whether it depends on the pattern if the lines being written stay in cache."""
    return length > OPEN_LINES and nbytes > _CACHED_BYTES and entries >= WINDOW


def choose_variant(queue: Queue, matrix: Compressed) -> str:
    """Choose `scatter` while the lines that it is writing to stay in cache, else `blocked`."""
    if not needs_survey(matrix.length, matrix.entries, matrix.nbytes):
        return "scatter"
    streams = queue.empty(min(16, matrix.entries // WINDOW), np.int32)
    sample = {"indices": matrix.indices, "entries": matrix.entries, "window": WINDOW}
    sample |= {"samples": streams.size, "streams": streams}
    _cpu_kernels(queue, matrix).run("survey", streams.size, **sample)
    return "blocked" if queue.read(streams).mean() > OPEN_LINES else "scatter"
