"""One pass of samples through a sparse network: check them, share them out, collect the results."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.parallel.pool import ROW_UNIT, pool_for
from clnn.parallel.rows import joined
from clnn.runtime.device import Device
from clnn.runtime.samples import rows_of
from clnn.runtime.selection import DeviceSpec, get_device
from clnn.sparse import host
from clnn.sparse.device_matrix import DeviceMatrix
from clnn.sparse.functions import transpose
from clnn.sparse_network.inference import Inference, SparseRows
from clnn.sparse_network.layers import Block, Units
from clnn.sparse_network.store import LayerStore, as_array
from clnn.sparse_network.tiles import Tiles

Progress = Callable[[float], Any] | None
Pieces = Iterator[Tiles | SparseRows]
# Makes a result from the pieces of some rows, the first one's number and their count.
Collector = Callable[[Pieces, int, int], Any]


def checked_samples(Y: Any, width: int, spec: DeviceSpec) -> Any:
    """Return an array, or a CSR matrix whose pointers are sound."""
    if isinstance(Y, DeviceMatrix):
        Y = Y.get()
    Y = Y if scipy.sparse.issparse(Y) else as_array(Y, "Y")
    if Y.ndim != 2 or Y.dtype.kind not in "biuf":
        raise InputError(
            "Y must be a matrix of real numbers with a row for each sample; "
            f"it is {Y.dtype} of shape {Y.shape}."
        )
    if Y.shape[1] != width:
        raise InputError(f"Y has {Y.shape[1]} columns; the network takes {width}.")
    if isinstance(Y, np.ndarray):
        return Y
    Y = host.compressed(Y, "Y")
    return Y if Y.format == "csr" else transpose(Y.T, device=get_device(spec))


def run(
    store: LayerStore,
    units: Units,
    variant: str,
    devices: list[Device],
    samples: Any,
    first_row: int,
    progress: Progress,
    collect: Collector,
    head: Block | None,
) -> list[Any]:
    """Run `collect` on each part of the samples, which begin at `first_row` of all."""
    depth, count = store.depth, samples.shape[0]
    if units.cap > float(np.finfo(store.dtype).max):
        units = units._replace(cap=math.inf)
    caller = threading.get_ident()
    done = 0

    def reached(steps: int) -> None:
        nonlocal done
        done = max(done, steps)
        if progress:
            progress(done / (count * depth))

    def advanced(steps: int) -> None:
        if threading.get_ident() == caller:  # another device's rows count when they have ended
            reached(done + steps)

    def work(device: Device, first: int, end: int) -> Any:
        passing = Inference(device, store, units, variant, head, advanced)
        pieces = passing.run(rows_of(samples, first, end))
        return collect(pieces, first_row + first, end - first)

    kind = tuple(store.widths), sum(store.entries), store.dtype, variant, collect.__name__
    pool = pool_for(tuple(devices), ROW_UNIT, *kind)
    return pool.run(count, work, lambda rows: reached(rows * depth))


def as_matrix(pieces: Pieces, count: int, width: int, dtype: np.dtype) -> Any:
    pointers = np.zeros(count + 1, np.int64)
    values, indices = [np.empty(0, dtype)], [np.empty(0, np.int32)]
    for piece in pieces:
        rows, (own_values, own_indices, own_pointers) = piece.to_sparse()
        pointers[rows + 1] = np.diff(own_pointers)
        values.append(own_values)
        indices.append(own_indices)
    pointers = pointers.cumsum()
    pointers = pointers.astype(np.int32) if pointers[-1] < 2**31 else pointers
    arrays = joined(values[1:] or values), joined(indices[1:] or indices), pointers
    return scipy.sparse.csr_array(arrays, (count, width))


def living(pieces: Pieces, first: int, count: int) -> np.ndarray:
    return first + np.concatenate([np.empty(0, np.int64), *(piece.living() for piece in pieces)])
