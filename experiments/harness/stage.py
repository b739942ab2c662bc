"""Who competes at one point of a sweep, and how they are checked and timed."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import clnn
from clnn.runtime.device import Device
from experiments.harness.agreement import require_same
from experiments.harness.timing import Clock, in_turn

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_LONG = 0.5  # seconds; a call that takes longer is its own warm-up
_FEWER_TURNS = _LONG, 3.0  # the seconds of a call from which there are two turns, and one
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
    """The devices to measure on. `quick` gives up steady times for a short run."""

    devices: Sequence[Device]
    quick: bool = False
    has_chosen_threads: bool = False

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
        return Stage(devices, self.quick, True)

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
        """Check the contenders, then time them in turn. `idle` waits out spinning threads.

        The time on the device is of a call apart, since a profile slows the host. That call comes
        first, since the whole work may need kernels that the `trial` does not.
        """
        checked = self.check(contenders, tolerance, **trial)
        is_long = [
            f.values["seconds"] * c.repeats > _LONG
            for f, c in zip(checked, contenders, strict=True)
        ]
        # A first call may have compiled, which is nothing beside a long one.
        profiled = [
            check.values if not own.device or (long and not trial) else own.once()[1]
            for own, check, long in zip(contenders, checked, is_long, strict=True)
        ]
        calls = {str(n): own.run for n, own in enumerate(contenders)}
        clocks = {str(n): own.clock for n, own in enumerate(contenders)}
        warm_ups = {
            name: None if self.quick or long else partial(call, **trial)
            for (name, call), long in zip(calls.items(), is_long, strict=True)
        }
        turn, warm = (0, 0) if self.quick else (0.06, 0.1 if idle else 0.02)
        pace: dict[str, Any] = {"idle": idle and not self.quick, "warm_seconds": warm}
        first = in_turn(calls, 1, turn, warm_ups, clocks=clocks, **pace)
        longest = max(timing.median for timing in first.values())
        others = 1 if self.quick else sum(longest < seconds for seconds in _FEWER_TURNS)
        later, found = in_turn(calls, others, turn, warm_ups, clocks=clocks, **pace), []
        for name, own, values in zip(calls, contenders, profiled, strict=True):
            seconds = np.divide(first[name].seconds + later[name].seconds, own.repeats)
            found.append(own.measured(**values | spread(seconds.tolist())))
        return found
