"""A formula's slope, by the chain rule."""

from typing import Any, NamedTuple

import numpy as np

from clnn.formula.operations import OPERATIONS, function_named
from clnn.formula.tracing import Graph, Symbol, graph_of

# Their slopes are finite wherever their values are.
_TAME = {"add", "subtract", "maximum", "minimum", "absolute", "expit", "tanh", "erf", "ndtr"}


class _Varying(NamedTuple):
    value: Any
    slope: Any


def slope_of(graph: Graph, arity: int) -> Graph:
    """Derive the slope against the last input. It has the formula's result as one more input."""

    def slope(*inputs: Symbol) -> Any:
        *others, last, result = inputs
        results = iter([None] * (len(graph.steps) - 1) + [result])
        found = graph.replay(
            [*others, _Varying(last, 1.0)], lambda name, given: _apply(name, given, next(results))
        )
        return found.slope if type(found) is _Varying else 0.0

    return graph_of(slope, arity + 1)


def _apply(name: str, operands: list[Any], result: Any = None) -> Any:
    values = [own.value if type(own) is _Varying else own for own in operands]
    values = [np.float64(own) if type(own) is float else own for own in values]
    slopes = [own.slope if type(own) is _Varying else None for own in operands]
    result = function_named(name)(*values) if result is None else result
    if all(own is None for own in slopes):
        return result
    if name == "where":
        return _Varying(result, np.where(values[0], *(0.0 if s is None else s for s in slopes[1:])))
    if not (rule := (operation := OPERATIONS[name]).slopes):
        assert operation.same
        same = graph_of(operation.same, len(operands)).replay(operands, _apply)
        return _Varying(result, same.slope) if type(same) is _Varying else result
    pairs = zip(rule(result, *values), slopes, strict=False)
    terms = [_chained(outer, inner, name in _TAME) for outer, inner in pairs if inner is not None]
    return _Varying(result, sum(terms[1:], terms[0])) if terms else result


def _chained(outer: Any, inner: Any, is_tame: bool) -> Any:
    """Multiply two slopes, and give 0 for what is not finite.

    That is 0 times infinity where the function is flat, or the infinite slope at the tip of a root.
    If the function itself is not finite, the loss shows it.
    """
    product = outer * inner
    return product if is_tame else np.where(abs(product) < np.inf, product, 0.0)
