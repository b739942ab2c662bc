"""A fitted network's ONNX form. Its encoder, its layers and its targets each add their own part."""

from typing import Any

import numpy as np

from clnn.coding.checks import require_finite_weights
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Quantities
from clnn.columns import onnx_embedding
from clnn.errors import InputError
from clnn.formats.onnx_graph import Answer, Graph, Value
from clnn.formula.onnx_form import exported
from clnn.network.activations import derived
from clnn.network.fitted import FittedNetwork

# Past so many spreads from 0, float32 rounds a value by more than 1e-5 of its spread.
_MOST_SPREADS = 2**8


def of_inputs(fitted: FittedNetwork, graph: Graph, dtype: Any, by_columns: Any) -> list[Answer]:
    """Add inputs of this `dtype` and all operators to a graph, and return its outputs."""
    encoder, network = fitted.encoder, fitted.network
    if isinstance(encoder, MatrixEncoder):
        dtype = dtype or ("float64" if _needs_float64(fitted) else network.dtype)
        return of_features(fitted, encoder.onnx_inputs(graph, dtype, by_columns))
    numbers, codes = encoder.onnx_inputs(graph, dtype := dtype or "float64", by_columns)
    z = _sums(fitted, onnx_embedding.inputs(encoder.encoding, numbers, codes, network.dtype))
    if encoder.outlook and fitted.outside:
        is_outside, shown = onnx_embedding.outside(encoder.outlook, numbers)
        x = onnx_embedding.inputs(encoder.encoding, shown, codes, network.dtype)
        z = z.replaced(is_outside, _sums(fitted.outside, x))
    return _answers(fitted, z.reshape(-1, network.sizes[-1]), dtype)


def of_features(fitted: FittedNetwork, x: Value) -> list[Answer]:
    """Add the operators for a matrix of features, and answer in its type."""
    scaled = fitted.encoder.scaler.onnx(x) if fitted.encoder.scaler else x
    return _answers(fitted, _sums(fitted, scaled.astype(fitted.network.dtype)), x.dtype)


def _sums(fitted: FittedNetwork, x: Value) -> Value:
    for layer, tensors in zip(fitted.network.layers, fitted.joined_tensors(), strict=True):
        require_finite_weights(tensors.values())
        if len(fitted.members) > 1:
            tensors = {name: a[:, None] if a.ndim == 2 else a for name, a in tensors.items()}
        x = exported(derived(layer.activation).value, layer.onnx(x, tensors))
    return x


def _answers(fitted: FittedNetwork, z: Value, dtype: Any) -> list[Answer]:
    output = fitted.network.head.output
    if isinstance(fitted.targets, Quantities):
        if output == "softmax":
            raise InputError(f"A regressor with out_activation_={output!r} cannot be exported.")
        z = exported(derived(output).value, z)
    return fitted.targets.onnx(z, output, len(fitted.members), fitted.network.sizes[-1], dtype)


def _needs_float64(fitted: FittedNetwork) -> bool:
    return any(
        ((abs(own.shift) > _MOST_SPREADS * own.scale) | (abs(np.log10(own.scale)) > 30)).any()
        for own in filter(None, (fitted.encoder.scaler, fitted.targets.scaler))
    )
