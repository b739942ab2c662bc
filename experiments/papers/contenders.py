"""The contenders in C, which every paper has."""

from collections.abc import Callable
from functools import partial
from typing import Any

from experiments.baselines import compiled
from experiments.harness.stage import Contender
from experiments.harness.views import BASELINE, BEST


def in_c(run: Callable[..., Any], method: str = BASELINE, **more: Any) -> Contender:
    """It is timed inside C, so that a small case is not mostly the cost of calling it."""
    return Contender(method, run, clock=compiled.clock, **more)


def both_in_c(run: Callable[..., Any], **more: Any) -> list[Contender]:
    """Give the paper's sequential program and the best plain C, from a `run` that takes `best`."""
    return [in_c(run, **more), in_c(partial(run, best=True), BEST, **more)]
