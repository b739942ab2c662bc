"""The one loop, for one model or a cohort: queue a round of epochs, wait for it, record it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from clnn.runtime import signals
from clnn.training.monitor import FitMonitor
from clnn.training.state import Progress, Stop, TrainingState

# Queues so many epochs of the models that are given, by their numbers and with their counters.
Enqueue = Callable[[Mapping[int, Progress], int], None]
Shown = Callable[[int], object] | None  # is told how many epochs have ended


class Rounds:
    """The rounds of models that share a judge. Ctrl-C within it keeps all finished epochs.

    `starts` has the counters of the models in the round that is open.
    """

    def __init__(self, monitors: Sequence[FitMonitor]) -> None:
        self._monitors, self._judge = monitors, monitors[0].learner.judge
        self.starts: dict[int, Progress] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt) and self.starts:
            with signals.noted():
                self._record()

    def open(self) -> int:
        """Open a round of the models that go on, and return its length. That is 0 if none does."""
        if not (live := {n: own for n, own in enumerate(self._monitors) if own.goes_on()}):
            return 0
        self._judge.open({number: own.standing() for number, own in live.items()})
        self.starts = {number: own.progress for number, own in live.items()}
        return min(own.round_length() for own in live.values())

    def close(self) -> None:
        first, starts = self._monitors[0], self.starts
        arrays = first.learner.read_later() if first.callback else []
        self._record()
        self.starts = {}
        for number, before in starts.items():
            self._monitors[number].announce(before, arrays)

    def _record(self) -> None:
        logs = self._judge.read(list(self.starts))
        for (number, before), log in zip(self.starts.items(), logs, strict=True):
            self._monitors[number].record(before, log)


def train_alone(monitor: FitMonitor, loop: Callable[[], object] | None = None) -> TrainingState:
    """Train one model until a rule or Ctrl-C ends it, by `run_epochs` or a solver's own `loop`."""
    with suppress(KeyboardInterrupt):
        (loop or partial(run_epochs, [monitor]))()
    with signals.noted() as heard:  # a late or second Ctrl-C must not cost the model
        state = monitor.result()
    return replace(state, stop=Stop.INTERRUPT) if heard else state


def run_epochs(
    monitors: Sequence[FitMonitor], enqueue: Enqueue | None = None, show: Shown = None
) -> None:
    """Train until each model's rules say to stop. A cohort has an `enqueue` for all its models."""
    with Rounds(monitors) as rounds:
        while count := rounds.open():
            (enqueue or monitors[0].learner.enqueue_round)(starts := rounds.starts, count)
            for number, start in starts.items():
                if start.epochs + count < monitors[number].rules.epochs:
                    monitors[number].learner.prepare_next()
            rounds.close()
            if show:
                show(max(own.progress.epochs for own in monitors))
