"""The one loop, for one model or a cohort: queue an epoch, wait for it, record it."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from clnn.runtime import signals
from clnn.runtime.device import require_total_room
from clnn.runtime.queue import Ticket
from clnn.training.learner import SHORT_EPOCH, Measures
from clnn.training.monitor import FitMonitor
from clnn.training.state import Stop, TrainingState

Hook = Callable[[], object]
Shown = Callable[[int], object] | None  # is told how many epochs have ended

_LONGEST_ROUND = 64  # epochs
_COPIES = 5  # of the state: itself, the last, the best, and two that wait to be recorded


def train_alone(monitor: FitMonitor, loop: Hook | None = None) -> TrainingState:
    """Train one model until a rule or Ctrl-C ends it, by `run_epochs` or a solver's own `loop`."""
    nbytes = sum(buffer.size * buffer.dtype.itemsize for buffer in monitor.learner.buffers)
    require_total_room(
        monitor.learner.queue.device, _COPIES * nbytes, "The model, with its snapshots,"
    )
    with suppress(KeyboardInterrupt):
        (loop or partial(run_epochs, [monitor]))()
    with signals.noted() as heard:  # a late or second Ctrl-C must not cost the model
        state = monitor.result()
    return replace(state, stop=Stop.INTERRUPT) if heard else state


def run_epochs(
    monitors: Sequence[FitMonitor], launch: Hook | None = None, show: Shown = None
) -> None:
    """Train until each model's rules say to stop. The host waits once a round, usually an epoch.

    A cohort's learners only note their epochs, and its `launch` queues them all at once.
    """
    first, queue = monitors[0], monitors[0].learner.queue
    runs_ahead = first.learner.runs_ahead and not first.callback
    length = _round_length(first) if runs_ahead else 1
    queued: deque[tuple[list[list[Measures]], Ticket]] = deque()
    while monitors := [own for own in monitors if own.goes_on()]:
        if not queued:
            planned = {own: own.progress for own in monitors}
        while len(queued) <= runs_ahead:
            if (left := max(own.rules.epochs - at.epochs for own, at in planned.items())) <= 0:
                break
            epochs = []
            for _ in range(min(length, left)):
                epochs.append([own.learner.enqueue(at) for own, at in planned.items()])
                planned = {own: own.learner.advanced(at) for own, at in planned.items()}
                if launch:
                    launch()
            for own in monitors:
                own.enqueue_snapshot(left <= length)
            queued.append((epochs, queue.ticket()))
            for own in monitors if left > length else ():
                own.learner.prepare_next()
        epochs, ticket = queued.popleft()
        queue.wait_for(ticket)
        for number, own in enumerate(monitors):
            own.record([measures[number]() for measures in epochs])
        if show:
            show(monitors[0].progress.epochs)


def _round_length(monitor: FitMonitor) -> int:
    """Short epochs share a wait and a snapshot, if no rule could pick one of them out."""
    rules = monitor.rules
    can_stop = rules.patience < math.inf or rules.target_loss is not None
    if can_stop or rules.restores_best or monitor.checkpoints:
        return 1
    return max(1, min(int(SHORT_EPOCH / monitor.learner.seconds), _LONGEST_ROUND))
