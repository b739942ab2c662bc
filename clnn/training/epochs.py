"""The loop of every solver that runs on the device: queue an epoch, wait for it, record it."""

import math
from collections import deque

from clnn.runtime.queue import Ticket
from clnn.training.learner import SHORT_EPOCH, Measures
from clnn.training.recorder import Recorder, Snapshot
from clnn.training.state import Stop

_LONGEST_ROUND = 64  # epochs


def run_epochs(recorder: Recorder) -> Stop:
    """Train until a rule says to stop. The host waits once a round, which is usually one epoch."""
    learner, queue = recorder.learner, recorder.learner.queue
    runs_ahead = learner.runs_ahead and not recorder.supervision.callback
    length = _round_length(recorder) if runs_ahead else 1
    queued: deque[tuple[list[Measures], Snapshot, Ticket]] = deque()
    stop = recorder.verdict()  # a resumed fit may have ended already
    while True:
        if stop is Stop.NO_CHANGE and (slower := learner.slowed(recorder.progress)):
            recorder.progress = slower
            stop = recorder.verdict()
        if stop:
            return stop
        recorder.store_if_due()
        if not queued:
            planned = recorder.progress
        while len(queued) <= runs_ahead and (left := recorder.rules.epochs - planned.epochs) > 0:
            epochs = []
            for _ in range(min(length, left)):
                epochs.append(learner.enqueue(planned))
                planned = learner.advanced(planned)
            queued.append((epochs, recorder.enqueue_snapshot(left <= length), queue.ticket()))
            if left > length:
                learner.prepare_next()
        epochs, snapshot, ticket = queued.popleft()
        queue.wait_for(ticket)
        stop = recorder.record([measures() for measures in epochs], snapshot)


def _round_length(recorder: Recorder) -> int:
    """Short epochs share a wait and a snapshot, if no rule could pick one of them out."""
    rules = recorder.rules
    can_stop = rules.patience < math.inf or rules.target_loss is not None
    if can_stop or rules.restores_best or recorder.supervision.checkpoints:
        return 1
    return max(1, min(int(SHORT_EPOCH / recorder.learner.seconds), _LONGEST_ROUND))
