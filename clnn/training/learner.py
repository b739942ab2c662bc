"""What the epoch loop needs from a solver, for one model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clnn.errors import DivergenceError
from clnn.runtime.buffer import Buffer
from clnn.runtime.queue import Queue
from clnn.training.judge import Judge
from clnn.training.state import Progress, Rules, TrainingState

SHORT_EPOCH = 0.005  # seconds, under which the launches between epochs would show
_ROUND_SECONDS, _LONGEST_ROUND = 0.05, 1024


def new_judge(
    queue: Queue,
    buffers: Sequence[Buffer],
    measures: dict[str, Any],
    seconds: float,
    rules: Sequence[Rules],
    needs_last: bool = False,
    fp64: bool = True,
) -> Judge:
    """Make the judge of a model for each of the `rules`. An epoch of them all takes `seconds`."""
    restore = [own.restores_best for own in rules]
    longest = min(int(_ROUND_SECONDS / seconds), _LONGEST_ROUND, max(own.epochs for own in rules))
    wanted = needs_last or not all(restore), any(restore)
    return Judge(queue, buffers, measures, wanted, max(1, longest), len(rules), fp64)


class Learner(ABC):
    """A solver at work on a device.

    Its `judge` has the buffers that training changes. An epoch has so many `samples` and `steps`,
    and a value for each of the `curves`. One that `starts_from_host` needs no snapshot of its
    start, since `first_arrays` can make that again. If it `is_reused`, its buffers outlast the fit.
    One that `needs_host` after every epoch has rounds of one. If it `halts`, no epoch runs after a
    rule has ended the fit. The other attributes are those of `Standing`.
    """

    queue: Queue
    judge: Judge
    samples: int
    steps: int
    curves: Sequence[str] = ("loss",)
    starts_from_host = is_reused = needs_host = halts = False
    loss_divisor = score_divisor = 1.0
    limit = math.inf

    def enqueue_round(self, starts: Mapping[int, Progress], count: int) -> None:
        """Queue the `count` epochs that follow the model's start, each with its judging."""
        for number in range(count):
            progress = self.advanced(starts[0], number) if number else starts[0]
            self.begin_epoch(starts[0], number)
            self.judge.end_epoch({0: self.enqueue(progress)})

    def begin_epoch(self, start: Progress, number: int) -> None:
        self.judge.begin_epoch(keeps=bool(start.epochs + number) or not self.starts_from_host)

    def enqueue(self, progress: Progress) -> dict[str, float]:
        """Queue the epoch that follows `progress`. Return those values that the host measures."""
        raise NotImplementedError

    @abstractmethod
    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        """Give a state the weights and the solver's own arrays, from copies of the buffers."""

    @abstractmethod
    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        """Word the error for a curve, or weights, that have left the finite numbers."""

    def report(self, epoch: int, values: dict[str, float]) -> None:
        """Print the lines of a verbose fit for one epoch."""
        print(f"Iteration {epoch}, loss = {values['loss']:.8f}")
        for name in list(values)[1:]:
            print(f"{name.replace('_', ' ').capitalize()}: {values[name]:f}")

    def read(self, buffers: Sequence[Buffer], is_final: bool) -> list[np.ndarray]:
        read = self.queue.take if is_final and not self.is_reused else self.queue.read
        return list(map(read, buffers))

    def read_later(self) -> list[np.ndarray]:
        """Queue copies of the buffers as they stand, which are filled by the next wait."""
        arrays = [np.empty(buffer.size, buffer.dtype) for buffer in self.judge.buffers]
        for buffer, array in zip(self.judge.buffers, arrays, strict=True):
            self.queue.read_later(buffer, array)
        return arrays

    def first_arrays(self, start: TrainingState) -> list[np.ndarray]:
        """Return what the buffers held at the start."""
        raise NotImplementedError

    def advanced(self, progress: Progress, epochs: int) -> Progress:
        """Return the counters so many epochs on."""
        return progress.advanced(epochs, self.samples, self.steps)

    def prepare_next(self) -> None:  # noqa: B027
        """Do the host's work for the next epoch while the device is busy."""

    def adjust(self, changes: dict[str, Any], progress: Progress) -> Progress:
        """Take up the parameters that a callback has changed."""
        return progress

    def warm_up(self, progress: Progress) -> int:
        """Count the coming epochs whose rate is too low yet for a lack of progress to count."""
        return 0

    def reviewed(self, progress: Progress, losses: Sequence[float], tol: float) -> Progress:
        """Return where to go on from, given the curve so far."""
        return progress

    def epochs_to_review(self, progress: Progress) -> float:
        """Count the epochs until `reviewed` may next change anything."""
        return math.inf

    def slowed(self, progress: Progress) -> Progress | None:
        """Return where to go on from when improvement stops, or None to give up."""
        return None
