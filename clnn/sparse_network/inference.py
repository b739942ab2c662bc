"""Take samples through a sparse network, in batches whose size does not depend on their number.

Activations start as a CSC matrix if they are sparse enough, and as dense tiles otherwise. Once they
are tiles they stay so. Results come in pieces, in the order of their rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, budget
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.samples import rows_of
from clnn.runtime.tiles import even_step
from clnn.runtime.variants import Variants, on_both
from clnn.sparse import host, product
from clnn.sparse.matrix import Compressed, checked, is_finite
from clnn.sparse.rectified import with_bias_term
from clnn.sparse.transposition import flipped
from clnn.sparse_network.layers import Block, Units
from clnn.sparse_network.store import LayerStore
from clnn.sparse_network.tiles import NotFinite, Tiles, Tiling, plan_tiling
from clnn.sparse_network.tiles_cpu import CpuTiles
from clnn.sparse_network.tiles_gpu import GpuTiles

# The share of nonzero activations from which they are kept as dense tiles.
VARIANTS: Variants[float] = {"auto": on_both(0.005), "csc": on_both(np.inf), "tiled": on_both(0)}

T = TypeVar("T", bound=Tiles)

_CPU_BYTES = 2**27  # of tiles
_MOST_BYTES = 2**29  # of tiles, or of one CSC matrix
_MOST_POOLS = 3
_MOST_LAYERS = 16  # between two looks for dead rows


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix of the samples from `first_row` on, with the methods of finished `Tiles`."""

    first_row: int
    matrix: Any

    def living(self) -> np.ndarray:
        return self.first_row + np.flatnonzero(np.diff(self.matrix.indptr))

    def to_sparse(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        rows = self.first_row + np.arange(self.matrix.shape[0])
        return rows, (self.matrix.data, self.matrix.indices, self.matrix.indptr)


@dataclass
class Inference:
    """One pass through the `store`, and then through the linear layer `head` if there is one.

    `advanced` is told of each step, as the number of samples times the layers they are done with.
    """

    device: Device
    store: LayerStore
    units: Units
    variant: str
    head: Block | None = None
    advanced: Callable[[int], Any] = int

    def __post_init__(self) -> None:
        self._widths = self.store.widths + ([self.head.shapes[0][1]] if self.head else [])
        self._depth = len(self._widths) - 1
        self._keeps_zeros = self.units.activation == "relu"
        drops_rows = self._keeps_zeros and not self.head
        self._final_from = self.store.final_from if drops_rows else self._depth + 1
        self._most_bytes = budget(self.device, 16, _MOST_BYTES)

    def run(self, samples: Any) -> Iterator[Tiles | SparseRows]:
        """Yield the results for an array or a CSR matrix.

        A piece lasts until the next is asked for.
        """
        dense = isinstance(samples, np.ndarray)
        try:
            if not samples.shape[0]:
                return
            if self._wants_tiles(samples.size if dense else samples.nnz, samples.shape, 0):
                yield from self._tiled(samples, 0, 0)
            else:
                yield from self._sparse_batches(samples)
        except NotFinite as error:
            if error.number is None:
                raise InputError(
                    f"The samples have a value that is NaN, or infinite in {self.store.dtype}."
                ) from None
            raise InputError(
                f"The sums of layer {error.number} (counting from 0) overflow {self.store.dtype}"
                + (". " if self._keeps_zeros else ", or their activation is not finite. ")
                + ("Scale" if np.isfinite(self.units.cap) else "Set a cap, scale")
                + ' the samples down, or use dtype="float64".'
            ) from None

    def _wants_tiles(self, entries: int, shape: tuple[int, int], layer: int) -> bool:
        if layer == self.store.depth:
            return self.head is not None
        return (
            not self._keeps_zeros
            or entries >= VARIANTS[self.variant][self.device.family] * shape[0] * shape[1]
        )

    def _sparse_batches(self, samples: Any) -> Iterator[Tiles | SparseRows]:
        # A row is taken to fill a few layers' worth of places; a batch that fills more is halved.
        row_bytes = 16 * min(max(self._widths), 4096) + 16
        if isinstance(samples, np.ndarray):  # it is converted whole, and may have no zeros
            row_bytes = max(row_bytes, 32 * samples.shape[1])
        step = even_step(samples.shape[0], self._most_bytes // row_bytes)
        for first in range(0, samples.shape[0], step):
            part = rows_of(samples, first, first + step)
            if isinstance(part, np.ndarray):
                part = scipy.sparse.csr_array(_converted(part, self.store.dtype))
            yield from self._sparse(part, first, 0)

    def _sparse(self, samples: Any, first_row: int, start: int) -> Iterator[Tiles | SparseRows]:
        samples, layer = self._sparse_layers(samples, start)
        count = samples.shape[0]
        if self._wants_tiles(samples.nnz, samples.shape, layer):
            yield from self._tiled(samples, first_row, layer)
        elif layer == self._depth:
            yield SparseRows(first_row, samples)
        else:
            for first, end in ((0, count // 2), (count // 2, count)):
                yield from self._sparse(rows_of(samples, first, end), first_row + first, layer)

    def _sparse_layers(self, samples: Any, layer: int) -> tuple[Any, int]:
        """Go on until the end, until tiles would be quicker, or until the rows must be halved."""
        with Queue(self.device) as queue, np.errstate(over="ignore"):
            state = checked(queue, host.send(queue, samples, "Y", self.store.dtype))
            if not is_finite(queue, state):
                raise NotFinite
            state = flipped(queue, state)
        while layer < self.store.depth and not self._wants_tiles(state.entries, state.shape, layer):
            with Queue(self.device) as queue:
                try:
                    state = self._sparse_layer(queue, state, layer)
                except product.Overfull:
                    break
                if not is_finite(queue, state):
                    raise NotFinite(layer)
            layer += 1
            self.advanced(state.shape[0])
        with Queue(self.device) as queue:
            return host.fetch(queue, flipped(queue, state), True, take=True), layer

    def _sparse_layer(self, queue: Queue, state: Compressed, number: int) -> Compressed:
        weights, bias, _ = self.store.layer(number)
        state, sent = with_bias_term(queue, state, host.send(queue, weights, "W"), bias)
        clip = product.Clip(
            queue.upload(np.minimum(bias, 0)), self.units.cap, float(np.finfo(bias.dtype).max)
        )
        most = self._most_bytes // (4 + bias.itemsize) if state.shape[0] > 1 else None
        return product.multiply(queue, state, sent, clip=clip, most=most)

    def _tiled(self, samples: Any, first_row: int, layer: int) -> Iterator[Tiles]:
        count = samples.shape[0]
        tiling = plan_tiling(self.device, self.store.dtype, max(self._widths[layer:]))
        step = even_step(count, self._batch_rows(tiling), tiling.size)

        def batches(tiles: T) -> Iterator[T]:
            for first in range(0, count, step):
                part = rows_of(samples, first, first + step)
                with Queue(self.device) as queue, np.errstate(over="ignore"):
                    if isinstance(part, np.ndarray):
                        part = _converted(part, tiling.dtype)
                    else:
                        part = host.send(queue, part, "Y", tiling.dtype)
                    tiles.load(queue, part, first_row + first)
                yield tiles

        if self.device.family == "gpu":
            return self._straight(batches(GpuTiles(self.device, tiling, step)), layer)
        pools = _MOST_POOLS if count > step else 0
        return self._stage(batches(CpuTiles(self.device, tiling, step)), layer, pools)

    def _block(self, layer: int) -> Block:
        block = self.store.block(layer) if layer < self.store.depth else self.head
        assert block is not None
        return block

    def _straight(self, batches: Iterator[GpuTiles], layer: int) -> Iterator[Tiles]:
        """Take each batch to the end. A GPU's are so large that their survivors keep it busy."""
        route = self._block, range(layer, self._depth), self.units, self._final_from
        for batch in batches:
            batch.advance(*route, self.store.streams, self.advanced)
            if len(batch):
                yield batch

    def _batch_rows(self, tiling: Tiling) -> int:
        """Choose enough rows to hide the waking of a CPU's threads. More only costs fresh pages.

        But each batch reads the layers that stream again, and a GPU wants work for all its units.
        """
        tiles = max(1, self._most_bytes // tiling.nbytes)
        if self.device.family == "cpu" and not self.store.streams:
            tiles = min(tiles, max(_CPU_BYTES // tiling.nbytes, 16 * self.device.compute_units))
        return tiles * tiling.size

    def _stage(self, batches: Iterator[CpuTiles], layer: int, pools: int) -> Iterator[Tiles]:
        """Run every batch as far as the layer where the first has lost most of its rows.

        Their survivors are pooled into full batches for a next stage, which keeps the device busy.
        """
        first = next(batches, None)
        if first is None:
            return
        stop = self._advance(first, layer, self._depth, len(first) // 4 if pools else 0)

        def advanced() -> Iterator[CpuTiles]:
            yield first
            for batch in batches:
                self._advance(batch, layer, stop, 0)
                yield batch

        if stop == self._depth:
            yield from filter(len, advanced())
        else:
            pool = CpuTiles(self.device, first.tiling, first.capacity)
            yield from self._stage(_pooled(advanced(), pool), stop, pools - 1)

    def _advance(self, tiles: CpuTiles, layer: int, stop: int, few: int) -> int:
        """Take a batch to layer `stop`, or until it is down to `few` rows. Returns its layer."""
        length = 1
        while layer < stop and len(tiles):
            block = self._block(layer)
            seconds = rough_seconds(self.device, 8 * len(tiles) * block.steps(layer, layer + 1))
            most = max(1, int(SLICE_SECONDS / max(seconds, 1e-6)))
            end = min(max(layer + length, self._final_from), layer + most, block.end, stop)
            count = len(tiles)
            tiles.advance(block, layer, end, self.units, self._final_from <= end < self._depth)
            dying = 16 * (count - len(tiles)) > count
            self.advanced(count * (end - layer) + (count - len(tiles)) * (self._depth - end))
            layer, length = end, 1 if dying else min(2 * length, _MOST_LAYERS)
            if few and len(tiles) <= few:
                return layer
        return stop


def _pooled(batches: Iterator[CpuTiles], pool: CpuTiles) -> Iterator[CpuTiles]:
    for batch in batches:
        if not pool.has_room_for(batch):
            yield pool
            pool.empty()
        if len(batch):
            pool.append(batch)
    if len(pool):
        yield pool


def _converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype)
