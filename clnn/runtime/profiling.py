"""Record the launches and copies of a stretch of code, with the times that the driver measured."""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pyopencl as cl

from clnn.errors import format_bytes
from clnn.public import public
from clnn.runtime.device import Device

_MOST_PENDING = 4096  # events; the driver keeps memory for each


class Launch(NamedTuple):
    """One run of a kernel: `grid` work-items in groups of `group`, given buffers of `bytes`."""

    kernel: str
    program: str
    grid: int
    group: int
    bytes: int
    device: Device
    seconds: float = math.nan
    bfloat16: bool = False


class Copy(NamedTuple):
    """Its `direction` is "to device", "to host", "on device" or "fill"."""

    direction: str
    bytes: int
    device: Device
    seconds: float = math.nan


class Profile:
    """What `profile` has recorded so far.

    `_allocations` has a weak reference to the host's array for each new buffer that is on one.
    """

    def __init__(self) -> None:
        self._commands: list[Launch | Copy] = []
        self._pending: list[tuple[Launch | Copy, cl.Event]] = []
        self._waits = 0
        self._allocations: list[weakref.ref[Any] | None] = []

    @property
    def launches(self) -> list[Launch]:
        return [command for command in self._timed() if isinstance(command, Launch)]

    @property
    def copies(self) -> list[Copy]:
        return [command for command in self._timed() if isinstance(command, Copy)]

    def _timed(self, unfinished: int = 0) -> list[Launch | Copy]:
        """Wait for all commands but the latest few, and read their times."""
        count = max(0, len(self._pending) - unfinished)
        taken, self._pending[:count] = self._pending[:count], []
        for command, event in taken:
            seconds = math.nan
            with suppress(cl.Error):  # it failed, or was queued as the profile began
                event.wait()
                seconds = (event.profile.end - event.profile.start) * _tick(command.device)
            self._commands.append(command._replace(seconds=seconds))
        return self._commands

    def __str__(self) -> str:
        by_name: dict[str, list[Any]] = defaultdict(list)
        for c in self._timed():
            name = f"{c.program}: {c.kernel}" if isinstance(c, Launch) else f"copy: {c.direction}"
            by_name[name + " in bfloat16" * getattr(c, "bfloat16", False)].append(c)
        rows = [["Kernel", "Count", "Time, ms", "Each, µs", "Grid", "Group", "Bytes"]]
        for name, own in sorted(by_name.items(), key=lambda item: -_seconds(item[1])):
            times = f"{_seconds(own) * 1e3:.3f}", f"{_seconds(own) * 1e6 / len(own):.1f}"
            sizes = (_span([getattr(c, field, 0) for c in own]) for field in ("grid", "group"))
            moved = format_bytes(sum(c.bytes for c in own))
            rows.append([name, str(len(own)), *times, *sizes, moved])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([r[0].ljust(first), *map(str.rjust, r[1:], widths)]) for r in rows]
        totals = (
            f"Launches: {len(self.launches)}. Copies: {len(self.copies)}. Waits: {self._waits}. "
            f"Allocations: {len(self._allocations)}. "
            f"Device time: {_seconds(self._commands) * 1e3:.3f} ms."
        )
        return "\n".join([*lines, totals])

    __repr__ = __str__


def _tick(device: Device) -> float:
    """Give the unit of an event's times. On its own chips, Apple counts a clock of 24 MHz."""
    is_apple = device.driver.startswith("Apple") and device.name.startswith("Apple")
    return 1 / 24e6 if is_apple else 1e-9


def _seconds(commands: list[Any]) -> float:
    return math.fsum(c.seconds for c in commands if not math.isnan(c.seconds))


def _span(values: list[int]) -> str:
    least, most = min(values), max(values)
    return f"{least}-{most}" if least < most else str(most or "")


active: list[Profile] = []


@public
@contextmanager
def profile() -> Iterator[Profile]:
    """Record every kernel launch and copy inside a ``with`` block, on all threads and devices.

    Returns
    -------
    Profile
        Its ``launches`` each have a ``kernel``, its ``program``, the work-items of the ``grid`` and
        of a ``group``, the ``bytes`` of the buffers that it was given, the ``device``, the
        ``seconds`` there, and whether it used ``bfloat16``. Its ``copies`` each have a
        ``direction``, ``bytes``, ``device`` and ``seconds``. Printing it gives a table by kernel.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> with clnn.profile() as p:
    ...     product = clnn.matmul(np.ones((64, 64), "f"), np.ones((64, 64), "f"))
    >>> [launch.kernel for launch in p.launches]
    ['matmul']
    """
    active.append(recorded := Profile())
    try:
        yield recorded
    finally:
        active.remove(recorded)
        recorded._timed()


def note(command: Launch | Copy, event: cl.Event) -> None:
    for recorded in active:
        recorded._pending.append((command, event))
        if len(recorded._pending) > 2 * _MOST_PENDING:
            recorded._timed(_MOST_PENDING)


def note_wait() -> None:
    for recorded in active:
        recorded._waits += 1


def note_allocation(array: Any = None) -> None:
    for recorded in active:
        recorded._allocations.append(None if array is None else weakref.ref(array))
