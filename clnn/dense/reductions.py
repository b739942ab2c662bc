"""Sums, maxima and dot products of arrays on a device, in an order that only the shapes decide."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from clnn.dense.elementwise import described, direct_cpu, launch
from clnn.dense.elementwise_plans import Cut, Operand, cut_of, result_of
from clnn.formula.tracing import Graph, Step
from clnn.runtime.costs import thread_seconds
from clnn.runtime.direct import on_array
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided, View

_COPY: tuple[Step, ...] = (("copy", (~0,)),)


def reduced(name: str, graph: Graph, axes: Sequence[int]) -> Strided:
    """Reduce a formula by an operation along `axes`, of which there is at least one.

    Its arrays have one shape, with at least one element. The first leaf is one of them.
    """
    first: Strided = graph.leaves[0]
    device, steps, leaves = first.device, graph.steps, graph.leaves
    is_alone = sum(type(own) is Strided for own in leaves) == 1
    if len(axes) == first.ndim > 1 and is_alone and (first.is_by_rows or first.T.is_by_rows):
        leaves, axes = [replace(first, shape=(first.size,), strides=(1,)), *leaves[1:]], [0]
    queue: Any = None if (cpu := direct_cpu(device, leaves)) else Queue(device)
    operands, values = described(leaves, queue)
    for cut, target, rest, seconds in _passes(device.family, name, steps, operands, tuple(axes)):
        size = math.prod(target.shape)
        memory = np.empty(size, target.dtype) if cpu else queue.empty(size, target.dtype)
        runner = cpu.for_work(seconds)[0] if cpu else queue
        launch(runner, steps, operands, values, target, memory, cut)
        steps, operands, values = _COPY, (rest,), [memory]
    if queue:
        queue.wait()
    return Strided(on_array(device, memory) if cpu else values[0], device, rest.shape, rest.strides)


@lru_cache(maxsize=256)
def _passes(
    family: str, name: str, steps: tuple[Step, ...], operands: tuple[Operand, ...], axes: Any
) -> list[tuple[Cut, View, View, float]]:
    """List each launch's cut, its target, that target as the next reads it, and a thread's seconds.

    An axis that was cut into pieces keeps its place, and is reduced again.
    """
    source: Any = operands[0]
    (like, seconds), left, passes = result_of(steps, operands), sorted(axes), []
    while left:
        cut = cut_of(family, name, source, axis := left.pop())
        shape = [*source.shape[:axis], *source.shape[axis + 1 :]]
        shape.insert(at := len(shape) * cut.along, cut.pieces)
        strides = [math.prod(shape[later + 1 :]) for later in range(len(shape))]
        target = View(like.dtype, tuple(shape), tuple(strides), 0)
        pieces, stride = shape.pop(at), strides.pop(at)
        if pieces > 1:
            shape.insert(axis, pieces)
            strides.insert(axis, stride)
            left.append(axis)
        source = View(like.dtype, tuple(shape), tuple(strides), 0)
        passes.append((cut, target, source, seconds))
        seconds = thread_seconds(nbytes=math.prod(shape) * like.dtype.itemsize)
    return passes


def along_axes(name: str, array: Strided, dtype: np.dtype, axis: Any, keepdims: bool) -> Strided:
    """Reduce in this type, with NumPy's meaning of `axis` and `keepdims`.

    Of no elements, a minimum is 1 and the others are 0, as they are for truth values.
    """
    axes = np.arange(array.ndim)[
        slice(None) if axis is None else np.ravel(axis).astype(int)
    ].tolist()
    kept = [1 if at in axes else size for at, size in enumerate(array.shape)]
    shape = kept if keepdims else [size for at, size in enumerate(kept) if at not in axes]
    if not array.size:
        with Queue(array.device) as queue:
            return Strided.copy_of(queue, np.full(shape, name == "minimum", dtype))
    graph = Graph(((dtype.name, (~0,)),), [array if axes else array.indexed((None,))])
    result = reduced(name, graph, axes or [0])
    return Strided.whole(result.buffer, array.device, tuple(shape))


def dot(a: Strided, b: Strided, conjugates: bool) -> Strided:
    """Multiply two vectors of one length, which is not 0."""
    steps: Any = (("multiply", (~0, ~1)),)
    if conjugates and a.dtype.kind == "c":
        steps = ("conjugate", (~0,)), ("multiply", (0, ~1))
    return reduced("add", Graph(steps, [a, b]), [0])
