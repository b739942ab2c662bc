"""Between a model's labels or values and its network's targets and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit, log_expit, log_softmax
from sklearn.metrics import r2_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import type_of_target, unique_labels

from clnn.coding.checks import plain_targets
from clnn.coding.scaling import Scaler, restored_scaler, saved_scaler
from clnn.columns.categories import spelt_as
from clnn.errors import InputError
from clnn.formats.onnx_graph import ROWS, Answer, Value, joined
from clnn.formats.saved_values import Arrays, Description, Saved, restored_section


@dataclass(frozen=True)
class Labels:
    """The classes. With `multilabel`, a sample has a column of 0 or 1 for each, maybe `sparse`.

    If it `is_certain`, there is one class, whose probability is 1. Else one class has two columns.
    """

    classes: np.ndarray
    multilabel: bool = False
    sparse: bool = False
    is_certain: bool = False

    scaler = None

    @classmethod
    def of(cls, y: Any) -> "Labels":
        if _is_plain(y):
            return cls(np.unique(y))
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind == "multiclass-multioutput":
            raise InputError(
                "Multioutput target data is not supported: a y with several columns must hold only "
                "0 and 1. Fit one classifier to each column."
            )
        if kind.startswith("continuous"):
            raise InputError(
                f"Unknown label type: {kind}. A classifier needs discrete classes; "
                "use MLPRegressor or TabularRegressor for real values."
            )
        return cls(unique_labels(y), kind == "multilabel-indicator", scipy.sparse.issparse(y))

    @property
    def exclusive(self) -> bool:
        """Whether each class has an output and exactly one is right."""
        return not self.multilabel and len(self.classes) > 2

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.multilabel or self.exclusive else 1

    def spelt(self, y: Any) -> Any:
        """Give labels the spelling of classes that are text, as those from a file are."""
        y, listed = plain_targets(y), self.classes.tolist()
        is_text = np.ndim(y) == 1 and isinstance(listed[0], str)
        return spelt_as(np.asarray(y), listed) if is_text else y

    def encode(self, y: Any) -> np.ndarray:
        """Return a column of class numbers, or the matrix of indicators."""
        if not self.multilabel and _is_plain(y) and y.dtype.kind == self.classes.dtype.kind:
            numbers = self.classes.searchsorted(y)
            if (self.named(numbers) == y).all():
                return numbers.reshape(-1, 1)
        found = Labels.of(y)
        if found.multilabel != self.multilabel or (self.multilabel and y.shape[1] != self.outputs):
            expected = f"{self.outputs} columns of 0 or 1" if self.multilabel else "one column"
            raise InputError(f"`y` has shape {y.shape}, but the model has labels in {expected}.")
        if self.multilabel:
            flags = y.toarray() if found.sparse else y
            if len(others := flags[(flags != 0) & (flags != 1)]):
                raise InputError(
                    f"A y with several columns must hold only 0 and 1, not {others[0]}."
                )
            return flags == 1
        if not set(found.classes.tolist()) <= set(self.classes.tolist()):
            raise InputError(
                "`y` has classes not in `self.classes_`. "
                f"`self.classes_` has {self.classes}. 'y' has {found.classes}."
            )
        return np.searchsorted(self.classes, y).reshape(-1, 1)

    def weighted(self, class_weight: Any, y: Any, targets: np.ndarray, weights: Any) -> Any:
        """Multiply the samples' `weights`, if any, by their classes'. `targets` is `y` encoded."""
        if class_weight is None:
            return weights
        if isinstance(class_weight, dict) and not self.multilabel:
            classes = self.classes.tolist()
            unknown = class_weight.keys() - set(classes)
            # A fold of cross-validation may lack a class; a mistyped one leaves another unweighted.
            if unknown and not class_weight.keys() >= set(classes):
                raise InputError(
                    f"class_weight names {sorted(unknown, key=str)}; the classes are {classes}."
                )
            each = np.array([class_weight.get(c, 1) for c in classes], float)[targets.ravel()]
        else:
            each = compute_sample_weight(
                class_weight, y.toarray() if scipy.sparse.issparse(y) else y
            )
        if not (each >= 0).all():
            raise InputError(f"class_weight must not be negative; got {class_weight}.")
        return each if weights is None else each * weights

    def choose(self, logits: np.ndarray) -> np.ndarray:
        """Return the likeliest answer, in the form that `encode` gives."""
        return logits.argmax(axis=1, keepdims=True) if self.exclusive else logits > 0

    def expected(self, logits: np.ndarray) -> np.ndarray:
        """Give each class's probability. Two are computed apart, as 1 − p could round to 0."""
        if self.is_certain:
            return np.ones_like(logits)
        if not self.exclusive:
            return expit(_both_sides(logits))
        probabilities: np.ndarray = np.exp(logits)
        # Metrics check that float64 rows sum to 1 more exactly than the kernels' float32 can.
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
        return probabilities

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self.exclusive or self.is_certain:
            return log_softmax(logits, axis=-1)
        return log_expit(_both_sides(logits))

    def decided(self, probabilities: np.ndarray) -> np.ndarray:
        """Return class numbers, or a 0 or 1 for each label."""
        return (
            (probabilities > 0.5).astype(int) if self.multilabel else probabilities.argmax(axis=1)
        )

    def named(self, decided: np.ndarray) -> Any:
        """Return the labels as training had them. A model of one class gives it for any answer."""
        if self.multilabel:
            return scipy.sparse.csr_matrix(decided) if self.sparse else decided
        return self.classes.take(decided, mode="clip")

    def score(self, targets: np.ndarray, logits: np.ndarray, weights: np.ndarray | None) -> float:
        """Return the accuracy on encoded targets."""
        right = (self.choose(logits) == targets).all(axis=1)
        return float(np.average(right.astype(np.float64), weights=weights))

    def saved(self) -> Saved:
        return {"labels": dict(vars(self))}, {}

    def onnx(self, z: Value, output: str, members: int, width: int, dtype: Any) -> list[Answer]:
        """Answer from the last sums `z`, which have the rows of one member after another."""
        if self.exclusive:
            logs = z if output == "softmax" else _log_logistic(z)
            chances = logs.apply("Softmax", axis=1).astype(dtype)
        else:
            z, width = (z, width) if self.multilabel else (joined([-z, z]), 2)
            chances = z.apply("Sigmoid").astype(dtype)
        if members > 1:
            chances = chances.reshape(members, -1, width).mean(members)
            z = chances - 0.5 if self.multilabel else chances
        if self.is_certain:
            chances = chances.take([0], axis=1) * 0 + 1
        if self.multilabel:
            label = Answer("label", (z > 0).astype(np.int64), (ROWS, width))
        else:
            known = np.resize(_storable(self.classes), width)  # one class stands for either answer
            numbers = z.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
            label = Answer("label", z.graph.constant(known, known.dtype).take(numbers), (ROWS,))
        return [label, Answer("probabilities", chances, (ROWS, 1 if self.is_certain else width))]


