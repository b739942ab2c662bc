"""A cohort: networks of one shape, each with its own weights, rows and settings.

One launch serves them all. On a CPU a thread takes a model, and on a GPU each has its own groups.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.backprop import STEP_SIZE, Batches, Pass, choose_variant
from clnn.network.description import MODEL_FIELDS
from clnn.network.layout import layout_for
from clnn.network.optimizers import OPTIMIZERS, Settings
from clnn.network.shuffle_cpu import Shuffler, can_shuffle
from clnn.network.workload import Workload
from clnn.runtime.buffer import Buffer, aligned_zeros
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.training.gradient_descent import BatchLearner
from clnn.training.learner import Measures, Snapshot
from clnn.training.solver import Problem, divergence
from clnn.training.state import Progress, TrainingState

# The kernels' names for the data, and those of `Samples`.
_DATA = {"x": "x", "y": "y", "sample_weights": "weights"}


class _CohortPass(Pass):
    """A pass of any of the models. `starts` has the offsets in the data, which they may share."""

    def __init__(
        self,
        queue: Queue,
        work: Workload,
        settings: list[Settings],
        arguments: dict[str, Any],
        starts: dict[str, list[int]],
    ) -> None:
        self._queue, self._work = queue, work
        self._models = queue.empty(work.cohort * len(MODEL_FIELDS), np.int64)
        variant = "fused" if queue.device.family == "cpu" else choose_variant(queue.device, work)
        super().__init__(queue, work, variant, settings, arguments | {"models": self._models})
        self._table = np.zeros((work.cohort, len(MODEL_FIELDS)), np.int64)
        for column, name in zip(self._table.T, MODEL_FIELDS, strict=True):
            if isinstance(buffer := self._arguments.get(name), Buffer):
                column[:] = starts.get(name, np.arange(work.cohort) * (buffer.size // work.cohort))

    def enqueue(self, live: list[int], keys: Sequence[int] | int = 0) -> np.ndarray:
        """Queue the pass of the `live` models. Return a row of tallies for every model."""
        table = self._table[live]
        table[:, MODEL_FIELDS.index("key")] = keys
        self._queue.write(self._models, table)
        self._queue.clear(self._tallies)
        self.launch(self._queue, self._work.total, True, planes=len(live))
        return self._read_tallies(self._queue).reshape(self._work.cohort, -1)


class Cohort:
    """The `problems` have one network, and as many rows as each other to learn and validate on.

    A model validates on rows of the arrays that it learns from. Each of the `learners` fills its
    row of `orders` and `steps`, and notes its dropout's key in `keys`, for the next `launch`. If
    the cohort shuffles the rows itself, it reads `orders` only for the first epoch.
    """

    def __init__(self, queue: Queue, problems: Sequence[Problem]) -> None:
        first, count = problems[0], len(problems)
        self.queue, self.layout = queue, layout_for(queue.device, first.network)
        dtype, rows = first.network.dtype, len(first.samples)
        optimizer = OPTIMIZERS[first.network.optimizer]
        self.shape = count, 1 + optimizer.slots, self.layout.size
        self.judged = optimizer.slots if optimizer.averages else 0  # the array that counts
        flat = aligned_zeros(math.prod(self.shape), dtype)
        for own, problem in zip(flat.reshape(self.shape), problems, strict=True):
            start = problem.start
            for array, tensors in zip(own, [start.tensors, *start.slots], strict=False):
                self.layout.pack(tensors, array)
        self.state = self.best = queue.adopt(flat)
        # The host needs the order of rows that have weights, to weigh each batch.
        randoms = [problem.random for problem in problems]
        shuffles = all(p.solver.shuffle and p.solver.step_rows(rows) < rows for p in problems)
        shuffles = shuffles and first.samples.weights is None and can_shuffle(queue.device, randoms)
        self.learners = [_Member(self, n, own, not shuffles) for n, own in enumerate(problems)]
        self.orders = np.zeros((count, rows), np.int32)
        self.steps = np.zeros((count, self.learners[0].steps, STEP_SIZE), dtype)
        self.keys: dict[int, int] = {}
        self._orders = queue.empty(self.orders.size, np.int32)
        self._steps = queue.empty(self.steps.size, dtype)
        self._shuffler = Shuffler(queue, randoms, self._orders) if shuffles else None
        self._needs_orders = True

        shared = self.layout.arguments(queue) | {"state": self.state, "key": 0}
        shared |= dict.fromkeys(("links", "places", "columns", "row_starts", "outputs"))
        starts = {}
        for name, field in _DATA.items():
            shared[name], starts[name] = _joined(
                queue, [getattr(p.samples, field) for p in problems]
            )
        work = Workload(self.layout, False, rows, self.learners[0].batch, True, cohort=count)
        settings = [own.solver.settings(own.problem) for own in self.learners]
        of_epoch = {"order": self._orders, "steps": self._steps}
        self._learning = _CohortPass(queue, work, settings, shared | of_epoch, starts)
        self._validation: _CohortPass | None = None
        self._outputs: Buffer | None = None
        if held_out := [p.validation for p in problems if p.validation is not None]:
            self.best = queue.empty(self.state.size, dtype)
            self._bind_validation(held_out, first.score is not None, shared, starts)

    def _bind_validation(
        self, held_out: list[Samples], scores: bool, shared: dict[str, Any], starts: dict[str, Any]
    ) -> None:
        queue, layout, count, rows = self.queue, self.layout, len(held_out), len(held_out[0])
        if scores:
            self._outputs = queue.empty(count * rows * layout.network.sizes[-1], layout.dtype)
        steps = np.array([[0, 0, 1 / own.total_weight(), 0] for own in held_out], layout.dtype)
        orders = np.array([own.rows for own in held_out], np.int32)
        own = {"order": queue.upload(orders), "steps": queue.upload(steps)}
        work = Workload(layout, False, rows, rows, False, cohort=count)
        arguments = shared | own | {"outputs": self._outputs}
        arrays = np.arange(count) * self.shape[1] + self.judged
        starts = starts | {"state": (arrays * layout.size).tolist()}
        self._validation = _CohortPass(queue, work, [Settings()] * count, arguments, starts)

    def launch(self) -> None:
        """Queue an epoch of the models that have noted one.

        After the next wait, `tallies` and `outputs` have a row for every model: the terms of each
        of its losses, and its outputs for the validation rows.
        """
        queue, live, keys, self.keys = self.queue, list(self.keys), list(self.keys.values()), {}
        if self._needs_orders:
            queue.write(self._orders, self.orders)
        if self._shuffler:
            self._shuffler.enqueue(live)
            self._needs_orders = False
        queue.write(self._steps, self.steps)
        self.tallies = {"loss": self._learning.enqueue(live, keys)}
        if self._validation:
            self.tallies["validation_loss"] = self._validation.enqueue(live)
        if self._outputs:
            outputs = np.empty(self._outputs.size, self.layout.dtype)
            queue.read_later(self._outputs, outputs)
            self.outputs = outputs.reshape(self.shape[0], -1, self.layout.network.sizes[-1])

    @cached_property
    def final_arrays(self) -> np.ndarray:
        """Each model's best weights and slots."""
        return self.queue.take(self.best).reshape(self.shape)


