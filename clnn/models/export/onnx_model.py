"""`to_onnx`: choose a model's inputs, and write its graph."""

import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.formats.dataset import Schema
from clnn.models.export import networks, tabular
from clnn.models.export.answers import Answer
from clnn.models.export.columns import file_features
from clnn.models.export.graph import Graph, Value
from clnn.models.mlp import BaseMLP
from clnn.models.rbm_base import BaseBoltzmann
from clnn.models.sparse_network import SparseNetwork
from clnn.models.tabular.base import BaseTabular
from clnn.models.validation import float_dtype
from clnn.public import public


@public
def to_onnx(model: Any, *, dtype: Any = None, columns: bool | None = None) -> Any:
    """Write a fitted model as an ONNX graph, with its scaling, encodings and labels inside.

    It needs the `onnx` package, and opens no device. ONNX Runtime and others run the result without
    clnn or OpenCL.

    Parameters
    ----------
    model : an MLP, a tabular model, an RBM, an RBMStack or a SparseNetwork
        For a Pipeline that holds one, use skl2onnx.
    dtype : {"float32", "float64"}, default=None
        The type of the numbers that go in and come out. By default it is the model's, or float64
        for a tabular model.
    columns : bool, default=None
        True gives each column of the table an input of shape (rows, 1), under its name. False gives
        one matrix, "X". By default a model takes columns if it has categories or dates, or is a
        tabular model with named columns.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are "label" and "probabilities", and a regressor's is "prediction".
        They are shaped as the results of `predict` and `predict_proba` are.

    Examples
    --------
    >>> import clnn, numpy as np, onnxruntime
    >>> model = clnn.MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> session = onnxruntime.InferenceSession(clnn.to_onnx(model).SerializeToString())
    >>> labels, probabilities = session.run(None, {"X": np.float32([[1], [0]])})
    >>> labels.tolist(), probabilities.shape
    (['yes', 'no'], (2, 2))
    """
    if not isinstance(model, BaseMLP | BaseTabular | BaseBoltzmann | SparseNetwork):
        kind = f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"
        raise InputError(
            f"to_onnx takes one of clnn's models, not a {kind}. skl2onnx converts scikit-learn's "
            "models, and a Pipeline that holds one of clnn's perceptrons."
        )
    if not isinstance(model, SparseNetwork):
        check_is_fitted(model)
    graph = Graph()
    if isinstance(model, BaseTabular):
        own = float_dtype(dtype or "float64")
        outputs = tabular.ensemble(model, graph, own, _takes_table_columns(model, columns))
    else:
        outputs = on_features(
            model, _features(model, graph, float_dtype(dtype or model.dtype), columns)
        )
    for answer in outputs:
        graph.output(*answer)
    known = {"classes": "classes_", "feature_names": "feature_names_in_"}
    metadata = {
        key: json.dumps(np.asarray(getattr(model, name)).tolist(), default=str)
        for key, name in known.items()
        if hasattr(model, name)
    }
    return graph.proto(type(model).__name__, metadata)


def on_features(model: Any, x: Value) -> list[Answer]:
    """Add the operators of any model but a tabular one."""
    if isinstance(model, SparseNetwork):
        return networks.sparse_network(model, x)
    return (networks.perceptron if isinstance(model, BaseMLP) else networks.machines)(model, x)


def _takes_table_columns(model: Any, columns: bool | None) -> bool:
    others = [name for name, kind in model.column_kinds_.items() if kind in ("category", "date")]
    if columns is not None and not columns and others:
        raise InputError(f"columns=False needs a table of numbers, and {others[0]!r} is not one.")
    is_named = hasattr(model, "feature_names_in_")
    is_used = set(model.column_kinds_.values()) != {"ignored"}
    return is_used and bool(others or is_named if columns is None else columns)


def _features(model: Any, graph: Graph, dtype: np.dtype, columns: bool | None) -> Value:
    is_bare = isinstance(model, SparseNetwork) and model._coder is None
    schema = None if is_bare else model._preprocessing.schema
    if columns is None:
        has_categories = schema and any(column.categories for column in schema.columns)
        columns = bool(schema and has_categories and not schema.is_inferred)
    if columns:
        schema = Schema.of(model) if hasattr(model, "n_features_in_") else None
        if not (schema and schema.columns):
            raise InputError("columns=True needs a model that knows its columns by name.")
        return file_features(graph, schema, dtype)
    x = graph.input("X", dtype, _width(model))
    if schema and any(
        column.fill is not None and not column.categories for column in schema.columns
    ):
        fills = [
            np.nan if column.categories or column.fill is None else column.fill
            for column in schema.columns
            for _ in column.features
        ]
        return x.replaced(x.apply("IsNaN"), fills)
    return x


def _width(model: Any) -> int:
    if isinstance(model, BaseBoltzmann):
        return int(model._machines()[0].weights.visible.size)
    return int(model.widths[0] if isinstance(model, SparseNetwork) else model.n_features_in_)
