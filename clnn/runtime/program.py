"""Build programs, and check arguments against their kernels' signatures."""

import os
import re
from collections.abc import Hashable, Mapping
from operator import index
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clnn.errors import DeviceError
from clnn.runtime import shutdown, signals
from clnn.runtime.buffer import Buffer
from clnn.runtime.building import build
from clnn.runtime.launch_guard import guard_of
from clnn.runtime.pocl_devices import is_pocl
from clnn.runtime.templates import dump, render

_CODES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4"}
_CODES |= {"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8", "double": "f8"}
_CODES |= {"truth": "?", "float2": "c8", "double2": "c16"}
C_DTYPES = {name: np.dtype(code) for name, code in _CODES.items()}
_SIGNATURE = re.compile(r"__kernel\s+((?:[A-Z_]+\s+)*)void\s+(\w+)\s*\(([^)]*)\)")
_UNTIMED_SLOWNESS = 8
_QUALIFIERS = {"const", "restrict", "__global", "__local", "*"}
# Intel's runtime would copy an array marked READ_ONLY, unless it is aligned to 128 bytes.
_READ = cl.mem_flags.USE_HOST_PTR
_WRITE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR


class driver_errors:
    """The context of every call to a driver. A failure is reported as the toolkit's own error."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        shutdown.enter_driver()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        shutdown.leave_driver()
        if isinstance(error, cl.Error):
            raise DeviceError(
                f"The OpenCL driver failed while {self._doing}. `clnn devices --check` tests each "
                f"device, and CLNN_DEVICE chooses another. The driver said: {error}"
            ) from error


class Parameter(NamedTuple):
    place: int
    space: str  # "global", "local" or "value"
    dtype: np.dtype
    least: int  # and `most` are an integer's limits, or else 0
    most: int
    access: int  # the flags of a buffer on a NumPy array

    @classmethod
    def of(cls, place: int, space: str, dtype: np.dtype, is_const: bool) -> "Parameter":
        limits = np.iinfo(dtype) if space == "value" and dtype.kind in "iu" else None
        least, most = (limits.min, limits.max) if limits else (0, 0)
        access = (_READ if is_const else _WRITE) if space == "global" else 0
        return cls(place, space, dtype, least, most, access)

    @property
    def is_written(self) -> bool:
        return self.access == _WRITE


class Grid(NamedTuple):
    """The work-items along each dimension, those of a `group` if that is set, and any `offset`."""

    items: tuple[int, ...]
    group: tuple[int, ...] | None
    offset: tuple[int, ...] | None = None


class BuiltKernel:
    """A built kernel, with the parameters that its source declares.

    Its `slowness` is how many times longer than estimated its last timed launch took.
    """

    def __init__(
        self,
        built: cl.Program,
        template: str,
        name: str,
        parameters: dict[str, Parameter],
        is_sliceable: bool = False,
        rendered_with: Mapping[str, Any] = {},
    ) -> None:
        self.name, self.template, self._built, self._context = name, template, built, built.context
        self.parameters, self.real = parameters, rendered_with.get("dtype")
        self.rounds = bool(rendered_with.get("rounding"))  # to bfloat16
        self.is_sliceable, self.slowness = is_sliceable, float(_UNTIMED_SLOWNESS)
        self._linked = set[Hashable]()
        (device,) = built.devices
        self._guard = guard_of(device.platform.version, template, name) if is_pocl(device) else None
        # Plain tuples unpack twice as fast, which shows in a call of some microseconds.
        self._plain_parameters: Any = {name: tuple(p) for name, p in self.parameters.items()}
        self.local_parameters = [n for n, p in self.parameters.items() if p.space == "local"]
        # Arguments are state of a handle, so each launch under way has one of its own.
        self._idle = [handle := self._new_handle()]
        info = cl.kernel_work_group_info
        self.max_group_size: int = handle.get_work_group_info(info.WORK_GROUP_SIZE, device)
        self.local_memory: int = handle.get_work_group_info(info.LOCAL_MEM_SIZE, device)

    def _new_handle(self) -> cl.Kernel:
        """Make a handle to keep. pyopencl generates code for each one, and never frees it."""
        handle = cl.Kernel(self._built, self.name)
        handle.set_scalar_arg_dtypes(
            [p.dtype if p.space == "value" else None for p in self.parameters.values()]
        )
        return handle

    def start(
        self, queue: cl.CommandQueue, values: list[Any], grid: Grid, is_fixed: bool = False
    ) -> cl.Event:
        """Queue a grid, with a `converted` value for each parameter.

        Launches of a kernel whose grid `is_fixed` need not be kept apart by the guard.
        """
        if (form := (grid.group or grid, not grid.offset)) in self._linked:
            return self._launch(queue, values, grid, is_fixed)
        with signals.blocked():  # an in-thread device runs its linker now
            event = self._launch(queue, values, grid, False)
        self._linked.add(form)
        return event

    def _launch(
        self, queue: cl.CommandQueue, values: list[Any], grid: Grid, is_fixed: bool
    ) -> cl.Event:
        items, group, offset = grid
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._new_handle()
        try:
            if (guard := self._guard) is None or is_fixed:
                return handle(queue, items, group, *values, global_offset=offset)
            with guard.lock:
                guard.wait(queue.int_ptr, (items, group, bool(offset)))
                event = handle(queue, items, group, *values, global_offset=offset)
                return guard.noted(queue.int_ptr, event)
        finally:
            self._idle.append(handle)

    def converted(self, arguments: Mapping[str, Any], values: list[Any]) -> list[Any]:
        """Check the arguments that it declares, and put them in `values` as the driver takes them.

        An empty NumPy array becomes a null pointer.
        """
        find, context = self._plain_parameters.get, self._context
        for name, value in arguments.items():
            if (parameter := find(name)) is None:
                continue
            place, space, dtype, least, most, access = parameter
            if most:
                if not least <= index(value) <= most:
                    raise DeviceError(
                        f"Kernel {self.name} cannot take {name}={value} as an {dtype}."
                    )
            elif (kind := type(value)) is np.ndarray and access and value.dtype == dtype:
                value = cl.Buffer(context, access, 0, value) if value.size else None
            elif kind is Buffer and value.dtype == dtype:
                value = value.handle
            elif space == "value":
                value = float(value)
            elif space == "local":
                value = cl.LocalMemory(max(value.size, 1) * dtype.itemsize)
            elif value is not None:
                raise TypeError(f"{self.name}: {name} must be a buffer of {dtype}, not {value}")
            values[place] = value
        return values


class Program:
    """One template, rendered and built.

    The parameter `dtype` is the kernels' type ``real``, or ``element`` where it may be any type.
    """

    def __init__(self, context: cl.Context, name: str, parameters: Mapping[str, Hashable]) -> None:
        source = render(name, **parameters)
        if folder := os.environ.get("CLNN_DUMP"):
            dump(folder, name, source)
        # Decaying optimiser state reaches denormals, which are slow on CPUs. Kernels that are
        # meant to keep them say so. Fast-math stays off: it would drop the checks for NaN.
        options = ["-w"] if parameters.get("denormals") else ["-w", "-cl-denorms-are-zero"]
        real = parameters.get("dtype")
        with driver_errors(f"building {name}"):
            built = build(context, source, options)
            self.kernels = {
                own: BuiltKernel(
                    built, name, own, _declared(text, real), "SLICEABLE" in marks, parameters
                )
                for marks, own, text in _SIGNATURE.findall(source)
            }
        self.max_group_size = min(kernel.max_group_size for kernel in self.kernels.values())

    def __getitem__(self, name: str) -> BuiltKernel:
        return self.kernels[name]


def _declared(signature: str, real: Any) -> dict[str, Parameter]:
    parameters = {}
    for place, text in enumerate(signature.split(",")):
        words = text.replace("*", " * ").split()
        c_type, label = (word for word in words if word not in _QUALIFIERS)
        space = "local" if "__local" in words else "global" if "*" in words else "value"
        dtype = np.dtype(real) if c_type in ("real", "element") else C_DTYPES[c_type]
        parameters[label] = Parameter.of(place, space, dtype, "const" in words)
    return parameters
