"""Build an ONNX graph by writing arithmetic on its values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clnn.errors import InputError, MissingExtraError, format_bytes

# Old enough for the runtimes of 2022, unless a graph parses text. A perceptron's operators mean the
# same from opset 11 on.
_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 3, "com.microsoft": 1}, 8
_DOMAINS = {
    "LabelEncoder": "ai.onnx.ml",
    "Tokenizer": "com.microsoft",
    "MurmurHash3": "com.microsoft",
}
_TESTS = {"Greater", "Less", "Equal", "IsNaN", "RegexFullMatch"}
MOST_BYTES = 2**31 - 2**24  # of constants; a protocol buffer holds 2 GiB

Shape = tuple[int | str, ...]
ROWS = "rows"


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. A number or an array beside it becomes a constant of its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    def apply(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """Add a node whose first input is this value. `dtype` is its type, if that differs."""
        inputs = [self, *map(self.alike, others)]
        return self.graph.node(operator, inputs, bool if operator in _TESTS else dtype, attributes)

    def alike(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __gt__(self, other: Any) -> "Value":
        return self.apply("Greater", other)

    def __lt__(self, other: Any) -> "Value":
        return self.apply("Less", other)

    def clip(self, low: Any, high: Any) -> "Value":
        return self.apply("Max", low).apply("Min", high)

    def mean(self, count: int) -> "Value":
        """Average over the first axis, which is `count` long."""
        return self.apply("ReduceSum", self.graph.constant([0], np.int64), keepdims=0) / count

    def astype(self, dtype: Any) -> "Value":
        is_so = np.dtype(dtype) == self.dtype
        return self if is_so else self.apply("Cast", dtype=dtype, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> "Value":
        """A size of 0 keeps the one that the axis has."""
        return self.apply("Reshape", self.graph.constant(shape, np.int64))

    def take(self, places: Any, axis: int = 0) -> "Value":
        given = places if isinstance(places, Value) else self.graph.constant(places, np.int64)
        return self.apply("Gather", given.astype(np.int64), axis=axis)

    def replaced(self, where: "Value", by: Any) -> "Value":
        return self.graph.node("Where", [where, self.alike(by), self], self.dtype)


class Answer(NamedTuple):
    """One of a graph's outputs."""

    name: str
    value: Value
    shape: Shape


def joined(values: list[Value], axis: int = 1) -> Value:
    return values[0].apply("Concat", *values[1:], axis=axis) if values[1:] else values[0]


class Graph:
    """Every name that it makes up begins with `prefix`."""

    def __init__(self, prefix: str = "clnn/") -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self._prefix, self._bytes = prefix, 0
        self._inputs: dict[str, tuple[np.dtype, Shape, str]] = {}
        self._outputs: dict[str, tuple[np.dtype, Shape, str]] = {}

    def input(self, name: str, dtype: Any, width: int, meaning: str = "") -> Value:
        name = self._unused(name or "column")
        self._inputs[name] = np.dtype(dtype), (ROWS, width), meaning
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, shape: Shape) -> None:
        self.nodes.append(Node("Identity", [value.name], name := self._unused(name), {}))
        self._outputs[name] = value.dtype, shape, ""

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._inputs else name

    def constant(self, array: Any, dtype: Any) -> Value:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.require_room(np.size(array) * np.dtype(dtype).itemsize)
        self.constants[name] = stored = np.array(array, dtype, order="C")
        self._bytes += stored.nbytes
        return Value(self, name, stored.dtype)

    def require_room(self, nbytes: int) -> None:
        if self._bytes + nbytes > MOST_BYTES:
            raise InputError(
                f"The model's weights take at least {format_bytes(self._bytes + nbytes)}, and one "
                "ONNX file holds 2 GiB."
            )

    def node(self, operator: str, inputs: list[Value], dtype: Any, attributes: Any = None) -> Value:
        name = f"{self._prefix}{operator}{len(self.nodes)}"
        self.nodes.append(Node(operator, [value.name for value in inputs], name, attributes or {}))
        return Value(self, name, inputs[0].dtype if dtype is None else np.dtype(dtype))

    def proto(self, name: str, metadata: dict[str, str], version_of_clnn: str) -> Any:
        """Return the ModelProto."""
        try:
            from onnx import helper, numpy_helper
        except ImportError as error:
            raise MissingExtraError(
                "Export needs the onnx package: pip install 'clnn[onnx]'."
            ) from error

        def declared(tensors: dict[str, tuple[np.dtype, Shape, str]]) -> list[Any]:
            return [
                helper.make_tensor_value_info(own, tensor_type(dtype), shape, meaning)
                for own, (dtype, shape, meaning) in tensors.items()
            ]

        is_newer = any(node.operator == "StringSplit" for node in self.nodes)
        opsets, version = (_OPSETS | {"": 20}, 9) if is_newer else (_OPSETS, _IR_VERSION)
        nodes = [
            helper.make_node(
                n.operator,
                n.inputs,
                [n.output, *[f"{n.output}/counts"] * (n.operator == "StringSplit")],
                domain=_DOMAINS.get(n.operator),
                **attributes_of(n),
            )
            for n in self.nodes
        ]
        constants = [numpy_helper.from_array(array, own) for own, array in self.constants.items()]
        graph = helper.make_graph(
            nodes, name, declared(self._inputs), declared(self._outputs), constants
        )
        domains = dict.fromkeys(["", *(node.domain for node in nodes)])
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(domain, opsets[domain]) for domain in domains],
            ir_version=version,
            producer_name="clnn",
            producer_version=version_of_clnn,
        )
        helper.set_model_props(model, metadata)
        return model


def tensor_type(dtype: np.dtype) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(dtype))


def attributes_of(node: Node) -> dict[str, Any]:
    return {n: tensor_type(v) if isinstance(v, np.dtype) else v for n, v in node.attributes.items()}
