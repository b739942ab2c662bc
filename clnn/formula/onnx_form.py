"""A formula's ONNX operators."""

from typing import TYPE_CHECKING, Any

import numpy as np

from clnn.formula.operations import OPERATIONS, loop_types
from clnn.formula.tracing import Graph, graph_of

if TYPE_CHECKING:
    from clnn.formats.onnx_graph import Value

_LOGICAL = {"And", "Or", "Xor", "Not"}
# ONNX Runtime has these in float32 alone.
_NARROW = {"Erf", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}


def exported(graph: Graph, x: "Value") -> "Value":
    """Add the operators for a formula of one input."""

    def apply(name: str, operands: list[Any]) -> Any:
        if not (operator := (operation := OPERATIONS[name]).onnx):
            assert operation.same
            return graph_of(operation.same, len(operands)).replay(operands, apply)
        if operator == "Identity" and hasattr(operands[0], "graph"):
            return operands[0]
        types = [np.asarray(own).dtype if np.isscalar(own) else own.dtype for own in operands]
        result = loop_types(name, [own if own.kind == "b" else x.dtype for own in types], x.dtype)[
            -1
        ]
        if operator == "Max" and operands[1] == 0:
            operator, operands = "Relu", operands[:1]
        dtype = bool if operator in _LOGICAL else np.float32 if operator in _NARROW else x.dtype
        wanted = [bool if operator == "Where" else dtype, dtype, dtype]
        inputs = [
            own.astype(to) if hasattr(own, "graph") else x.graph.constant(own, to)
            for own, to in zip(operands, wanted, strict=False)
        ]
        is_test = operator.startswith(("Less", "Greater", "Equal"))
        return x.graph.node(operator, inputs, bool if is_test else dtype).astype(result)

    result: Value = graph.replay([x], apply).astype(x.dtype)
    return result if graph.reads(0) else x * 0 + result
