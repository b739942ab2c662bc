"""Put a dense or a sparse array on a device."""

from typing import Any

import numpy as np

import clnn
from clnn.dense.array import DeviceArray, wrapped
from clnn.dense.devices import device_for
from clnn.errors import InputError, warn
from clnn.public import public
from clnn.runtime import exchange
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices
from clnn.runtime.strided import Strided


@public
def to_device(x: Any, *, device: DeviceSpec = None) -> Any:
    """Copy an array to a device, where it stays through products and serves models as their input.

    Parameters
    ----------
    x : array-like, SciPy sparse matrix or ``pyopencl.array.Array``
        One that is already on the device is not copied.
    device : str, int or Device, default=None
        Where to keep it. See `clnn.get_device`. With None, one that is on a device stays there.

    Returns
    -------
    DeviceArray or DeviceMatrix
        A sparse matrix gives what `clnn.sparse.to_device` does.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> x, w = clnn.to_device(np.float32([[1, 2]])), clnn.to_device(np.float32([[1, 1], [1, -1]]))
    >>> clnn.matmul(x, w, relu=True).get()
    array([[3., 0.]], dtype=float32)
    """
    if hasattr(x, "nnz"):
        return clnn.sparse.to_device(x, device=device)
    if exchange.is_pyopencl(x):
        x = _from_pyopencl(x)
    if isinstance(x, DeviceArray) and (device is None or x.device in get_devices(device)):
        return x
    try:
        values = np.asarray(x)
    except ValueError as error:
        raise InputError(f"x is not an array: {error}") from error
    _require_numbers(values.dtype, x)
    with Queue(device_for(device, [], "An array", values.dtype)) as queue:
        return wrapped(Strided.copy_of(queue, values))


def _from_pyopencl(x: Any) -> Any:
    _require_numbers(x.dtype, x)
    if (same := exchange.on_same_memory(x)) is not None:
        return wrapped(same)
    if x.size:
        warn(
            "This pyopencl array is copied through the host, since it is not a buffer of clnn's "
            "context. Make it on the queue of any DeviceArray's to_pyopencl()."
        )
    return exchange.read_pyopencl(x)


def _require_numbers(dtype: np.dtype, x: Any) -> None:
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        found = f"a {type(x).__name__} of objects" if dtype.kind == "O" else dtype
        raise InputError(f"x must be an array of numbers of up to 64 bits, not {found}.")
