"""`to_onnx`: write a model's fitted network as a graph."""

import json
from typing import Any

import numpy as np

import clnn
from clnn.errors import InputError
from clnn.formats.onnx_graph import Graph
from clnn.network import onnx_form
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
    if not hasattr(model, "__clnn_fitted__"):
        kind = f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"
        raise InputError(
            f"to_onnx takes one of clnn's models, not a {kind}. skl2onnx converts scikit-learn's "
            "models, and a Pipeline that holds one of clnn's perceptrons."
        )
    for answer in onnx_form.of_inputs(model.__clnn_fitted__(), graph := Graph(), dtype, columns):
        graph.output(*answer)
    known = {"classes": "classes_", "feature_names": "feature_names_in_"}
    metadata = {
        key: json.dumps(np.asarray(getattr(model, name)).tolist(), default=str)
        for key, name in known.items()
        if hasattr(model, name)
    }
    return graph.proto(type(model).__name__, metadata, clnn.__version__)