@dataclass(frozen=True)
class Quantities:
    """Real targets, which the network sees through the `scaler` if there is one.

    With a `name` they are a model's features, which stay a matrix even if there is one column.
    """

    scaler: Scaler | None = None
    name: str = ""

    def spelt(self, y: Any) -> Any:
        return y

    def expected(self, outputs: np.ndarray) -> np.ndarray:
        values = self.scaler.restore(outputs) if self.scaler else outputs
        return values[..., 0] if values.shape[-1] == 1 and not self.name else values

    def decided(self, values: np.ndarray) -> np.ndarray:
        return values

    named = decided

    def score(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        """Return R² on scaled targets."""
        return float(r2_score(targets, outputs.astype(np.float64), sample_weight=weights))

    def saved(self) -> Saved:
        return {}, saved_scaler("y", self.scaler)

    def onnx(self, y: Value, output: str, members: int, width: int, dtype: Any) -> list[Answer]:
        """Answer from the outputs `y`, which have the rows of one member after another."""
        y = y.astype(dtype)
        y = y.reshape(members, -1, width).mean(members) if members > 1 else y
        y = y * self.scaler.scale + self.scaler.shift if self.scaler else y
        if width == 1 and not self.name:
            return [Answer("prediction", y.reshape(-1), (ROWS,))]
        return [Answer(self.name or "prediction", y, (ROWS, width))]


Targets = Labels | Quantities


def restored_targets(description: Description, arrays: Arrays) -> Targets:
    if "labels" in description:
        return Labels(**restored_section(description["labels"]))
    return Quantities(restored_scaler("y", arrays))


def as_matrix(y: Any) -> np.ndarray:
    y = y.toarray() if scipy.sparse.issparse(y) else y
    if y.dtype.kind not in "biuf":
        raise InputError(f"y must hold numbers, not {y.dtype}. Labels need a classifier.")
    return y.reshape(len(y), -1)


def _is_plain(y: Any) -> bool:
    """Tell whether these can only be labels. Asking scikit-learn is slow beside a small fit."""
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"


def _both_sides(logits: np.ndarray) -> np.ndarray:
    return np.concatenate([-logits, logits], axis=-1) if logits.shape[-1] == 1 else logits


def _log_logistic(z: Value) -> Value:
    return z.apply("Min", 0) - ((-abs(z)).apply("Exp") + 1).apply("Log")


def _storable(classes: np.ndarray) -> np.ndarray:
    """Return the labels as int64 or uint64, truths, floats or text."""
    values = np.array(classes.tolist()) if classes.dtype == object else classes
    if values.dtype.kind in "iu":
        return values.astype(np.uint64 if int(values.max()) >= 2**63 else np.int64)
    return values if values.dtype.kind in "bf" else values.astype(str).astype(object)
