"""Plan the kernel that applies a formula to broadcast arrays, and perhaps reduces one axis."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.formula.operations import CASTS, OPERATIONS
from clnn.formula.source import Term, Writer, c_type
from clnn.formula.tracing import Graph, Step
from clnn.runtime.call import Call
from clnn.runtime.costs import thread_seconds
from clnn.runtime.device import Device, lanes, require_dtype
from clnn.runtime.kernels import Kernels
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import Queue
from clnn.runtime.strided import View
from clnn.runtime.tiles import ceil_div

_STEP_FLOPS = 8  # One step of a formula takes about as long as so many operations of a product.
_SPAN, _CPU_SPAN = 256, 1024  # A slot reduces so many elements, or on a CPU vectors along the axis.
_REMEDY = "Keep the arrays and NumPy's numbers in float32"


class Number(NamedTuple):
    """A number of NumPy's, which has a type of its own. Python's is described by its class."""

    dtype: np.dtype


Operand = View | Number | type


def _written(steps: tuple[Step, ...], operands: tuple[Operand, ...], width: int) -> Any:
    writer = Writer(width)
    terms = [
        Term(f"x{i}", getattr(own, "dtype", own), type(own) is not View)
        for i, own in enumerate(operands)
    ]
    return writer, Graph(steps, terms).replay((), writer.apply)


@lru_cache(maxsize=512)
def result_of(steps: tuple[Step, ...], operands: tuple[Operand, ...]) -> tuple[View, float]:
    """Describe a new result, and estimate a thread's seconds. It lies as its largest operand."""
    views = [own for own in operands if type(own) is View]
    shape, dtype = (
        np.broadcast_shapes(*(v.shape for v in views)),
        _written(steps, operands, 1)[1].dtype,
    )
    like = next(
        (own.strides for own in views if own.shape == shape and all(own.strides)), (1,) * len(shape)
    )
    strides, size = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (abs(like[axis]), -axis)):
        strides[axis], size = size, size * shape[axis]
    result = View(dtype, shape, tuple(strides), 0)
    return result, thread_seconds(size * len(steps) * _STEP_FLOPS, _nbytes([*views, result]))


def _nbytes(views: list[View]) -> int:
    return sum(math.prod(own.shape) * own.dtype.itemsize for own in views)


class Cut(NamedTuple):
    """A reduction by the operation `name` along an `axis`, in `pieces`.

    Piece p takes every `step`th of the `reach` elements from p · `jump` on. They are the target's
    last axis if the reduced axis is the one `along` which memory lies, and else its first.
    """

    name: str
    axis: int
    along: bool
    pieces: int
    jump: int
    reach: int
    step: int


def cut_of(family: str, name: str, view: View, axis: int) -> Cut:
    """Cut by the shape alone, so that the order of a sum does not depend on the threads."""
    depth, others = view.shape[axis], [a for a, n in enumerate(view.shape) if n > 1 and a != axis]
    along = all(abs(view.strides[a]) > abs(view.strides[axis]) and depth >= 16 for a in others)
    span = _CPU_SPAN * 8 if along and family == "cpu" else _SPAN
    pieces = ceil_div(depth, span)
    if along and family == "gpu":  # neighbouring items then read side by side
        return Cut(name, axis, along, pieces, 1, depth, pieces)
    return Cut(name, axis, along, pieces, span, span, 1)


class Plan(NamedTuple):
    """`call` lacks the arrays, which have these `names`, and the `numbers`, with their types."""

    call: Call
    groups: int
    names: tuple[tuple[int, str], ...]
    numbers: tuple[tuple[int, str, Any, range | None], ...]


