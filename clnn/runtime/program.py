"""Build programs, and check every launch against its kernel's signature and limits."""

import os
import re
import threading
from collections.abc import Hashable, Mapping
from operator import index
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clnn.errors import DeviceError, format_bytes
from clnn.runtime import profiling, shutdown, signals
from clnn.runtime.buffer import Buffer
from clnn.runtime.building import build
from clnn.runtime.device import Device
from clnn.runtime.launch_guard import guard_of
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
    values: range | None  # that an integer can take
    is_const: bool


class Kernel:
    """A built kernel, with the parameters that its source declares.

    Its `slowness` is how many times longer than estimated its last timed launch took. `holder`
    stands for the `Call` whose arguments the `handle` has.
    """

    def __init__(
        self, built: cl.Program, template: str, signature: tuple[str, str, str], real: Any
    ) -> None:
        marks, name, declared = signature
        self.name, self.template, self.built = name, template, built
        self.is_sliceable, self.slowness = "SLICEABLE" in marks, float(_UNTIMED_SLOWNESS)
        self.holder: object = None
        self._linked = set[tuple[int, bool]]()
        driver = built.devices[0].platform.version
        self.guard = guard_of(driver, template, name) if "pocl" in driver.lower() else None
        # Arguments are state of the kernel object.
        self.lock = self.guard.lock if self.guard else threading.Lock()
        self.parameters: dict[str, Parameter] = {}
        for place, text in enumerate(declared.split(",")):
            words = text.replace("*", " * ").split()
            c_type, label = (word for word in words if word not in _QUALIFIERS)
            space = "local" if "__local" in words else "global" if "*" in words else "value"
            dtype: Any = np.dtype(real if c_type in ("real", "element") else _C_TYPES[c_type])
            values = (
                range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else None
            )
            self.parameters[label] = Parameter(place, space, dtype, values, "const" in words)
        self.local_parameters = [n for n, p in self.parameters.items() if p.space == "local"]
        self.handle = self.new_handle()
        info, device = cl.kernel_work_group_info, built.devices[0]
        self.max_group_size: int = self.handle.get_work_group_info(info.WORK_GROUP_SIZE, device)
        self.local_memory: int = self.handle.get_work_group_info(info.LOCAL_MEM_SIZE, device)

    def new_handle(self) -> cl.Kernel:
        """Make a handle to keep. pyopencl generates code for each one, and never frees it."""
        handle = cl.Kernel(self.built, self.name)
        handle.set_scalar_arg_dtypes(
            [p.dtype if p.space == "value" else None for p in self.parameters.values()]
        )
        return handle

    def start(
        self, queue: cl.CommandQueue, handle: cl.Kernel, groups: range, size: int, planes: int = 1
    ) -> cl.Event:
        """Queue one of its handles, whose arguments are set. The caller holds the `lock`."""
        if (form := (size, groups.start > 0)) not in self._linked:
            self._linked.add(form)
            with signals.blocked():  # an in-thread device runs its linker now
                return self.start(queue, handle, groups, size, planes)
        if self.guard:
            self.guard.wait(queue.int_ptr, (len(groups), planes, *form))
        grid: Any = (len(groups) * size, planes), (size, 1), (groups.start * size, 0)
        event = cl.enqueue_nd_range_kernel(queue, handle, *grid[: 3 if groups.start else 2])
        return self.guard.noted(queue.int_ptr, event) if self.guard else event

    def note(self, device: Device, groups: int, size: int, nbytes: int, event: cl.Event) -> None:
        """Add a launch to the profiles."""
        launch = profiling.Launch(self.name, self.template, groups * size, size, nbytes, device)
        profiling.note(launch, event)

    def convert(self, name: str, value: Any) -> Any:
        """Check one argument, and give it in the form that the driver takes."""
        _, space, dtype, values, _ = self.parameters[name]
        if space == "value":
            if values is None:
                return float(value)
            if index(value) not in values:
                raise DeviceError(f"Kernel {self.name} cannot take {name}={value} as an {dtype}.")
            return value
        if space == "local":
            return cl.LocalMemory(max(value.size, 1) * dtype.itemsize)
        if value is None:
            return None
        if not isinstance(value, Buffer) or value.dtype != dtype:
            raise TypeError(f"{self.name}: {name} must be a buffer of {dtype}, not {value}")
        return value.handle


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
                signature[1]: Kernel(built, name, signature, parameters.get("dtype"))
                for signature in _SIGNATURE.findall(source)
            }
        self.max_group_size = min(kernel.max_group_size for kernel in self.kernels.values())

    def __getitem__(self, name: str) -> Kernel:
        return self.kernels[name]


