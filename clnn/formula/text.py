"""A formula of real numbers as text, which is its saved form. docs/saved-models.md describes it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formula.operations import OPERATIONS, function_named
from clnn.formula.source import Writer
from clnn.formula.tracing import MOST_STEPS, Graph, Symbol, graph_of, require_short
from clnn.public import public

_START, _MOST_CHARACTERS = "f(", 120 * MOST_STEPS
_TRUTHS = {"True": True, "False": False}


@public
class Formula(str):
    """What a saved model has in place of a function. It can be called as that could."""

    graph: Graph
    arity: int

    def __new__(cls, text: str) -> "Formula":
        if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
            raise InputError(f"A saved formula is a text of up to {_MOST_CHARACTERS} characters.")
        return _parsed(str(text))

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != self.arity:
            raise TypeError(f"it takes {self.arity} arguments, not {len(inputs)}")
        return self.graph.replay(inputs, lambda name, given: function_named(name)(*given))

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (str(self),)


def is_formula(value: Any) -> bool:
    """Tell a function, or a formula's text, from a name."""
    return callable(value) or (isinstance(value, str) and value.startswith(_START))


def formula_of(value: Callable[..., Any] | str, arity: int) -> Formula:
    """Trace a function of so many real numbers. Equal formulas are the same object."""
    function = Formula(value) if isinstance(value, str) else value
    if isinstance(function, Formula) and function.arity == arity:
        return function
    return Formula(_text(graph_of(function, arity), arity))


def _text(graph: Graph, arity: int) -> str:
    require_short(len(graph.steps))
    inputs, lines = [f"x{i}" for i in range(arity)], list[str]()

    def write(name: str, operands: list[Any]) -> Any:
        words = [own.name if type(own) is Symbol else _number(own) for own in operands]
        # A network has one type, so a cast only rounds. Its operand may be a truth value.
        if name == "bool":
            name, words = "not_equal", [*words, "0.0"]
        elif name not in OPERATIONS:
            if name.startswith("complex"):
                raise InputError("An activation or a loss cannot have complex numbers.")
            product = write("multiply", [*operands, 1.0])
            return write("trunc", [product]) if "int" in name else product
        lines.append(f"v{len(lines)} = {name}({', '.join(words)})")
        return Symbol(f"v{len(lines) - 1}")

    graph.replay([Symbol(name) for name in inputs], write)
    return f"{_START}{', '.join(inputs)}): {'; '.join(lines)}"


def _number(value: Any) -> str:
    if (array := np.asarray(value)).ndim or array.dtype.kind not in "biuf":
        raise InputError(
            "The constants of an activation or a loss must be single real numbers, since it is "
            f"the same for every unit. This one has {array.dtype} of shape {array.shape}."
        )
    return repr(bool(array) if array.dtype == bool else float(array))


@lru_cache(maxsize=256)
def _parsed(text: str) -> Formula:
    """Read the text into a graph, which has only known operations and numbers."""
    heading, _, body = text.partition("): ")
    arity = heading.count("x")

    def run(*inputs: Symbol) -> Any:
        known: dict[str, Any] = {f"x{i}": own for i, own in enumerate(inputs)}
        if heading != _START + ", ".join(known):
            raise ValueError(heading)
        for number, step in enumerate(body.split("; ")):
            [(name, operands)] = re.findall(rf"\Av{number} = (\w+)\((.*)\)\Z", step)
            words, _ = operands.split(", "), OPERATIONS[name]
            if len(words) != ({"where": 3, "copy": 1}.get(name) or function_named(name).nin):
                raise ValueError(step)
            given = (
                known[w] if w in known else _TRUTHS[w] if w in _TRUTHS else float(w) for w in words
            )
            known[f"v{number}"] = Symbol(name, *given)
        return known[f"v{number}"]

    formula = str.__new__(Formula, text)
    try:
        formula.graph, formula.arity = graph_of(run, arity), arity
    except InputError as error:
        raise InputError(f"The saved formula is damaged: {text[:80]!r}") from error
    require_short(len(formula.graph.steps))
    Writer(1).function("check", formula.graph, arity, np.dtype(np.float32))  # its types must suit
    return formula
