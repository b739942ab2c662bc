"""A fitted network's outputs, from weights and kernels that stay ready between calls."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from clnn.network.backprop import STEP_SIZE, Pass
from clnn.network.description import Network
from clnn.network.layers.base import COMPACT
from clnn.network.layout import Layout, layout_for
from clnn.network.optimizers import Settings
from clnn.network.patterns import Patterns
from clnn.network.prediction_rows_cpu import SPARE, RowPredictor
from clnn.network.tensors import Tensors
from clnn.network.workload import Workload
from clnn.runtime.buffer import aligned_zeros
from clnn.runtime.costs import HostCpu
from clnn.runtime.device import Device
from clnn.runtime.feed import Feed
from clnn.runtime.keeping import DeviceState
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples


class Predictor:
    """Keeps a model's packed weights, plans and bound kernels. It opens no device until called."""

    def __init__(self, kept: DeviceState | None = None) -> None:
        self._kept = kept or DeviceState()
        self._packed, self._views, self._kinds = np.empty(0), list[np.ndarray](), list[str]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def packed(self, network: Network, tensors: Tensors) -> tuple["Predictor", Tensors]:
        """Copy the tensors into one block. Return its predictor, and the tensors as views of it.

        A CPU reads that block in place, so it sees the user's edits at no cost.
        """
        layout = _compact(network)
        packed = aligned_zeros(layout.size + SPARE, network.dtype)
        patterns = Patterns.of(network.layers, tensors)
        views = layout.views(layout.pack(patterns.stored(tensors), packed))
        successor = Predictor(self._kept)
        successor._packed, successor._views = packed, _listed(views)
        successor._kinds = [layer.kind for layer in network.layers]
        return successor, patterns.shown(views)

    def for_rows(
        self, cpu: HostCpu | None, network: Network, tensors: Tensors, scaling: np.ndarray | None
    ) -> RowPredictor | None:
        """Return the quick way for a few rows, if there is one."""
        has_kernels = all(layer.predicts_by_rows for layer in network.layers)
        if cpu and has_kernels and self._holds(tensors, network):
            return RowPredictor(cpu, network, self._packed, scaling)
        return None

    def _holds(self, tensors: Tensors, network: Network) -> bool:
        are_views = [*map(id, _listed(tensors))] == [*map(id, self._views)]
        is_alike = [layer.kind for layer in network.layers] == self._kinds
        return are_views and is_alike and self._packed.dtype == network.dtype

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
            given = feed.arguments | self._parameters(queue, layout, tensors)
            if not feed.streams:
                forward.launch(queue, len(samples), True, outputs=buffer, **given)
                return queue.take(buffer).reshape(-1, width)
            outputs = np.empty((len(samples), width), network.dtype)
            for first, end in feed.windows():
                forward.launch(queue, end - first, True, outputs=buffer, **given)
                queue.read_later(buffer, outputs[first:end])
            return outputs

    def _parameters(self, queue: Queue, layout: Layout, tensors: Tensors) -> dict[str, Any]:
        network, device, kept = layout.network, queue.device, self._kept
        patterns = Patterns.of(network.layers, tensors)
        arrays = [array for pattern in patterns.values() for array in pattern[1:]]
        links = None
        if patterns:
            pack_links = partial(layout.pack_links, patterns)
            links = kept.mirror(queue, (network.sizes, *patterns), arrays, pack_links)
        stored = patterns.stored(tensors)
        if device.kind == "cpu" and device.shares_memory and self._holds(stored, network):
            return {"state": queue.share(self._packed), "links": links}
        key = network.dtype, network.sizes, *(layer.kind for layer in network.layers)
        state = kept.mirror(queue, key, _listed(stored), partial(layout.pack, stored))
        return {"state": state, "links": links}


@lru_cache(maxsize=64)
def _compact(network: Network) -> Layout:
    return Layout(network, COMPACT)


def _listed(tensors: Tensors) -> list[np.ndarray]:
    return [array for layer in tensors for array in layer.values()]


def _bound(queue: Queue, work: Workload) -> Pass:
    steps = queue.zeros(STEP_SIZE, work.layout.dtype)
    arguments = work.layout.arguments(queue) | {"steps": steps, "places": None, "key": 0}
    return Pass(queue, work, "gemm", Settings(), arguments)
