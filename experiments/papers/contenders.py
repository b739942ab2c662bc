"""The contenders that several papers have."""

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


def for_epochs(contender: Contender, run: int, reported: int) -> Contender:
    """Have it `run` so many epochs, and scale its time to those `reported`.

    A slow method can then run fewer, and a quick one enough that setting up a fit does not show.
    """
    return contender._replace(run=partial(contender.run, epochs=run), repeats=run / reported)
