"""The signals that ask a program to stop, and the moments at which they must wait."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Ctrl-C, a scheduler's notice, and a terminal that has closed.
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]

_SECONDS_TO_SAVE = 10.0
_own_handlers: list[Callable[..., None]] = []


@contextmanager
def blocked() -> Iterator[None]:
    """Keep the stop signals from the threads and processes that start in this block.

    A terminal signals every process of a job, and PoCL aborts if that ends its linker.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        yield
    finally:
        try:
            _renew_handlers()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _renew_handlers() -> None:
    """Install clnn's handlers again, over those that a driver has put in their place.

    LLVM's pass one signal on, but leave a moment in which a second ends the process.
    """
    if _own_handlers and threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if (handler := signal.getsignal(number)) in _own_handlers:
                signal.signal(number, handler)


class Interrupter:
    """A handler that raises KeyboardInterrupt, and then leaves the program time to save its work.

    One stop often brings several signals: from a terminal and its shell, or from `timeout`.
    """

    def __init__(self) -> None:
        self._raised_at = -math.inf

    def __call__(self, *_: object) -> None:
        if time.monotonic() > self._raised_at + _SECONDS_TO_SAVE:
            self._raised_at = time.monotonic()
            raise KeyboardInterrupt


def interrupts(handler: Any) -> bool:
    """Tell whether a handler is one that raises KeyboardInterrupt, and not the user's own."""
    return handler is signal.default_int_handler or isinstance(handler, Interrupter)


@contextmanager
def handled_by(handler: Callable[..., None], replaces: Callable[[Any], bool]) -> Iterator[None]:
    """Use `handler` for each stop signal whose present handler it `replaces`."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.getsignal(n) for n in STOP_SIGNALS if is_main}
    before = {number: earlier for number, earlier in before.items() if replaces(earlier)}
    _own_handlers.append(handler)
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
        _own_handlers.remove(handler)


@contextmanager
def noted() -> Iterator[list[int]]:
    """Add an interrupt during this block to a list, instead of raising it."""
    heard: list[int] = []
    with handled_by(lambda number, _: heard.append(number), interrupts):
        yield heard
