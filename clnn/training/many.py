"""Train many networks, each by its own rules: sort them into cohorts, and share those out."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.layout import layout_for
from clnn.network.optimizers import OPTIMIZERS
from clnn.runtime import forks
from clnn.runtime.device import Device, budget
from clnn.runtime.feed import window_rows
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, even_step
from clnn.training.cohort import Cohort
from clnn.training.epochs import Shown, run_epochs
from clnn.training.monitor import FitMonitor
from clnn.training.solver import Problem
from clnn.training.state import Stop, TrainingState

Result = TrainingState | DivergenceError | None

_COHORT_BYTES = 2**30
_COHORTS_A_DEVICE = 4  # where there are several devices, so that a fast one can take more


def train(problems: Sequence[Problem], show: Shown = None) -> list[Result]:
    """Give each its state, or why it has none. Ctrl-C leaves None for those without an epoch."""
    results: dict[Problem, Result] = dict.fromkeys(problems)
    with suppress(KeyboardInterrupt):
        for devices in dict.fromkeys(tuple(own.devices) for own in problems):
            cohorts = list(_cohorts([own for own in problems if tuple(own.devices) == devices]))
            if len(devices) > 1 and len(cohorts) > 1:
                _share_out(cohorts, devices, results, show)
            else:
                for cohort in cohorts:
                    _train_cohort(cohort, devices[0], results, show)
    return list(results.values())


def is_interrupted(results: Sequence[Result]) -> bool:
    return any(not own or getattr(own, "stop", None) is Stop.INTERRUPT for own in results)


def _cohorts(problems: list[Problem]) -> Iterator[list[Problem]]:
    """Sort the problems into lists that one cohort can hold. One that suits no cohort is alone."""
    alike: dict[Hashable, list[Problem]] = {}
    for problem in problems:
        samples, held_out = problem.samples, problem.validation and len(problem.validation)
        shape = len(samples), held_out, problem.solver.step_rows(len(samples))
        key = problem.network, shape, samples.weights is None, problem.score and problem.score.kind
        alike.setdefault(key if _can_join(problem) else problem, []).append(problem)
    for same in alike.values():
        most = min(_most_models(same, device) for device in same[0].devices)
        if (devices := len(same[0].devices)) > 1:
            most = min(most, max(2, ceil_div(len(same), _COHORTS_A_DEVICE * devices)))
        size = even_step(len(same), most)
        yield from (same[first : first + size] for first in range(0, len(same), size))


def _can_join(problem: Problem) -> bool:
    fits = isinstance(problem.samples.x, np.ndarray) and not any(
        window_rows(device, problem.samples) for device in problem.devices
    )
    return fits and all(layer.joins_cohorts for layer in problem.network.layers)


def _most_models(problems: list[Problem], device: Device) -> int:
    """Count the models whose state, snapshots, gradients and own data fit the device together."""
    if len(problems) == 1:
        return 1
    network, samples = problems[0].network, problems[0].samples
    each = 12 * layout_for(device, network).size * network.dtype.itemsize + 8 * samples.x.shape[0]
    for name in ("x", "y"):
        if len({id(getattr(own.samples, name)) for own in problems}) > 1:
            each += getattr(samples, name).nbytes
    return max(1, budget(device, 4, _COHORT_BYTES) // each)


def _train_cohort(
    problems: list[Problem], device: Device, results: dict[Problem, Result], show: Shown
) -> None:
    def note(problem: Problem, result: Callable[[], TrainingState]) -> None:
        try:
            results[problem] = state if (state := result()).progress.epochs else None
        except DivergenceError as error:
            results[problem] = error

    first, *others = problems
    needs_cohort = show or OPTIMIZERS[first.network.optimizer].averages
    if not others and not (needs_cohort and _can_join(first)):
        # Alone, all threads can share its batches.
        note(first, lambda: first.solver.train(replace(first, devices=[device])))
    else:
        with Queue(device) as queue:
            cohort = Cohort(queue, problems)
            monitors = [FitMonitor(m, m.problem.start, m.problem.rules) for m in cohort.learners]
            with suppress(KeyboardInterrupt):
                run_epochs(monitors, cohort.enqueue_round, show)
            for problem, monitor in zip(problems, monitors, strict=True):
                note(problem, monitor.result)
    if is_interrupted([results[problem] for problem in problems]):
        raise KeyboardInterrupt


def _share_out(
    cohorts: list[list[Problem]],
    devices: Sequence[Device],
    results: dict[Problem, Result],
    show: Shown,
) -> None:
    """Let each device take the next cohort when it is free. An error or Ctrl-C stops them all."""
    forks.require_usable(in_thread=False)
    waiting, stopped = SimpleQueue[list[Problem]](), threading.Event()
    for cohort in cohorts:
        waiting.put(cohort)

    def go_on(epochs: int) -> None:
        if show:
            show(epochs)
        if stopped.is_set():
            raise KeyboardInterrupt

    def work(device: Device) -> None:
        try:
            while not stopped.is_set():
                _train_cohort(waiting.get_nowait(), device, results, go_on)
        except (Empty, KeyboardInterrupt):
            pass
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(len(devices), "clnn-device") as threads:
        try:
            list(threads.map(work, devices))
        finally:
            stopped.set()
