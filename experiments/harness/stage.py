"""Who competes at one point of a sweep, and how they are checked and timed."""

import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import clnn
from clnn.runtime.device import Device
from experiments.harness.agreement import require_same
from experiments.harness.timing import IDLE, Clock, repeat

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_TURN = 0.05  # A turn has so many seconds of warm-up, and as many of timed calls.
_LONG = 0.3  # A call of more seconds than this needs no warm-up.
_THREADS = 1, 2, 4, 8, 12, 16, 32, 64


class Contender(NamedTuple):
    """`run` returns the answer, with its work finished. Without a device, the host does it.

    It is timed by its `clock`. If it does the point's work several times, or only a part of it, it
    says so in `repeats`, and its time is divided by that.
    """

    method: str
    run: Callable[..., Any]
    device: Device | None = None
    host_threads: int = 1
    clock: Clock = time.perf_counter
    repeats: float = 1

    def measured(self, **values: float | str) -> "Measurement":
        threads = self.device.compute_units if self.device else self.host_threads
        return Measurement(self.method, self.device, threads, values)

    def once(self, **trial: Any) -> tuple[Any, dict[str, float]]:
        """Run it. Return its answer, and its time by its clock and on its device."""
        with clnn.profile() if self.device else nullcontext() as profile:
            began = self.clock()
            answer = self.run(**trial)
            values = spread([(self.clock() - began) / self.repeats])
        if profile and profile.launches:  # another library's kernels are not recorded
            commands: list[Any] = [*profile.launches, *profile.copies]
            values["device_seconds"] = np.nansum([c.seconds for c in commands]) / self.repeats
        return answer, values


class Measurement(NamedTuple):
    method: str
    device: Device | None
    threads: int
    values: dict[str, Any]


def spread(seconds: Sequence[float]) -> dict[str, float]:
    """Give the median between its quartiles."""
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return {"seconds": median, "low": low, "high": high, "calls": len(seconds)}


@dataclass(frozen=True)
class Stage:
    """The devices to measure on. `quick` gives up steady times for a short run.

    `is_revisit` says that this process has already measured the point, in an earlier round.
    """

    devices: Sequence[Device]
    quick: bool = False
    has_chosen_threads: bool = False
    is_revisit: bool = False

    def on_threads(self, counts: Sequence[int]) -> "Stage":
        """Return the stage with each CPU once for each of these numbers of its cores."""
        devices = [
            own
            for device in self.devices
            for own in (
                [replace(device, compute_units=n) for n in counts]
                if device.kind == "cpu"
                else [device]
            )
        ]
        return replace(self, devices=[*dict.fromkeys(devices)], has_chosen_threads=True)

    def by_threads(self) -> Iterator[Device]:
        """Give each device, and a CPU also on fewer cores, unless its threads were chosen."""
        for device in self.devices:
            if device.kind == "cpu" and not self.has_chosen_threads:
                fewer = [n for n in _THREADS if n < device.compute_units]
                yield from (replace(device, compute_units=n) for n in fewer)
            yield device

    def check(
        self, contenders: Sequence[Contender], tolerance: float, **trial: Any
    ) -> list[Measurement]:
        """Run each once with the `trial` arguments, and compare its answer with the first's."""
        first: dict[str, Any] = {}
        found = []
        for contender in contenders:
            (answer, values), (method, _, device, *_) = contender.once(**trial), contender
            named = {f"{method} on {device}" if device else method: answer}
            require_same((first := first or named) | named, tolerance)
            found.append(contender.measured(**values))
        return found

    def race(
        self, contenders: Sequence[Contender], tolerance: float, idle: bool = False, **trial: Any
    ) -> list[Measurement]:
        """Give each contender one turn, in a random order. On a first visit, check them before.

        With `idle`, the threads of a contender on the host get time to stop spinning.
        """
        found = (
            [{} for _ in contenders]
            if self.is_revisit
            else self._prepare(contenders, tolerance, trial)
        )
        for own, values in random.sample([*zip(contenders, found, strict=True)], len(found)):
            values |= spread([seconds / own.repeats for seconds in self._turn(own)])
            if idle and own.host_threads > 1 and not self.quick:
                time.sleep(IDLE)
        return [own.measured(**values) for own, values in zip(contenders, found, strict=True)]

    def _prepare(
        self, contenders: Sequence[Contender], tolerance: float, trial: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """Check the answers, compile all that the whole work needs, and find the devices' times.

        Those are of a call apart from the timed ones, since a profile slows the host.
        """
        found = []
        for own, check in zip(contenders, self.check(contenders, tolerance, **trial), strict=True):
            # A first launch may have compiled, which is little beside a very long call.
            is_whole = not trial and check.values["seconds"] * own.repeats > 10 * _LONG
            found.append(check.values if is_whole or not own.device else own.once()[1])
        return found

    def _turn(self, contender: Contender) -> list[float]:
        began = time.perf_counter()
        first = repeat(contender.run, 0 if self.quick else _TURN, contender.clock)
        if self.quick or time.perf_counter() - began > _LONG * len(first):
            return first
        return repeat(contender.run, _TURN, contender.clock)
