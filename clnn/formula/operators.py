"""Python's operators as NumPy's ufuncs, for traced values and device arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

Method = Callable[..., Any]


def _method(ufunc: np.ufunc) -> Method:
    return lambda self, *other: self._operate(ufunc, self, *other)


def _both_ways(ufunc: np.ufunc) -> tuple[Method, Method]:
    return _method(ufunc), lambda self, other: self._operate(ufunc, other, self)


class Operators:
    """Each operator calls the subclass's ``_operate(ufunc, *inputs)``."""

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lshift__, __rlshift__ = _both_ways(np.left_shift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __hash__: Any = None


def clipped(x: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    """Do as `np.clip` does, by ufuncs."""
    low, high = named.pop("min", a_min), named.pop("max", a_max)
    x = x if low is None else np.maximum(x, low, **named)
    return x if high is None else np.minimum(x, high, **named)
