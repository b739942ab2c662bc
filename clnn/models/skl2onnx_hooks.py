"""The two methods by which skl2onnx converts an estimator that it does not know."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from clnn.formats.onnx_graph import ROWS, Graph, Value, attributes_of, joined, tensor_type
from clnn.network import onnx_form


class ConvertedBySkl2onnx:
    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """Tell skl2onnx the types and shapes of this step's outputs."""
        if is_classifier(self):  # skl2onnx refuses an option that is not registered
            from skl2onnx import update_registered_converter

            given = type(self), f"Clnn{type(self).__name__}", _set_types, _convert
            update_registered_converter(*given, parser=_declare, options={"zipmap": [False]})
        return _set_types

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        """Give skl2onnx this step's operators."""
        return _convert


def _declare(scope: Any, model: object, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Give a classifier the outputs that it has before it is registered: there is no ZipMap."""
    operator = scope.declare_local_operator(f"Clnn{type(model).__name__}", model)
    operator.inputs = inputs
    for name in ("label", "probabilities"):
        operator.outputs.append(scope.declare_local_variable(name, type(inputs[0].type)()))
    return operator.outputs


def _built(operator: Any) -> tuple[Graph, list[tuple[Value, list[int | None]]]]:
    """Return the step's graph, and each output with its shape."""
    from skl2onnx.common.data_types import DoubleTensorType, guess_numpy_type

    graph = Graph(f"{operator.full_name}/")
    dtype = np.float64 if isinstance(operator.inputs[0].type, DoubleTensorType) else np.float32
    given = [Value(graph, v.full_name, np.dtype(guess_numpy_type(v.type))) for v in operator.inputs]
    x, outputs = joined([value.astype(dtype) for value in given]), []
    for name, value, shape in onnx_form.of_features(operator.raw_operator.__clnn_fitted__(), x):
        if name == "prediction" and shape == (ROWS,):  # skl2onnx's regressors give a column
            value, shape = value.reshape(-1, 1), (ROWS, 1)
        outputs.append((value, [None, *map(int, shape[1:])]))
    return graph, outputs


def _set_types(operator: Any) -> None:
    from skl2onnx.common import data_types

    kinds = {"O": "String", "b": "Boolean", "i": "Int64"}
    for variable, (value, shape) in zip(operator.outputs, _built(operator)[1], strict=True):
        kind = kinds.get(value.dtype.kind) or ("Double" if value.dtype == np.float64 else "Float")
        variable.type = getattr(data_types, f"{kind}TensorType")(shape)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    graph, outputs = _built(operator)
    for name, array in graph.constants.items():
        values = [v.encode() for v in array] if array.dtype == object else array.ravel()
        container.add_initializer(name, tensor_type(array.dtype), array.shape, values)
    for node in graph.nodes:
        given = node.operator, node.inputs, [node.output]
        container.add_node(*given, name=node.output, **attributes_of(node))
    for variable, (value, _) in zip(operator.outputs, outputs, strict=True):
        name = scope.get_unique_operator_name("Identity")
        container.add_node("Identity", [value.name], [variable.full_name], name=name)
