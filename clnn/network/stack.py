"""A stack on the device: networks of one shape, each with its own weights, rows and settings.

One launch serves them all. On a CPU a thread takes a model, and on a GPU each has its own groups.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clnn.network.backprop import STEP_SIZE, Pass, choose_variant
from clnn.network.description import MODEL_FIELDS
from clnn.network.layout import layout_for
from clnn.network.optimizers import OPTIMIZERS, Settings
from clnn.network.shuffle_cpu import Shuffler
from clnn.network.solver import Problem
from clnn.network.workload import Workload
from clnn.runtime.buffer import Buffer, aligned_zeros
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div
from clnn.training.state import Tensors

_DATA = {
    "x": "x",
    "y": "y",
    "sample_weights": "weights",
}  # the kernels' names, and those of Samples


class _StackedPass(Pass):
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
        self._models = queue.empty(work.stack * len(MODEL_FIELDS), np.int64)
        variant = "fused" if queue.device.family == "cpu" else choose_variant(queue.device, work)
        super().__init__(queue, work, variant, settings, arguments | {"models": self._models})
        self._table = np.zeros((work.stack, len(MODEL_FIELDS)), np.int64)
        for column, name in zip(self._table.T, MODEL_FIELDS, strict=True):
            if isinstance(buffer := self._arguments.get(name), Buffer):
                column[:] = starts.get(name, np.arange(work.stack) * (buffer.size // work.stack))

    def enqueue(self, live: list[int], keys: Sequence[int] | int = 0) -> np.ndarray:
        """Queue the pass of the `live` models. Return a row of tallies for every model."""
        table = self._table[live]
        table[:, MODEL_FIELDS.index("key")] = keys
        self._queue.write(self._models, table)
        self._queue.clear(self._tallies)
        self.launch(self._queue, self._work.total, True, planes=len(live))
        return self._read_tallies(self._queue).reshape(self._work.stack, -1)


class Stack:
    """The `problems` have one network, and as many rows as each other to learn and validate on.

    A model validates on rows of the arrays that it learns from. The host fills `orders` and `steps`
    for each epoch, and may change them after the next wait. If the stack `shuffles` the rows
    itself, it reads `orders` only for the first epoch.
    """

    def __init__(
        self,
        queue: Queue,
        problems: Sequence[Problem],
        batch: int,
        settings: list[Settings],
        shuffles: bool,
    ) -> None:
        first, count = problems[0], len(problems)
        self._queue, self._layout = queue, layout_for(queue.device, first.network)
        dtype, rows = first.network.dtype, len(first.samples)
        optimizer = OPTIMIZERS[first.network.optimizer]
        self._shape = count, 1 + optimizer.slots, self._layout.size
        self._judged = optimizer.slots if optimizer.averages else 0  # the array that counts
        flat = aligned_zeros(int(np.prod(self._shape)), dtype)
        for own, problem in zip(flat.reshape(self._shape), problems, strict=True):
            start = problem.start
            for array, tensors in zip(own, [start.tensors, *start.slots], strict=False):
                self._layout.pack(tensors, array)
        self._state = self._kept = queue.adopt(flat)
        self.orders = np.zeros((count, rows), np.int32)
        self.steps = np.zeros((count, ceil_div(rows, batch), STEP_SIZE), dtype)
        self._orders = queue.empty(self.orders.size, np.int32)
        self._steps = queue.empty(self.steps.size, dtype)
        self._shuffler = Shuffler(queue, problems, self._orders) if shuffles else None
        self._needs_orders = True

        shared = self._layout.arguments(queue) | {"state": self._state, "key": 0}
        shared |= dict.fromkeys(("links", "places", "columns", "row_starts", "outputs"))
        starts = {}
        for name, field in _DATA.items():
            shared[name], starts[name] = _joined(
                queue, [getattr(p.samples, field) for p in problems]
            )
        work = Workload(self._layout, False, rows, batch, True, stack=count)
        of_epoch = {"order": self._orders, "steps": self._steps}
        self._learning = _StackedPass(queue, work, settings, shared | of_epoch, starts)
        self._validation: _StackedPass | None = None
        self._outputs: Buffer | None = None
        if held_out := [p.validation for p in problems if p.validation is not None]:
            self._kept = queue.part(self._state, slice(0, self._state.size))
            self._bind_validation(held_out, first.score is not None, shared, starts)

    def _bind_validation(
        self, held_out: list[Samples], scores: bool, shared: dict[str, Any], starts: dict[str, Any]
    ) -> None:
        queue, layout, count, rows = self._queue, self._layout, len(held_out), len(held_out[0])
        if scores:
            self._outputs = queue.empty(count * rows * layout.network.sizes[-1], layout.dtype)
        steps = np.array([[0, 0, 1 / own.total_weight(), 0] for own in held_out], layout.dtype)
        orders = np.array([own.rows for own in held_out], np.int32)
        own = {"order": queue.upload(orders), "steps": queue.upload(steps)}
        work = Workload(layout, False, rows, rows, False, stack=count)
        arguments = shared | own | {"outputs": self._outputs}
        arrays = np.arange(count) * self._shape[1] + self._judged
        starts = starts | {"state": (arrays * layout.size).tolist()}
        self._validation = _StackedPass(queue, work, [Settings()] * count, arguments, starts)

    def enqueue(self, live: list[int], keys: Sequence[int]) -> dict[str, np.ndarray]:
        """Queue an epoch of the `live` models.

        After the next wait, the arrays have a row for every model: the terms of its ``"loss"`` and
        ``"validation_loss"``, and its ``"outputs"`` for the validation rows.
        """
        if self._needs_orders:
            self._queue.write(self._orders, self.orders)
        if self._shuffler:
            self._shuffler.enqueue(live)
            self._needs_orders = False
        self._queue.write(self._steps, self.steps)
        results = {"loss": self._learning.enqueue(live, keys)}
        if self._validation:
            results["validation_loss"] = self._validation.enqueue(live)
        if self._outputs:
            outputs = np.empty(self._outputs.size, self._outputs.dtype)
            self._queue.read_later(self._outputs, outputs)
            results["outputs"] = outputs.reshape(self._shape[0], -1, self._layout.network.sizes[-1])
        return results

    def keep(self, model: int) -> None:
        """Keep a model's state as its best. Without validation, the latest is always that."""
        if self._kept is not self._state:
            size = self._state.size // self._shape[0]
            self._queue.copy_span(self._kept, self._state, slice(model * size, (model + 1) * size))

    def read(self) -> list[list[Tensors] | None]:
        """Wait, and return each model's best weights and slots, or None if they are not finite."""
        order = [self._judged, *range(1, self._shape[1])]
        return [
            [self._layout.views(array) for array in own[order]] if np.isfinite(own).all() else None
            for own in self._queue.take(self._kept).reshape(self._shape)
        ]


def _joined(queue: Queue, arrays: list[Any]) -> tuple[Buffer | None, list[int]]:
    """Put each distinct array into one buffer, and say where each of the `arrays` begins in it."""
    if arrays[0] is None:
        return None, []
    distinct = {id(array): array.ravel() for array in arrays}
    starts = dict(
        zip(distinct, np.cumsum([0, *map(len, distinct.values())]).tolist(), strict=False)
    )
    whole = np.concatenate([*distinct.values()]) if len(distinct) > 1 else arrays[0]
    return queue.share(whole), [starts[id(array)] for array in arrays]
