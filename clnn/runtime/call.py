"""A kernel with its arguments. Every operation launches through a `Call`, on every driver."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from clnn.errors import DeviceError, format_bytes
from clnn.runtime import discovery, forks, pocl_threads, profiling, shutdown
from clnn.runtime.contexts import Context
from clnn.runtime.device import Device
from clnn.runtime.program import BuiltKernel, Grid


class Call:
    """A kernel's arguments, checked once for any number of launches from any thread.

    Those that change from launch to launch are left out, and given to each. Arguments that the
    kernel does not declare are ignored, so that the kernels of one program can share a table of
    them. A launch that is given `planes` repeats its groups so many times along a second dimension.
    Its `effort` is for a profile: see `profiling.note_launch`.

    On a CPU that works in place, an aligned and contiguous NumPy array can stand for a buffer,
    here and in `run`.
    """

    def __init__(
        self,
        device: Device,
        context: Context,
        kernel: BuiltKernel,
        group_size: int,
        arguments: Mapping[str, Any],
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
        self._context, self._in_thread = context, discovery.is_in_thread(device)
        self._wakes_threads = device.kind == "cpu" and not self._in_thread
        self._given: dict[str, Any] = {}
        self._missing, self._values = set(declared), [None] * len(declared)
        self._add({name: arguments[name] for name in (*declared, "effort") if name in arguments})

    def given(self, **arguments: Any) -> "Call":
        """Return a call that has these arguments too."""
        call = object.__new__(Call)
        vars(call).update(vars(self))
        call._add(arguments)
        return call

    def _add(self, arguments: dict[str, Any]) -> None:
        self._given = self._given | arguments  # which keeps their memory alive
        self._missing = self._missing.difference(arguments)
        self._values = self.kernel.converted(arguments, self._values.copy())

    def enqueue(
        self,
        queue: cl.CommandQueue,
        groups: range | Grid,
        seconds: float,
        rest: Mapping[str, Any],
        is_fixed: bool = False,
    ) -> cl.Event:
        """Queue these groups, which are expected to take roughly `seconds`."""
        kernel, size = self.kernel, self.group_size
        if self._missing.difference(rest):
            raise TypeError(f"{kernel.name}: no value for {sorted(self._missing - rest.keys())}")
        if isinstance(groups, range):
            offset = (groups.start * size, 0) if groups.start else None
            grid = Grid((len(groups) * size, rest.get("planes", 1)), (size, 1), offset)
        else:
            grid, is_fixed = groups, False
        if self._wakes_threads:
            pocl_threads.prepare(math.prod(grid.items) // size, seconds)
        values = kernel.converted(rest, self._values.copy())
        if not profiling.active:
            return kernel.start(queue, values, grid, is_fixed)
        given = self._given | dict(rest)
        timer = given.get("effort")
        if isinstance(timer, profiling.StageTimer) and discovery.works_in_place(self._device):
            given["clocks"] = np.zeros((grid.items[0], timer.stages + 1, 2), np.uint64)
            kernel.converted({"clocks": given["clocks"]}, values)
        event = kernel.start(queue, values, grid, is_fixed)
        profiling.note_launch(kernel, self._device, grid, given, event)
        return event

    def run(self, groups: int | Grid, /, **rest: Any) -> None:
        """Launch and wait, without the cost of a `Queue`. It is for work that is soon over."""
        if forks.is_forked:
            forks.require_usable(self._in_thread)
        shutdown.enter_driver()
        try:
            queue = self._context.thread_state().current_queue()
            try:
                # An in-thread device is given one group, and would hold the guard until it ends.
                self.enqueue(
                    queue,
                    groups if isinstance(groups, Grid) else range(groups),
                    0.0,
                    rest,
                    self._in_thread,
                )
            finally:  # even after Ctrl-C, since the arrays are about to be freed
                queue.finish()
        except cl.Error as error:
            raise DeviceError(f"Kernel {self.kernel.name} failed: {error}") from error
        finally:
            shutdown.leave_driver()
        if profiling.active:
            profiling.note_wait()
