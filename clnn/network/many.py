"""Train many networks at once, each by its own rules: sort them into stacks, and run those."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import Empty, SimpleQueue

import numpy as np

from clnn.errors import DivergenceError
from clnn.network.backprop import Batches
from clnn.network.gradient_descent import Course, GradientDescent
from clnn.network.layout import layout_for
from clnn.network.optimizers import OPTIMIZERS
from clnn.network.shuffle_cpu import can_shuffle
from clnn.network.solver import Problem, divergence
from clnn.network.stack import Stack
from clnn.runtime import forks
from clnn.runtime.device import Device, budget
from clnn.runtime.feed import window_rows
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, even_step
from clnn.training.learner import Supervision
from clnn.training.state import Rules, Stop, Tensors, TrainingState

Hook = Callable[[], object] | None

_STACK_BYTES = 2**30
_STACKS_A_DEVICE = 4  # where there are several devices, so that a fast one can take more


class Member:
    """One model's training. When that has ended, `result` is its state, or why it has none."""

    def __init__(self, solver: GradientDescent, problem: Problem, rules: Rules) -> None:
        self.solver, self.problem, self.rules = solver, problem, rules
        self.progress = problem.start.progress
        self.curves = {name: list(curve) for name, curve in problem.start.curves.items()}
        self.stop: Stop | None = None
        self.result: TrainingState | DivergenceError | None = None

    def record(self, course: Course, values: dict[str, float]) -> bool:
        """Take in an epoch's values, and tell whether it is the best so far."""
        progress = course.advanced(self.progress)
        for name, value in values.items():
            if name.endswith("loss") and not math.isfinite(value):
                self.result = divergence(self.problem.network.dtype, progress.epochs, name)
                return False
            self.curves.setdefault(name, []).append(value)
        progress, is_best = self.rules.judged(progress, values)
        if course.is_warming_up(progress):
            progress = replace(progress, stale=0)
        self.stop = self.rules.verdict(progress, self.curves["loss"])
        if self.stop is Stop.NO_CHANGE and (slower := course.slowed(progress)):
            progress, self.stop = slower, self.rules.verdict(slower, self.curves["loss"])
        self.progress = progress
        return is_best

    def end(self, arrays: list[Tensors] | None) -> None:
        """Take its weights and slots from the device."""
        if self.result is None and arrays is None:
            self.result = divergence(self.problem.network.dtype, self.progress.epochs)
        elif self.result is None and arrays and self.progress.epochs:
            start, stop = self.problem.start, self.stop or Stop.INTERRUPT
            given = self.progress, self.curves, start.solver, start.watch, stop
            self.result = TrainingState(arrays[0], arrays[1:], {}, *given)

    def train_alone(self, device: Device) -> None:
        problem = replace(self.problem, devices=[device])
        try:
            self.result = self.solver.train(problem, Supervision(self.rules))
        except DivergenceError as error:
            self.result = error
            return
        self.progress, self.stop = self.result.progress, self.result.stop
        if self.stop is Stop.INTERRUPT:
            raise KeyboardInterrupt


def train(members: Sequence[Member], after_epoch: Hook = None) -> None:
    """Train them all. After Ctrl-C, those that have finished an epoch have their `result`."""
    alike: dict[Hashable, list[Member]] = {}
    for member in members:
        alike.setdefault(tuple(member.problem.devices), []).append(member)
    for sharing in alike.values():
        devices = sharing[0].problem.devices
        stacks = list(_stacks(sharing, devices))
        if len(devices) > 1 and len(stacks) > 1:
            _share_out(stacks, devices, after_epoch)
        else:
            for stack in stacks:
                _train_stack(stack, devices[0], after_epoch)


def _stacks(members: list[Member], devices: Sequence[Device]) -> Iterator[list[Member]]:
    """Sort the members into lists that one stack can hold. One that suits no stack is alone."""
    alike: dict[Hashable, list[Member]] = {}
    for member in members:
        problem, samples = member.problem, member.problem.samples
        held_out = problem.validation is not None and len(problem.validation)
        shape = len(samples), held_out, member.solver.step_rows(len(samples))
        key = problem.network, shape, samples.weights is None, problem.score is None
        alike.setdefault(key if _can_stack(problem) else member, []).append(member)
    for same in alike.values():
        most = min(_most_models(same, device) for device in devices)
        if len(devices) > 1:
            most = min(most, max(2, ceil_div(len(same), _STACKS_A_DEVICE * len(devices))))
        size = even_step(len(same), most)
        yield from (same[first : first + size] for first in range(0, len(same), size))


