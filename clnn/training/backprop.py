"""Training by backprop: sgd, adam, rprop and lbfgs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from clnn.ops.backprop import Learning, Result
from clnn.ops.backprop_ranks import SharedLearning
from clnn.ops.network import DeviceNetwork
from clnn.runtime.queue import Queue
from clnn.training import lbfgs
from clnn.training.epochs import SHORT_EPOCH, run_epochs
from clnn.training.merging import merge_equal_rows
from clnn.training.optimizers import SLOTS, Optimizer
from clnn.training.progress import Progress, Standing, Stop
from clnn.training.run import Run, Training


@dataclass(frozen=True)
class Batching:
    """How an epoch's rows are dealt. `shuffler` is None to keep their order."""

    size: int
    shuffler: np.random.RandomState | None
    dropout_seed: int


def train(training: Training, batching: Batching, current: Callable[[], Optimizer]) -> Standing:
    """Train until a rule or Ctrl-C ends it. `current` is asked again after each callback."""
    optimizer = current()
    start, samples, recipe = training.start, training.samples, training.recipe
    count = len(samples)
    merges = batching.size >= count and not recipe.dropout and samples.first is None
    merged = merge_equal_rows(samples) if merges else samples
    order = np.arange(count, dtype=np.int32) if merged.rows is None else merged.rows
    with Queue(training.device) as queue:
        arrays = [start.parameters, *start.slots]
        network = DeviceNetwork(queue, recipe, arrays, SLOTS[optimizer.solver])
        size = min(batching.size, len(merged))
        given = network, merged, size, optimizer.settings, training.variant
        learning = (
            Learning(*given) if samples.first is None else SharedLearning(*given, training.team)
        )
        run = Run(network, training, learning.feed.data if merged is samples else {})
        try:
            if optimizer.solver == "lbfgs":
                stop = lbfgs.minimize(run, learning, order, start, optimizer.max_fun)
            else:
                epochs = _Epochs(learning, order, count, batching, optimizer, current)
                for _ in range(start.progress.epochs + 1):  # a resumed fit shuffles its way there
                    epochs.prepare_next()
                stop = run_epochs(run, epochs)
        except KeyboardInterrupt:
            stop = Stop.INTERRUPT
        return run.outcome(stop)


@dataclass
class _Epochs:
    learning: Learning | SharedLearning
    order: np.ndarray
    count: int
    batching: Batching
    optimizer: Optimizer
    current: Callable[[], Optimizer]
    is_prepared: bool = False

    @property
    def runs_ahead(self) -> bool:
        # An adaptive rate depends on how the epoch before has ended.
        return self.learning.seconds < SHORT_EPOCH and self.optimizer.schedule != "adaptive"

    def enqueue(self, progress: Progress) -> Result:
        if not self.is_prepared:
            self.prepare_next()
        self.is_prepared = False
        key = _dropout_key(self.batching.dropout_seed, progress) if self.optimizer.dropout else 0
        rates = self.optimizer.rates(progress, self.learning.batches)
        return self.learning.enqueue(self.order, rates, key)

    def prepare_next(self) -> None:
        """Shuffle, in scikit-learn's own sequence."""
        if self.batching.shuffler is not None and self.learning.batches > 1:
            self.order = self.order[self.batching.shuffler.permutation(len(self.order))]
        self.is_prepared = True

    def adjust(self, progress: Progress) -> Progress:
        """A schedule goes on from where it is, in proportion to a new initial rate."""
        before, self.optimizer = self.optimizer, self.current()
        if self.optimizer.settings != before.settings:
            self.learning.configure(self.optimizer.settings)
        ratio = self.optimizer.learning_rate_init / before.learning_rate_init
        return replace(progress, rate=progress.rate * ratio)

    def advanced(self, progress: Progress) -> Progress:
        return self.optimizer.after_epoch(progress, self.count, self.learning.batches)

    def slowed(self, progress: Progress) -> Progress | None:
        return self.optimizer.slowed(progress)


def _dropout_key(seed: int, progress: Progress) -> int:
    """A new key for every epoch, also over calls of partial_fit, which restart the shuffler."""
    return int(np.random.SeedSequence([seed, progress.samples_seen]).generate_state(1)[0])