@lru_cache(maxsize=512)
def plan(
    device: Device,
    steps: tuple[Step, ...],
    operands: tuple[Operand, ...],
    target: View,
    cut: Cut | None = None,
) -> Plan:
    arrays = {f"x{i}": own for i, own in enumerate(operands) if type(own) is View}
    shape = np.broadcast_shapes(*(own.shape for own in arrays.values())) if cut else target.shape
    strides = {name: _spread(own, shape) for name, own in arrays.items()}
    arguments: dict[str, Any] = {}
    if cut:
        strides["place"] = [int(axis == cut.axis) for axis in range(len(shape))]
        arguments = {"depth": shape[cut.axis], "reach": cut.reach, "step": cut.step}
        inward = {name: own.pop(cut.axis) for name, own in strides.items()}
        for name, own in strides.items():
            own.insert(len(own) * cut.along, inward[name] * cut.jump)
    arrays["target"], strides["target"] = target, list(target.strides)
    sizes, strides = _merged(target.shape, strides, is_ordered=cut is not None)
    axes, along = len(sizes), bool(cut and cut.along and device.family == "cpu")
    if cut:
        strides = {name: [*own, inward.get(name, 0)] for name, own in strides.items()}

    types = _written(steps, operands, 1)[0].types | {own.dtype for own in arrays.values()}
    for dtype in types:
        require_dtype(device, dtype, _REMEDY)
    width = lanes(device, np.dtype(f"f{min(8, max(4, *(own.itemsize for own in types)))}"))
    is_narrow = axes > 1 and 2 * sizes[-1] <= width and not along
    if device.family == "gpu" or is_narrow or any(own.kind == "c" for own in types):
        width = 1
    if along:
        arguments["step"] = width
    writer, result = _written(steps, operands, width)
    numbers = {f"x{i}": own.dtype for i, own in enumerate(operands) if type(own) is Number}
    numbers |= writer.numbers
    across = {name: own[axes - 1 + along] for name, own in strides.items()}
    forms = cut and OPERATIONS[cut.name].c
    combine = (forms["biufc"] if isinstance(forms, dict) else forms or "").format(a="a", b="b")
    queue = Queue(device)
    kernels = Kernels(
        queue,
        "dense/elementwise",
        device.family,
        lanes=width,
        axes=axes,
        along=along,
        arrays=tuple(
            (name, _stored(own.dtype), {0: "none", 1: "one"}.get(across[name] * (width > 1), "any"))
            for name, own in arrays.items()
        ),
        numbers=tuple((name, c_type(own)) for name, own in numbers.items()),
        result=writer.cast(result, target.dtype),
        lines=tuple(writer.lines),
        scalars=tuple(sorted({c_type(own) for own in writer.types})),
        combine=combine,
    )

    slots = math.prod(sizes[:-1]) * ceil_div(sizes[-1], 1 if along else width)
    arguments |= {f"size{axis}": size for axis, size in enumerate(sizes)} | {"slots": slots}
    arguments |= {f"{name}_offset": own.offset for name, own in arrays.items()}
    arguments |= {f"{n}_stride{a}": s for n, own in strides.items() for a, s in enumerate(own)}
    arithmetic = sum(name not in CASTS and name != "copy" for name, _ in steps) + bool(cut)
    effort = Effort(math.prod(shape) * arithmetic, _nbytes([*arrays.values()]), result.dtype)
    call = queue.bind(kernels.program["apply"], kernels.group_size, **arguments, effort=effort)
    groups = min(slots, kernels.groups(slots if device.family == "gpu" else math.prod(shape)))
    names = tuple((int(name[1:]), f"{name}_start") for name in arrays if name != "target")
    given = tuple((int(name[1:]), name, own.type, _limits(own)) for name, own in numbers.items())
    return Plan(call, groups, names, given)


def _limits(dtype: np.dtype) -> range | None:
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else None


def _stored(dtype: np.dtype) -> str:
    return {"e": "half", "?": "truth"}.get(dtype.char) or c_type(dtype)


def _spread(view: View, shape: tuple[int, ...]) -> list[int]:
    """Give an array's strides when it is broadcast."""
    own = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    return [0] * (len(shape) - len(own)) + own


def _merged(
    shape: tuple[int, ...], strides: dict[str, list[int]], is_ordered: bool
) -> tuple[list[int], dict[str, list[int]]]:
    """Order the axes as the target lies, and join neighbours that lie end to end in every array."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if not is_ordered:
        axes.sort(key=lambda axis: -abs(strides["target"][axis]))
    sizes, found = list[int](), {name: list[int]() for name in strides}
    for axis in axes:
        if sizes and all(found[n][-1] == own[axis] * shape[axis] for n, own in strides.items()):
            sizes[-1] *= shape[axis]
            for own in found.values():
                own.pop()
        else:
            sizes.append(shape[axis])
        for name, own in found.items():
            own.append(strides[name][axis])
    return (sizes, found) if sizes else ([1], {name: [0] for name in strides})
