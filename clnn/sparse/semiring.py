"""A product's own addition and multiplication."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.dense import elementwise
from clnn.errors import InputError
from clnn.formula.operations import OPERATIONS, name_of
from clnn.formula.source import Term, Writer, c_type
from clnn.formula.tracing import Graph, Step, graph_of, require_short
from clnn.runtime.buffer import Buffer
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided

_ADDITIONS = "add", "minimum", "maximum", "logical_or"


class Semiring(NamedTuple):
    """The kernels compute in `dtype`, which holds both operands and the `result`.

    `add` is C on a and b, and `multiply` the body of a function of them, which needs the `scalars`
    of lib/math.mako. Where it `is_swapped`, a kernel's first operand is the user's second.
    """

    dtype: np.dtype
    result: np.dtype
    element: str
    identity: Any
    zero: str
    add: str
    multiply: str
    scalars: tuple[str, ...]
    is_swapped: bool = False


def semiring_of(given: Any, left: np.dtype, right: np.dtype) -> Semiring:
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])
    if not (is_pair and isinstance(given[0], np.ufunc) and name_of(given[0]) in _ADDITIONS):
        raise InputError(
            "semiring must be a pair (add, multiply), where add is np.add, np.minimum, np.maximum "
            f"or np.logical_or, and multiply is a formula of two values; got {given!r}."
        )
    steps, (_, _, *constants) = graph_of(given[1], 2)
    require_short(len(steps))
    if not all(np.ndim(own) == 0 and np.asarray(own).dtype.kind in "biuf" for own in constants):
        raise InputError("The constants of a semiring's multiply must be single real numbers.")
    numbers: Any = ((type(number := np.asarray(own).item()), number) for own in constants)
    return _semiring(given[0].__name__, steps, tuple(numbers), left, right)


@lru_cache(maxsize=64)
def _semiring(add: str, steps: tuple[Step, ...], numbers: Any, *types: np.dtype) -> Semiring:
    graph, common = Graph(steps, [None, None, *(own for _, own in numbers)]), np.result_type(*types)
    if common.kind == "c" or not elementwise.is_supported(common):
        raise InputError(f"A semiring needs real operands of up to 64 bits, not {common}.")
    result = graph.replay([Term("", own) for own in types], Writer(1).apply).dtype
    is_count = not (graph.reads(0) or graph.reads(1)) or (result.kind == "b" and add == "add")
    if add == "logical_or":
        result = np.dtype(bool)
    elif is_count and common.kind == "f":
        result = common
    elif result.kind == "b" and add == "add":
        result = np.dtype(np.int64)
    result, dtype = (
        np.result_type(own, np.float32) if own.kind == "f" else own
        for own in (result, np.result_type(common, result))
    )
    writer = Writer(1)
    operands = [
        Term(writer.cast(Term(x, dtype), own), own) for x, own in zip("ab", types, strict=True)
    ]
    product = writer.cast(
        Term(writer.cast(graph.replay(operands, writer.apply), result), result), dtype
    )
    identity = _identity(add, result)
    if [name for name, _ in steps] == ["add"] and not numbers and result.kind in "iu" and identity:
        # The integer that stands for "no path" stays so, as infinity would.
        zero = writer.cast(identity, dtype)
        product = f"a == {zero} || b == {zero} ? {zero} : {product}"
    forms: Any = OPERATIONS["maximum" if add == "logical_or" else add].c
    return Semiring(
        dtype,
        result,
        c_type(dtype),
        identity,
        writer.cast(identity, dtype, stays_scalar=True),
        (forms["biufc"] if add == "add" else forms).format(a="a", b="b"),
        " ".join([*writer.lines, f"return {product};"]),
        tuple(sorted({c_type(own) for own in writer.types})),
    )


def _identity(add: str, dtype: np.dtype) -> Any:
    if add not in ("minimum", "maximum") or dtype.kind == "b":
        return int(add == "minimum")
    limits = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return limits[add == "minimum"]


def swapped(semiring: Semiring | None, swaps: bool = True) -> Semiring | None:
    return semiring and semiring._replace(is_swapped=semiring.is_swapped != swaps)


def clear(queue: Queue, sums: Buffer, semiring: Semiring | None) -> Buffer:
    """Fill a buffer with what an empty sum is."""
    if semiring and semiring.identity:
        target = Strided.whole(sums, queue.device, (sums.size,))
        elementwise.enqueue(queue, lambda: sums.dtype.type(semiring.identity), target)
    else:
        queue.clear(sums)
    return sums


def empty_sums(queue: Queue, size: int, dtype: np.dtype, semiring: Semiring | None) -> Buffer:
    if semiring and semiring.identity:
        return clear(queue, queue.scratch(size, dtype), semiring)
    return queue.zeros(size, dtype)
