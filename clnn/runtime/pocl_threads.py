"""Keep each of PoCL's threads on a core of its own while they all work.

Linux, above all in a virtual machine, tends to wake them on one core and to move them apart only
after milliseconds. PoCL's own POCL_AFFINITY is no cure: it ignores the cores that the process is
allowed, and would trap the one-thread fits of several processes on the same core.
"""

import os
from contextlib import suppress
from pathlib import Path

_LONG = 5e-4  # seconds of a launch that leaves some threads idle, from which they may move again

_cores: set[int] = set()
_core_of: dict[int, int] = {}  # by a thread's id
_are_pinned = False


def all_threads() -> set[int]:
    """List the ids of the process's threads. Outside Linux there are none."""
    return {int(path.name) for path in Path("/proc/self/task").glob("*")}


def adopt(started: set[int], devices: int, cores: set[int]) -> None:
    """Take the threads that `started` with the drivers as those of PoCL's CPU `devices`.

    Unless each device has one for each of the `cores`, it is unclear whose they are.
    """
    if started and len(started) == devices * len(cores) and "POCL_AFFINITY" not in os.environ:
        _cores.update(cores)
        _core_of.update(zip(sorted(started), sorted(cores) * devices, strict=True))


def prepare(groups: int, seconds: float) -> None:
    """Pin or free the threads for a launch of so many groups."""
    if groups >= len(_cores) or seconds >= _LONG:
        pin(groups >= len(_cores))


def pin(wanted: bool) -> None:
    global _are_pinned
    if wanted != _are_pinned:
        _are_pinned = wanted
        for thread, core in _core_of.items():
            with suppress(OSError):  # the process may have lost that core since
                os.sched_setaffinity(thread, {core} if wanted else _cores)
