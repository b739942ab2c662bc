"""Apply a formula to the elements of arrays on a device.

A graph's leaves are numbers and arrays. The work goes either to a `Queue`, or directly to a CPU
that takes NumPy's arrays where they lie.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clnn.dense.elementwise_plans import Cut, Number, Operand, plan, result_of
from clnn.errors import InputError
from clnn.formula.operations import Unsupported
from clnn.formula.tracing import Graph, Step, Symbol, traced
from clnn.runtime.costs import HostCpu, host_cpu
from clnn.runtime.device import Device, require_dtype
from clnn.runtime.direct import on_array
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Dense, Strided, View, memory_of, shared

_PYTHON_NUMBERS = bool, int, float


def is_supported(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


def require_supported(device: Device, dtype: np.dtype) -> None:
    if not is_supported(dtype):
        raise InputError(f"No device computes in {dtype}. Convert to float64 or complex128.")
    require_dtype(device, dtype)


def described(leaves: Sequence[Any], queue: Queue | None) -> tuple[tuple[Operand, ...], list[Any]]:
    """Say how each leaf lies, and give its number or its memory."""
    operands, values = list[Any](), []
    for leaf in leaves:
        if type(leaf) is complex:  # which is as wide as the widest float beside it
            types = {own.dtype.char for own in leaves if hasattr(own, "dtype")}
            leaf = np.array(leaf, "F" if types & {*"efF"} and not types & {*"dD"} else "D")
        if type(leaf) in _PYTHON_NUMBERS:
            operand: Any = Number(np.dtype(bool)) if type(leaf) is bool else type(leaf)
        elif isinstance(leaf, np.generic) and leaf.dtype.kind != "c":
            operand = Number(leaf.dtype)
        elif type(leaf) is Strided:
            operand, leaf = leaf.view, leaf.buffer if queue else leaf.buffer.host
        elif queue:
            there = shared(queue, np.asarray(leaf), "An operand")
            operand, leaf = there.view, there.buffer
        else:
            memory, strides, offset = memory_of(leaf := np.asarray(leaf))
            operand, leaf = View(leaf.dtype, leaf.shape, strides, offset), memory
        operands.append(operand)
        values.append(leaf)
    return tuple(operands), values


def launch(
    runner: Queue | Device,
    steps: tuple[Step, ...],
    operands: tuple[Operand, ...],
    values: list[Any],
    target: View,
    memory: Any,
    cut: Cut | None = None,
) -> None:
    if 0 in target.shape:
        return
    device = runner.device if isinstance(runner, Queue) else runner
    call, groups, names, numbers = plan(device, steps, operands, target, cut)
    arguments = {name: values[at] for at, name in names}
    for at, name, kind, limits in numbers:
        arguments[name] = _number(values[at], kind, limits)
    if isinstance(runner, Queue):
        runner.launch(call, groups, target_start=memory, **arguments)
    else:
        call.run(groups, target_start=memory, **arguments)


def _number(value: Any, kind: Any, limits: range | None) -> Any:
    if limits is None:
        return kind(value).item()
    if int(value) not in limits:
        raise Unsupported(f"The number {value} does not suit an operation in {kind.__name__}.")
    return int(value)


def enqueue(queue: Queue, function: Callable[..., Any], target: Strided, *arrays: Dense) -> None:
    """Queue a function of arrays. It is cast to the target's type."""
    graph = traced(function, [Symbol() for _ in arrays])
    operands, values = described([*arrays, *graph.leaves[len(arrays) :]], queue)
    launch(queue, graph.steps, operands, values, target.view, target.buffer)


def converted(queue: Queue, array: Strided, dtype: np.dtype) -> Strided:
    """Return an array in this type and row after row. It may be the same array."""
    if array.dtype == dtype and array.is_whole:
        return array
    result = Strided.whole(queue.scratch(array.size, dtype), queue.device, array.shape)
    enqueue(queue, lambda x: x, result, array)
    return result


def direct_cpu(device: Device, leaves: Sequence[Any]) -> HostCpu | None:
    is_there = all(own.buffer.host is not None for own in leaves if type(own) is Strided)
    return host_cpu(device) if is_there else None


def evaluate(graph: Graph, device: Device, stays: bool, out: Strided | None = None) -> Dense:
    """Compute a formula into `out` or a new array, which either `stays` there or is NumPy's."""
    if (cpu := direct_cpu(device, (*graph.leaves, out))) is None:
        with Queue(device) as queue:
            operands, values = described(graph.leaves, queue)
            view, _ = _target(graph.steps, operands, out)
            memory = (
                out.buffer
                if out is not None
                else queue.empty(math.prod(view.shape), view.dtype, True)
            )
            launch(queue, graph.steps, operands, values, view, memory)
            result = Strided(memory, device, view.shape, view.strides, view.offset)
            return result if stays else result.within(queue.take(memory))
    operands, values = described(graph.leaves, None)
    view, seconds = _target(graph.steps, operands, out)
    flat: Any = out.buffer.host if out is not None else np.empty(math.prod(view.shape), view.dtype)
    launch(cpu.for_work(seconds)[0], graph.steps, operands, values, view, flat)
    if out is not None:
        return out
    if stays:
        return Strided(on_array(device, flat), device, view.shape, view.strides)
    return np.ndarray(view.shape, view.dtype, flat, 0, [s * flat.itemsize for s in view.strides])


def _target(
    steps: tuple[Step, ...], operands: tuple[Operand, ...], out: Strided | None
) -> tuple[View, float]:
    try:
        view, seconds = result_of(steps, operands)
        fits = out is None or np.broadcast_shapes(view.shape, out.shape) == out.shape
    except InputError:
        raise
    except ValueError as error:
        shapes = ", ".join(
            str(own.shape) for own in (*operands, out) if isinstance(own, View | Strided)
        )
        raise InputError(f"The shapes {shapes} do not broadcast together.") from error
    if out is None:
        return view, seconds
    if not fits:
        raise InputError(f"A result of shape {view.shape} does not fit into {out.shape}.")
    if not np.can_cast(view.dtype, out.dtype, "same_kind"):
        raise TypeError(f"A result of {view.dtype} cannot be written into {out.dtype}.")
    return out.view, seconds
