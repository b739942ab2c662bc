"""Samples that the caller has already put on a device."""

import math
from typing import Any

import numpy as np

from clnn.dense.elementwise import transform
from clnn.models.preprocessing.scaling import Scaler
from clnn.runtime.array import DeviceArray, contents
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided, on_host
from clnn.sparse.device_matrix import DeviceMatrix

_FLOAT64 = np.dtype(np.float64)


def unwrapped(x: Any, stays: bool) -> Any:
    """Return what the host can read, unless `x` is a matrix on a card and `stays` there."""
    if not isinstance(x, DeviceArray):
        return x.get() if isinstance(x, DeviceMatrix) else x
    array = contents(x)
    is_usable = array.ndim == 2 and array.size and array.dtype.kind in "biuf"
    return array if stays and is_usable and array.host is None else on_host(array)


def prepared(
    x: Strided,
    scaler: Scaler | None,
    dtype: np.dtype,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Strided | None:
    """Do as `scaling.prepare` does, on the device.

    It gives None if the device cannot, or if a value is not finite or outside the `limits`. The
    host then does it, and words any complaint.
    """
    if not x.device.fp64 and (scaler or _FLOAT64 in (x.dtype, dtype)):
        return None
    is_ready = x.dtype == dtype and x.is_by_rows and not scaler
    with Queue(x.device) as queue:
        result = None if is_ready else Strided.whole(queue.empty(x.size, dtype), x.device, x.shape)
        scaling: dict[str, Any] = {}
        if scaler:
            scaling = {"compute": _FLOAT64, "bias": -scaler.shift, "divisor": scaler.scale}
        found = transform(queue, x, result, limits=limits, **scaling)
        assert found
        return None if queue.read(found)[0] else x if result is None else result
