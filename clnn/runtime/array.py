"""The public form of a dense array on a device, and its exchange with pyopencl."""

from typing import Any

import numpy as np
import pyopencl as cl

import clnn
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime import discovery
from clnn.runtime.buffer import Buffer
from clnn.runtime.contexts import context_of
from clnn.runtime.device import Device, computes_in, require_dtype
from clnn.runtime.program import driver_errors
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, devices, get_devices, only_device
from clnn.runtime.strided import Strided


@public
class DeviceArray:
    """A dense array in a device's memory, made by `clnn.to_device` or by a product with one.

    ``@`` multiplies on the device. NumPy's functions take it too, and work on a copy on the host.

    Attributes
    ----------
    shape, dtype, ndim, size
        They mean what they do in NumPy.
    T : DeviceArray
        The transpose, on the same memory.
    device : Device
        Where it is.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> a = clnn.to_device(np.float32([[1, 2], [0, 3]]))
    >>> (a.T @ a).get()
    array([[ 1.,  2.],
           [ 2., 13.]], dtype=float32)
    """

    _array: Strided

    def __init__(self) -> None:
        raise TypeError("A DeviceArray is made by clnn.to_device.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def device(self) -> Device:
        return self._array.device

    @property
    def T(self) -> "DeviceArray":
        return wrapped(self._array.T)

    def get(self) -> np.ndarray:
        """Return a copy as a NumPy array."""
        return contents(self).read()

    def to_pyopencl(self) -> Any:
        """Return a ``pyopencl.array.Array`` on the same memory. Work on its own queue."""
        from pyopencl.array import Array

        array, size = contents(self), self.dtype.itemsize
        array.writers.add(queue := Queue(self.device).handle)
        place: dict[str, Any] = {"data": array.buffer.handle, "offset": array.offset * size}
        strides = tuple(stride * size for stride in array.strides)
        return Array(queue, self.shape, self.dtype, strides=strides, **place)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A DeviceArray reaches NumPy only as a copy.")
        return np.asarray(self.get(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not options:
            return _product(*inputs)
        if any(isinstance(out, DeviceArray) for out in options.get("out", ())):
            raise TypeError("NumPy cannot write to a DeviceArray. clnn.matmul takes it as out=.")
        arrays = (x.get() if isinstance(x, DeviceArray) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __eq__(self, other: Any) -> Any:
        return self.get() == other

    def __ne__(self, other: Any) -> Any:
        return self.get() != other

    def __bool__(self) -> bool:
        return bool(self.get())

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is unpickled as a NumPy array, since the reader may have no device."""
        return np.asarray, (self.get(),)

    def __deepcopy__(self, memo: Any = None) -> "DeviceArray":
        with Queue(self.device) as queue:
            return wrapped(Strided.copy_of(queue, self.get()))

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<DeviceArray of shape {self.shape} and {self.dtype} on {self.device.name}>"


def _product(a: Any, b: Any) -> Any:
    is_sparse = hasattr(a, "nnz") or hasattr(b, "nnz")
    return (clnn.sparse if is_sparse else clnn).matmul(a, b)


def wrapped(array: Strided) -> DeviceArray:
    """Hand out an array that no queued work still writes."""
    result = object.__new__(DeviceArray)
    result._array = array
    return result


def contents(array: DeviceArray) -> Strided:
    """Return its memory, once the user's own work on it has ended."""
    for queue in tuple(array._array.writers):
        with driver_errors("running pyopencl's work on an array"):
            queue.finish()
    return array._array


def kept_on(device: Device, result: Any) -> Any:
    """Make a device array of a direct call's result, on the CPU that made it. A number stays."""
    if not np.ndim(result):
        return result
    return wrapped(Strided.whole(Queue(device).wrap(result), device, result.shape))


def is_pyopencl(value: Any) -> bool:
    return type(value).__module__ == "pyopencl.array" and hasattr(value, "base_data")


def on_same_memory(array: Any) -> Strided | None:
    """Describe a pyopencl array, or return None if clnn's kernels cannot reach its buffer."""
    size, memory = array.dtype.itemsize, array.base_data
    is_even = not any(step % size for step in (*array.strides, array.offset))
    if not (isinstance(memory, cl.MemoryObjectHolder) and is_even):
        return None
    listed = zip(devices(), discovery.discover(), strict=True)
    device = next((d for d, found in listed if [found.handle] == array.context.devices), None)
    if not device or device.problem or context_of(device, array.context).handle != array.context:
        return None
    array.finish()
    buffer = Buffer(array.base_data, array.dtype, memory.size // size)
    writers = {array.queue} - {None}
    strides = tuple(stride // size for stride in array.strides)
    return Strided(buffer, device, array.shape, strides, array.offset // size, writers)


def read_pyopencl(array: Any) -> np.ndarray:
    return np.asarray(array.get(array.queue or cl.CommandQueue(array.context)))


def device_for(
    spec: DeviceSpec, homes: list[Device], work: str, dtype: np.dtype | None = None
) -> Device:
    """Choose the device: one of the operands' `homes`, or else one that computes in `dtype`."""
    named = homes if homes and spec is None else get_devices(spec, dtype)
    there = [device for device in named if device in homes]
    device = there[0] if there else only_device(named, work)
    for home in homes:
        if home.index != device.index:
            apart = " Only one of them has float64, so to_device puts float64 arrays there."
            raise InputError(
                f"An operand is on {home.index}: {home}, and the work on {device.index}: {device}. "
                "Move it with to_device(matrix, device=...)." + apart * (home.fp64 != device.fp64)
            )
    return device


def require_product_dtype(device: Device, dtype: np.dtype, **operands: Any) -> None:
    """Refuse a product in a type that the device lacks, and say which casts would do."""
    if computes_in(device, dtype):
        return
    casts = []
    for name, operand in operands.items():
        own = getattr(operand, "dtype", None)
        if own is None or not computes_in(device, np.result_type(own, np.float32)):
            narrow = "np.complex64" if own is not None and own.kind == "c" else "np.float32"
            if hasattr(operand, "get") and hasattr(operand, "device"):
                casts.append(f"clnn.to_device({name}.get().astype({narrow}))")
            else:
                casts.append(f"{narrow}({name})" if own is None else f"{name}.astype({narrow})")
    require_dtype(device, dtype, f"Pass {' and '.join(casts)}")
