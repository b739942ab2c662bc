"""Call a kernel like a function, on the host's own arrays, for work that is over in microseconds.

Only PoCL's CPU devices are called so, since they are known to work on such arrays in place.
"""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl

from clnn.errors import DeviceError
from clnn.runtime import discovery, forks, pocl_threads, profiling, selection, shutdown
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec

WAKING_SECONDS = 60e-6  # roughly what the threaded device adds to a call
BESIDE_A_GPU = 3e-4  # seconds of work, beyond which a GPU that is the default keeps it
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_FEW_FLOPS = 1e7  # are done on one thread by the time that a queue has woken several
_SMALL_STEP = 3e6  # operations: what a CPU does in the time of a few launches
_READ = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
_WRITE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
_ONE = (1,)


@dataclass(frozen=True, eq=False)  # it is the key of caches, and a Device is slow to hash
class NearCpu:
    """A CPU that takes direct calls, and its twin that runs them `in_thread`, if it has one.

    It `is_chosen` if it is the very device that the caller meant, and not one beside a GPU.
    """

    threaded: Device
    in_thread: Device | None
    is_chosen: bool

    @property
    def alone(self) -> Device:
        """The device for one thread's work."""
        return self.in_thread or self.threaded

    def threads_for(self, seconds: float, most: int = 2**30) -> int:
        """Count the threads that so many seconds of one thread's work are worth."""
        threads = min(self.threaded.compute_units, most, int(seconds / WAKING_SECONDS / 2))
        return 1 if threads < 2 or forks.is_forked else threads

    def for_work(self, seconds: float, most_threads: int = 2**30) -> tuple[Device, int]:
        """Choose the device and the number of threads."""
        threads = self.threads_for(seconds, most_threads)
        return self.threaded if threads > 1 else self.alone, threads


def near_cpu(spec: DeviceSpec) -> NearCpu | None:
    """Return the CPU for small work: the one that `spec` names, or any if nothing is named."""
    if spec is not None and not isinstance(spec, str | int | Device):
        return None
    get = os.environ.get
    named = spec is None and (get("CLNN_DEVICE") or get("PYOPENCL_CTX"))
    return _near_cpu(spec, named, get("CLNN_KERNELS"))


@lru_cache(maxsize=32, typed=True)
def _near_cpu(spec: DeviceSpec, named: Any, families: str | None) -> NearCpu | None:
    chosen, listed = selection.get_devices(spec), selection.devices()
    is_free = spec is None and not named
    for device in [*chosen, *listed * is_free] if len(chosen) == 1 else ():
        # A description with other limits than the listed ones asks for plans that keep to them.
        is_plain = device in listed and device.family == "cpu" and not device.problem
        if is_plain and device.fp64 and discovery.is_pocl_cpu(device):
            return NearCpu(device, discovery.in_thread_twin(device), device == chosen[0])
    return None


def in_thread_if_small(spec: DeviceSpec, flops: float) -> Device | None:
    """Return the in-thread device for a `Queue` of little work, or of any work after a fork."""
    cpu = near_cpu(spec) if flops <= _FEW_FLOPS or forks.is_forked else None
    return cpu.in_thread if cpu else None


def cpu_if_steps_are_small(spec: DeviceSpec, step_flops: float) -> Device | None:
    """Return the CPU for training whose steps would end there before a GPU had launched them."""
    cpu = near_cpu(spec) if step_flops <= _SMALL_STEP else None
    return cpu.threaded if cpu and not cpu.is_chosen else None


class DirectKernel:
    """One kernel of a template. Any thread may call it."""

    def __init__(self, device: Device, template: str, name: str, **parameters: Hashable) -> None:
        self._kernel = kernel = Queue(device).program(template, **parameters)[name]
        self._context, self._in_thread = kernel.built.context, discovery.is_in_thread(device)
        self._flags = [_READ if p.is_const else _WRITE for p in kernel.parameters.values()]
        self._device, self._is_linked = device, False
        self._idle: list[tuple[cl.CommandQueue, cl.Kernel]] = []

    def keep(self, array: np.ndarray, writable: bool = False) -> cl.Buffer:
        """Wrap an array once, for many calls."""
        return cl.Buffer(self._context, _WRITE if writable else _READ, 0, array)

    def __call__(self, groups: int, *arguments: Any) -> None:
        """Run `groups` groups of one item, and wait for them.

        The arguments are in the kernel's order. An array must be contiguous, aligned, and of the
        type that the kernel declares. An empty one is passed as a null pointer.
        """
        if forks.is_forked:
            forks.require_usable(self._in_thread)
        context, buffer, array = self._context, cl.Buffer, np.ndarray
        shutdown.enter_driver()
        try:
            values = [
                (buffer(context, flags, 0, a) if a.size else None) if type(a) is array else a
                for a, flags in zip(arguments, self._flags, strict=True)
            ]
            try:
                queue, handle = own = self._idle.pop()
            except IndexError:
                queue, handle = own = cl.CommandQueue(context), self._kernel.new_handle()
            if profiling.active:
                self._run_timed(handle, groups, values)
            elif self._in_thread and self._is_linked:  # its grid is always the same
                handle(queue, _ONE, _ONE, *values).wait()
            else:
                self._start_and_wait(queue, handle, groups, values)
            self._idle.append(own)
        except cl.Error as error:
            raise DeviceError(f"Kernel {self._kernel.name} failed: {error}") from error
        finally:
            shutdown.leave_driver()

    def _run_timed(self, handle: cl.Kernel, groups: int, values: list[Any]) -> None:
        groups = 1 if self._in_thread else groups
        queue = profiling.new_queue(self._context, True)
        event = self._start_and_wait(queue, handle, groups, values)
        nbytes = sum(value.size for value in values if isinstance(value, cl.Buffer))
        self._kernel.note(self._device, groups, 1, nbytes, event)
        profiling.note_wait()

    def _start_and_wait(
        self, queue: cl.CommandQueue, handle: cl.Kernel, groups: int, values: list[Any]
    ) -> cl.Event:
        if groups > 1 and not self._in_thread:
            pocl_threads.pin(True)
        try:
            handle.set_args(*values)
            with self._kernel.lock:
                event = self._kernel.start(queue, handle, range(groups), 1)
        finally:  # even after Ctrl-C, since the arrays are about to be freed
            queue.finish()
        self._is_linked = True
        return event


direct_kernel = lru_cache(maxsize=256)(DirectKernel)


def is_plain(array: Any) -> bool:
    """Tell whether a kernel can read it where it lies."""
    return type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
