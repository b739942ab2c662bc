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

_C_TYPES = {
    "uchar": np.uint8,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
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


class Kernel:
    """A built kernel, with the parameters that its source declares.

    Its `slowness` is how many times longer than estimated its last timed launch took.
    """

    def __init__(
        self,
        built: cl.Program,
        template: str,
        signature: tuple[str, str, str],
        parameters: Mapping[str, Any],
    ) -> None:
        (marks, name, declared), real = signature, parameters.get("dtype")
        self.rounds = bool(parameters.get("rounding"))  # to bfloat16
        self.name, self.template, self._built, self._context = name, template, built, built.context
        self.is_sliceable, self.slowness = "SLICEABLE" in marks, float(_UNTIMED_SLOWNESS)
        self._linked = set[tuple[int, bool]]()
        (device,) = built.devices
        self._guard = guard_of(device.platform.version, template, name) if is_pocl(device) else None
        self.parameters: dict[str, Parameter] = {}
        for place, text in enumerate(declared.split(",")):
            words = text.replace("*", " * ").split()
            c_type, label = (word for word in words if word not in _QUALIFIERS)
            space = "local" if "__local" in words else "global" if "*" in words else "value"
            dtype: Any = np.dtype(real if c_type in ("real", "element") else _C_TYPES[c_type])
            limits = np.iinfo(dtype) if space == "value" and dtype.kind in "iu" else None
            least, most = (limits.min, limits.max) if limits else (0, 0)
            access = (_READ if "const" in words else _WRITE) if space == "global" else 0
            self.parameters[label] = Parameter(place, space, dtype, least, most, access)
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
        self,
        queue: cl.CommandQueue,
        values: list[Any],
        groups: range,
        size: int,
        planes: int = 1,
        fixed_grid: bool = False,
    ) -> cl.Event:
        """Queue some work-groups of this `size`, with a `converted` value for each parameter.

        Launches of a kernel that has a `fixed_grid` need not be kept apart by the guard.
        """
        grid = len(groups) * size, planes
        offset = (groups.start * size, 0) if groups.start else None
        if (form := (size, groups.start > 0)) in self._linked:
            return self._launch(queue, values, grid, size, offset, fixed_grid)
        with signals.blocked():  # an in-thread device runs its linker now
            event = self._launch(queue, values, grid, size, offset, False)
        self._linked.add(form)
        return event

    def _launch(
        self,
        queue: cl.CommandQueue,
        values: list[Any],
        grid: tuple[int, int],
        size: int,
        offset: tuple[int, int] | None,
        fixed_grid: bool,
    ) -> cl.Event:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._new_handle()
        try:
            if (guard := self._guard) is None or fixed_grid:
                return handle(queue, grid, (size, 1), *values, global_offset=offset)
            with guard.lock:
                guard.wait(queue.int_ptr, (*grid, size, bool(offset)))
                event = handle(queue, grid, (size, 1), *values, global_offset=offset)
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
        with driver_errors(f"building {name}"):
            built = build(context, source, options)
            self.kernels = {
                signature[1]: Kernel(built, name, signature, parameters)
                for signature in _SIGNATURE.findall(source)
            }
        self.max_group_size = min(kernel.max_group_size for kernel in self.kernels.values())

    def __getitem__(self, name: str) -> Kernel:
        return self.kernels[name]
