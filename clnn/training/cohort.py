"""A cohort: networks of one shape, each with its own weights, rows and settings.

One launch serves them all. On a CPU a thread takes a model, and on a GPU each has its own groups.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.backprop import STEP_SIZE, Pass, choose_variant
from clnn.network.description import MODEL_FIELDS
from clnn.network.layout import Layout, layout_for
from clnn.network.optimizers import OPTIMIZERS, Settings
from clnn.network.workload import Workload
from clnn.runtime.buffer import Buffer, aligned_zeros
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.training import scores
from clnn.training.batching import Batching, BatchLearner
from clnn.training.judge import CURVES, Given
from clnn.training.learner import new_judge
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
        self._sent = self._table[:0]
        for column, name in zip(self._table.T, MODEL_FIELDS, strict=True):
            if isinstance(buffer := self.arguments.get(name), Buffer):
                column[:] = starts.get(name, np.arange(work.cohort) * (buffer.size // work.cohort))

    def enqueue(self, live: Sequence[int], keys: Sequence[int] | int = 0) -> None:
        """Queue the pass of the `live` models."""
        table = self._table[list(live)]
        table[:, MODEL_FIELDS.index("key")] = keys
        if not np.array_equal(table, self._sent):
            self._queue.write(self._models, table)
        self._sent = table
        self.launch(self._queue, self._work.total, True, planes=len(live))


class Cohort:
    """The `problems` have one network, and as many rows as each other to learn and validate on.

    A model validates on rows of the arrays that it learns from.
    """

    def __init__(self, queue: Queue, problems: Sequence[Problem]) -> None:
        first, count = problems[0], len(problems)
        self._queue, layout = queue, layout_for(queue.device, first.network)
        dtype, rows = first.network.dtype, len(first.samples)
        optimizer = OPTIMIZERS[first.network.optimizer]
        self._shape = count, 1 + optimizer.slots, layout.size
        flat = aligned_zeros(math.prod(self._shape), dtype)
        for own, problem in zip(flat.reshape(self._shape), problems, strict=True):
            start = problem.start
            for array, tensors in zip(own, [start.tensors, *start.slots], strict=False):
                layout.pack(tensors, array)
        state = queue.adopt(flat)
        take = cache(lambda buffer: queue.take(buffer).reshape(count, 1 + optimizer.slots, -1))
        self.learners = [_Member(own, layout, number, take) for number, own in enumerate(problems)]

        shared = layout.arguments(queue) | {"state": state, "key": 0}
        shared |= dict.fromkeys(("links", "places", "columns", "row_starts", "outputs"))
        starts = {}
        for name, field in _DATA.items():
            shared[name], starts[name] = _joined(
                queue, [getattr(p.samples, field) for p in problems]
            )
        work = Workload(layout, False, rows, self.learners[0].batch, True, cohort=count)
        settings = [own.solver.settings(own.problem) for own in self.learners]
        steps = queue.empty(count * self.learners[0].steps * STEP_SIZE, dtype)
        of_epoch = {"order": queue.empty(count * rows, np.int32), "steps": steps}
        self._learning = _CohortPass(queue, work, settings, shared | of_epoch, starts)
        self._validation: _CohortPass | None = None
        measures = {"losses": self._learning.tallies}
        if held_out := [p.validation for p in problems if p.validation is not None]:
            self._validation = self._bound(held_out, first.score is not None, shared, starts)
            width = first.network.sizes[-1]
            measures |= scores.measures(queue, self._validation, first.score, held_out, width)
        rules = [problem.rules for problem in problems]
        self._judge = new_judge(queue, [state], measures, self._learning.seconds, rules)
        for learner in self.learners:
            learner.queue, learner.judge = queue, self._judge
        given = self._judge, self.learners, self._learning.arguments, starts["sample_weights"]
        self._batching = Batching(*given)

    def _bound(
        self,
        held_out: list[Samples],
        has_outputs: bool,
        shared: dict[str, Any],
        starts: dict[str, Any],
    ) -> _CohortPass:
        queue, first, count, rows = self._queue, self.learners[0], len(held_out), len(held_out[0])
        layout, outputs = first.layout, None
        if has_outputs:
            outputs = queue.empty(count * rows * layout.network.sizes[-1], layout.dtype)
        steps = np.array([[0, 0, 1 / own.total_weight(), 0] for own in held_out], layout.dtype)
        orders = np.array([own.rows for own in held_out], np.int32)
        own = {"order": queue.upload(orders), "steps": queue.upload(steps), "outputs": outputs}
        work = Workload(layout, False, rows, rows, False, cohort=count)
        arrays = np.arange(count) * self._shape[1] + first.judged
        starts = starts | {"state": (arrays * layout.size).tolist()}
        return _CohortPass(queue, work, [Settings()] * count, shared | own, starts)

    def enqueue_round(self, starts: Mapping[int, Progress], count: int) -> None:
        live = {number: (self.learners[number], start) for number, start in starts.items()}
        self._batching.plan_round(live, count)
        for epoch in range(count):
            self._judge.begin_epoch()
            self._batching.begin_epoch(live, epoch)
            self._learning.enqueue(list(live), [own.key(at, epoch) for own, at in live.values()])
            if self._validation:
                self._validation.enqueue(list(live))
            self._judge.end_epoch(self._scored(live) if self.learners[0].needs_host else {})

    def _scored(self, live: Iterable[int]) -> Given:
        """Wait, and let each model's own function score its outputs, if its loss is finite."""
        assert self._validation
        count, width = self._shape[0], self.learners[0].layout.network.sizes[-1]
        losses = self._queue.take_later(self._validation.tallies).reshape(count, -1)
        outputs = self._queue.read(self._validation.arguments["outputs"]).reshape(count, -1, width)
        return {
            number: {"validation_score": score.of_outputs(outputs[number])}
            for number in live
            if (score := self.learners[number].problem.score) and np.isfinite(losses[number]).all()
        }


class _Member(BatchLearner):
    """One model of a cohort. `take` gives all models' arrays in a buffer, once training has ended.

    It is `judged` by one of its arrays: the weights, or their average.
    """

    def __init__(
        self, problem: Problem, layout: Layout, number: int, take: Callable[[Buffer], np.ndarray]
    ) -> None:
        self.plan_batches(problem)
        self.problem, self.layout, self._number, self._take = problem, layout, number, take
        optimizer = OPTIMIZERS[problem.network.optimizer]
        self.judged = optimizer.slots if optimizer.averages else 0
        held_out, score = problem.validation, problem.score
        self.curves = CURVES[: 1 + (held_out is not None) + (score is not None)]
        self.needs_host = score is not None and not score.kind
        if held_out is not None and not self.needs_host:
            self.score_divisor = held_out.total_weight()

    def read(self, buffers: Sequence[Buffer], is_final: bool) -> list[np.ndarray]:
        return list(self._take(buffers[0])[self._number].copy())

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        if not all(np.isfinite(array).all() for array in arrays):
            raise self.diverged(state.progress.epochs)
        views = list(map(self.layout.views, arrays))
        return replace(state, tensors=views[self.judged], slots=views[1:])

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
