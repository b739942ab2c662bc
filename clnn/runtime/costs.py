"""The one cost model, and the choices of a device, a path and threads that follow from it.

Its estimates are right to within a few times, which is enough: near a limit both ways cost alike.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime import discovery, forks, selection
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.selection import DeviceSpec

# One thread of a CPU gets through so much in a second.
_FLOPS, _BYTES, _STEPS, _SCATTERED = 6e10, 2e10, 1e9, 5e8
_MISMATCHED_FLOPS = 2e9  # This is its speed on the other family's kernels.
_WAKING_SECONDS = 60e-6  # The threaded device adds this to a direct call.
_QUEUE_SECONDS = 1.7e-4  # A queue takes this long to wake several threads for its launches.
_GPU_STEP_SECONDS = 5e-5  # A GPU takes this long to launch a step of training.


class Path(NamedTuple):
    """A direct path beats the queued kernels up to one thread's work of the `longest` seconds.

    Where a GPU is the default device, it does so up to those `beside_a_gpu`.
    """

    longest: float
    beside_a_gpu: float


PREDICTION, DENSE_PRODUCT, RBM_TRANSFORM = Path(6e-3, 3e-4), Path(0.02, 3e-4), Path(3e-4, 3e-4)
MOST_ENSEMBLE_ROWS = (
    32  # With more, the tiled kernels are quicker than a direct call for each member.
)
ELEMENTWISE = Path(math.inf, 3e-4)
SPARSE_OPERAND, SPARSE_PRODUCT = Path(4e-3, 4e-3), Path(0.012, 0.012)
# A product with a dense operand. A direct call does not hear Ctrl-C, and scatters on one thread.
GATHERING, SCATTERING = Path(0.1, 4e-4), Path(4e-4, 4e-4)


def thread_seconds(
    flops: float = 0, nbytes: float = 0, steps: float = 0, scattered: float = 0
) -> float:
    """Estimate a CPU thread's time for vector arithmetic, traffic, and plain or scattered steps."""
    return flops / _FLOPS + nbytes / _BYTES + steps / _STEPS + scattered / _SCATTERED


def rough_seconds(device: Device, flops: float) -> float:
    """Estimate how long tuned kernels take on the whole of a device."""
    speed = _FLOPS if device.family == device.kind else _MISMATCHED_FLOPS
    return flops / (multiprocessors(device) * speed)


def launching_seconds(device: Device, steps: int) -> float:
    """Estimate what it takes a GPU to start so many steps of training, however small they are."""
    return steps * _GPU_STEP_SECONDS * (device.kind != "cpu")


@dataclass(frozen=True, eq=False)  # it is the key of caches, and a Device is slow to hash
class HostCpu:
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

    def takes(self, path: Path, seconds: float) -> bool:
        """Tell whether so many seconds of one thread's work should go by a direct path."""
        return seconds <= (path.longest if self.is_chosen else path.beside_a_gpu)

    def threads_for(self, seconds: float, most: int = 2**30) -> int:
        """Count the threads that so many seconds of one thread's work are worth."""
        threads = min(self.threaded.compute_units, most, int(seconds / _WAKING_SECONDS / 2))
        return 1 if threads < 2 or forks.is_forked else threads

    def for_work(self, seconds: float, most_threads: int = 2**30) -> tuple[Device, int]:
        """Choose the device and the number of threads."""
        threads = self.threads_for(seconds, most_threads)
        return self.threaded if threads > 1 else self.alone, threads


def host_cpu(spec: DeviceSpec, variant: str = "auto") -> HostCpu | None:
    """Return the CPU for small work: the one that `spec` names, or any if nothing is named.

    Work for a named `variant` never moves to it from a default GPU.
    """
    if spec is not None and not isinstance(spec, str | int | Device):
        return None
    get = os.environ.get
    named = spec is None and (get("CLNN_DEVICE") or get("PYOPENCL_CTX"))
    cpu = _host_cpu(spec, named, get("CLNN_KERNELS"))
    return cpu if cpu and (cpu.is_chosen or variant == "auto") else None


@lru_cache(maxsize=32, typed=True)
def _host_cpu(spec: DeviceSpec, named: Any, families: str | None) -> HostCpu | None:
    chosen, listed = selection.get_devices(spec), selection.devices()
    is_free = spec is None and not named
    for device in [*chosen, *listed * is_free] if len(chosen) == 1 else ():
        is_plain = _is_listed(device, listed) and device.family == "cpu" and not device.problem
        if is_plain and device.fp64 and discovery.works_in_place(device):
            return HostCpu(device, discovery.in_thread_twin(device), device == chosen[0])
    return None


def _is_listed(device: Device, listed: Sequence[Device]) -> bool:
    """Tell whether it is a listed device, on all or some of its cores.

    A description with any other limits asks for plans that keep to them.
    """
    return any(
        device.compute_units <= own.compute_units
        and replace(device, compute_units=own.compute_units) == own
        for own in listed
    )


def devices_for(spec: DeviceSpec, dtype: np.dtype, flops: float = math.inf) -> list[Device]:
    """Return the devices for a model's work of so many operations."""
    small = small_work_device(spec, flops)
    return [small] if small else selection.model_devices(spec, dtype)


def small_work_device(
    spec: DeviceSpec, flops: float, step_flops: float = math.inf
) -> Device | None:
    """Choose a CPU for work that is too small for the devices that `spec` stands for, if it is.

    Little work, and any after a fork, stays in the calling thread. Training leaves a default GPU
    if its steps would end on the CPU before the GPU had launched them.
    """
    is_little = thread_seconds(flops) <= _QUEUE_SECONDS or forks.is_forked
    has_small_steps = thread_seconds(step_flops) <= _GPU_STEP_SECONDS
    if not (cpu := (is_little or has_small_steps) and host_cpu(spec)):
        return None
    if is_little and cpu.in_thread:
        return cpu.in_thread
    return cpu.threaded if has_small_steps and not cpu.is_chosen else None
