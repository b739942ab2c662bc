"""Predict a few rows by one direct call, which also scales and checks them."""

from dataclasses import replace
from typing import Any

import numpy as np

from clnn.network.description import Network, kernel_spec
from clnn.network.layers.base import COMPACT
from clnn.network.layout import Layout
from clnn.runtime.buffer import aligned_zeros
from clnn.runtime.call import Call
from clnn.runtime.costs import PREDICTION, HostCpu, thread_seconds
from clnn.runtime.device import Device, lanes
from clnn.runtime.direct import C_TYPES, direct_call, is_plain
from clnn.runtime.phases import new_board
from clnn.runtime.profiling import Effort

SPARE = 16  # reals that must follow the weights, since whole vecs are read
_MOST_ROWS = 16  # in one chunk


class RowPredictor:
    """Reads the `packed` weights in place. `scaling` has each column's shift, then its scale."""

    def __init__(
        self, cpu: HostCpu, network: Network, packed: np.ndarray, scaling: np.ndarray | None
    ) -> None:
        layers = tuple(replace(layer, dropout=False) for layer in network.layers)
        network = Network(layers, network.head, network.dtype)  # all that a forward pass needs
        self._cpu, self._packed, self._scaling = cpu, packed, scaling
        self._lanes = lanes(cpu.threaded, network.dtype)
        self._layout = layout = Layout(network, COMPACT, self._lanes)
        self._dtype, (self._inputs, *_, self._outputs) = network.dtype, network.sizes
        self._row_seconds = thread_seconds(layout.flops, steps=layout.units)
        self._reads_entries = network.reads_entries
        unread = self._inputs * network.sizes[1] * self._reads_entries
        self._reading_seconds = thread_seconds(nbytes=(packed.size - unread) * packed.itemsize)
        self._is_shifted = scaling is not None and scaling[: self._inputs].any()
        self._entry_seconds = thread_seconds(nbytes=network.sizes[1] * packed.itemsize)
        self._idle: dict[
            tuple[Any, ...], list[tuple[Call, np.ndarray, np.ndarray, np.ndarray]]
        ] = {}

    def __call__(self, x: Any, choices: bool = False) -> np.ndarray | None:
        """Return the outputs, or with `choices` the likeliest classes' numbers.

        It is None if `x` is not for this path, or if a value in or out is not finite.
        """
        if x.ndim != 2 or isinstance(x, np.ndarray) == self._reads_entries:
            return None
        count, width = x.shape
        seconds = self._reading_seconds + count * self._row_seconds
        if width != self._inputs or not count or not self._cpu.takes(PREDICTION, seconds):
            return None
        entries: dict[str, Any] = {}
        if self._reads_entries:
            if (arrays := self._entries(x)) is None:
                return None
            x, columns, row_starts = arrays
            entries = {"columns": columns, "row_starts": row_starts, "entries": len(x)}
        elif x.dtype.kind in "biu":
            x = x.astype(np.float64, order="C")
        elif x.dtype not in C_TYPES:
            return None
        elif not is_plain(x):
            x = x.copy()
        device, threads = self._cpu.for_work(seconds)
        parts = 1 if count >= _MOST_ROWS * threads else threads
        name = "choices" if choices else "outputs"
        shape, dtype = ((count,), np.int64) if choices else ((count, self._outputs), self._dtype)
        is_one = count == 1 and not entries
        idle = self._idle.setdefault((device.index, parts, x.dtype, is_one and name), [])
        try:
            call, failed, row, answer = bound = idle.pop()
        except IndexError:
            call, failed = self._bind(device, parts, x.dtype)
            row, answer = np.empty((1, width), x.dtype), np.empty((1, *shape[1:]), dtype)
            # Copying one row in and out is quicker than making buffers of the caller's arrays.
            call = call.given(given=row, total=1, **{name: answer}) if is_one else call
            bound = call, failed, row, answer
        if is_one:
            row[...] = x
            call.run(threads)
            result = answer.copy()
        else:
            result = np.empty(shape, dtype)
            call.run(threads, given=x, total=count, **{name: result}, **entries)
        if failed[0]:  # and the scratch may be left with such a value, so it is dropped
            return None
        idle.append(bound)
        return result

    def _entries(self, x: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return a CSR matrix's scaled values, columns and pointers, for the kernel to check."""
        values, columns, pointers = x.data, x.indices, x.indptr
        fits = values.shape == columns.shape == (values.size,)
        fits &= pointers.shape == (x.shape[0] + 1,)
        is_few = self._cpu.takes(PREDICTION, values.size * self._entry_seconds)
        if not (fits and is_few) or values.dtype.kind not in "iuf":
            return None
        if columns.dtype != np.int32 and (columns != columns.astype(np.int32)).any():
            return None
        if self._scaling is not None:
            if self._is_shifted:
                return None
            values = values / self._scaling[self._inputs :].take(columns, mode="clip")
        with np.errstate(over="ignore"):
            return values.astype(self._dtype), columns.astype(np.int32), pointers.astype(np.int64)

    def _bind(self, device: Device, parts: int, given: np.dtype) -> tuple[Call, np.ndarray]:
        layout, threads = self._layout, device.compute_units
        call = direct_call(
            device,
            "network/prediction_rows_cpu",
            "predict",
            dtype=self._dtype.name,
            spec=kernel_spec(layout.network),
            lanes=self._lanes,
            most_rows=_MOST_ROWS,
            given_type=C_TYPES[given],
        )
        area = _MOST_ROWS * layout.units + self._outputs * self._lanes
        sizes = np.array([len(layout.network.layers), layout.units, area, *layout.table().flat])
        scratch, failed = aligned_zeros(threads * area, self._dtype), np.zeros(1, np.int32)
        call = call.given(sizes=sizes, state=self._packed, scaling=self._scaling, scratch=scratch)
        weights = sum(layer.multiplications for layer in layout.network.layers)
        nbytes = weights * self._dtype.itemsize
        call = call.given(effort=lambda own: Effort(2 * weights * own["total"], nbytes))
        sharing = {"board": new_board(parts), "parts": parts}
        return call.given(failed=failed, **sharing, outputs=None, choices=None), failed
