"""Try each knob's candidates in turn, and keep those that are right and surely faster."""

import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clnn.errors import ClnnError
from clnn.runtime.device import Device
from clnn.runtime.knobs import KNOBS
from clnn.tuning.trials import Trial

_SCREENING, _CONFIRMING = 5, 15  # pairs of timings
_LEAST_GAIN = 0.03
_ERRORS = 3  # standard errors that a gain must exceed
_TOLERANCE = 1e-3  # of the largest value in the answer

Calls = list[Callable[[], np.ndarray]]


class _OutOfTime(Exception):
    pass


@dataclass
class Finding:
    """`value` is None if the default stays. `speed_up` is the best candidate's, kept or not.

    `refused` has the candidates that failed or gave another answer. Unless it is `complete`, time
    ran out before all were tried.
    """

    knob: str
    value: Any = None
    speed_up: float = 1.0
    noise: float = 0.0
    refused: list[Any] = field(default_factory=list)
    complete: bool = False


class Search:
    """Each knob gets an even share of the time that is left, and builds on those before it."""

    def __init__(
        self,
        device: Device,
        trials: Mapping[str, Sequence[Trial]],
        seconds: float,
        clock: Callable[[], float] = time.perf_counter,
        tick: Callable[[str], object] = str,
    ) -> None:
        self.device, self._clock, self._tick = device, clock, tick
        self._trials = {n: t for n, t in trials.items() if n.startswith(f"{device.family}.")}
        self._end = self._deadline = clock() + seconds

    def run(self) -> Iterator[Finding]:
        """After each finding, `device` has the tuning so far."""
        for done, name in enumerate(self._trials):
            now, finding = self._clock(), Finding(name)
            # Twice its share, since most knobs need less than theirs.
            self._deadline = min(
                self._end, now + 2 * (self._end - now) / (len(self._trials) - done)
            )
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Maximum iterations")
                warnings.filterwarnings("error", "Training interrupted")
                try:
                    self._search(finding)
                except _OutOfTime:
                    pass
                except UserWarning as warning:  # a fit has taken the Ctrl-C for itself
                    raise KeyboardInterrupt from warning
            if finding.complete or finding.value is not None:  # else an earlier tuning holds
                self.device = self._with(name, finding.value)
            yield finding

    def _with(self, name: str, value: Any) -> Device:
        tuning = {key: own for key, own in self.device.tuning if key != name}
        return replace(
            self.device, tuning=(*tuning.items(), *[(name, value)] * (value is not None))
        )

    def _search(self, finding: Finding) -> None:
        name, best_screened = finding.knob, 1 + _LEAST_GAIN
        default, expected = self._prepared(name, None)
        for value in KNOBS[name].candidates:
            try:
                calls, answers = self._prepared(name, value)
            except ClnnError:
                calls, answers = [], []
            if not calls or not all(map(_agree, answers, expected)):
                finding.refused.append(value)
                continue
            if (screened := self._compare(name, default, calls, _SCREENING)[0]) <= best_screened:
                continue
            # The best of several looks better than it is, so fresh timings decide.
            speed_up, noise = self._compare(name, default, calls, _CONFIRMING)
            wins = speed_up - 1 > max(_LEAST_GAIN, noise)
            if wins and (finding.value is None or speed_up > finding.speed_up):
                finding.value, finding.speed_up, finding.noise = value, speed_up, noise
                best_screened = min(screened, speed_up)
            elif finding.value is None and speed_up > finding.speed_up:
                finding.speed_up, finding.noise = speed_up, noise
        finding.complete = True

    def _prepared(self, name: str, value: Any) -> tuple[Calls, list[np.ndarray]]:
        """Set a trial up and call it once, which builds the kernels."""
        calls, answers = [], []
        for trial in self._trials[name]:
            self._check_time(name)
            calls.append(trial(self._with(name, value)))
            answers.append(calls[-1]())
        return calls, answers

    def _compare(self, name: str, default: Calls, calls: Calls, pairs: int) -> tuple[float, float]:
        """Return the speed-up over all trials, and its noise.

        Pairs take turns, so a drift cancels.
        """
        gains = []
        for pair in range(pairs):
            self._check_time(name)
            turn = -1 if pair % 2 else 1
            times = (
                [*map(self._time, both[::turn])][::turn]
                for both in zip(default, calls, strict=True)
            )
            gains.append(statistics.fmean(math.log(before / after) for before, after in times))
        middle = statistics.median(gains)
        spread = 1.48 * statistics.median(abs(gain - middle) for gain in gains)
        return math.exp(middle), _ERRORS * 1.25 * spread / math.sqrt(pairs)

    def _time(self, call: Callable[[], object]) -> float:
        start = self._clock()
        call()
        return self._clock() - start

    def _check_time(self, name: str) -> None:
        self._tick(name)
        if self._clock() >= self._deadline:
            raise _OutOfTime


def _agree(answer: np.ndarray, expected: np.ndarray) -> bool:
    if answer.shape != expected.shape:
        return False
    return bool(np.abs(answer - expected).max() <= _TOLERANCE * np.abs(expected).max())
