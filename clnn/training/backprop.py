"""The epoch loop of sgd, adam and rprop."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.ops.backprop import Learning, Result
from clnn.ops.network import DeviceNetwork, Recipe, Samples
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue, Ticket
from clnn.training import lbfgs
from clnn.training.merging import merge_equal_rows
from clnn.training.optimizers import SLOTS, Optimizer
from clnn.training.progress import Progress, Rules, Standing, Stop
from clnn.training.run import Checks, Run, Watchers

_SHORT_EPOCH = 0.005  # seconds


@dataclass(frozen=True)
class Batching:
    """How an epoch's rows are dealt. `shuffler` is None to keep their order."""

    size: int
    shuffler: np.random.RandomState | None
    dropout_seed: int


def train(
    device: Device,
    recipe: Recipe,
    variant: str,
    start: Standing,
    samples: Samples,
    batching: Batching,
    optimizer: Optimizer,
    rules: Rules,
    watchers: Watchers,
) -> Standing:
    """Train from `start` until a rule or Ctrl-C ends it."""
    count = len(samples)
    one_batch = batching.size >= count
    merged = merge_equal_rows(samples) if one_batch and not recipe.dropout else samples
    order = np.arange(count, dtype=np.int32) if merged.rows is None else merged.rows
    with Queue(device) as queue:
        arrays = [start.parameters, *start.slots]
        network = DeviceNetwork(queue, recipe, arrays, SLOTS[optimizer.solver])
        size = min(batching.size, len(merged))
        learning = Learning(network, merged, size, optimizer.settings, variant)
        shared: dict[str, Any] = learning.data if merged is samples else {}
        run = Run(network, start, rules, watchers, samples, shared)
        try:
            if optimizer.solver == "lbfgs":
                stop = lbfgs.minimize(run, learning, order, start, optimizer.max_fun)
            else:
                stop = _epochs(run, learning, order, count, batching, optimizer)
        except KeyboardInterrupt:
            stop = Stop.INTERRUPT
        return run.outcome(stop)


def _epochs(
    run: Run,
    learning: Learning,
    order: np.ndarray,
    count: int,
    batching: Batching,
    optimizer: Optimizer,
) -> Stop:
    def shuffled(order: np.ndarray) -> np.ndarray:
        if batching.shuffler is None or learning.batches == 1:
            return order
        return order[batching.shuffler.permutation(len(order))]  # scikit-learn's own sequence

    queue, batches, most = learning.queue, learning.batches, run.rules.max_iter
    # A short epoch is over before the host has dealt with the one before. So the next is queued
    # early, and thrown away if training stops, unless its rate depends on how this one ends.
    ahead = learning.seconds < _SHORT_EPOCH and optimizer.schedule != "adaptive"
    queued: deque[tuple[Result, Checks, Ticket]] = deque()
    order = shuffled(order)
    while True:
        while len(queued) <= ahead and run.progress.epochs + len(queued) < most:
            progress = (
                optimizer.after_epoch(run.progress, count, batches) if queued else run.progress
            )
            key = _dropout_key(batching.dropout_seed, progress) if optimizer.dropout else 0
            result = learning.enqueue(order, optimizer.rates(progress, batches), key)
            queued.append((result, run.enqueue_checks(), queue.ticket()))
            if run.progress.epochs + len(queued) < most:
                order = shuffled(order)  # while the device works
        result, checks, ticket = queued.popleft()
        queue.wait_for(ticket)
        stop = run.record(result.loss, checks, optimizer.after_epoch(run.progress, count, batches))
        if stop is Stop.NO_CHANGE and (slower := optimizer.slowed(run.progress)):
            run.carry_on(slower)
            stop = Stop.MAX_ITER if slower.epochs >= most else None
        if stop:
            return stop


def _dropout_key(seed: int, progress: Progress) -> int:
    """A new key for every epoch, also over calls of partial_fit, which restart the shuffler."""
    return int(np.random.SeedSequence([seed, progress.samples_seen]).generate_state(1)[0])
