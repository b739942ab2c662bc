"""Share work whose parts are independent among the devices of one process."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

from clnn.errors import ClnnError, warn
from clnn.parallel.rows import joined
from clnn.parallel.split import SHORTEST_ROUND, SpeedSplit
from clnn.runtime import forks
from clnn.runtime.costs import devices_for
from clnn.runtime.device import Device
from clnn.runtime.selection import DeviceSpec

ROW_UNIT = 64  # the fewest rows that a device is given

T = TypeVar("T")
# Does the items from the first number to the second on a device, and returns when they are done.
Work = Callable[[Device, int, int], T]


@cache
def _thread(device: Device) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "clnn-device")


def _timed(work: Work[T], device: Device, first: int, end: int) -> tuple[T, float]:
    start = time.perf_counter()
    return work(device, first, end), max(time.perf_counter() - start, 1e-9)


def _speed(work: Work[T], device: Device, unit: int, total: int) -> float:
    """Measure units a second, on as much of the work as outweighs the cost of a piece."""
    work(device, 0, unit)  # which builds the kernels
    units, speed = 1, 0.0
    while True:
        _, seconds = _timed(work, device, 0, units * unit)
        before, speed = speed, units / seconds
        if (seconds >= SHORTEST_ROUND and speed < 2 * before) or 4 * units * unit > total:
            return speed
        units *= 4


class DevicePool:
    """Devices, and what is known of their speeds at one kind of work, in `unit`s of items.

    The fastest works in the caller's thread, and never waits for another device to get ready.
    """

    def __init__(self, devices: Sequence[Device], unit: int = 1) -> None:
        self.devices, self._unit = devices, unit
        self._split, self._lock = SpeedSplit(len(devices)), threading.Lock()
        self._trials: dict[int, Future[float]] = {}

    def run(self, total: int, work: Work[T], done: Callable[[int], object] = int) -> list[T]:
        """Return results for consecutive parts of `total` items. `done` is told how many are."""
        if len(self.devices) > 1:
            forks.require_usable(in_thread=False)
        if len(self.devices) == 1 or total <= self._unit:
            return [work(self.devices[self._split.fastest], 0, total)]
        results: list[T] = []
        first = 0
        try:
            while first < total:
                with self._lock:
                    self._admit(work, total)
                    shares = self._split.plan(-(-(total - first) // self._unit))
                results += self._round(work, shares, first, total)
                done(first := min(total, first + sum(shares) * self._unit))
        except BaseException:
            self._trials = {}  # they may fail on the same input, which is not their device's fault
            raise
        return results

    def skips(self, total: int) -> bool:
        """Tell whether the caller should do these items on the first device, in its own way."""
        if len(self.devices) == 1:
            return True
        with self._lock:
            self._admit(None, total)
            return self._split.skips(-(-total // self._unit))

    def _admit(self, work: Work[T] | None, total: int) -> None:
        for number in sorted(self._split.awaited):
            device, trial = self.devices[number], self._trials.get(number)
            if trial is None and work is not None:
                self._trials[number] = _thread(device).submit(
                    _speed, work, device, self._unit, total
                )
            elif trial is not None and trial.done():
                del self._trials[number]
                try:
                    self._split.admit(number, trial.result())
                except ClnnError as error:
                    self._split.admit(number, 0.0)
                    warn(f"{device} is left out: {error}")

    def _round(self, work: Work[T], shares: list[int], first: int, total: int) -> list[T]:
        start, spans = time.perf_counter(), {}
        for number, units in enumerate(shares):
            if units:
                spans[number] = first, (first := min(total, first + units * self._unit))
        own = max(spans, key=shares.__getitem__)
        others = {
            number: _thread(self.devices[number]).submit(_timed, work, self.devices[number], a, b)
            for number, (a, b) in spans.items()
            if number != own
        }
        try:
            timed = {own: _timed(work, self.devices[own], *spans[own])}
        finally:
            wait(others.values())
        timed |= {number: future.result() for number, future in others.items()}
        seconds = [timed[number][1] if units else 0.0 for number, units in enumerate(shares)]
        with self._lock:
            self._split.record(shares, seconds, time.perf_counter() - start)
        return [timed[number][0] for number in spans]


@lru_cache(maxsize=64)
def pool_for(devices: tuple[Device, ...], unit: int, *kind: Hashable) -> DevicePool:
    """Return the same pool for every call with this `kind` of work, to keep its speeds."""
    return DevicePool(devices, unit)


def share_rows(
    spec: DeviceSpec, dtype: np.dtype, flops: float, rows: int, work: Work[Any], *kind: Hashable
) -> Any:
    """Share this `kind` of work on so many rows among a model's devices, and join the results."""
    pool = pool_for(tuple(devices_for(spec, dtype, flops)), ROW_UNIT, *kind)
    return joined(pool.run(rows, work))
