"""A user's own kernel: its arguments are checked, placed on the device and brought back."""

import math
import os
import time
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from clnn.dense import elementwise
from clnn.dense.array import DeviceArray, contents
from clnn.dense.devices import device_for
from clnn.errors import InputError
from clnn.public import public
from clnn.runtime import forks
from clnn.runtime.buffer import Local
from clnn.runtime.call import Call
from clnn.runtime.costs import host_cpu
from clnn.runtime.device import Device
from clnn.runtime.program import Grid, Parameter
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.user_program import UserProgram
from clnn.runtime.user_templates import UserTemplate


@public
class Kernel:
    """An OpenCL kernel of your own, from a Mako template.

    Parameters
    ----------
    text_or_path : str or path
        The template, or its file. Both it and the files that it includes are read now.
    name : str, default=None
        The kernel to launch, if the template has several.
    device : str, int or Device, default=None
        Where to build and run it. See `clnn.get_device`.
    **template_parameters
        The template's variables.

    Attributes
    ----------
    name : str
        The kernel's name.
    source : str
        The OpenCL C that the template gave.
    device : Device
        Where it runs.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> text = "kernel void scale(global ${real} *x, float by) { x[get_global_id(0)] *= by; }"
    >>> x = np.ones(3, np.float32)
    >>> clnn.Kernel(text, real="float")(len(x), x=x, by=2)
    >>> x
    array([2., 2., 2.], dtype=float32)
    """

    def __init__(
        self,
        text_or_path: str | os.PathLike[str],
        name: str | None = None,
        device: DeviceSpec = None,
        **template_parameters: Any,
    ) -> None:
        if not isinstance(text := text_or_path, str | os.PathLike):
            raise InputError(f"Kernel takes a template or its path, not a {type(text).__name__}.")
        label, folder = "the template", Path.cwd()
        if not (isinstance(text, str) and {*"{<\n"} & {*text}):
            label, folder = Path(text).name, Path(text).parent.resolve()
            text = Path(text).read_text("utf-8-sig")
        self._program = UserProgram(
            label, UserTemplate(label, text, folder, template_parameters), name
        )
        self.device, self.source = device_for(device, [], "A Kernel"), self._program.source
        self._built = {self.device.index: (built := self._program.build(self.device))}
        self.name, self._parameters, self._cpu = built.name, built.parameters, host_cpu(self.device)
        if taken := self._parameters.keys() & {"self", "grid", "group"}:
            raise InputError(f"A kernel's parameter cannot be named {taken.pop()}. Rename it.")
        self._calls: dict[Any, Call] = {}
        self._seconds = math.inf  # One thread would have taken so long for the last launch.
        self._last: Grid | None = None

    def __call__(self, grid: Any, group: Any = None, **arguments: Any) -> None:
        """Launch the kernel, and return when it has ended.

        Parameters
        ----------
        grid : int or tuple of int
            The work-items along each of up to three dimensions.
        group : int or tuple of int, default=None
            Those of a work-group, which must divide the grid. By default the driver chooses.
        **arguments
            One for each of the kernel's parameters, by name: a number, a NumPy or device array of
            the pointer's type, or for local memory the count of elements. The kernel sees an array
            row after row, and changes it in place.
        """
        if arguments.keys() != self._parameters.keys():
            raise InputError(
                f"{self.name} takes {', '.join(self._parameters) or 'no arguments'}, by name; "
                f"got {', '.join(arguments) or 'none'}."
            )
        shape, cpu, is_direct, locals_ = _grid(grid, group), self._cpu, True, {}
        for name, parameter in self._parameters.items():
            value = arguments[name] = self._checked(name, parameter, arguments[name])
            if type(value) is Local:
                locals_[name] = arguments.pop(name)
            elif parameter.access:
                is_direct = is_direct and type(value) is np.ndarray and self._is_plain(name, value)
        if 0 in shape.items:
            return
        if not (cpu and is_direct):
            return self._run_queued(shape, locals_, arguments)
        # A kernel's cost is unknown, so the last launch tells whether threads are worth waking.
        is_alone = forks.is_forked or (shape == self._last and cpu.threads_for(self._seconds) < 2)
        call = self._call(cpu.alone if is_alone else self.device, shape, locals_)
        began = time.perf_counter()
        call.run(shape, **arguments)
        self._last, self._seconds = shape, (time.perf_counter() - began) * (1 if is_alone else 2)

    def _call(self, device: Device, grid: Grid, locals_: dict[str, Local]) -> Call:
        if (call := self._calls.get(key := (device.index, grid.group, *locals_.values()))) is None:
            if device.index not in self._built:
                self._built[device.index] = self._program.build(device)
            kernel, size = self._built[device.index], math.prod(grid.group or [1])
            call = self._calls[key] = Queue(device).bind(kernel, size, **locals_)
        return call

    def _checked(self, name: str, parameter: Parameter, value: Any) -> Any:
        if parameter.access:
            return self._checked_array(name, parameter, value)
        if type(value) is DeviceArray and not value.shape:
            value = value.item()
        if parameter.space == "local":
            if isinstance(value, Integral) and int(value) > 0:
                return Local(int(value) * self._program.widths[name])
            raise InputError(
                f"{name} is local memory, and takes a count of elements; got {value!r}."
            )
        if not parameter.most:
            if type(value) is float or isinstance(value, Real):
                return value
        elif (type(value) is int or isinstance(value, Integral)) and parameter.least <= int(
            value
        ) <= parameter.most:
            return value
        raise InputError(f"{name} must be a number that {parameter.dtype} holds; got {value!r}.")

    def _checked_array(self, name: str, parameter: Parameter, value: Any) -> Any:
        if type(value) is DeviceArray:
            if value.device is not self.device:
                device_for(self.device, [value.device], "A Kernel")
            value = contents(value)
            value = value if not self._cpu or (host := value.host) is None else host
        elif not isinstance(value, np.ndarray):
            raise InputError(
                f"{name} must be a NumPy or device array, not a {type(value).__name__}."
            )
        elif not value.flags.writeable and parameter.is_written:
            raise InputError(f"{name} is read-only, and {self.name} does not declare it const.")
        if value.dtype != parameter.dtype:
            raise InputError(f"{name} must be an array of {parameter.dtype}, not of {value.dtype}.")
        return value

    def _is_plain(self, name: str, array: np.ndarray) -> bool:
        """Tell whether a CPU can take it where it lies. A vector type needs its own alignment."""
        flags, width = array.flags, self._program.widths[name]
        is_aligned = (
            flags.aligned if width == 1 else not array.ctypes.data % (width * array.itemsize)
        )
        return flags.c_contiguous and is_aligned

    def _run_queued(self, grid: Grid, locals_: dict[str, Local], arguments: dict[str, Any]) -> None:
        """Give the kernel whole buffers, and copy back those that are not the arrays' own."""
        with Queue(self.device) as queue:
            placed: dict[int, Any] = {}  # an array that is given twice stays one
            written = {}
            for name, parameter in self._parameters.items():
                if not parameter.access:
                    continue
                if id(array := arguments[name]) not in placed:
                    if isinstance(array, np.ndarray):
                        placed[id(array)] = array, queue.upload(array)
                    else:
                        placed[id(array)] = array, elementwise.converted(queue, array, array.dtype)
                arguments[name] = getattr(there := placed[id(array)][1], "buffer", there)
                if parameter.is_written and there is not array:
                    written[id(array)] = placed[id(array)]
            self._call(self.device, grid, locals_).run(grid, **arguments)
            for array, there in written.values():
                if isinstance(array, np.ndarray):
                    array[...] = queue.read(there).reshape(array.shape)
                else:
                    elementwise.enqueue(queue, lambda x: x, array, there)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}({', '.join(self._parameters)}) on {self.device.name}>"


def _grid(grid: Any, group: Any) -> Grid:
    if type(grid) is int and grid >= 0 and group is None:
        return Grid((grid,), None)
    items, sizes = (
        tuple(own) if isinstance(own, tuple | list) else (own,) for own in (grid, group)
    )
    if not (1 <= len(items) <= 3 and all(isinstance(n, Integral) and int(n) >= 0 for n in items)):
        raise InputError(f"grid must be one to three counts of work-items; got {grid!r}.")
    if group is None:
        return Grid(tuple(map(int, items)), None)
    are_counts = len(sizes) == len(items) and all(
        isinstance(n, Integral) and int(n) > 0 for n in sizes
    )
    if not are_counts or any(n % size for n, size in zip(items, sizes, strict=True)):
        raise InputError(
            f"group must divide the grid, with a size for each dimension; got {group!r} for "
            f"{grid!r}. A kernel can pass over the extra work-items of a grid that is rounded up."
        )
    return Grid(tuple(map(int, items)), tuple(map(int, sizes)))
