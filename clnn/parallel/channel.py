"""clnn's own copy of an MPI communicator, and what keeps a job from hanging when a rank ends."""

import atexit
import sys
import time
from functools import cache
from typing import Any

import numpy as np

from clnn.errors import ClnnError

WELL, INTERRUPTED, FAILED, GONE = range(4)  # how a rank is; the highest is what all hear

_open: list["Channel"] = []


def mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ClnnError(
            "MPI needs mpi4py and an MPI library. Run `pip install mpi4py`, which is clnn's extra "
            f"`mpi`, and `pip install mpich` if the machine has no mpiexec. ({error})"
        ) from error
    return MPI


class Channel:
    """It lasts as long as the caller's communicator, whose own messages it never meets."""

    def __init__(self, comm: Any) -> None:
        from mpi4py.util import pkl5

        # Unlike the plain communicator, this one can send objects of more than 2 GiB.
        self.comm = pkl5.Intracomm(comm.Dup())
        _open.append(self)
        _watch_exit()

    def highest(self, state: int, kind: int) -> list[int]:
        """Return the highest state, and the highest kind and negated kind, of all ranks."""
        if self not in _open:
            return [GONE, kind, -kind]
        notes, request = self.offer(state, kind)
        request.Wait()
        if notes[0] == GONE:
            _open.remove(self)
        return list(map(int, notes))

    def offer(self, state: int, kind: int) -> tuple[np.ndarray, Any]:
        notes = np.array([state, kind, -kind], np.int64)
        return notes, self.comm.Iallreduce(mpi().IN_PLACE, notes, mpi().MAX)

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
            self.comm.Free()


def abort_job() -> None:
    sys.stderr.flush()
    time.sleep(0.2)  # MPICH's launcher drops what it has yet to print
    mpi().COMM_WORLD.Abort(1)


@cache
def _watch_exit() -> None:
    """Take leave at exit.

    Else a rank that ends would wait in MPI_Finalize, and the others for it.
    """
    if "mpi4py.run" not in sys.modules:  # which aborts on a failing exit, and must get that far
        atexit.register(_take_leave)


def _take_leave() -> None:
    """Abort after an uncaught error. Else tell the others, at their next exchange or exit."""
    if mpi().Is_finalized():
        return
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        abort_job()
    offers = [channel.offer(GONE, 0) for channel in _open]
    while not mpi().Request.Testall([request for _, request in offers]):
        time.sleep(0.002)
    _open.clear()
