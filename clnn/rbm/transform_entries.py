"""Transform a sparse matrix by its stored entries alone."""

from functools import partial
from typing import Any

import numpy as np

from clnn.rbm.machine import Weights
from clnn.runtime.device import Device, lanes
from clnn.runtime.direct import C_TYPES, is_plain
from clnn.runtime.feed import Feed
from clnn.runtime.keeping import DeviceState
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples

_TOGETHER = 8  # vectors of sums in a CPU's registers


def transform(device: Device, kept: DeviceState, weights: Weights, x: Any) -> np.ndarray:
    """Return the hidden probabilities. A CPU reads the weights where they lie."""
    by_input, dtype, units = weights.components.T, x.dtype, weights.hidden.size
    with Queue(device) as queue:
        is_readable = is_plain(by_input) and by_input.dtype in C_TYPES and device.fp64
        if device.kind == "cpu" and device.shares_memory and is_readable:
            stored = queue.share(by_input)
        else:
            pack = partial(np.ascontiguousarray, by_input, dtype)
            stored = kept.mirror(queue, ("by input", dtype), [by_input], pack)
        is_cpu = device.family == "cpu"
        kernels = Kernels(
            queue,
            "rbm/transform_entries",
            device.family,
            dtype=dtype.name,
            lanes=lanes(device, dtype) if is_cpu and units >= lanes(device, dtype) else 1,
            together=_TOGETHER if is_cpu else 1,
            stored_type=C_TYPES[stored.dtype],
        )
        feed = Feed(queue, Samples(x), units * dtype.itemsize)
        out = queue.empty(feed.window * units, dtype, on_host=not feed.streams)
        arguments = feed.arguments | {"weights": stored, "units": units, "out": out}
        arguments["biases"] = queue.upload(weights.hidden.astype(dtype))
        groups = kernels.groups(x.nnz * units // 8 if is_cpu else feed.window * units)
        if not feed.streams:
            kernels.run("transform", groups, **arguments, count=x.shape[0])
            return queue.take(out).reshape(-1, units)
        hidden = np.empty((x.shape[0], units), dtype)
        for first, end in feed.windows():
            kernels.run("transform", groups, **arguments, count=end - first)
            queue.read_later(out, hidden[first:end])
        return hidden
