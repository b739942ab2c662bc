"""Make a sample weight of k mean exactly what k copies of the row do."""

from dataclasses import replace

import numpy as np

from clnn.ops.network import Samples

# Merging is a Python loop over the rows, so it is for sets where that takes about a millisecond.
_MOST_ROWS = 256
_MOST_BYTES = 2**20


def merge_equal_rows(samples: Samples) -> Samples:
    """For one small batch: equal rows become one heavier row, in an order set by their contents.

    The gradient is the same in exact arithmetic. In float32 it would otherwise differ in the last
    bit with the order of the rows and with how their weight is written, and hundreds of Adam steps
    grow that into a visibly different model.
    """
    x, y = samples.x, samples.y
    if y is None or len(samples) > _MOST_ROWS:
        return samples
    if (x.data if samples.sparse else x).nbytes > _MOST_BYTES:
        return samples
    first_of: dict[bytes, int] = {}
    weights = np.zeros(x.shape[0])
    for row in range(x.shape[0]) if samples.rows is None else samples.rows.tolist():
        if samples.sparse:
            entries = slice(x.indptr[row], x.indptr[row + 1])
            features = x.indices[entries].astype(np.int32).tobytes() + x.data[entries].tobytes()
        else:
            features = x[row].tobytes()
        first = first_of.setdefault(features + y[row].tobytes(), row)
        weights[first] += 1 if samples.weights is None else samples.weights[row]
    rows = [row for _, row in sorted(first_of.items()) if weights[row] > 0]
    return replace(samples, weights=weights.astype(y.dtype), rows=np.array(rows, np.int32))
