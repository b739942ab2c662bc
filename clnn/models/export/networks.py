"""Perceptrons, sparse networks and Boltzmann machines as ONNX operators on a matrix of features."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models.export import answers
from clnn.models.export.answers import Answer
from clnn.models.export.graph import ROWS, Value, joined
from clnn.models.export.layers import ACTIVATIONS, scaled, weighted_sums
from clnn.models.preprocessing.labels import Labels


def perceptron(model: Any, x: Value) -> list[Answer]:
    model._require_fitted()
    *hidden, last = model._tensors()
    a = scaled(x, model._preprocessing.x_scaler).astype(model._dtype)
    for layer in hidden:
        a = ACTIVATIONS[model.activation](weighted_sums(a, **layer))
    return _answers(model, weighted_sums(a, **last), x)


def sparse_network(network: Any, x: Value) -> list[Answer]:
    network._require_options()
    coder, stack = network._coder, network._stack
    a = scaled(x, coder and coder._preprocessing.x_scaler).astype(network.dtype)
    for layer in map(stack.layer, range(stack.depth)):
        a = weighted_sums(a, layer.weights, layer.bias).apply("Relu")
        a = a if network.cap is None else a.apply("Min", network.cap)
    if coder is None:
        return [Answer("activations", a.astype(x.dtype), (ROWS, network.widths[-1]))]
    return _answers(coder, weighted_sums(a, *network._output_layer()), x)


def machines(model: Any, x: Value) -> list[Answer]:
    check_is_fitted(model)
    a = scaled(x, model._preprocessing.x_scaler).astype(model._dtype)
    for machine in model._machines():
        a = weighted_sums(a, machine.weights.components.T, machine.weights.hidden).apply("Sigmoid")
    return [Answer("features", a.astype(x.dtype), (ROWS, model._n_features_out))]


def _answers(model: Any, z: Value, x: Value) -> list[Answer]:
    """Answer in the type of the inputs `x`."""
    targets, output, width = model._preprocessing.targets, model.out_activation_, model.n_outputs_
    if not isinstance(targets, Labels):
        if output not in ACTIVATIONS:
            raise InputError(f"A regressor with out_activation_={output!r} cannot be exported.")
        return answers.of_values(ACTIVATIONS[output](z).astype(x.dtype), targets, width)
    chances = answers.probabilities(z, targets, output).astype(x.dtype)
    scores = joined([-z, z]) if width == 1 else z
    return answers.of_classes(targets, chances, max(width, 2), scores)
