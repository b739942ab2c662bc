"""Rewrite a formula so that exponentials which cancel do not overflow on the way.

In float32, ``log(cosh(x))`` and ``exp(x) / (1 + exp(x))`` would be infinite or NaN from x = 89.
So a value that comes of exponentials is also kept as ``factor * exp(power)``, with a factor of
ordinary size. A logarithm, a quotient or a root is then taken of that form.
"""

from typing import Any, NamedTuple

import numpy as np

from clnn.formula.operations import function_named
from clnn.formula.text import Formula
from clnn.formula.tracing import Graph, Symbol, graph_of

_EXPONENTS = {"square": 2.0, "sqrt": 0.5, "reciprocal": -1.0}
_BASES = {"log": np.e, "log2": 2, "log10": 10}


class _Scaled(NamedTuple):
    plain: Any
    factor: Any
    power: Any


def without_overflow(formula: Formula) -> Graph:
    return graph_of(lambda *x: _parts(formula.graph.replay(x, _apply)).plain, formula.arity)


def _parts(value: Any) -> _Scaled:
    return value if type(value) is _Scaled else _Scaled(value, value, 0.0)


def _from_parts(factor: Any, power: Any) -> _Scaled:
    return _Scaled(factor * np.exp(power), factor, power)


def _apply(name: str, operands: list[Any]) -> Any:
    (a, b, *_), function = map(_parts, [*operands, None]), function_named(name)
    plain, (first, *second) = function(*(_parts(own).plain for own in operands)), operands
    if name in ("exp", "exp2"):
        return _Scaled(plain, 1.0, a.plain if name == "exp" else a.plain * np.log(2))
    if name == "power" and isinstance(first, float) and first > 0:
        return _Scaled(plain, 1.0, b.plain * np.log(first))
    if name in ("cosh", "sinh", "expm1"):
        # Unlike abs, this has the slope of one side at 0, where both sides are the same function.
        size = (side := np.where(a.plain < 0, -1.0, 1.0)) * a.plain
        if name == "expm1":
            return _Scaled(plain, -side * np.expm1(-size), np.where(a.plain < 0, 0.0, size))
        twice = 1 + np.exp(-2 * size) if name == "cosh" else -side * np.expm1(-2 * size)
        return _Scaled(plain, twice / 2, size)
    if not any(type(own) is _Scaled for own in operands):
        return plain
    if name in ("add", "subtract"):
        is_first, other = a.power > b.power, b.factor * (1.0 if name == "add" else -1.0)
        less = np.exp(np.where(is_first, b.power - a.power, a.power - b.power))
        factor = np.where(is_first, a.factor + other * less, a.factor * less + other)
        return _Scaled(plain, factor, np.where(is_first, a.power, b.power))
    for truth, masked in ((a, b), (b, a)):  # as in (x < 0) * exp(x), where 0 may meet infinity
        if name == "multiply" and getattr(truth.plain, "name", "").startswith(("less", "greater")):
            return np.where(truth.plain, masked.plain, 0.0)
    if name in ("multiply", "divide"):
        power = a.power + b.power if name == "multiply" else a.power - b.power
        scaled = _from_parts(function(a.factor, b.factor), power)
        may_cancel = type(second[0]) is _Scaled and (type(first) is _Scaled or name == "divide")
        return scaled if may_cancel else scaled._replace(plain=plain)
    if name in ("negative", "absolute"):
        return _Scaled(plain, function(a.factor), a.power)
    if name in _EXPONENTS or (name == "power" and type(b.plain) is not Symbol):
        exponent = _EXPONENTS.get(name, b.plain)
        return _from_parts(np.power(a.factor, exponent), a.power * exponent)
    if name in _BASES:
        return (np.log(a.factor) + a.power) * (1 / np.log(_BASES[name]))
    if name == "log1p":
        less = np.exp(np.where(is_large := a.power > 0, -a.power, a.power))
        rest = np.where(is_large, a.factor - 1.0 + less, a.factor * less)
        return np.where(is_large, a.power, 0.0) + np.log1p(rest)
    return plain
