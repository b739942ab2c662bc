"""The operations that a formula may have, under the names of their ufuncs."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy import exp, log, sqrt, where

from clnn.errors import InputError


class Operation(NamedTuple):
    """`c` is its OpenCL C on `a` and `b`, for all real types or by the kinds of NumPy's dtypes.

    There `T` casts to the operands' type, and `S` ends the name of a function in lib/math.mako.
    `slopes` takes its result and its operands. Whatever it lacks comes from the formula `same`.
    """

    c: str | dict[str, str] | None = None
    slopes: Callable[..., Any] | None = None
    onnx: str | None = None
    same: Callable[..., Any] | None = None


class Unsupported(InputError):
    """NumPy has an operation for these types, and the kernels have none."""


def _flat(*_: Any) -> tuple[()]:
    return ()


def _larger(r: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """At a tie the slope is the mean of both sides, so that kinks which cancel do so there too."""
    return (share := where(a > b, 1.0, where(a < b, 0.0, 0.5))), 1 - share


def _has_wrong_sign(rest: Any, b: Any) -> Any:
    return (rest != 0) & ((rest < 0) != (b < 0))


def _floor_divide(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return where(b == 0, a / b, np.rint((a - rest) / b) - _has_wrong_sign(rest, b))


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(exp(where(a == b, 0.0, -abs(a - b))))


def _rounding(name: str, onnx: str | None, same: Any = None) -> Operation:
    return Operation({"f": name + "({a})", "biu": "{a}"}, _flat, onnx, same)


def _expit(x: Any) -> Any:
    return scipy.special.expit(x)  # SciPy loads that module when it is first used


_PRODUCT = "{T}({a}.x * {b}.x - {a}.y * {b}.y, {a}.x * {b}.y + {a}.y * {b}.x)"
# An integer's division traps on a divisor of 0, and may on -1. NumPy gives 0 for the first.
_SIGNED, _UNSIGNED = "(({b} == {T}0 | {b} == {T}-1) ? {T}1 : {b})", "({b} == {T}0 ? {T}1 : {b})"
_DIVISIONS = {
    "f": "{a} / {b}",
    "i": "{b} == {T}0 ? {T}0 : {b} == {T}-1 ? -{a} : {a} / " + _SIGNED,
    "u": "{b} == {T}0 ? {T}0 : {a} / " + _UNSIGNED,
    "c": "divide_{S}({a}, {b})",
}
_IS_TOO_FAR = "({b} < {T}0 | {b} >= {T}(8 * sizeof({S})))"  # OpenCL would wrap such a shift
_BELL = 2 / sqrt(np.pi)

OPERATIONS = {
    "copy": Operation({"biufc": "{a}"}, lambda r, a: [1], "Identity"),
    "where": Operation(onnx="Where"),
    "add": Operation({"biufc": "{a} + {b}"}, lambda r, a, b: (1, 1), "Add"),
    "subtract": Operation({"iufc": "{a} - {b}"}, lambda r, a, b: (1, -1), "Sub"),
    "multiply": Operation({"biuf": "{a} * {b}", "c": _PRODUCT}, lambda r, a, b: (b, a), "Mul"),
    "divide": Operation(_DIVISIONS, lambda r, a, b: (1 / b, -r / b), "Div"),
    "negative": Operation({"iufc": "-{a}"}, lambda r, a: [-1], "Neg"),
    "positive": Operation({"iufc": "{a}"}, lambda r, a: [1], "Identity"),
    "conjugate": Operation({"iuf": "{a}", "c": "{T}({a}.x, -{a}.y)"}, lambda r, a: [1], "Identity"),
    "absolute": Operation(
        {"biuf": "{a} <= {T}0 ? {T}0 - {a} : {a}", "c": "hypot({a}.x, {a}.y)"},
        lambda r, a: [np.sign(a)],
        "Abs",
    ),
    "fabs": Operation(same=abs),
    "sign": Operation("{a} > {T}0 ? {T}1 : {a} < {T}0 ? {T}-1 : {a}", _flat, "Sign"),
    "copysign": Operation("copysign({a}, {b})", same=lambda a, b: abs(a) * where(b < 0, -1, 1)),
    "heaviside": Operation(same=lambda a, b: where(a == 0, b, np.sign(np.maximum(a, 0)))),
    "maximum": Operation("({a} < {b} | {b} != {b}) ? {b} : {a}", _larger, "Max"),
    "minimum": Operation(
        "({a} > {b} | {b} != {b}) ? {b} : {a}", lambda r, a, b: _larger(r, b, a), "Min"
    ),
    "fmax": Operation(same=lambda a, b: where((a < b) | (a != a), b, a)),
    "fmin": Operation(same=lambda a, b: where((a > b) | (a != a), b, a)),
    "floor": _rounding("floor", "Floor"),
    "ceil": _rounding("ceil", "Ceil"),
    "rint": _rounding("rint", "Round"),
    "trunc": _rounding("trunc", None, lambda a: where(a < 0, np.ceil(a), np.floor(a))),
    "fmod": Operation(
        {"f": "fmod_{S}({a}, {b})", "i": "{a} % " + _SIGNED, "u": "{a} % " + _UNSIGNED},
        same=lambda a, b: a - np.trunc(a / b) * b,
    ),
    "remainder": Operation(
        same=lambda a, b: where(_has_wrong_sign(r := np.fmod(a, b), b), r + b, r)
    ),
    "floor_divide": Operation(slopes=_flat, same=_floor_divide),
    "square": Operation(same=lambda a: a * a),
    "reciprocal": Operation(same=lambda a: 1 / a),
    "power": Operation(
        {"f": "pow_{S}({a}, {b})"}, lambda r, a, b: (b * a ** (b - 1), r * log(a)), "Pow"
    ),
    "sqrt": Operation("sqrt_{S}({a})", lambda r, a: [0.5 / r], "Sqrt"),
    "cbrt": Operation("cbrt({a})", same=lambda a: np.sign(a) * abs(a) ** (1 / 3)),
    "hypot": Operation(
        "hypot({a}, {b})", lambda r, a, b: (a / r, b / r), same=lambda a, b: sqrt(a * a + b * b)
    ),
    "exp": Operation("exp_{S}({a})", lambda r, a: [r], "Exp"),
    "exp2": Operation("exp2({a})", same=lambda a: exp(a * log(2))),
    "expm1": Operation("expm1({a})", lambda r, a: [exp(a)], same=lambda a: exp(a) - 1),
    "log": Operation("log_{S}({a})", lambda r, a: [1 / a], "Log"),
    "log2": Operation("log2({a})", same=lambda a: log(a) / log(2)),
    "log10": Operation("log10({a})", same=lambda a: log(a) / log(10)),
    "log1p": Operation("log1p_{S}({a})", lambda r, a: [1 / (1 + a)], same=lambda a: log(1 + a)),
    "logaddexp": Operation(slopes=lambda r, a, b: (_expit(a - b), _expit(b - a)), same=_logaddexp),
    "sin": Operation("sin_{S}({a})", lambda r, a: [np.cos(a)], "Sin"),
    "cos": Operation("cos_{S}({a})", lambda r, a: [-np.sin(a)], "Cos"),
    "tan": Operation("tan_{S}({a})", lambda r, a: [1 + r * r], "Tan"),
    "arcsin": Operation("asin({a})", lambda r, a: [1 / sqrt(1 - a * a)], "Asin"),
    "arccos": Operation("acos({a})", lambda r, a: [-1 / sqrt(1 - a * a)], "Acos"),
    "arctan": Operation("atan({a})", lambda r, a: [1 / (1 + a * a)], "Atan"),
    "arctan2": Operation(
        "atan2({a}, {b})",
        lambda r, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
        same=lambda a, b: np.arctan(a / b) + where(b < 0, np.copysign(np.pi, a), 0),
    ),
    "sinh": Operation("sinh({a})", lambda r, a: [np.cosh(a)], "Sinh"),
    "cosh": Operation("cosh({a})", lambda r, a: [np.sinh(a)], "Cosh"),
    "tanh": Operation("tanh_{S}({a})", lambda r, a: [1 - r * r], "Tanh"),
    "arcsinh": Operation("asinh({a})", lambda r, a: [1 / np.hypot(a, 1)], "Asinh"),
    "arccosh": Operation("acosh({a})", lambda r, a: [1 / sqrt(a * a - 1)], "Acosh"),
    "arctanh": Operation("atanh({a})", lambda r, a: [1 / (1 - a * a)], "Atanh"),
    **dict.fromkeys(("deg2rad", "radians"), Operation(same=lambda a: a * (np.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), Operation(same=lambda a: a * (180 / np.pi))),
    "expit": Operation("expit_{S}({a})", lambda r, a: [r * (1 - r)], "Sigmoid"),
    "erf": Operation("erf_{S}({a})", lambda r, a: [_BELL * exp(-a * a)], "Erf"),
    "erfc": Operation("erfc({a})", same=lambda a: 1 - scipy.special.erf(a)),
    "ndtr": Operation(
        "ndtr_{S}({a})",
        lambda r, a: [_BELL / sqrt(8) * exp(-0.5 * a * a)],
        same=lambda a: (scipy.special.erf(a * sqrt(0.5)) + 1) * 0.5,
    ),
    "less": Operation("{a} < {b}", _flat, "Less"),
    "less_equal": Operation("{a} <= {b}", _flat, "LessOrEqual"),
    "greater": Operation("{a} > {b}", _flat, "Greater"),
    "greater_equal": Operation("{a} >= {b}", _flat, "GreaterOrEqual"),
    "equal": Operation({"biuf": "{a} == {b}", "c": "all({a} == {b})"}, _flat, "Equal"),
    "not_equal": Operation({"biuf": "{a} != {b}"}, same=lambda a, b: ~(a == b)),
    "isnan": Operation(same=lambda a: a != a),
    "isinf": Operation({"biu": "{T}0"}, same=lambda a: abs(a) == np.inf),
    "isfinite": Operation({"biu": "{T}1"}, same=lambda a: abs(a) < np.inf),
    "logical_and": Operation("!!{a} & !!{b}", _flat, "And"),
    "logical_or": Operation("!!{a} | !!{b}", _flat, "Or"),
    "logical_xor": Operation("!{a} ^ !{b}", _flat, "Xor"),
    "logical_not": Operation("!{a}", _flat, "Not"),
    "bitwise_and": Operation("{a} & {b}", _flat, "And"),
    "bitwise_or": Operation("{a} | {b}", _flat, "Or"),
    "bitwise_xor": Operation("{a} ^ {b}", _flat, "Xor"),
    "invert": Operation({"iu": "~{a}", "b": "!{a}"}, _flat, "Not"),
    "left_shift": Operation({"iu": _IS_TOO_FAR + " ? {T}0 : {a} << {b}"}),
    "right_shift": Operation({"iu": _IS_TOO_FAR + " ? ({a} < {T}0 ? {T}-1 : {T}0) : {a} >> {b}"}),
}
# A cast has the name of its dtype.
CASTS = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefdFD"}


@cache
def function_named(name: str) -> Any:
    if name in CASTS:
        return lambda x: (x if hasattr(x, "astype") else np.asarray(x)).astype(name)
    if name == "copy":
        return lambda x: x
    return getattr(np if hasattr(np, name) else scipy.special, name)


def name_of(ufunc: np.ufunc) -> str | None:
    """Give the operation's name, if it is one."""
    name = ufunc.__name__
    return name if name in OPERATIONS and function_named(name) is ufunc else None


def loop_types(name: str, types: list[Any], only: np.dtype | None = None) -> list[np.dtype]:
    """Give the types in which NumPy 2 takes the operands, and then that of the result.

    A Python number's type is its class. With `only`, that stands for every type but bool.
    """
    types = [CASTS["bool"] if own is bool else own for own in types]
    if name in CASTS or name == "copy":
        found = [np.dtype(types[0]), CASTS.get(name, np.dtype(types[0]))]
    elif name == "where":
        found = [CASTS["bool"], *np.maximum.resolve_dtypes((*types[1:], None))]
    else:
        found = list(function_named(name).resolve_dtypes((*types, None)))
    return [own if only is None or own.kind == "b" else only for own in found]
