"""How an experiment is declared: its points, who competes at each, and what is drawn from them."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime.device import Device
from experiments.harness.agreement import require_same
from experiments.harness.charts import Chart
from experiments.harness.tables import Table
from experiments.harness.timing import in_turn

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_LONG = 0.5  # seconds; a call that takes longer is its own warm-up

Point = dict[str, int | str]
Grid = Mapping[str, Sequence[int | str]]  # every combination of these values is a point


class Contender(NamedTuple):
    """`run` returns the answer, with its work finished. Without a device, the host does it."""

    method: str
    run: Callable[..., Any]
    device: Device | None = None
    host_threads: int = 1

    def measured(self, **values: float | str) -> "Measurement":
        threads = self.device.compute_units if self.device else self.host_threads
        return Measurement(self.method, self.device, threads, values)


class Measurement(NamedTuple):
    method: str
    device: Device | None
    threads: int
    values: dict[str, float | str]


def spread(seconds: Sequence[float]) -> dict[str, float]:
    """The median between its quartiles."""
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return {"seconds": median, "low": low, "high": high, "calls": len(seconds)}


@dataclass(frozen=True)
class Stage:
    """The devices to measure on. `quick` gives up steady times for a short run."""

    devices: Sequence[Device]
    quick: bool = False
    threads: Sequence[int] = (1, 2, 4, 8, 12, 16, 32, 64)

    def by_threads(self) -> Iterator[Device]:
        """Each device, and a CPU also on fewer of its cores."""
        for device in self.devices:
            fewer = [n for n in self.threads if n < device.compute_units] * (device.kind == "cpu")
            yield from (replace(device, compute_units=n) for n in fewer)
            yield device

    def check(self, contenders: Sequence[Contender], tolerance: float, **trial: Any) -> list[float]:
        """Run each with the `trial` arguments, and compare it with the first. Returns the times."""
        first: dict[str, Any] = {}
        seconds = []
        for number, (method, run, device, _) in enumerate(contenders):
            began = time.perf_counter()
            answer = {f"{method} on {device}" if device else method: run(**trial)}
            seconds.append(time.perf_counter() - began)
            first = first if number else answer
            require_same(first | answer, tolerance)
        return seconds

    def race(
        self, contenders: Sequence[Contender], tolerance: float, idle: bool = False, **trial: Any
    ) -> list[Measurement]:
        """Check the contenders, then time them in turn. `idle` waits out spinning threads."""
        took = self.check(contenders, tolerance, **trial)
        calls = {str(n): contender.run for n, contender in enumerate(contenders)}
        warm_ups = {
            name: partial(call, **trial) if seconds < _LONG else None
            for (name, call), seconds in zip(calls.items(), took, strict=True)
        }
        if self.quick:
            timings = in_turn(calls, 2, 0, dict.fromkeys(calls), idle=False)
        else:
            timings = in_turn(calls, 3, 0.1, warm_ups, idle=idle)
        pairs = zip(contenders, timings.values(), strict=True)
        return [contender.measured(**spread(timing.seconds)) for contender, timing in pairs]


@dataclass(frozen=True)
class Sweep:
    """`measure` takes a `Stage` and one point's values. Its docstring describes the sweep."""

    name: str
    measure: Callable[..., Iterable[Measurement]]
    quick: Sequence[Grid]
    default: Sequence[Grid]
    full: Sequence[Grid]
    outputs: Sequence[Chart | Table]

    @property
    def axes(self) -> list[str]:
        return list(self.default[0])

    def points(self, size: str, chosen: Grid) -> list[Point]:
        """Those of the grids named by `size`, with `chosen` values in place of an axis's own."""
        found: dict[tuple[int | str, ...], None] = {}
        for grid in getattr(self, size):
            found |= dict.fromkeys(product(*(chosen.get(a) or grid[a] for a in self.axes)))
        return [dict(zip(self.axes, values, strict=True)) for values in found]
