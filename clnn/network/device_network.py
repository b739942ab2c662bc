"""A network's parameters, optimiser state and links in device memory."""

from collections.abc import Sequence

import numpy as np

from clnn.network.description import Network
from clnn.network.layout import layout_for
from clnn.network.patterns import Pattern, Patterns
from clnn.network.tensors import Tensors
from clnn.runtime.buffer import aligned_zeros
from clnn.runtime.device import require_room
from clnn.runtime.queue import Queue
from clnn.sparse.matrix import Compressed
from clnn.sparse.transposition import flipped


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
        self.patterns = Patterns.of(network.layers, arrays[0])
        flat = self._packed(arrays, rest.size)
        flat[size:] = rest
        self.state = queue.adopt(flat)
        self.links = queue.upload(layout.pack_links(self.patterns)) if self.patterns else None
        self.arguments = layout.arguments(queue) | {"state": self.state, "links": self.links}
        self.link_inputs(queue)

    def _packed(self, arrays: Sequence[Tensors], spare: int = 0) -> np.ndarray:
        size = self.arrays * self.layout.size
        flat = aligned_zeros(size + spare, self.dtype)
        for row, tensors in zip(flat[:size].reshape(self.arrays, -1), arrays, strict=False):
            self.pack(tensors, row)
        return flat

    def pack(self, tensors: Tensors, flat: np.ndarray | None = None) -> np.ndarray:
        """Do as `Layout.pack` does, with sparse layers' weights as the user sees them."""
        return self.layout.pack(self.patterns.stored(tensors), flat)

    def unpack(self, flat: np.ndarray, links: np.ndarray | None = None) -> Tensors:
        """Undo `pack`. A network that has been rewired needs the `links` that go with it."""
        patterns = Patterns(self.patterns)
        if links is not None:
            for number, (layer, *_) in self.patterns.items():
                spans = self.layout.links[number]
                patterns[number] = Pattern(layer, links[spans["pointers"]], links[spans["sources"]])
        return patterns.shown(self.layout.views(flat))

    def read_state(self) -> list[Tensors]:
        """Wait, and return the parameters and each slot."""
        links = self.queue.read(self.links) if self.links else None
        flat = self.queue.read(self.state)[: self.arrays * self.layout.size]
        return [self.unpack(row, links) for row in flat.reshape(self.arrays, -1)]

    def host_arrays(self, arrays: Sequence[Tensors]) -> list[np.ndarray]:
        """Return the state and the links for these parameters and slots."""
        self.patterns = Patterns.of(self.layout.network.layers, arrays[0])
        return [self._packed(arrays), self.layout.pack_links(self.patterns)]

    def replace_state(self, arrays: Sequence[Tensors]) -> None:
        """Write what `read_state` gave, perhaps on another device. `link_inputs` must follow."""
        for buffer, array in zip((self.state, self.links), self.host_arrays(arrays), strict=True):
            if buffer:
                self.queue.write(buffer, array)

    def link_inputs(self, queue: Queue) -> None:
        """List the weights of each sparse layer by input, for the way back."""
        for number, (layer, *_) in self.patterns.items():
            if not number or self.links is None:  # no deltas go back from the first layer
                continue
            spans = self.layout.links[number]
            pointers, sources = (queue.part(self.links, spans[n]) for n in ("pointers", "sources"))
            places = queue.upload(np.arange(layer.entries, dtype=np.int32))
            shape = layer.fan_in, layer.fan_out
            by_input = flipped(queue, Compressed(shape, False, pointers, sources, places))
            parts = by_input.pointers, by_input.indices, by_input.values
            for name, part in zip(("back_pointers", "targets", "places"), parts, strict=True):
                queue.insert(self.links, spans[name].start, part)
