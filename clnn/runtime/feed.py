"""Bring samples to the device: all at once if they fit, else a window of rows at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.runtime.device import Device, budget, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.strided import on_host, rows_on

_WINDOW_BYTES = 2**26  # long enough to hide a wait, and the host holds two of them
_ORDER_BYTES = 4


def _arrays(samples: Samples) -> dict[str, np.ndarray | None]:
    """Name the arrays as lib/samples.mako does."""
    x, sparse = samples.x, samples.sparse
    return {
        "x": x.data if sparse else x,
        "columns": x.indices.astype(np.int32, copy=False) if sparse else None,
        "row_starts": x.indptr.astype(np.int64, copy=False) if sparse else None,
        "y": samples.y,
        "sample_weights": samples.weights,
    }


def window_rows(device: Device, samples: Samples, beside: int = 0) -> int | None:
    """Count the rows to take at a time, or return None if all fit. Each needs `beside` more bytes.

    A set may take a third of the memory, which leaves room for a second one and the network.
    """
    x, count = samples.x, samples.x.shape[0]
    if count >= 2**31:
        raise InputError(f"X has {count} rows; the limit is 2**31 - 1.")
    each = [a.nbytes // max(len(a), 1) for a in (samples.y, samples.weights) if a is not None]
    each += [_ORDER_BYTES, beside]
    sizes = [x.data.nbytes, 4 * x.nnz, 8 * count + 8] if samples.sparse else [x.nbytes]
    sizes += [count * size for size in each]
    if max(sizes) <= device.max_buffer and sum(sizes) <= device.global_memory // 3:
        return None
    if samples.sparse:  # enough for the fullest rows, should they come together
        entries = np.sort(np.diff(x.indptr))[::-1].astype(np.int64)
        features = entries * (x.dtype.itemsize + 4) + 16
    else:
        features = np.broadcast_to(x.shape[1] * x.dtype.itemsize, count)
    require_room(device, max(int(features[0]), *each), "One row of the data")
    room = budget(device, 16, _WINDOW_BYTES)
    rows = np.searchsorted(np.cumsum(features[: room // 8] + sum(each)), room, "right")
    return max(1, int(rows))


class Feed:
    """`arguments` gives kernels the samples, or while it `streams`, the window last loaded.

    `data` is another feed's, for the same arrays. A window has whole `unit`s of rows.
    """

    def __init__(
        self,
        queue: Queue,
        samples: Samples,
        beside: int = 0,
        data: dict[str, Any] | None = None,
        unit: int = 1,
    ) -> None:
        self.queue, self.samples = queue, samples
        window = window_rows(queue.device, samples, beside)
        self.streams = window is not None
        self.window = min(max(1, window // unit) * unit, len(samples)) if window else len(samples)
        self.data: dict[str, Any] = {}
        if self.streams:
            self.samples = samples if samples.sparse else replace(samples, x=on_host(samples.x))
            self.arguments: dict[str, Any] = self._room() | {"order": None}
            return
        self.data = data or {
            name: None if array is None else rows_on(queue, array)
            for name, array in _arrays(samples).items()
        }
        order = None if samples.rows is None else queue.share(samples.rows)
        self.arguments = self.data | {"order": order}

    def _room(self) -> dict[str, Any]:
        x = self.samples.x
        fullest = np.argsort(np.diff(x.indptr))[::-1] if self.samples.sparse else None
        rows = slice(0, self.window) if fullest is None else fullest[: self.window]
        return {
            name: None if array is None else self.queue.empty(array.size, array.dtype)
            for name, array in _arrays(self.samples.taken(rows)).items()
        }

    def load(self, rows: np.ndarray | slice) -> None:
        """Queue a window. The host gathers it while the device works on the one before."""
        arrays = _arrays(self.samples.taken(rows))
        self.queue.wait()
        for name, array in arrays.items():
            if array is not None:
                self.queue.write(self.arguments[name], array)

    def windows(self) -> Iterator[tuple[int, int]]:
        """Go through the samples in their order: the first and end position of what is at hand."""
        total, rows = len(self.samples), self.samples.rows
        for first in range(0, total, max(self.window, 1)):
            end = min(first + self.window, total)
            if self.streams:
                self.load(slice(first, end) if rows is None else rows[first:end])
            yield first, end
