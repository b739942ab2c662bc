"""A whole formula in one launch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.dense.array import DeviceArray, as_leaf, evaluated, wrapped
from clnn.dense.devices import device_for
from clnn.errors import InputError
from clnn.formula.tracing import Graph, Symbol, require_short, traced
from clnn.public import public
from clnn.runtime.costs import ELEMENTWISE, host_cpu, thread_seconds
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.strided import Strided


@public
def fuse(function: Callable[..., Any], *, device: DeviceSpec = None) -> Callable[..., Any]:
    """Make a function of arrays run as one kernel, without arrays for the steps in between.

    Parameters
    ----------
    function : callable
        A formula: it works on each element alone, by NumPy's ufuncs, operators, `where` and `clip`.
        Each call traces it anew, but compiles only for new operations, types or layouts.
    device : str, int or Device, default=None
        Where to compute. See `clnn.get_device`.

    Returns
    -------
    callable
        It takes numbers and NumPy or device arrays, with NumPy's broadcasting and types. The result
        stays on the device if an operand is there. `out` may name a device array to write it to.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> distance = clnn.fuse(lambda x, y: np.sqrt(x**2 + y**2))
    >>> distance(np.float32([3, 0]), 4)
    array([5., 4.], dtype=float32)
    """
    if not callable(function):
        raise InputError(f"fuse takes a function, not a {type(function).__name__}.")

    @wraps(function)
    def fused(*arguments: Any, out: Any = None, **named: Any) -> Any:
        given = [*arguments, *named.values()]
        if any(type(own) is Symbol for own in given):  # It is a part of another formula.
            return function(*arguments, **named)
        symbols = [Symbol() if _is_array(own) else own for own in given]

        def call(*own: Any) -> Any:
            return function(
                *own[: len(arguments)], **dict(zip(named, own[len(arguments) :], strict=True))
            )

        steps, leaves = traced(call if named else function, symbols)
        require_short(len(steps))
        arrays = list(filter(_is_array, given))
        leaves = list(map(as_leaf, [*arrays, *leaves[len(arrays) :]]))
        if out is not None:
            if type(out) is not DeviceArray:
                raise InputError(f"out must be a DeviceArray, not a {type(out).__name__}.")
            return evaluated(Graph(steps, leaves), out)
        homes = [own.device for own in leaves if type(own) is Strided]
        chosen = not homes and _cpu_for(device, leaves, len(steps))
        chosen = chosen or device_for(device, homes, "clnn.fuse")
        result: Any = elementwise.evaluate(Graph(steps, leaves), chosen, bool(homes))
        return wrapped(result) if homes else result[()]

    return fused


def _is_array(value: Any) -> bool:
    """Numbers and options reach the function as they are, so it may branch on them."""
    return isinstance(value, list | tuple) or (
        hasattr(value, "__array__") and not np.isscalar(value)
    )


def _cpu_for(spec: DeviceSpec, leaves: list[Any], steps: int) -> Any:
    """Choose a CPU for NumPy's arrays, if it is the device meant or they are small."""
    seconds = thread_seconds(steps=steps * max(getattr(own, "size", 1) for own in leaves))
    return (cpu := host_cpu(spec)) and cpu.takes(ELEMENTWISE, seconds) and cpu.threaded
