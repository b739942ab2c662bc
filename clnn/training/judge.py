"""The end of each epoch, on the device: log the curves, apply the rules, and keep snapshots.

A round is the epochs that the host queues between two waits. A rule may halt a model within one.
Kernels that were already queued then go on changing its state, but not its log or its snapshots.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime import tiles
from clnn.runtime.buffer import Buffer
from clnn.runtime.call import Call
from clnn.runtime.device import Device, require_total_room
from clnn.runtime.program import Program
from clnn.runtime.queue import Build, Queue

CURVES = ("loss", "validation_loss", "validation_score")
_MOST_ITEMS = 128  # in a group; the first adds up the others' sums alone
_THREAD_WORDS, _ITEM_WORDS = 2**16, 16  # are worth one more thread or work-item to copy

# What the host has measured of an epoch itself, by model and curve.
Given = Mapping[int, Mapping[str, float]]


class Standing(NamedTuple):
    """The kernels' ``Standing``: a model's rules and counters. Epochs count within the round.

    The sums of the loss and of the score have divisors, and a loss from `limit` on has diverged.
    `watched` numbers one of the `CURVES`. A lack of progress does not count in the first `warm_up`
    epochs. `best_epoch` is -1 if the best came before the round. The default is a model at rest.
    """

    loss_divisor: float = 1
    score_divisor: float = 1
    limit: float = math.inf
    target: float = -math.inf
    watched: float = 0
    tol: float = 0
    patience: float = math.inf
    warm_up: float = 0
    best: float = math.inf
    stale: float = 0
    best_epoch: float = -1
    epochs: float = -1
    is_halted: float = 1


class Log(NamedTuple):
    """A model's round, with the `values` of each curve. If it `is_intact`, no later epoch began."""

    standing: Standing
    values: dict[str, list[float]]
    is_intact: bool


class Judge:
    """Judges so many `models`, whose state is in `buffers`, for rounds of up to `longest` epochs.

    `measures` has the kernel's arguments for what the device measures. There is a `last` and a
    `best` snapshot if they are `wanted`. Ranks must agree on `fp64`, so that they judge alike.
    """

    def __init__(
        self,
        queue: Queue,
        buffers: Sequence[Buffer],
        measures: dict[str, Any],
        wanted: tuple[bool, bool],
        longest: int,
        models: int = 1,
        fp64: bool = True,
    ) -> None:
        self.queue, self.buffers, self.longest, self.models = queue, buffers, longest, models
        self.wide = np.dtype(np.float64 if fp64 and queue.device.fp64 else np.float32)
        nbytes = (1 + sum(wanted)) * sum(buffer.nbytes for buffer in buffers)
        require_total_room(queue.device, nbytes, "The model, with its snapshots,")
        size = models * (len(Standing._fields) + longest * len(CURVES))
        self.log = queue.empty(size, self.wide, on_host=queue.device.kind == "cpu")
        self._measures, self._wanted = measures, wanted
        self.begun: int | None = 0  # epochs of this round; None where kernels stop by themselves

    def _snapshot(self, is_wanted: bool) -> list[Any]:
        queue, on_host = self.queue, self.queue.device.kind == "cpu"
        return [queue.empty(b.size, b.dtype, on_host) if is_wanted else None for b in self.buffers]

    @cached_property
    def last(self) -> list[Any]:
        return self._snapshot(self._wanted[0])

    @cached_property
    def best(self) -> list[Any]:
        return self._snapshot(self._wanted[1])

    @cached_property
    def program(self) -> tuple[Build, Program]:
        def plan(device: Device) -> Build:
            most = max(1, min(_MOST_ITEMS, device.local_memory // (16 * len(CURVES))))
            size = 1 if device.family == "cpu" else tiles.group_size(device, most)
            wide = "double" if self.wide == np.float64 else "float"
            parameters = {"dtype": self.buffers[0].dtype.name, "wide": wide, "group": size}
            return Build("training/epochs", dict(parameters), size)

        return self.queue.plan_and_build(plan)

    @cached_property
    def _judging(self) -> Call:
        (plan, program), measures = self.program, self._measures
        own: dict[str, Any] = dict.fromkeys(("lasting", "held_outputs", "answers"))
        own |= dict.fromkeys(("score_kind", "held_rows", "width", "target_columns"), 0)
        for name, count in (("losses", "loss_terms"), ("held_losses", "held_terms")):
            own[name] = terms = measures.get(name)
            own[count] = terms.size // self.models if terms else 0
        return self.queue.bind(program["judge"], plan.group_size, log=self.log, **own | measures)

    @cached_property
    def _keeping(self) -> list[tuple[Call, int]]:
        (plan, program), calls, words = self.program, [], np.dtype(np.uint32)
        units = tiles.ceil_div(self.queue.device.compute_units, self.models)
        share = _THREAD_WORDS if plan.group_size == 1 else _ITEM_WORDS * plan.group_size
        for buffers in zip(self.buffers, self.last, self.best, strict=True):
            state, last, best = (own and own.view(words) for own in buffers)
            own: dict[str, Any] = {
                "state": state,
                "last": last,
                "best": best,
                "size": state.size // self.models,
            }
            groups = min(tiles.ceil_div(own["size"], share), units * min(plan.group_size, 8))
            calls.append(
                (self.queue.bind(program["keep"], plan.group_size, log=self.log, **own), groups)
            )
        return calls

    def open(self, standings: Mapping[int, Standing]) -> None:
        """Begin a round of these models."""
        exact = np.array([standings.get(number, Standing()) for number in range(self.models)])
        with np.errstate(over="ignore"):
            table = exact.astype(self.wide)
        if self.wide != exact.dtype:  # A target that rounded up would halt a fit that is to go on.
            targets = table[:, (at := Standing._fields.index("target"))]
            np.nextafter(targets, -np.inf, out=targets, where=targets > exact[:, at])
        self.queue.write(self.log, table)
        self.begun = 0

    def begin_epoch(self, keeps: bool = True) -> None:
        """Queue the snapshots of the state as it is. The next kernels may change it."""
        assert self.begun is not None
        for call, groups in self._keeping if keeps else ():
            self.queue.launch(call, groups, epochs=self.begun, planes=self.models)
        self.begun += 1

    def end_epoch(self, given: Given) -> None:
        values = None
        if any(given.values()):
            rows = [[given.get(n, {}).get(name, 0) for name in CURVES] for n in range(self.models)]
            with np.errstate(over="ignore"):
                values = self.queue.upload(np.array(rows, self.wide))
        self.queue.launch(self._judging, self.models, given=values)
        self.queue.flush()

    def read(self, numbers: Sequence[int]) -> list[Log]:
        """Wait, and return the logs of these models."""
        flat, size = self.queue.read(self.log), self.models * len(Standing._fields)
        table = flat[:size].reshape(self.models, -1)
        values, logs = flat[size:].reshape(-1, self.models, len(CURVES)), []
        for number in numbers:
            epochs = int((standing := Standing(*table[number].tolist())).epochs)
            curves = dict(zip(CURVES, values[:epochs, number].T.tolist(), strict=True))
            logs.append(Log(standing, curves, self.begun in (None, epochs)))
        return logs
