"""The epoch loop of sgd, adam and rprop."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.ops.backprop import Learning
from clnn.ops.network import DeviceNetwork, Recipe, Samples
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.training import lbfgs
from clnn.training.merging import merge_equal_rows
from clnn.training.optimizers import SLOTS, Optimizer
from clnn.training.progress import Progress, Rules, Standing, Stop
from clnn.training.run import Run, Watchers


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

    queue = learning.queue
    order = shuffled(order)
    while True:
        progress = run.progress
        key = _dropout_key(batching.dropout_seed, progress) if optimizer.dropout else 0
        learning.enqueue(order, optimizer.rates(progress, learning.batches), key)
        run.enqueue_checks()
        queue.flush()
        if progress.epochs + 1 < run.rules.max_iter:
            order = shuffled(order)  # while the device works
        queue.wait()
        stop = run.record(learning.loss, optimizer.after_epoch(progress, count, learning.batches))
        if stop is Stop.NO_CHANGE and (slower := optimizer.slowed(run.progress)):
            run.carry_on(slower)
            stop = Stop.MAX_ITER if slower.epochs >= run.rules.max_iter else None
        if stop:
            return stop


def _dropout_key(seed: int, progress: Progress) -> int:
    """A new key for every epoch, also over calls of partial_fit, which restart the shuffler."""
    return int(np.random.SeedSequence([seed, progress.samples_seen]).generate_state(1)[0])
