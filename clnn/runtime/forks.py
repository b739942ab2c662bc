"""What a forked child may still do. Its drivers have lost their threads."""

import os
import threading

from clnn.errors import DeviceError
from clnn.runtime import shutdown

is_opened = False  # whether this process, or one that it was forked from, has opened OpenCL
is_forked = False  # since then
_was_busy = False  # whether another thread may have held one of the driver's locks at the fork
_users: set[int] = set()


def require_usable(in_thread: bool) -> None:
    """Refuse work that would hang in a forked child. An `in_thread` device needs no threads."""
    if is_forked and (_was_busy or not in_thread):
        raise DeviceError(
            "This process was forked after its parent had opened OpenCL, and this work needs "
            "threads that do not survive a fork. Start workers with "
            'multiprocessing.get_context("spawn"), or do without them: one process already uses '
            "the whole device."
        )


def _note_users() -> None:
    """Look before the fork, since the child drops the other threads' queues at once."""
    global _users
    _users = shutdown.users()


def _note_fork() -> None:
    global is_forked, _was_busy
    is_forked = is_opened
    _was_busy |= bool((_users | shutdown.users()) - {threading.get_ident()})
    shutdown.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_users, after_in_child=_note_fork)
