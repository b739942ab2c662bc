"""Where a network's tensors and units lie in memory: the host's side of network/layout.mako."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from clnn.network.description import Network, kernel_spec
from clnn.network.layers.base import Padding, Tensor
from clnn.network.patterns import Patterns
from clnn.network.tensors import Tensors
from clnn.runtime.device import Device, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import CpuTile, cpu_tile, round_up


class Layout:
    """The tensors lie in one flat array of `size` elements, the first `penalised` of them apart.

    Each layer's units are padded to whole `panel`s. `starts` numbers each one's first among all.
    `links` has the span of each layer's arrays of integers, in a second flat array.
    """

    def __init__(self, network: Network, padding: Padding, panel: int = 1) -> None:
        self.network, self.dtype = network, network.dtype
        self._tensors = [layer.tensors(padding, self.dtype.itemsize) for layer in network.layers]
        self.offsets: dict[tuple[int, str], int] = {}
        # A tensor's layer and name, its span of the flat array, itself, and its corner of its room.
        self._places: list[tuple[int, str, slice, Tensor, tuple[slice, ...]]] = []
        self.size = self.penalised = 0
        for is_penalised in (True, False):
            self.penalised = self.size
            for number, tensors in enumerate(self._tensors):
                for name, tensor in tensors.items():
                    if tensor.is_penalised == is_penalised:
                        self.offsets[number, name] = self.size
                        span = slice(self.size, self.size + math.prod(tensor.room))
                        shape = tensor.shape[::-1] if tensor.is_transposed else tensor.shape
                        self._places.append((number, name, span, tensor, tuple(map(slice, shape))))
                        self.size = span.stop
        # A layer that reads entries needs no units for its inputs, but as many again as it has.
        sizes = network.sizes[network.reads_entries], *network.sizes[1:]
        self.starts = [0, *accumulate(round_up(size, panel) for size in sizes)]
        self.units = self.starts[-1]
        self.flops = sum(layer.flops for layer in network.layers)
        self.step_flops = sum(layer.step_flops for layer in network.layers)
        self.links: list[dict[str, slice]] = [{} for _ in network.layers]
        self.links_size = 0
        for spans, layer in zip(self.links, network.layers, strict=True):
            for name, size in layer.links().items():
                spans[name] = slice(self.links_size, self.links_size + size)
                self.links_size += size

    def views(self, flat: np.ndarray) -> Tensors:
        """Return the tensors within a flat array."""
        views: Tensors = [{} for _ in self._tensors]
        for number, name, span, tensor, corner in self._places:
            view = flat[span].reshape(tensor.room)[corner]
            views[number][name] = view.T if tensor.is_transposed else view
        return views

    def pack(self, tensors: Tensors, flat: np.ndarray | None = None) -> np.ndarray:
        """Copy the tensors into a new flat array, or into one that is all zeros."""
        flat = np.zeros(self.size, self.dtype) if flat is None else flat
        for views, values in zip(self.views(flat), tensors, strict=True):
            for name, view in views.items():
                view[...] = values[name]
        return flat

    def pack_links(self, patterns: Patterns) -> np.ndarray:
        """Return the links that a forward pass needs. The others are left at zero."""
        links = np.zeros(self.links_size, np.int32)
        for number, pattern in patterns.items():
            spans = self.links[number]
            links[spans["pointers"]], links[spans["sources"]] = pattern.pointers, pattern.sources
        return links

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
            row |= {name: span.start for name, span in self.links[number].items()}
            table.append([row.get(field, 0) for field in spec.layer_fields])
        return np.array(table, np.int64)

    def arguments(self, queue: Queue) -> dict[str, Any]:
        """Upload the table of layers, and name it and the sizes as the kernels do."""
        sizes = {"depth": len(self._tensors), "size": self.size, "penalised": self.penalised}
        return {"table": queue.upload(self.table()), **sizes, "stamps": None}


@lru_cache(maxsize=64)
def layout_for(device: Device, network: Network, padding: Padding | None = None) -> Layout:
    """Lay a network out for a device. Without a `padding`, it gets the one that training needs."""
    tile = cpu_tile(device, network.dtype) if device.family == "cpu" else CpuTile(1, 1, 1)
    padding = padding or Padding(tile.panel, min(tile.panel, 4), tile.lanes)
    layout = Layout(network, padding, tile.panel)
    nbytes = max(layout.size * network.dtype.itemsize, 4 * layout.links_size)
    require_room(device, nbytes, "The network")
    return layout
