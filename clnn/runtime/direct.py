"""Choose where to run work that is over in microseconds, as a `Call` on the host's own arrays."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from clnn.runtime import discovery, forks, selection
from clnn.runtime.call import Call
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec

WAKING_SECONDS = 60e-6  # roughly what the threaded device adds to a call
BESIDE_A_GPU = 3e-4  # seconds of work, beyond which a GPU that is the default keeps it
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_FEW_FLOPS = 1e7  # are done on one thread by the time that a queue has woken several
_SMALL_STEP = 3e6  # operations: what a CPU does in the time of a few launches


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
        if is_plain and device.fp64 and discovery.works_in_place(device):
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


@lru_cache(maxsize=256)
def direct_call(device: Device, template: str, name: str, **parameters: Hashable) -> Call:
    """Return one kernel of a template, with groups of one item and no arguments yet."""
    queue = Queue(device)
    return queue.bind(queue.program(template, **parameters)[name], 1)


def is_plain(array: Any) -> bool:
    """Tell whether a kernel can read it where it lies."""
    return type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
