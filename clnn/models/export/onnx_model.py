"""`to_onnx`: choose a model's inputs, and write its graph."""

import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clnn.columns.schema import features_of
from clnn.datasets.dataset import schema_of
from clnn.errors import InputError
from clnn.models.export import networks, tabular
from clnn.models.export.answers import Answer
from clnn.models.export.columns import file_features, without_gaps
from clnn.models.export.graph import Graph, Value
from clnn.models.mlp import BaseMLP
from clnn.models.preprocessing import Preprocessing
from clnn.models.rbm_base import BaseBoltzmann
from clnn.models.sparse_network import SparseNetwork
from clnn.models.tabular.base import BaseTabular
from clnn.models.validation import float_dtype
from clnn.public import public

# Past so many spreads from 0, float32 rounds a value by more than 1e-5 of its spread.
_MOST_SPREADS = 2**8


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
        for a tabular model and wherever float32 would round away what the model's scaling keeps.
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
        outputs = on_features(model, _features(model, graph, dtype, columns))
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
    used = [own for own in model._fitted.encoding.columns if own.kind != "ignored"]
    others = [own.name for own in used if own.code_count or own.width != 1]
    if columns is not None and not columns and others:
        raise InputError(f"columns=False needs a table of numbers, and {others[0]!r} is not one.")
    is_named = hasattr(model, "feature_names_in_")
    return bool(used and (others or is_named if columns is None else columns))


def _features(model: Any, graph: Graph, dtype: Any, columns: bool | None) -> Value:
    is_bare = isinstance(model, SparseNetwork) and model._coder is None
    coding = Preprocessing() if is_bare else model._preprocessing
    dtype = float_dtype(dtype or ("float64" if _needs_float64(coding) else model.dtype))
    own = coding.schema.columns if coding.schema else ()
    if columns is None and coding.schema:
        is_encoded = any(column.words or column.kind == "ignored" for column in own)
        columns = is_encoded and not coding.schema.is_inferred
    if columns:
        schema = schema_of(model) if hasattr(model, "n_features_in_") else None
        if not (schema and schema.columns):
            raise InputError("columns=True needs a model that knows its columns by name.")
        return file_features(graph, schema, dtype)
    x = graph.input("X", dtype, _width(model))
    sources = [c if name == c.name else None for c in own for name in features_of(c)]
    return without_gaps(x, sources) if sources else x


def _needs_float64(coding: Preprocessing) -> bool:
    scalers = filter(None, (coding.x_scaler, getattr(coding.targets, "scaler", None)))
    return any(
        ((abs(own.shift) > _MOST_SPREADS * own.scale) | (abs(np.log10(own.scale)) > 30)).any()
        for own in scalers
    )


def _width(model: Any) -> int:
    if isinstance(model, BaseBoltzmann):
        return int(model._machines()[0].weights.visible.size)
    return int(model.widths[0] if isinstance(model, SparseNetwork) else model.n_features_in_)
