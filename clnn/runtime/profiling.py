"""Record the launches and copies of a stretch of code, with the times that the driver measured."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clnn.public import public
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device

_MOST_PENDING = 4096  # events; the driver keeps memory for each


class Effort(NamedTuple):
    """The operations that a launch must do, and the bytes that it must read or write at least once.

    The arithmetic is in the kernel's ``real``, unless a `dtype` is given.
    """

    flops: float | None
    traffic: float | None
    dtype: np.dtype | None = None


class StageTimer(NamedTuple):
    """For a CPU's kernel that clocks its own stages: see lib/phases.mako.

    `describe` takes a stage's number and the rows that went through it, and gives its name too.
    """

    stages: int
    describe: Callable[[int, int], tuple[str, Effort]]


class Stage(NamedTuple):
    """A part of a launch, with its share of the time."""

    name: str
    seconds: float
    flops: int | None = None
    traffic: int | None = None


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
    flops: int | None = None
    traffic: int | None = None
    float64: bool = False
    stages: tuple[Stage, ...] = ()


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
        self._pending: list[tuple[Launch | Copy, cl.Event, Any]] = []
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
        for command, event, clocked in taken:
            seconds = math.nan
            with suppress(cl.Error):  # it failed, or was queued as the profile began
                event.wait()
                seconds = (event.profile.end - event.profile.start) * _tick(command.device)
            timed: Any = command._replace(seconds=seconds)
            self._commands.append(_with_stages(timed, *clocked) if clocked else timed)
        return self._commands

    def __str__(self) -> str:
        table = import_module("clnn.runtime.profile_table")  # which may launch kernels itself
        lines = table.lines(self.launches, self.copies)
        totals = (
            f"Launches: {len(self.launches)}. Copies: {len(self.copies)}. Waits: {self._waits}. "
            f"Allocations: {len(self._allocations)}. "
            f"Device time: {table.seconds_of(self._commands) * 1e3:.3f} ms."
        )
        return "\n".join([*lines, totals])

    __repr__ = __str__


def _tick(device: Device) -> float:
    """Give the unit of an event's times. On its own chips, Apple counts a clock of 24 MHz."""
    is_apple = device.driver.startswith("Apple") and device.name.startswith("Apple")
    return 1 / 24e6 if is_apple else 1e-9


def _with_stages(launch: Launch, timer: StageTimer, clocks: np.ndarray) -> Launch:
    *each, (all_ticks, _) = clocks.sum(axis=0).tolist()
    taken = ((ticks, *timer.describe(at, rows)) for at, (ticks, rows) in enumerate(each) if rows)
    stages = [
        Stage(name, launch.seconds * ticks / (all_ticks or 1), *_whole(effort))
        for ticks, name, effort in taken
    ]
    flops, traffic = sum(own.flops or 0 for own in stages), sum(own.traffic or 0 for own in stages)
    stages.append(Stage("waiting, and the rest", launch.seconds - sum(s.seconds for s in stages)))
    return launch._replace(flops=flops, traffic=traffic, stages=tuple(stages) * bool(all_ticks))


def _whole(effort: Effort, share: float = 1) -> tuple[Any, Any]:
    flops, traffic = (None if count is None else round(count * share) for count in effort[:2])
    return flops, traffic


active: list[Profile] = []


@public
@contextmanager
def profile() -> Iterator[Profile]:
    """Record every kernel launch and copy inside a ``with`` block, on all threads and devices.

    Returns
    -------
    Profile
        Its ``launches`` each have a ``kernel``, the ``seconds`` on their ``device``, their
        ``flops`` and their least ``traffic`` in bytes. Its ``copies`` each have a ``direction``,
        ``bytes`` and ``seconds``. Printing it gives a table by kernel, with the share of the
        device's peak. The manual's page on profiling lists all fields.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> with clnn.profile() as p:
    ...     product = clnn.matmul(np.ones((64, 64), "f"), np.ones((64, 64), "f"))
    >>> [(launch.kernel, launch.flops) for launch in p.launches]
    [('matmul', 524288)]
    """
    active.append(recorded := Profile())
    try:
        yield recorded
    finally:
        active.remove(recorded)
        recorded._timed()


def note_launch(
    kernel: Any, device: Device, grid: Any, arguments: dict[str, Any], event: cl.Event
) -> None:
    """The argument `effort` is an `Effort`, a function of the arguments that gives one, or a timer.

    A launch that is a slice of that work has an `effort_share`.
    """
    given = (value for name, value in arguments.items() if name in kernel.parameters)
    memory = [value for value in given if isinstance(value, Buffer | np.ndarray)]
    nbytes = sum({id(getattr(own, "handle", own)): own.nbytes for own in memory}.values())
    sizes = math.prod(grid.items), math.prod(grid.group or [0])
    launch = Launch(kernel.name, kernel.template, *sizes, nbytes, device, bfloat16=kernel.rounds)
    effort, dtype = arguments.get("effort"), kernel.real
    if isinstance(effort := effort(arguments) if callable(effort) else effort, Effort):
        flops, traffic = _whole(effort, arguments.get("effort_share", 1))
        launch, dtype = launch._replace(flops=flops, traffic=traffic), effort.dtype or dtype
    clocked = (
        (effort, arguments["clocks"])
        if isinstance(effort, StageTimer) and arguments["clocks"] is not None
        else None
    )
    note(launch._replace(float64=str(dtype) in ("float64", "complex128")), event, clocked)


def note(command: Launch | Copy, event: cl.Event, clocked: Any = None) -> None:
    for recorded in active:
        recorded._pending.append((command, event, clocked))
        if len(recorded._pending) > 2 * _MOST_PENDING:
            recorded._timed(_MOST_PENDING)


def note_wait() -> None:
    for recorded in active:
        recorded._waits += 1


def note_allocation(array: Any = None) -> None:
    for recorded in active:
        recorded._allocations.append(None if array is None else weakref.ref(array))
