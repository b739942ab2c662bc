"""Keep one kernel from running with two different grids at once, which can abort PoCL.

PoCL 3 loads a kernel again for each larger grid, but when a launch ends it releases whichever copy
was used last. Its count of users then fails an assertion. Launches with equal grids share a copy.
"""

import threading

import pyopencl as cl

_MOST_QUEUES = 64  # whose launches are remembered; those of threads that have ended would pile up


class PoclLaunchGuard:
    """Hold `lock` from `wait` until the launch is `noted`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._grid: object = ()
        # The latest launch of each queue, with this grid and with the one before.
        self._current: dict[int, cl.Event] = {}
        self._before: dict[int, cl.Event] = {}

    def wait(self, queue: int, grid: object) -> None:
        if grid != self._grid or len(self._current) > _MOST_QUEUES:
            self._grid, self._before, self._current = grid, self._before | self._current, {}
        for other in [other for other in self._before if other != queue]:  # its own keep order
            self._before[other].wait()
            del self._before[other]

    def noted(self, queue: int, event: cl.Event) -> cl.Event:
        self._current[queue] = event
        return event


_all: dict[tuple[str, str, str], PoclLaunchGuard] = {}


def guard_of(driver: str, template: str, kernel: str) -> PoclLaunchGuard:
    """Return one guard for all builds of a template, as the driver takes equal sources as one."""
    return _all.setdefault((driver, template, kernel), PoclLaunchGuard())
