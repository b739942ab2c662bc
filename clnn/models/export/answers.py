"""From a network's last sums to what `predict` and `predict_proba` give, as ONNX operators."""

from typing import NamedTuple

import numpy as np

from clnn.models.export.graph import ROWS, Shape, Value, joined
from clnn.models.export.layers import log_logistic
from clnn.models.preprocessing.labels import Labels
from clnn.models.preprocessing.quantities import Quantities


class Answer(NamedTuple):
    """One of a graph's outputs."""

    name: str
    value: Value
    shape: Shape


def probabilities(z: Value, labels: Labels, output: str) -> Value:
    """Give a column for each class, from a matrix of sums."""
    if labels.exclusive:
        return (z if output == "softmax" else log_logistic(z)).apply("Softmax", axis=1)
    return (z if labels.multilabel else joined([-z, z])).apply("Sigmoid")


def of_classes(labels: Labels, chances: Value, width: int, scores: Value) -> list[Answer]:
    """The highest of a row's `scores` is its class. For multilabel data, all above 0 are."""
    if labels.multilabel:
        chosen = Answer("label", (scores > 0).astype(np.int64), (ROWS, width))
    else:
        classes = _storable(labels.classes)
        numbers = scores.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
        known = np.resize(classes, width)  # a model of one class gives it for either answer
        chosen = Answer("label", scores.graph.constant(known, known.dtype).take(numbers), (ROWS,))
    return [chosen, Answer("probabilities", chances, (ROWS, width))]


def of_values(outputs: Value, targets: Quantities, width: int) -> list[Answer]:
    if scaler := targets.scaler:
        outputs = outputs * scaler.scale + scaler.shift
    if width == 1:
        return [Answer("prediction", outputs.reshape(-1), (ROWS,))]
    return [Answer("prediction", outputs, (ROWS, width))]


def _storable(classes: np.ndarray) -> np.ndarray:
    """Return the labels as int64 or uint64, truths, floats or text."""
    values = np.array(classes.tolist()) if classes.dtype == object else classes
    if values.dtype.kind in "iu":
        return values.astype(np.uint64 if int(values.max()) >= 2**63 else np.int64)
    return values if values.dtype.kind in "bf" else values.astype(str).astype(object)
