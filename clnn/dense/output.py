"""What becomes of a dense product: its bias and ReLU, and where it goes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.dense.array import DeviceArray, contents, wrapped
from clnn.errors import InputError
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import require_room
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Dense, Strided


class Output:
    """A result of this `shape` and `dtype`. Without `out`, it `stays` there or goes back."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, out: Any, bias: Any, relu: bool, stays: bool
    ) -> None:
        if relu and dtype.kind == "c":
            raise InputError(f"relu needs real operands, not {dtype}.")
        if out is not None and not isinstance(out, DeviceArray | np.ndarray):
            raise InputError(
                f"out must be a DeviceArray or a NumPy array, not {type(out).__name__}."
            )
        if out is not None and (out.shape, out.dtype) != (shape, dtype):
            raise InputError(
                f"out has shape {out.shape} and {out.dtype}; the product has {shape} and {dtype}."
            )
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise InputError("out is read-only.")
        self._shape, self.dtype, self._stays = shape, dtype, stays
        self._out: Any = out
        self._target = contents(out) if isinstance(out, DeviceArray) else None
        self._bias = None if bias is None else _checked_bias(bias, shape[-1:], dtype)
        self._relu = relu

    def room(
        self, queue: Queue, rows: int, columns: int, *operands: Dense, turned: bool = False
    ) -> Buffer:
        """Return memory for the product or, if `turned`, its transpose: `out` itself if it can."""
        require_room(
            queue.device, rows * columns * self.dtype.itemsize, f"The {rows} × {columns} product"
        )
        if (target := self._target) is not None and (target.T if turned else target).is_whole:
            read = (
                x.buffer.handle.int_ptr for x in (*operands, self._bias) if isinstance(x, Strided)
            )
            if target.buffer.handle.int_ptr not in read:
                return replace(target.buffer, size=rows * columns)
        return queue.empty(rows * columns, self.dtype, on_host=self._target is None)

    def finish(
        self, queue: Queue, room: Buffer, turned: bool = False, check: Callable[[], Any] = bool
    ) -> Any:
        """Wait, let the operation `check` what it has read back, and return the result."""
        product = Strided.whole(room, queue.device, self._shape[:: -1 if turned else 1])
        product = product.T if turned else product
        target = product if self._target is None else self._target
        if self._bias is not None or self._relu or target.buffer.handle is not room.handle:
            biases = [] if self._bias is None else [self._bias]
            elementwise.enqueue(queue, self._finished, target, product, *biases)
        if self._target is not None or (self._stays and self._out is None):
            queue.wait()
            check()
            return wrapped(product) if self._out is None else self._out
        array = queue.take(room).reshape(self._shape, order="F" if turned else "C")
        check()
        if self._out is None:
            return array[()]
        self._out[...] = array
        return self._out

    def _finished(self, product: Any, bias: Any = None) -> Any:
        sums = product if bias is None else product + bias.astype(self.dtype)
        return np.maximum(sums, 0) if self._relu else sums


def _checked_bias(bias: Any, last: tuple[int, ...], dtype: np.dtype) -> Dense:
    """Return a number, or an element for each place along the result's `last` axis."""
    values = contents(bias) if isinstance(bias, DeviceArray) else np.asarray(bias)
    kinds, width = "biufc" if dtype.kind == "c" else "biuf", (1, *last)[-1]
    if values.dtype.kind not in kinds or values.shape not in ((), (1,), (width,), (1, width)):
        raise InputError(
            f"bias must be a real number or {width} of them, one for each column; "
            f"got {values.dtype} of shape {values.shape}."
        )
    shape = last * (values.size != 1)
    if isinstance(values, Strided):
        return replace(values, shape=shape, strides=values.strides[-1:] * len(shape))
    with np.errstate(over="ignore"):
        return values.astype(dtype).reshape(shape)
