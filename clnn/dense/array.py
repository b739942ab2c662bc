"""The public form of a dense array on a device."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import clnn
from clnn.dense import elementwise, reductions
from clnn.dense.devices import device_for
from clnn.errors import InputError
from clnn.formula.operations import Unsupported, name_of
from clnn.formula.operators import Operators, clipped
from clnn.formula.tracing import Graph, Symbol, traced
from clnn.public import public
from clnn.runtime.device import Device
from clnn.runtime.direct import on_array
from clnn.runtime.exchange import as_pyopencl
from clnn.runtime.program import driver_errors
from clnn.runtime.strided import Strided


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    """An array with no axes stands for a number, and a number never changes."""
    return lambda self, other: ufunc(self, other, out=self) if self.shape else NotImplemented


@public
class DeviceArray(Operators):
    """A dense array in a device's memory, made by `clnn.to_device` or by work on another.

    Operators, NumPy's common ufuncs and the methods below compute on the device, with NumPy's
    broadcasting and types. A single value stays there too, as an array with no axes that acts as a
    number. NumPy's other functions work on a copy on the host.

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
    >>> float(np.maximum(2 * a - 1, 0).sum())
    9.0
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
        return as_pyopencl(contents(self))

    def item(self) -> Any:
        """Return its one element as a Python number."""
        return self.get().item()

    def astype(self, dtype: Any) -> "DeviceArray":
        """Return a copy in another type.

        Parameters
        ----------
        dtype : data-type
            Any of NumPy's numbers, of up to 64 bits.
        """
        return evaluated(traced(lambda x: x.astype(dtype), [Symbol()])._replace(leaves=[self]))

    def copy(self) -> "DeviceArray":
        """Return a copy on the same device."""
        return self.astype(self.dtype)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """Limit the elements, as `numpy.clip` does.

        Parameters
        ----------
        min, max, out
            As in NumPy.
        """
        if self.dtype.kind in "iu":  # A limit that the type cannot reach is none.
            min = None if type(min) is int and min < np.iinfo(self.dtype).min else min
            max = None if type(max) is int and max > np.iinfo(self.dtype).max else max
        return clipped(self, min, max, **({} if out is None else {"out": out}))

    def sum(self, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        """Add up as NumPy does, in an order that is the same in every run.

        Parameters
        ----------
        axis, dtype, **options
            As in NumPy. Any option but `keepdims` takes the work to the host.
        """
        usual = {"b": "i8", "i": "i8", "u": "u8"}.get(self.dtype.kind, self.dtype)
        return self._reduced("sum", "add", axis, np.dtype(dtype or usual), options)

    def mean(self, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        """Average as NumPy does.

        Parameters
        ----------
        axis, dtype, **options
            As for `sum`.
        """
        dtype = np.dtype(dtype or (float if self.dtype.kind in "biu" else self.dtype))
        total = self.sum(axis, np.result_type(dtype, np.float32), **options)
        if type(total) is not DeviceArray or "where" in options:
            return self.get().mean(axis, dtype, **options)
        mean = total / (self.size / (total.size or 1))
        return mean if mean.dtype == dtype else mean.astype(dtype)

    def max(self, axis: Any = None, **options: Any) -> Any:
        """Find the largest as NumPy does.

        Parameters
        ----------
        axis, **options
            As for `sum`.
        """
        return self._reduced("max", "maximum", axis, self.dtype, options)

    def min(self, axis: Any = None, **options: Any) -> Any:
        """Find the least as NumPy does.

        Parameters
        ----------
        axis, **options
            As for `sum`.
        """
        return self._reduced("min", "minimum", axis, self.dtype, options)

    def any(self, axis: Any = None, **options: Any) -> Any:
        """Tell whether any element is true, as NumPy does.

        Parameters
        ----------
        axis, **options
            As for `sum`.
        """
        return self._reduced("any", "maximum", axis, np.dtype(bool), options)

    def all(self, axis: Any = None, **options: Any) -> Any:
        """Tell whether every element is true, as NumPy does.

        Parameters
        ----------
        axis, **options
            As for `sum`.
        """
        return self._reduced("all", "minimum", axis, np.dtype(bool), options)

    def dot(self, other: Any) -> Any:
        """Give the dot product of two vectors, or else the matrix product.

        Parameters
        ----------
        other : array-like or DeviceArray
            The right operand.
        """
        return _dot(self, other)

    def _reduced(self, method: str, name: str, axis: Any, dtype: np.dtype, options: Any) -> Any:
        given = {n for n, value in options.items() if value is not None} - {"keepdims"}
        typed = {"dtype": dtype} if method == "sum" else {}
        if given or (dtype.kind == "c" and name != "add"):
            return getattr(self.get(), method)(axis, **typed, **options)
        if axis is not None or not self.size:  # NumPy refuses a bad axis, or a maximum of nothing.
            getattr(np.empty([min(size, 1) for size in self.shape], bool), method)(axis)
        wide = np.dtype(np.float32) if dtype == np.float16 else dtype
        name = "maximum" if dtype.kind == "b" and name == "add" else name
        result = reductions.along_axes(
            name, contents(self), wide, axis, options.get("keepdims", False)
        )
        return wrapped(result) if wide == dtype else wrapped(result).astype(dtype)

    def __getitem__(self, key: Any) -> Any:
        """Slices give a view. One element, or those that arrays choose, go to the host."""
        parts = key if isinstance(key, tuple) else (key,)
        if not _is_view(parts):
            return self.get()[key]
        view = wrapped(contents(self).indexed(parts))
        return view if view.shape or ... in parts else view.get()[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        """It takes slices, or for a single value a mask of its own shape."""
        if _is_view(parts := key if isinstance(key, tuple) else (key,)):
            evaluated(
                Graph(((self.dtype.name, (~0,)),), [value]), wrapped(contents(self).indexed(parts))
            )
        elif getattr(key, "dtype", None) == "?" and key.shape == self.shape and not np.ndim(value):
            self[...] = np.where(
                key, value if type(value) is DeviceArray else self.dtype.type(value), self
            )
        else:
            raise TypeError("A DeviceArray is set by slices, or to one value where a mask is true.")

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self))) if self.ndim > 1 else iter(self.get())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A DeviceArray reaches NumPy only as a copy.")
        return np.asarray(self.get(), dtype)

    def _operate(self, ufunc: np.ufunc, *inputs: Any) -> Any:
        if any(not isinstance(own, _OPERANDS) for own in inputs):
            return NotImplemented
        result = _applied(ufunc.__name__, inputs, None)
        return ufunc(*map(_for_numpy, inputs)) if result is None else result

    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__ = map(_in_place, (np.divide, np.floor_divide))
    __imod__, __ipow__ = map(_in_place, (np.remainder, np.power))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(type(own) is Symbol for own in inputs):
            return NotImplemented
        if ufunc is np.matmul and method == "__call__" and not options:
            return _product(*inputs)
        out = options.get("out", (None,))[0]
        is_plain = method == "__call__" and len(options) == (type(out) is DeviceArray)
        if (
            is_plain
            and (name := name_of(ufunc))
            and (result := _applied(name, inputs, out)) is not None
        ):
            return result
        if any(type(own) is DeviceArray for own in options.get("out", inputs[: method == "at"])):
            raise TypeError(f"This call of {ufunc.__name__} cannot write to a DeviceArray.")
        return getattr(ufunc, method)(
            *map(_for_numpy, inputs), **{n: _for_numpy(v) for n, v in options.items()}
        )

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if Symbol in types:
            return NotImplemented
        if function is np.where and len(given) == 3:
            result = _applied("where", given, None)
            return np.where(*map(_for_numpy, given)) if result is None else result
        is_pair = len(given) == 2 and not options and all(np.ndim(own) == 1 for own in given)
        if is_pair and function in (np.vdot, np.inner):
            return _dot(given[0], given[1], function is np.vdot)
        if function is np.dot and len(given) == 2 and not options:
            return _dot(*given)
        return np.empty(0).__array_function__(function, (np.ndarray,), given, options)

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.get())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, form: str) -> str:
        return format(self.get()[()] if form or not self.shape else repr(self), form)

    def __str__(self) -> str:
        return format(self)

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is unpickled as a NumPy array, since the reader may have no device."""
        return np.asarray, (self.get(),)

    def __deepcopy__(self, memo: Any = None) -> "DeviceArray":
        return self.copy()

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<DeviceArray of shape {self.shape} and {self.dtype} on {self.device.name}>"


_OPERANDS = DeviceArray, float, int, complex, np.ndarray, np.number, np.bool_, list, tuple


def _is_view(key: tuple[Any, ...]) -> bool:
    return all(
        own is None or own is ... or type(own) in (slice, int) or isinstance(own, np.integer)
        for own in key
    )


def _for_numpy(value: Any) -> Any:
    return value.get() if type(value) is DeviceArray else value


def as_leaf(value: Any) -> Any:
    """Give an operand as the kernels take it."""
    if type(value) is DeviceArray:
        return contents(value)
    if type(value) in (bool, int, float, complex, Strided):
        return value
    array = value if isinstance(value, np.generic) else np.asarray(value)
    if not elementwise.is_supported(array.dtype) or isinstance(
        value, np.ma.MaskedArray | np.matrix
    ):
        raise Unsupported(
            "An operand must be a plain array of numbers of up to 64 bits; got a "
            f"{type(value).__name__} of {array.dtype}."
        )
    is_plain = (
        array.dtype.isnative
        and array.flags.aligned
        and not any(s % array.itemsize for s in array.strides)
    )
    return array if is_plain else array.astype(array.dtype.newbyteorder("="))


def evaluated(graph: Graph, out: DeviceArray | None = None) -> DeviceArray:
    leaves, target = list(map(as_leaf, graph.leaves)), None if out is None else contents(out)
    arrays = [own for own in (*leaves, target) if type(own) is Strided]
    device = arrays[0].device
    if any(own.device is not device for own in arrays):
        device_for(None, [own.device for own in arrays], "An operation on device arrays")
    if target is not None:  # An operand that lies otherwise in its memory would change under way.
        for at, own in enumerate(leaves):
            if type(own) is Strided and own.overlaps(target):
                leaves[at] = contents(wrapped(own).copy())
    result: Any = elementwise.evaluate(Graph(graph.steps, leaves), device, True, target)
    return wrapped(result) if out is None else out


def _applied(name: str, inputs: Any, out: DeviceArray | None) -> DeviceArray | None:
    """Apply one operation, or return None if that is for NumPy.

    It is if the kernels lack it, or if the only arrays with axes are NumPy's own.
    """
    has_axes = out is not None or any(type(own) is DeviceArray and own.shape for own in inputs)
    if not has_axes and any(type(own) is not DeviceArray and np.ndim(own) for own in inputs):
        return None
    try:
        return evaluated(Graph(((name, (~0, ~1, ~2)[: len(inputs)]),), inputs), out)
    except Unsupported:
        return None


def _dot(a: Any, b: Any, conjugates: bool = False) -> Any:
    if not (type(a) is type(b) is DeviceArray and a.shape == b.shape and a.ndim == 1):
        a, b = (x if type(x) is DeviceArray or np.isscalar(x) else np.asarray(x) for x in (a, b))
        if not (np.ndim(a) and np.ndim(b)):
            return a * b
        if (axes := max(a.ndim, b.ndim)) > 1:
            is_float = axes == 2 and {a.dtype.char, b.dtype.char} <= {"f", "d"}
            return _product(a, b) if is_float else np.dot(_for_numpy(a), _for_numpy(b))
        if len(a) != len(b):
            raise InputError(f"Shapes {a.shape} and {b.shape} do not multiply.")
        device = (a if type(a) is DeviceArray else b).device
        a, b = (x if type(x) is DeviceArray else clnn.to_device(x, device=device) for x in (a, b))
    if a.device is not b.device:
        device_for(None, [a.device, b.device], "A dot product")
    if not len(a) or np.result_type(a.dtype, b.dtype).char in "?e":
        return (a * b).sum(dtype=np.result_type(a.dtype, b.dtype))
    return wrapped(reductions.dot(contents(a), contents(b), conjugates))


def _product(a: Any, b: Any) -> Any:
    if type(a) is type(b) is DeviceArray and a.ndim == b.ndim == 1 and a.dtype.char in "fdFD":
        return _dot(a, b)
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
    """Make a device array of a direct call's result, on the CPU that made it."""
    result = np.asarray(result)
    return wrapped(Strided.whole(on_array(device, result.reshape(-1)), device, result.shape))
