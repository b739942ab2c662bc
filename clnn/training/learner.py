"""What the epoch loop needs from a solver, and from whoever started the fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from clnn.errors import DivergenceError
from clnn.runtime.buffer import Buffer
from clnn.runtime.queue import Queue
from clnn.training.state import Checkpoint, Progress, Rules, Tensors, TrainingState

# An epoch of fewer seconds is over before the host has dealt with the one before it.
SHORT_EPOCH = 0.005

# Gives an epoch's value for each curve, once the queue has been waited for.
Measures = Callable[[], dict[str, float]]
# Is shown each epoch. It says whether to stop, and which parameters have changed.
Callback = Callable[[TrainingState], tuple[bool, dict[str, Any]]]


class CheckpointStore(Protocol):
    """Stores checkpoints of a fit. `earlier` is the one that it goes on from, if any."""

    @property
    def earlier(self) -> Checkpoint | None: ...

    def is_due(self, epochs: int) -> bool: ...

    def store(self, checkpoint: Checkpoint) -> None: ...


@dataclass(frozen=True)
class Supervision:
    """What looks at the epochs of one fit."""

    rules: Rules
    verbose: bool = False
    callback: Callback | None = None
    checkpoints: CheckpointStore | None = None

    @property
    def resumed(self) -> Checkpoint | None:
        return self.checkpoints.earlier if self.checkpoints else None


class Learner(ABC):
    """A solver at work on a device.

    `buffers` holds all that training changes, and its first `weights_size` elements are the
    weights. An epoch takes roughly `seconds`. One that `starts_from_host` needs no snapshot of its
    start, since `first_arrays` can make that again.
    """

    queue: Queue
    buffers: Sequence[Buffer]
    weights_size: int
    seconds: float
    starts_from_host = False

    @property
    def runs_ahead(self) -> bool:
        """Whether to queue the next epoch early, and throw it away if training stops."""
        return self.seconds < SHORT_EPOCH

    @abstractmethod
    def enqueue(self, progress: Progress) -> Measures:
        """Queue the epoch that follows `progress`, and its validation."""

    @abstractmethod
    def advanced(self, progress: Progress) -> Progress:
        """Return the counters one epoch on."""

    @abstractmethod
    def unpack(self, weights: np.ndarray) -> Tensors:
        """Return the tensors in a copy of the weights."""

    @abstractmethod
    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        """Give a state the weights and the solver's own arrays, from copies of the `buffers`."""

    @abstractmethod
    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        """Word the error for a curve, or weights, that have left the finite numbers."""

    @abstractmethod
    def report(self, epoch: int, values: dict[str, float]) -> None:
        """Print the lines of a verbose fit for one epoch."""

    def first_arrays(self, start: TrainingState) -> list[np.ndarray]:
        """Return what the `buffers` held at the start."""
        raise NotImplementedError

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
