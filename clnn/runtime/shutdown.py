"""Bring daemon threads out of the driver before the interpreter ends.

Python ends such a thread as it returns from a driver's call, which aborts the process. So does a
driver that is unloaded while it compiles or runs a kernel.
"""

import atexit
import threading
import time
import weakref
from typing import Any

_calling: list[int] = []  # a thread's number for each call that it has under way
_closing_thread: int | None = None
_closed = threading.Event()

# Each has the number of a `thread`, and a method `finish` that waits for its queued work.
workers: weakref.WeakSet[Any] = weakref.WeakSet()


def enter_driver() -> None:
    """Once the program is ending, any other thread ends here, as silently as it would have."""
    _calling.append(thread := threading.get_ident())
    if _closing_thread not in (None, thread) and _calling.count(thread) == 1:
        _calling.remove(thread)
        _closed.wait()  # its queued kernels may use arrays that it is about to free
        raise SystemExit


def leave_driver() -> None:
    _calling.remove(threading.get_ident())


@atexit.register
def _close() -> None:
    global _closing_thread
    _closing_thread = threading.get_ident()
    while set(_calling) - {_closing_thread}:
        time.sleep(0.001)
    for worker in list(workers):
        worker.finish()
    _closed.set()


def users() -> set[int]:
    """Return the threads that are in a driver, or may have work queued there."""
    return {*_calling, *(worker.thread for worker in workers)}


def forget_other_threads() -> None:
    _calling[:] = [thread for thread in _calling if thread == threading.get_ident()]
    workers.clear()
