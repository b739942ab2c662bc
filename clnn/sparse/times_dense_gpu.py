"""Sparse × dense on a GPU: every team of work-items takes as many entries and rows."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from clnn.runtime.buffer import Local
from clnn.runtime.call import Call
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size, power_above, power_below
from clnn.sparse.matrix import Compressed
from clnn.sparse.semiring import Semiring

_ITEM_STEPS = 7  # that an item stages in a round; an odd number spreads them over the banks
_MOST_ROUNDS = 64
_STEP_FLOPS = 16  # of a tiled product, that take as long as one step for one column


@dataclass(frozen=True)
class Plan:
    """Each of the `parts` has so many `rounds`, in which a team takes a `span` of steps."""

    dtype: np.dtype
    width: int
    group_size: int
    across: int
    block: int
    span: int
    rounds: int
    parts: int
    semiring: Semiring | None = None

    template = "sparse/times_dense_gpu"

    @property
    def parameters(self) -> dict[str, Hashable]:
        shape = {"block": self.block, "is_vector": self.width == 1}
        return {"dtype": self.dtype.name, "denormals": True, "semiring": self.semiring, **shape}

    @property
    def round_steps(self) -> int:
        return self.group_size // self.across * self.span

    @property
    def strips(self) -> int:
        return ceil_div(self.width, self.across * self.block)


def plan(device: Device, steps: int, width: int, dtype: np.dtype) -> Plan:
    """Plan for a matrix whose rows and entries together are so many `steps`."""
    item_bytes = (_ITEM_STEPS + 1) * (8 + dtype.itemsize)
    size = group_size(device, min(128, power_below(device.local_memory // 2 // item_bytes)))
    block = 4 if width > 32 else 1
    across = min(size, 32, power_above(ceil_div(width, block)))
    span = min(_ITEM_STEPS * across, 31)
    all_rounds = ceil_div(steps, size // across * span)
    wanted = math.ceil(8 * multiprocessors(device) / ceil_div(width, across * block))
    rounds = min(ceil_div(all_rounds, wanted), _MOST_ROUNDS)
    return Plan(dtype, width, size, across, block, span, rounds, ceil_div(all_rounds, rounds))


@lru_cache(maxsize=256)
def _calls(
    device: Device, steps: int, width: int, dtype: np.dtype, semiring: Semiring | None
) -> tuple[Plan, Call, Call]:
    """Bind all but the operands and the working memory."""
    queue = Queue(device)
    own, program = queue.plan_and_build(
        lambda limits: replace(plan(limits, steps, width, dtype), semiring=semiring)
    )
    arguments = {
        "across": own.across,
        "span": own.span,
        "share": own.rounds * own.round_steps,
        "parts": own.parts,
        "ends": Local(own.round_steps),
        "own_indices": Local(own.round_steps * (width > 1)),
        "own_values": Local(own.round_steps),
        "last_rows": Local(own.group_size),
        "room": Local(own.group_size),
    }
    first, second = (
        queue.bind(program[name], own.group_size, **arguments) for name in ("gather", "add_carries")
    )
    return own, first, second


def gather(
    queue: Queue,
    matrix: Compressed,
    width: int,
    arguments: dict[str, Any],
    semiring: Semiring | None,
) -> None:
    steps = matrix.lines + matrix.entries
    own, first, second = _calls(queue.device, steps, width, matrix.dtype, semiring)
    arguments = arguments | {
        "carry_lines": queue.empty(own.parts, np.int32),
        "carries": queue.empty(own.parts * width, matrix.dtype),
    }
    seconds = rough_seconds(queue.device, _STEP_FLOPS * steps * (width + 4))
    queue.launch(first, own.parts * own.strips, seconds, **arguments)
    queue.launch(second, (own.parts - 1) * own.strips, **arguments | {"effort": None})
