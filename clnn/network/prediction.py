"""A fitted network's outputs, from weights and kernels that stay ready between calls."""

from functools import lru_cache
from typing import Any

import numpy as np

from clnn.network.backprop import STEP_SIZE, Pass
from clnn.network.description import Network
from clnn.network.layout import COMPACT, Layout, layout_for
from clnn.network.optimizers import Settings
from clnn.network.prediction_rows_cpu import SPARE, RowPredictor
from clnn.network.workload import Workload
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.direct import NearCpu
from clnn.runtime.feed import Feed
from clnn.runtime.keeping import DeviceState
from clnn.runtime.queue import Queue, aligned_empty
from clnn.runtime.samples import Samples
from clnn.training.state import Tensors


class Predictor:
    """Keeps a model's packed weights, plans and bound kernels. It opens no device until called."""

    def __init__(self, kept: DeviceState | None = None) -> None:
        self._kept = kept or DeviceState()
        self._packed, self._views = np.empty(0), list[np.ndarray]()
        # The owner's attributes when it last asked `for_rows`, and the answer.
        self.for_owner: tuple[tuple[Any, ...], RowPredictor | None] = ((), None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def packed(self, network: Network, tensors: Tensors) -> tuple["Predictor", Tensors]:
        """Copy the tensors into one block. Return its predictor, and the tensors as views of it.

        A CPU reads that block in place, so it sees the user's edits at no cost.
        """
        layout = _compact(network)
        packed = aligned_empty(layout.size + SPARE, network.dtype)
        packed.fill(0)
        views = layout.views(layout.pack(tensors, packed))
        successor = Predictor(self._kept)
        successor._packed, successor._views = packed, _listed(views)
        return successor, views

    def for_rows(
        self, cpu: NearCpu | None, network: Network, tensors: Tensors, scaling: np.ndarray | None
    ) -> RowPredictor | None:
        """Return the quick way for a few rows, if there is one."""
        if cpu and network.has_row_kernels and self._holds(tensors, network.dtype):
            return RowPredictor(cpu, network, self._packed, scaling)
        return None

    def _holds(self, tensors: Tensors, dtype: np.dtype) -> bool:
        are_views = [*map(id, _listed(tensors))] == [*map(id, self._views)]
        return are_views and self._packed.dtype == dtype

    def __call__(self, device: Device, network: Network, tensors: Tensors, x: Any) -> np.ndarray:
        """Return the outputs for each row of `x`."""
        layout, samples, width = layout_for(device, network, COMPACT), Samples(x), network.sizes[-1]
        queue = Queue(device)
        feed = Feed(queue, samples, width * network.dtype.itemsize)
        rows = 1 << (feed.window - 1).bit_length()  # so that similar calls share a plan
        work = Workload(layout, samples.sparse, rows, rows, learning=False)
        key = device, network, samples.sparse, rows
        with self._kept.borrowed(key, lambda: _bound(queue, work)) as forward, queue:
            buffer = queue.empty(feed.window * width, network.dtype, on_host=not feed.streams)
            given = feed.arguments | {"state": self._weights(queue, layout, tensors)}
            if not feed.streams:
                forward.launch(queue, len(samples), True, outputs=buffer, **given)
                return queue.take(buffer).reshape(-1, width)
            outputs = np.empty((len(samples), width), network.dtype)
            for first, end in feed.windows():
                forward.launch(queue, end - first, True, outputs=buffer, **given)
                queue.read_later(buffer, outputs[first:end])
            return outputs

    def _weights(self, queue: Queue, layout: Layout, tensors: Tensors) -> Buffer:
        arrays, device = _listed(tensors), queue.device
        if device.kind == "cpu" and device.shares_memory and self._holds(tensors, layout.dtype):
            return queue.share(self._packed)
        return self._kept.mirror(queue, layout.network, arrays, lambda: layout.pack(tensors))


@lru_cache(maxsize=64)
def _compact(network: Network) -> Layout:
    return Layout(network, COMPACT)


def _listed(tensors: Tensors) -> list[np.ndarray]:
    return [array for layer in tensors for array in layer.values()]


def _bound(queue: Queue, work: Workload) -> Pass:
    steps = queue.zeros(STEP_SIZE, work.layout.dtype)
    arguments = work.layout.arguments(queue) | {"steps": steps, "places": None, "key": 0}
    return Pass(queue, work, "gemm", Settings(), arguments)
