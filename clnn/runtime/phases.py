"""Launch a CPU kernel whose threads share a series of phases. See lib/phases.mako."""

import platform
from typing import Any

import numpy as np

from clnn.runtime import intel_runtime
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.program import BuiltKernel
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import ceil_div, round_up

BOARD_LINE = 32
_LONG_PHASE = 1e-3  # seconds, beside which a launch costs nothing
_SHARED_SECONDS = 0.02  # of one launch; threads that have left it come back for the next
_MOST_PHASES = 2**30
_WAITS_IN_A_LAUNCH = 4  # a launch costs about as much as this many waits inside one


def can_wait(device: Device) -> bool:
    """Tell whether its threads can wait for each other inside a launch."""
    is_known = platform.machine().lower() in ("x86_64", "amd64", "aarch64", "arm64")
    is_native = device.driver.startswith("PoCL") or intel_runtime.is_recent(device.driver)
    return is_known and device.kind == "cpu" and is_native


def shares_a_launch(device: Device, parts: int, seconds: float) -> bool:
    """Tell whether one launch takes several phases that have these `parts` and `seconds`."""
    return parts == 1 or (can_wait(device) and seconds < _LONG_PHASE)


def phase_flops(device: Device) -> int:
    """Estimate what a thread could compute in the time that threads take to meet after a phase."""
    waits = _WAITS_IN_A_LAUNCH if can_wait(device) else 1
    return ceil_div(int(knob(device, "cpu.launch_flops")), waits)


def new_board(parts: int) -> np.ndarray | None:
    """Return the `board` for a direct call, which needs none for one part."""
    return np.zeros((parts + 1) * BOARD_LINE, np.int32) if parts > 1 else None


class Phases:
    """A kernel's phases, which each have `parts` and take about `seconds`.

    A phase begins when the last has ended, unless the parts are `independent` of each other.
    """

    def __init__(
        self,
        queue: Queue,
        kernel: BuiltKernel,
        arguments: dict[str, Any],
        parts: int,
        seconds: float,
        independent: bool = False,
    ) -> None:
        board, longest = None, SLICE_SECONDS
        if parts > 1 and not independent:
            waits = shares_a_launch(queue.device, parts, seconds)
            board = queue.zeros((parts + 1) * BOARD_LINE, np.int32) if waits else None
            longest = _SHARED_SECONDS * waits
        self._call = queue.bind(kernel, 1, **arguments, board=board, parts=parts)
        self._parts, self._seconds = parts, seconds
        self._together = max(1, min(int(longest / seconds), _MOST_PHASES))

    def launch(self, queue: Queue, phases: range, unit: int = 1, /, **rest: Any) -> None:
        """Each launch has whole `unit`s of phases. More than one needs `shares_a_launch`."""
        together = round_up(self._together, unit)
        for first in phases[::together]:
            count = min(together, phases.stop - first)
            seconds = count * self._seconds
            queue.launch(self._call, self._parts, seconds, first_phase=first, phases=count, **rest)


class CohortPhases:
    """Does as `Phases` does for several models.

    With one part to a phase, the threads take the models by tickets. With more, each model has its
    own threads and board, and there must be enough of them.
    """

    def __init__(
        self,
        queue: Queue,
        kernel: BuiltKernel,
        arguments: dict[str, Any],
        parts: int,
        seconds: float,
    ) -> None:
        boards = queue.device.compute_units // parts * (parts > 1)
        board = queue.zeros(boards * (parts + 1) * BOARD_LINE, np.int32) if boards else None
        own = {"tickets": queue.zeros(1, np.uint32), "board": board, "parts": parts}
        self._call = queue.bind(kernel, 1, **arguments, **own)
        self._parts, self._seconds, self._drawn = parts, seconds, 0

    def launch(self, queue: Queue, phases: range, /, planes: int, **rest: Any) -> None:
        has_boards = self._parts > 1
        threads = planes * self._parts if has_boards else queue.device.compute_units
        seconds = self._seconds * ceil_div(planes, threads)
        together = max(1, int((_SHARED_SECONDS if has_boards else SLICE_SECONDS) / seconds))
        for first in phases[::together]:
            count = min(together, phases.stop - first)
            own = {"first_phase": first, "phases": count, "first_ticket": self._drawn}
            queue.launch(self._call, threads, count * seconds, model_count=planes, **own, **rest)
            self._drawn = (self._drawn + planes + threads) % 2**32  # each thread draws a blank