def _can_stack(problem: Problem) -> bool:
    fits = isinstance(problem.samples.x, np.ndarray) and not any(
        window_rows(device, problem.samples) for device in problem.devices
    )
    return fits and all(layer.stacks for layer in problem.network.layers)


def _most_models(members: list[Member], device: Device) -> int:
    """Count the models whose state, gradients and own data fit the device together."""
    if len(members) == 1:
        return 1
    problem, samples = members[0].problem, members[0].problem.samples
    itemsize = problem.network.dtype.itemsize
    each = 8 * layout_for(device, problem.network).size * itemsize + 8 * samples.x.shape[0]
    for name in ("x", "y"):
        if len({id(getattr(member.problem.samples, name)) for member in members}) > 1:
            each += getattr(samples, name).nbytes
    return max(1, budget(device, 4, _STACK_BYTES) // each)


def _train_stack(members: list[Member], device: Device, after_epoch: Hook) -> None:
    needs_stack = after_epoch or OPTIMIZERS[members[0].problem.network.optimizer].averages
    if len(members) == 1 and not (needs_stack and _can_stack(members[0].problem)):
        members[0].train_alone(device)  # where all threads can share its batches
        return
    problems, solvers = [m.problem for m in members], [m.solver for m in members]
    rows = len(problems[0].samples)
    shuffles = all(solver.shuffle and solver.step_rows(rows) < rows for solver in solvers)
    if shuffles := shuffles and can_shuffle(device, problems):
        solvers = [replace(solver, shuffle=False) for solver in solvers]  # the stack does it
    courses = list(map(Course, solvers, problems))
    batch, settings = courses[0].batch, [m.solver.settings(m.problem) for m in members]
    tables = [Batches(problem.samples, batch, problem.network.dtype) for problem in problems]
    with Queue(device) as queue:
        stack = Stack(queue, problems, batch, settings, shuffles)
        live = list(range(len(members)))
        try:
            while live:
                keys = []
                for number in live:
                    order, rates, key = courses[number].epoch(members[number].progress)
                    stack.orders[number] = order
                    stack.steps[number] = tables[number].steps(order, rates)
                    keys.append(key)
                results = stack.enqueue(live, keys)
                queue.ticket()
                for number in live:
                    courses[number].prepare_next()
                queue.wait()
                for number, values in _values(results, problems, live):
                    if members[number].record(courses[number], values):
                        stack.keep(number)
                live = [n for n in live if members[n].stop is members[n].result is None]
                if after_epoch:
                    after_epoch()
        finally:
            for member, arrays in zip(members, stack.read(), strict=True):
                member.end(arrays)


def _values(
    results: dict[str, np.ndarray], problems: list[Problem], live: list[int]
) -> Iterator[tuple[int, dict[str, float]]]:
    """Give each live model's value for each of its curves."""
    outputs = results.pop("outputs", None)
    with np.errstate(invalid="ignore"):
        sums = {name: terms.sum(1, np.float64).tolist() for name, terms in results.items()}
    for number in live:
        values, score = {name: each[number] for name, each in sums.items()}, problems[number].score
        if score and outputs is not None and math.isfinite(values["validation_loss"]):
            values["validation_score"] = score(outputs[number])
        yield number, values


def _share_out(stacks: list[list[Member]], devices: Sequence[Device], after_epoch: Hook) -> None:
    """Let each device take the next stack when it is free. An error or Ctrl-C stops them all."""
    forks.require_usable(in_thread=False)
    waiting, stopped = SimpleQueue[list[Member]](), threading.Event()
    for stack in stacks:
        waiting.put(stack)

    def go_on() -> None:
        if after_epoch:
            after_epoch()
        if stopped.is_set():
            raise KeyboardInterrupt

    def work(device: Device) -> None:
        try:
            while not stopped.is_set():
                _train_stack(waiting.get_nowait(), device, go_on)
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