class Call:
    """A kernel with its arguments, checked once and launched any number of times.

    Arguments that the kernel does not declare are ignored, so that the kernels of one program can
    share a table of them; a missing one is an error at the launch. A launch that is given `planes`
    repeats its groups so many times along a second dimension.
    """

    def __init__(
        self, device: Device, kernel: Kernel, group_size: int, arguments: Mapping[str, Any]
    ) -> None:
        limit = min(device.max_group_size, kernel.max_group_size)
        if group_size > limit:
            raise DeviceError(
                f"Kernel {kernel.name} was planned with {group_size} work-items a group; "
                f"{device.name} allows it {limit}."
            )
        declared = kernel.parameters
        # PoCL does not refuse too much local memory itself.
        local = kernel.local_memory + sum(
            arguments[name].size * declared[name].dtype.itemsize for name in kernel.local_parameters
        )
        if local > device.local_memory:
            raise DeviceError(
                f"Kernel {kernel.name} needs {format_bytes(local)} of local memory; "
                f"{device.name} has {format_bytes(device.local_memory)}."
            )
        self.kernel, self.group_size, self._device = kernel, group_size, device
        self._given = {name: arguments[name] for name in declared if name in arguments}
        self._missing = declared.keys() - arguments.keys()
        self._values = [
            kernel.convert(name, arguments[name]) if name in arguments else None
            for name in declared
        ]
        self._token = object()  # the kernel must not keep the call's buffers alive
        self._latest: dict[str, Any] = {}

    def enqueue(self, queue: cl.CommandQueue, groups: range, rest: Mapping[str, Any]) -> cl.Event:
        kernel, planes = self.kernel, rest.get("planes", 1)
        with kernel.lock:
            is_set = kernel.holder is self._token and rest.keys() == self._latest.keys()
            kernel.holder = None
            (self._set_changed if is_set else self._set_all)(rest)
            kernel.holder = self._token
            event = kernel.start(queue, kernel.handle, groups, self.group_size, planes)
        if profiling.active:
            given = (v for n, v in (self._given | dict(rest)).items() if n in kernel.parameters)
            nbytes = sum({id(v.handle): v.nbytes for v in given if isinstance(v, Buffer)}.values())
            kernel.note(self._device, len(groups) * planes, self.group_size, nbytes, event)
        return event

    def _set_all(self, rest: Mapping[str, Any]) -> None:
        kernel = self.kernel
        if not self._missing <= rest.keys():
            raise TypeError(f"{kernel.name}: no value for {sorted(self._missing - rest.keys())}")
        values = self._values.copy()
        for name, value in rest.items():
            if name in kernel.parameters:
                values[kernel.parameters[name].place] = kernel.convert(name, value)
        kernel.handle.set_args(*values)
        self._latest = {n: v if v is None or type(v) is int else ... for n, v in rest.items()}

    def _set_changed(self, rest: Mapping[str, Any]) -> None:
        """Set only what may differ from this call's last launch, which keeps no buffer alive."""
        kernel, latest = self.kernel, self._latest
        for name, value in rest.items():
            is_remembered = value is None or type(value) is int
            if (parameter := kernel.parameters.get(name)) and not (
                is_remembered and value == latest[name]
            ):
                if (converted := kernel.convert(name, value)) is None:
                    return self._set_all(rest)  # older pyopencl's set_arg takes no null pointer
                is_value = parameter.space == "value"
                kernel.handle.set_arg(
                    parameter.place, parameter.dtype.type(converted) if is_value else converted
                )
                latest[name] = value if is_remembered else ...
