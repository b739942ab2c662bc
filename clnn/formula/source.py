"""A formula's OpenCL C, on vectors of any number of lanes. It needs lib/math.mako."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import InputError
from clnn.formula.operations import CASTS, OPERATIONS, Unsupported, loop_types
from clnn.formula.tracing import Graph, graph_of

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_OTHERS = {"e": "float", "f": "float", "d": "double", "F": "float2", "D": "double2"}


def c_type(dtype: np.dtype, lanes: int = 1) -> str:
    """Name the type in which kernels compute. A truth value is 0 or 1, and float16 is float."""
    name = _OTHERS.get(dtype.char) or "u" * (dtype.kind != "i") + _INTEGERS[dtype.itemsize]
    return f"{name}{lanes}" if lanes > 1 else name


class Term(NamedTuple):
    """A C expression. A number `is_scalar`, and if it is Python's, its `dtype` is its class."""

    text: str
    dtype: Any
    is_scalar: bool = False


class Writer:
    """Collects the `lines` of a function's body, and the `types` that they compute in.

    A Python number takes the type of its operation, which `numbers` has by its name.
    """

    def __init__(self, lanes: int) -> None:
        self.lanes, self.lines = lanes, list[str]()
        self.types, self.numbers = set[np.dtype](), dict[str, np.dtype]()

    def function(self, name: str, graph: Graph, arity: int, dtype: np.dtype) -> str:
        """Write a function whose inputs, result and arithmetic all have one type."""
        inputs, kind = [Term(f"x{i}", dtype) for i in range(arity)], c_type(dtype, self.lanes)
        result = self.cast(graph.replay(inputs, partial(self.apply, only=dtype)), dtype)
        parameters = ", ".join(f"const {kind} {own.text}" for own in inputs)
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"INLINE {kind} {name}({parameters})\n{{\n{body}    return {result};\n}}\n"

    def apply(self, name: str, operands: list[Any], only: np.dtype | None = None) -> Term:
        operands = [own.item() if hasattr(own, "item") else own for own in operands]
        given = [own.dtype if type(own) is Term else type(own) for own in operands]
        try:
            *types, result = loop_types(name, given, only)
        except TypeError as error:
            raise InputError(f"The formula's {name} does not suit its operands: {error}") from error
        kind, dtype = types[-1].kind, types[-1]
        if not {own.name for own in (*types, result)} <= CASTS.keys():
            raise Unsupported(f"No device computes in {result}.")
        if name in CASTS:
            return self._define(self.cast(operands[0], result), result)
        if name == "where":
            truth, *choices = map(self.cast, operands, types)
            if self.lanes > 1:  # a condition must be as wide as what it chooses
                width = np.dtype(f"i{max(dtype.itemsize, 4 * (kind == 'f'))}")
                truth = f"!!{self.cast(Term(truth, types[0]), width)}"
            return self._define(f"{truth} ? {choices[0]} : {choices[1]}", result)
        if name == "power" and kind in "iuf" and getattr(operands[1], "is_scalar", True):
            exponent = self.cast(operands[1], dtype if kind == "f" else CASTS["uint64"], True)
            base = self.cast(operands[0], dtype)
            return self._define(f"power_{c_type(dtype)}({base}, {exponent})", result)
        operation = OPERATIONS[name]
        forms = {"biuf": operation.c} if isinstance(operation.c, str) else operation.c or {}
        form = next((text for kinds, text in forms.items() if kind in kinds), None)
        is_composed = operation.same and (kind != "c" or name in _COMPOSED_FOR_COMPLEX)
        if len(set(types)) > 1 or not (form or is_composed):
            raise Unsupported(f"The kernels have no {name} of {' and '.join(map(str, types))}.")
        terms = [Term(self.cast(own, dtype), dtype) for own in operands]
        if not form:
            assert operation.same
            same = graph_of(operation.same, len(terms))
            inner = same.replay(terms, partial(self.apply, only=None if kind in "bc" else dtype))
            return self._define(self.cast(inner, result), result)
        named = dict(zip("ab", (own.text for own in terms), strict=False))
        text = form.format(**named, T=f"({c_type(dtype, self.lanes)})", S=c_type(dtype))
        return self._define(self._truth(text, self.lanes) if result.kind == "b" else text, result)

    def _define(self, text: str, dtype: np.dtype) -> Term:
        self.types.add(dtype)
        self.lines.append(f"const {c_type(dtype, self.lanes)} v{len(self.lines)} = {text};")
        return Term(f"v{len(self.lines) - 1}", dtype)

    def cast(self, value: Any, new: np.dtype, stays_scalar: bool = False) -> str:
        """Write a term or a literal number in another type."""
        self.types.add(new)
        if type(value) is not Term:
            value = Term(_literal(value, new), new, True)
        elif isinstance(value.dtype, type):
            real = np.finfo(new).dtype if new.kind == "c" else new
            value = Term(value.text, self.numbers.setdefault(value.text, real), True)
        lanes, (text, old, _) = 1 if value.is_scalar else self.lanes, value
        kind = c_type(new, lanes)
        if new.kind == "b" != old.kind:
            text = f"(uchar)any({text} != 0)" if old.kind == "c" else self._truth(text, lanes)
        elif "c" in (old.kind, new.kind) and old != new:
            parts = [f"{text}.x", f"{text}.y"] if old.kind == "c" else [text, "0"]
            text = f"(({kind})({', '.join(parts[: 1 + (new.kind == 'c')])}))"
        elif c_type(old) != c_type(new):
            text = f"CONVERT({kind}, {text})" if lanes > 1 else f"(({kind}){text})"
        spreads = lanes < self.lanes and not stays_scalar
        return f"(({c_type(new, self.lanes)})({text}))" if spreads else text

    def _truth(self, text: str, lanes: int) -> str:
        """A vector's comparison gives -1 for true, in integers as wide as its operands."""
        if lanes == 1:
            return f"((uchar)!!({text}))"
        return f"(CONVERT(uchar{lanes}, !!({text})) & (uchar)1)"


_COMPOSED_FOR_COMPLEX = {"square", "reciprocal", "not_equal", "isnan", "isinf", "isfinite"}


def _literal(number: Any, dtype: np.dtype) -> str:
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            value = float(np.float32(number) if dtype.char in "efF" else number)
        text = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(repr(value))
        text = text or repr(value) + "f" * (dtype.char in "efF")
    else:
        whole = int(bool(number) if dtype.kind == "b" else number)
        text = str(whole) if abs(whole) < 2**31 else f"{whole % 2**64}ul"
    return f"(({c_type(dtype)})({text}{', 0' * (dtype.kind == 'c')}))"
