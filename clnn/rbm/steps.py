"""A pass of a restricted Boltzmann machine over rows, as a list of steps for each batch.

The kernels keep the visible units of two phases, and one layer of hidden units: the chain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from clnn.runtime.device import Device, scratch_bytes
from clnn.runtime.profiling import Effort


class Action(IntEnum):
    READ_VISIBLE = 0  # the batch's rows into the DATA phase
    READ_HIDDEN = 1  # the batch's rows into the chain
    UP = 2  # from the visible units of some phases; the last one's outcome goes to the chain
    DOWN = 3  # from the chain to the MODEL phase
    UPDATE = 4
    WRITE_VISIBLE = 5  # the MODEL phase
    WRITE_HIDDEN = 6  # the chain
    WRITE_ERROR = 7  # each row's mean squared difference between the phases
    WRITE_SCORE = 8  # from the SUMS of the DATA phase


class Phase(IntEnum):
    DATA = 0
    MODEL = 1


class Outcome(IntEnum):
    NOTHING = 0
    MEAN = 1
    SAMPLE = 2
    SUMS = 3


CONSTANTS = tuple((item.name, item.value) for kind in (Action, Phase, Outcome) for item in kind)


class Step(NamedTuple):
    """The kernels' ``Step``. The steps of a pass that sample each have a `draw` of their own."""

    action: Action
    first_phase: Phase = Phase.DATA
    last_phase: Phase = Phase.DATA
    outcome: Outcome = Outcome.NOTHING
    draw: int = 0


Steps = tuple[Step, ...]

_READ = Step(Action.READ_VISIBLE)
_MEAN_UP = Step(Action.UP, outcome=Outcome.MEAN)
_MEAN_DOWN = Step(Action.DOWN, outcome=Outcome.MEAN)

TRANSFORM = (_READ, _MEAN_UP, Step(Action.WRITE_HIDDEN))
DECODE = (Step(Action.READ_HIDDEN), _MEAN_DOWN, Step(Action.WRITE_VISIBLE))
ERROR = (_READ, _MEAN_UP, _MEAN_DOWN, Step(Action.WRITE_ERROR))
SCORE = (_READ, Step(Action.UP, outcome=Outcome.SUMS), Step(Action.WRITE_SCORE))


def _walk(count: int) -> Steps:
    """List Gibbs steps that start from the data: up with draw 0, down with draw 1, and so on."""
    steps: list[Step] = []
    for step in range(count):
        phase = Phase.MODEL if step else Phase.DATA
        steps.append(Step(Action.UP, phase, phase, Outcome.SAMPLE, 2 * step))
        steps.append(Step(Action.DOWN, outcome=Outcome.SAMPLE, draw=2 * step + 1))
    return tuple(steps)


def gibbs(count: int) -> Steps:
    return (_READ, *_walk(count), Step(Action.WRITE_VISIBLE))


def learning(count: int, persistent: bool) -> Steps:
    """Contrastive divergence with `count` Gibbs steps. It takes 2 · `count` draws.

    Persistent chains do not start from the data, and end with draw 0 instead.
    """
    if persistent:
        up = Step(Action.UP, Phase.DATA, Phase.MODEL, Outcome.SAMPLE)
        return (_READ, *_walk(count)[1:], up, Step(Action.UPDATE))
    return (_READ, *_walk(count), Step(Action.UP, Phase.MODEL, Phase.MODEL), Step(Action.UPDATE))


def key_after(seed: int, draws: int) -> int:
    """Return the key of a pass after so many draws. A step adds its own in the same way."""
    return (seed + draws * 0x9E3779B9) % 2**32


def shuffle_bits(total: int) -> int:
    """Count the bits in each half of a row's number."""
    return max(1, ((total - 1).bit_length() + 1) // 2)


def shuffled(total: int, key: int) -> np.ndarray:
    """Give the order of the kernels' `row_at`, for rows that the host must send."""

    def scrambled(x: np.ndarray) -> np.ndarray:
        x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
        x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
        return np.asarray(x ^ x >> 16)

    bits, rows, left = shuffle_bits(total), np.arange(total, dtype=np.uint32), np.arange(total)
    mask, keys = (1 << bits) - 1, scrambled(np.arange(6, dtype=np.uint32) - np.uint32(key))
    while len(left):
        own = rows[left]
        for turn_key in keys:
            own = (own & mask) << bits | ((own >> bits) + scrambled(own & mask ^ turn_key)) & mask
        rows[left], left = own, left[own >= total]
    return rows.astype(np.int32)


# Queues a range of batches, given the arguments that change from one to the next.
Launcher = Callable[..., None]


@dataclass(frozen=True)
class Job:
    """`steps` over `total` rows. Only a job that learns has a `batch` size of its own."""

    inputs: int
    units: int
    dtype: np.dtype
    steps: Steps
    total: int
    batch: int | None = None

    def most_rows(self, device: Device) -> int:
        row_bytes = 3 * (self.inputs + self.units) * self.dtype.itemsize
        return scratch_bytes(device) // row_bytes

    @property
    def _products(self) -> int:
        products = sum(step.action in (Action.UP, Action.DOWN) for step in self.steps)
        return products + 2 * (self.batch is not None)

    def effort(self, rows: int, share: float) -> Effort:
        """Count a `share` of a batch's products, with the zeros that a CPU skips."""
        weights = self.inputs * self.units
        return Effort(2 * self._products * rows * weights * share, weights * self.dtype.itemsize)

    def flops(self, rows: int) -> int:
        """Count the dense products of a batch, which reads every weight however few its rows."""
        return 2 * self._products * (rows + 8) * (self.inputs + 16) * (self.units + 16)
