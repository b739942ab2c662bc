"""The ranks of an MPI communicator, with exchanges that cannot leave one of them waiting.

Before each exchange the ranks compare notes. One that has failed takes part in just that step, so
the others learn of its error and raise it too, wherever they are.
"""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from clnn.errors import ClnnError, DeviceError, InputError
from clnn.parallel.channel import FAILED, GONE, INTERRUPTED, WELL, Channel, abort_job, mpi
from clnn.runtime import cores, signals
from clnn.runtime.device import Device
from clnn.runtime.selection import DeviceSpec, device_of_rank, model_devices

T = TypeVar("T")

_END, _GATHER, _BROADCAST, _SCATTER, _SUM = range(5)  # a sum adds its size
_MOST_SUMMED = 2**27  # elements in one call; before MPI 4, a count has 31 bits


class RankGroup:
    """Without a communicator it is this process alone, and exchanges nothing.

    Every rank must make the same calls, within `together`.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self._channel: Any = Channel(comm) if self.size > 1 else None
        self._comm: Any = self._channel and self._channel.comm
        self._depth, self._holding, self._interrupted = 0, 0, False
        self._agreed: BaseException | None = None

    @classmethod
    def of(cls, comm: Any) -> "RankGroup":
        """Return the one group of a communicator. The first call waits for all its ranks."""
        if comm is not None and not (isinstance(comm, mpi().Intracomm) and comm):
            raise InputError(f"comm must be an mpi4py communicator or None; got {comm!r}.")
        if comm is None or comm.Get_size() == 1:
            return cls(comm)
        if comm.Get_attr(_attribute_key()) is None:
            comm.Set_attr(_attribute_key(), cls(comm))
        group: RankGroup = comm.Get_attr(_attribute_key())
        return group

    def share(self, total: int, rank: int | None = None) -> slice:
        """Return a rank's even part of so many items."""
        rank = self.rank if rank is None else rank
        return slice(total * rank // self.size, total * (rank + 1) // self.size)

    def devices(self, spec: DeviceSpec, dtype: np.dtype | str) -> list[Device]:
        """Return the devices for a model. A rank takes one of them, by its place on its node."""
        dtype = np.dtype(dtype)
        if self.size == 1:
            return model_devices(spec, dtype)
        allowed = cores.allowed()
        everyone = self.gather((mpi().Get_processor_name(), allowed))
        node = [rank for rank, (name, _) in enumerate(everyone) if name == everyone[self.rank][0]]
        rivals = [rank for rank in node if everyone[rank][1] & allowed]
        threads = len(range(rivals.index(self.rank), cores.usable(), len(rivals)))
        return [device_of_rank(spec, dtype, node.index(self.rank), max(1, threads))]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Raise an error in this block, from any rank, on all of them."""
        if self.size == 1:
            yield
            return
        if not self._depth:
            self._interrupted, self._agreed = False, None
        with signals.handled_by(self._hear, signals.interrupts):
            self._depth += 1
            try:
                yield
                self._check(_END)
            except BaseException as error:
                if not self._is_agreed(error):
                    with self.uninterrupted():
                        are_there = self._channel.highest(FAILED, _END)[0] != GONE
                        self._agreed = self._first_error(error) if are_there else error
                raise
            finally:
                self._depth -= 1

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Ctrl-C waits for the next exchange, where every rank gets it at once."""
        self._holding += 1  # a process alone has no handler that would heed it
        try:
            yield
        finally:
            self._holding -= 1

    def sum(self, array: np.ndarray) -> np.ndarray:
        """Add up a C-ordered array over the ranks, in place."""
        if self.size > 1:
            with self._exchange(_SUM + array.nbytes):
                for first in range(0, array.size, _MOST_SUMMED):
                    self._comm.Allreduce(mpi().IN_PLACE, array.reshape(-1)[first:][:_MOST_SUMMED])
        return array

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        with self._exchange(_GATHER):
            return list(self._comm.allgather(value))

    def from_first(self, value: T) -> T:
        """Return rank 0's value on every rank."""
        if self.size == 1:
            return value
        with self._exchange(_BROADCAST):
            copy: T = self._comm.bcast(value if self.rank == 0 else None)
        return copy if self.rank else value

    def scatter(self, values: Sequence[T]) -> T:
        """Give each rank its own one of rank 0's values."""
        if self.size == 1:
            return values[0]
        with self._exchange(_SCATTER):
            mine: T = self._comm.scatter(values if self.rank == 0 else None)
        return mine

    def in_turn(self, step: Callable[[T], T], value: T) -> T:
        """Pass a value through every rank's `step`, in the order of the ranks."""
        for rank in range(self.size):
            value = self.gather(step(value) if rank == self.rank else value)[rank]
        return value

    def agrees(self, value: Any) -> bool:
        return all(other == value for other in self.gather(value))

    def require_same(self, values: dict[str, Any]) -> None:
        first, *others = self.gather(values)
        for rank, theirs in enumerate(others, 1):
            for name, value in first.items():
                if theirs.get(name) != value:
                    raise InputError(
                        f"Every rank needs the same {name}, and rank 0 has {value} where rank "
                        f"{rank} has {theirs.get(name)}."
                    )

    @contextmanager
    def _exchange(self, kind: int) -> Iterator[None]:
        """Within an exchange the others cannot hear of an error, so it ends the job."""
        with self.uninterrupted():
            self._check(kind)
            try:
                yield
            except Exception:
                traceback.print_exc(file=sys.__stderr__)
                abort_job()

    def _check(self, kind: int) -> None:
        with self.uninterrupted():
            # Each rank gets its own signal, and those after the first tell nothing new.
            is_news = self._interrupted and not isinstance(self._agreed, KeyboardInterrupt)
            state = INTERRUPTED if is_news else WELL
            notes = self._channel.highest(state, kind)
            if notes == [WELL, kind, -kind]:
                return
            if notes[0] == GONE and not self._interrupted:
                self._agreed = ClnnError("Another rank has ended before it made this call.")
            elif notes[0] == FAILED:
                self._agreed = self._first_error(None)
            elif notes[0] != WELL:
                self._agreed = KeyboardInterrupt()
            else:
                self._agreed = ClnnError(
                    "The ranks are out of step: each must make the same calls."
                )
            raise self._agreed

    def _is_agreed(self, error: BaseException | None) -> bool:
        return error is not None and (error is self._agreed or self._is_agreed(error.__cause__))

    def _first_error(self, own: BaseException | None) -> BaseException:
        """Return this rank's own error, or else that of the first rank that has one."""
        told = None if own is None else _retold(own)
        errors = self._comm.allgather(told)
        rank, (kind, message) = next((r, error) for r, error in enumerate(errors) if error)
        return own or kind(f"On rank {rank}: {message}")

    def _hear(self, *_: object) -> None:
        if not self._holding and self._agreed is None:
            raise KeyboardInterrupt
        self._interrupted = True


@cache
def _attribute_key() -> int:
    """Return the key under which a communicator holds its group, until it is freed."""
    return int(mpi().Comm.Create_keyval(delete_fn=lambda _, __, group: group._channel.close()))


def _retold(error: BaseException) -> tuple[type[BaseException], str]:
    """Put an error in a form that can be sent and raised elsewhere."""
    kinds = (KeyboardInterrupt, InputError, DeviceError, ClnnError)
    kind = next((kind for kind in kinds if isinstance(error, kind)), None)
    return (kind, str(error)) if kind else (ClnnError, f"{type(error).__name__}: {error}")
