"""Measure the most arithmetic and memory traffic that a device gets through, and keep that."""

import time
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import DeviceError
from clnn.runtime import disk_cache, profiling, selection
from clnn.runtime.device import Device, budget, lanes
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue

_SUMS = 12  # A work-item has so many chains of multiply-adds, which hide each other's latency.
_BYTES = 2**28  # These outgrow any cache.
_SECONDS, _TRIES = 0.02, 6


class Peak(NamedTuple):
    """Operations a second in each type, and bytes a second. Without fp64, `float64` is 0."""

    float32: float
    float64: float
    bandwidth: float


def measure(device: Device) -> Peak:
    single = _measured(device, np.dtype(np.float32))
    double = _measured(device, np.dtype(np.float64)) if device.fp64 else (0.0, 0.0)
    peak = Peak(single[0], double[0], max(single[1], double[1]))
    disk_cache.store("peaks", str(device), np.array(peak).tobytes())
    _known.cache_clear()
    return peak


def floor_of(launch: profiling.Launch) -> float:
    """Give the least seconds in which the whole of its device could do a launch's work."""
    peak = _known(max(launch.device.index, ~launch.device.index))
    speed = peak.float64 if launch.float64 else peak.float32
    return max((launch.flops or 0) / speed, (launch.traffic or 0) / peak.bandwidth)


@lru_cache
def _known(index: int) -> Peak:
    if stored := disk_cache.read("peaks", str(device := selection.devices()[index])):
        return Peak(*np.frombuffer(stored).tolist())
    if profiling.active:
        raise DeviceError("The peak cannot be measured while a profile is recording.")
    return measure(device)


def _measured(device: Device, dtype: np.dtype) -> tuple[float, float]:
    is_cpu = device.kind == "cpu"
    width, groups = (lanes(device, dtype), 4) if is_cpu else (16 // dtype.itemsize, 16)
    groups *= device.compute_units
    with Queue(device) as queue:
        own: dict[str, Any] = {"dtype": dtype.name, "lanes": width, "sums": _SUMS}
        kernels = Kernels(queue, "runtime/peak", "cpu" if is_cpu else "gpu", **own)
        items = groups * kernels.group_size
        count = max(1, budget(device, 8, _BYTES) // (items * width * dtype.itemsize))
        queue.clear(values := queue.scratch(items * count * width, dtype))

        def seconds(name: str, count: int) -> float:
            queue.wait()
            began = time.perf_counter()
            kernels.run(name, groups, values=values, count=count)
            queue.wait()
            return time.perf_counter() - began

        turns = 64
        seconds("multiply_add", 1)  # which may compile
        while seconds("multiply_add", turns) < _SECONDS and turns < 2**30:
            turns *= 2
        arithmetic = min(seconds("multiply_add", turns) for _ in range(_TRIES))
        traffic = min(seconds("read_and_write", count) for _ in range(_TRIES))
    return 2 * _SUMS * items * width * turns / arithmetic, 2 * values.nbytes / traffic