class _Member(BatchLearner):
    """One model of a cohort. No epoch runs ahead, so its present state serves as its snapshot."""

    seconds = math.inf

    def __init__(self, cohort: Cohort, number: int, problem: Problem, shuffles: bool) -> None:
        self.plan_batches(problem, shuffles)
        self.queue, self.buffers, self.problem = cohort.queue, [cohort.state], problem
        # A cycle with the cohort would keep its buffers until the next garbage collection.
        self._cohort: Cohort = weakref.proxy(cohort)
        self._number = number
        self._table = Batches(problem.samples, self.batch, problem.network.dtype)

    def enqueue(self, progress: Progress) -> Measures:
        cohort, number = self._cohort, self._number
        order, rates, cohort.keys[number] = self.epoch(progress)
        cohort.orders[number], cohort.steps[number] = order, self._table.steps(order, rates)
        return self._measures

    def _measures(self) -> dict[str, float]:
        cohort, number, score = self._cohort, self._number, self.problem.score
        values = {name: sum(terms[number].tolist()) for name, terms in cohort.tallies.items()}
        if score and math.isfinite(values["validation_loss"]):
            values["validation_score"] = score(cohort.outputs[number])
        return values

    def snapshot(self, in_use: list[Snapshot | None]) -> Snapshot:
        return [self._cohort.state]

    def kept(self, snapshot: Snapshot) -> Snapshot:
        if (cohort := self._cohort).best is not cohort.state:
            first = self._number * (size := math.prod(cohort.shape[1:]))
            self.queue.copy_span(cohort.best, cohort.state, slice(first, first + size))
        return [cohort.best]

    def read(self, snapshot: Snapshot, is_final: bool) -> list[np.ndarray]:
        return list(self._cohort.final_arrays[self._number].copy())

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        if not all(np.isfinite(array).all() for array in arrays):
            raise self.diverged(state.progress.epochs)
        views = list(map(self._cohort.layout.views, arrays))
        return replace(state, tensors=views[self._cohort.judged], slots=views[1:])

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        return divergence(self.problem.network.dtype, epoch, curve)


def _joined(queue: Queue, arrays: list[Any]) -> tuple[Buffer | None, list[int]]:
    """Put each distinct array into one buffer, and say where each of the `arrays` begins in it."""
    if arrays[0] is None:
        return None, []
    distinct = {id(array): array.ravel() for array in arrays}
    starts = dict(zip(distinct, accumulate(map(len, distinct.values()), initial=0), strict=False))
    whole = np.concatenate([*distinct.values()]) if len(distinct) > 1 else arrays[0]
    return queue.share(whole), [starts[id(array)] for array in arrays]
