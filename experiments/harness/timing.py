"""Time contenders in turn, so that they meet the same machine."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

IDLE = 0.3  # seconds; BLAS and OpenMP threads spin for up to 0.2 after their last call
_WARM = 0.15  # seconds; idle cores take this long to come back to full speed

Clock = Callable[[], float]


@dataclass(frozen=True)
class Timing:
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def in_turn(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    turn_seconds: float = 0.2,
    warm_ups: Mapping[str, Callable[[], object] | None] | None = None,
    idle: bool = True,
    warm_seconds: float = _WARM,
    clocks: Mapping[str, Clock] = {},
) -> dict[str, Timing]:
    """Give each contender `rounds` turns, and time every call.

    A turn is a pause, an untimed warm-up, then calls until `turn_seconds` have passed. A contender
    whose calls are long can name a shorter warm-up, or None. Without `idle` there is no pause, for
    contenders that leave no threads spinning. Each call must return with its work finished. A
    contender in `clocks` is timed by that, and not by the wall.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(IDLE * idle)
            if warm_up := (warm_ups or {}).get(name, call):
                repeat(warm_up, warm_seconds)
            seconds[name] += repeat(call, turn_seconds, clocks.get(name, time.perf_counter))
    return {name: Timing(times) for name, times in seconds.items()}


def repeat(
    call: Callable[[], object], seconds: float, clock: Clock = time.perf_counter
) -> list[float]:
    """Call it at least once, and until so many seconds have passed. Time each call by the clock."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = clock()
        call()
        times.append(clock() - start)
    return times


def rounded(value: float) -> str:
    """Three digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{rounded(seconds / size)} {unit}"
    return f"{rounded(seconds * 1e6)} µs"
