"""Where a network's tensors and units lie in memory: the host's side of network/layout.mako."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from clnn.network.description import Network, kernel_spec
from clnn.network.layers.base import Padding
from clnn.runtime.device import Device, require_room
from clnn.runtime.queue import Queue, aligned_empty
from clnn.runtime.tiles import cpu_tile, round_up
from clnn.training.state import Tensors

# Enough for a forward pass on any device. Each tensor is then one contiguous array.
COMPACT = Padding(columns=1, rows=4)


class Layout:
    """The tensors lie in one flat array of `size` elements, the first `penalised` of them apart.

    Each layer's units are padded to whole `panel`s. `starts` numbers each one's first among all.
    """

    def __init__(self, network: Network, padding: Padding, panel: int = 1) -> None:
        self.network, self.dtype = network, network.dtype
        self._tensors = [layer.tensors(padding, self.dtype.itemsize) for layer in network.layers]
        self.offsets: dict[tuple[int, str], int] = {}
        # A tensor's layer and name, its span of the flat array, its room, and its corner of that.
        self._places: list[tuple[int, str, slice, tuple[int, ...], tuple[slice, ...]]] = []
        self.size = self.penalised = 0
        for is_penalised in (True, False):
            self.penalised = self.size
            for number, tensors in enumerate(self._tensors):
                for name, tensor in tensors.items():
                    if tensor.is_penalised == is_penalised:
                        self.offsets[number, name] = self.size
                        span = slice(self.size, self.size + math.prod(tensor.room))
                        corner = tuple(map(slice, tensor.shape[::-1]))
                        self._places.append((number, name, span, tensor.room, corner))
                        self.size = span.stop
        self.starts = [0, *accumulate(round_up(size, panel) for size in network.sizes)]
        self.units = self.starts[-1]
        self.flops = sum(layer.flops for layer in network.layers)

    def views(self, flat: np.ndarray) -> Tensors:
        """Return the tensors within a flat array."""
        views: Tensors = [{} for _ in self._tensors]
        for number, name, span, room, corner in self._places:
            views[number][name] = flat[span].reshape(room)[corner].T
        return views

    def pack(self, tensors: Tensors, flat: np.ndarray | None = None) -> np.ndarray:
        """Copy the tensors into a new flat array, or into one that is all zeros."""
        flat = np.zeros(self.size, self.dtype) if flat is None else flat
        for views, values in zip(self.views(flat), tensors, strict=True):
            for name, view in views.items():
                view[...] = values[name]
        return flat

    def places(self) -> np.ndarray:
        """List where every parameter lies, the penalised ones first, without the padding."""
        views = self.views(np.arange(self.size))
        return np.concatenate([views[number][name].ravel() for number, name in self.offsets])

    def table(self) -> np.ndarray:
        """Return the kernels' ``Layer`` for each layer."""
        spec, table = kernel_spec(self.network), []
        for number, layer in enumerate(self.network.layers):
            row = vars(layer) | {"kind": spec.kinds.index(layer.kind), "number": number}
            row["activation"] = (*spec.activations, "identity").index(layer.activation)
            row["inputs"], row["outputs"] = self.starts[number : number + 2]
            for name, tensor in self._tensors[number].items():
                row |= {name: self.offsets[number, name], f"{name}_stride": tensor.room[-1]}
            table.append([row.get(field, 0) for field in spec.layer_fields])
        return np.array(table, np.int64)

    def arguments(self, queue: Queue) -> dict[str, Any]:
        """Upload the table of layers, and name it and the sizes as the kernels do."""
        sizes = {"depth": len(self._tensors), "size": self.size, "penalised": self.penalised}
        return {"table": queue.upload(self.table()), **sizes}


@lru_cache(maxsize=64)
def layout_for(device: Device, network: Network, padding: Padding | None = None) -> Layout:
    """Lay a network out for a device. Without a `padding`, it gets the one that training needs."""
    panel = cpu_tile(device, network.dtype).panel if device.family == "cpu" else 1
    layout = Layout(network, padding or Padding(panel, min(panel, 4)), panel)
    require_room(device, layout.size * network.dtype.itemsize, "The network")
    return layout


class DeviceNetwork:
    """In device memory: a network's parameters, `slots` arrays of optimiser state, then `tail`.

    `arrays` has the parameters, and any slots that are not to start at zero.
    """

    def __init__(
        self,
        queue: Queue,
        network: Network,
        arrays: Sequence[Tensors],
        slots: int = 0,
        tail: np.ndarray | None = None,
    ) -> None:
        self.queue, self.dtype, self.arrays = queue, network.dtype, 1 + slots
        self.layout = layout = layout_for(queue.device, network)
        size, rest = self.arrays * layout.size, np.ravel(() if tail is None else tail)
        require_room(queue.device, size * self.dtype.itemsize, "The network")
        flat = aligned_empty(size + rest.size, self.dtype)
        flat[:size], flat[size:] = 0, rest
        for row, tensors in zip(flat[:size].reshape(self.arrays, -1), arrays, strict=False):
            layout.pack(tensors, row)
        self.state = queue.adopt(flat)
        self.arguments = layout.arguments(queue) | {"state": self.state}
