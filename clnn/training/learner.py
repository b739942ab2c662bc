"""What the epoch loop needs from a solver, for one model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.tensors import Tensors
from clnn.runtime.buffer import Buffer
from clnn.runtime.queue import Queue
from clnn.training.state import Progress, TrainingState

# An epoch of fewer seconds is over before the host has dealt with the one before it.
SHORT_EPOCH = 0.005

# Gives an epoch's value for each curve, once the queue has been waited for.
Measures = Callable[[], dict[str, float]]
# Copies of a learner's buffers. An empty list stands for the start, where the host has that.
Snapshot = list[Buffer]


class Learner(ABC):
    """A solver at work on a device.

    `buffers` holds all that training changes. An epoch takes roughly `seconds`, and so many
    `samples` and `steps`. One that `starts_from_host` needs no snapshot of its start, since
    `first_arrays` can make that again. If it `is_reused`, its buffers outlast the fit.
    """

    queue: Queue
    buffers: Sequence[Buffer]
    seconds: float
    samples: int
    steps: int
    starts_from_host = is_reused = False

    def __init__(self) -> None:
        self._snapshots: list[Snapshot] = []

    @property
    def runs_ahead(self) -> bool:
        """Whether to queue the next epoch early, and throw it away if training stops."""
        return self.seconds < SHORT_EPOCH

    @abstractmethod
    def enqueue(self, progress: Progress) -> Measures:
        """Queue the epoch that follows `progress`, and its validation."""

    @abstractmethod
    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        """Give a state the weights and the solver's own arrays, from copies of the `buffers`."""

    @abstractmethod
    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        """Word the error for a curve, or weights, that have left the finite numbers."""

    def report(self, epoch: int, values: dict[str, float]) -> None:
        """Print the lines of a verbose fit for one epoch."""
        print(f"Iteration {epoch}, loss = {values['loss']:.8f}")
        for name in list(values)[1:]:
            print(f"{name.replace('_', ' ').capitalize()}: {values[name]:f}")

    def snapshot(self, in_use: list[Snapshot | None]) -> Snapshot:
        """Queue a copy of the `buffers`, over an earlier one that is no longer in use."""
        if not (free := next((own for own in self._snapshots if own not in in_use), None)):
            on_host = self.queue.device.kind == "cpu"
            free = [self.queue.empty(own.size, own.dtype, on_host) for own in self.buffers]
            self._snapshots.append(free)
        for target, source in zip(free, self.buffers, strict=True):
            self.queue.copy(target, source)
        return free

    def kept(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot of a best epoch in a form that outlasts later ones."""
        return snapshot

    def read(self, snapshot: Snapshot, is_final: bool) -> list[np.ndarray]:
        read = self.queue.take if is_final and not self.is_reused else self.queue.read
        return list(map(read, snapshot))

    def weights_later(self, snapshot: Snapshot) -> Callable[[], Tensors]:
        """Queue a copy of a snapshot's weights for a callback, and return what gives them."""
        raise NotImplementedError

    def first_arrays(self, start: TrainingState) -> list[np.ndarray]:
        """Return what the `buffers` held at the start."""
        raise NotImplementedError

    def advanced(self, progress: Progress) -> Progress:
        """Return the counters one epoch on."""
        return progress.advanced(self.samples, self.steps)

    def prepare_next(self) -> None:  # noqa: B027
        """Do the host's work for the next epoch while the device is busy. Else `enqueue` does."""

    def adjust(self, changes: dict[str, Any], progress: Progress) -> Progress:
        """Take up the parameters that a callback has changed."""
        return progress

    def is_warming_up(self, progress: Progress) -> bool:
        """Tell whether the last epoch's rate was too low yet for a lack of progress to count."""
        return False

    def slowed(self, progress: Progress) -> Progress | None:
        """Return where to go on from when improvement stops, or None to give up."""
        return None
