"""Transform a few rows by one direct call, which reads the weights where they lie."""

from typing import Any

import numpy as np

from clnn.rbm.machine import Weights
from clnn.runtime.costs import RBM_TRANSFORM, HostCpu, thread_seconds
from clnn.runtime.device import lanes
from clnn.runtime.direct import C_TYPES, direct_call, is_plain


def transform(cpu: HostCpu, weights: Weights, x: Any) -> np.ndarray | None:
    """Return the hidden probabilities, or None if that is for the queued path."""
    by_input, biases = weights.components.T, weights.hidden
    if not (is_plain(x) and is_plain(by_input) and is_plain(biases)):
        return None
    if biases.dtype != by_input.dtype or biases.dtype not in C_TYPES:
        return None
    (count, inputs), units, width = x.shape, len(biases), lanes(cpu.threaded, x.dtype)
    is_few = cpu.takes(RBM_TRANSFORM, thread_seconds(2 * count * by_input.size))
    if inputs != len(by_input) or units < width or not is_few:
        return None
    call = direct_call(
        cpu.alone,
        "rbm/transform_rows_cpu",
        "transform",
        dtype=x.dtype.name,
        lanes=width,
        stored_type=C_TYPES[biases.dtype],
    )
    out, sizes = np.empty((count, units), x.dtype), {"inputs": inputs, "units": units}
    call.run(1, x=x, count=count, **sizes, weights=by_input, biases=biases, out=out)
    return out
