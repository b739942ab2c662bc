"""How many threads a CPU should use."""

import os

from clnn.errors import InputError


def requested_threads() -> int | None:
    """Return the value of CLNN_THREADS, if it is set."""
    text = os.environ.get("CLNN_THREADS", "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"CLNN_THREADS is {text!r}; set it to a whole number from 1 up.")
    return int(text)


def allowed() -> set[int]:
    """Return the cores that the process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable() -> int:
    """Count the cores that it can keep busy, which a container's quota may make fewer."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_limit(usual_threads: int | None) -> int | None:
    """Return the threads to start, or None for one on each of the machine's cores.

    Left alone, PoCL heeds neither the cores that are allowed nor a quota.
    """
    if requested := requested_threads():
        return min(requested, len(allowed()))
    most = usable()
    threads = min(usual_threads or most, most)
    return threads if threads < (os.cpu_count() or 1) else None
