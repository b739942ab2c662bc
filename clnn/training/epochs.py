"""The loop of every solver that runs on the device: queue an epoch, wait for it, record it."""

from collections import deque
from typing import Protocol

from clnn.ops.backprop import Result
from clnn.runtime.queue import Ticket
from clnn.training.progress import Progress, Stop
from clnn.training.run import Checks, Run

# An epoch of fewer seconds is over before the host has dealt with the one before it.
SHORT_EPOCH = 0.005


class Method(Protocol):
    """A solver's own part of an epoch."""

    @property
    def runs_ahead(self) -> bool:
        """Whether to queue the next epoch early, and throw it away if training stops."""

    def enqueue(self, progress: Progress) -> Result:
        """Queue the epoch that follows `progress`."""

    def prepare_next(self) -> None:
        """Do the host's work for the next epoch, while the device is busy with this one.

        If that is left out, `enqueue` does it.
        """

    def advanced(self, progress: Progress) -> Progress:
        """The solver's counters one epoch on."""

    def adjust(self, progress: Progress) -> Progress:
        """Take up the settings that a callback has changed."""

    def slowed(self, progress: Progress) -> Progress | None:
        """Where to go on from when improvement stops; None to give up."""


def run_epochs(run: Run, method: Method) -> Stop:
    queue = run.network.queue
    runs_ahead = method.runs_ahead and not run.is_steered  # a callback may change the next epoch
    queued: deque[tuple[Result, Checks, Ticket]] = deque()
    stop = run.verdict()  # a resumed fit may have ended already
    while True:
        if stop is Stop.NO_CHANGE and (slower := method.slowed(run.progress)):
            run.carry_on(slower)
            stop = run.verdict()
        if stop:
            return stop
        run.keep_if_due()
        most = run.rules.max_iter
        while len(queued) <= runs_ahead and run.progress.epochs + len(queued) < most:
            result = method.enqueue(method.advanced(run.progress) if queued else run.progress)
            queued.append((result, run.enqueue_checks(), queue.ticket()))
            if run.progress.epochs + len(queued) < most:
                method.prepare_next()
        result, checks, ticket = queued.popleft()
        queue.wait_for(ticket)
        stop = run.record(result.loss, checks, method.advanced(run.progress))
        if run.is_steered:
            run.carry_on(method.adjust(run.progress))
