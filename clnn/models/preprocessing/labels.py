"""Between a classifier's labels and its network's targets and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit, log_expit, log_softmax
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import type_of_target, unique_labels

from clnn.errors import InputError


@dataclass(frozen=True)
class Labels:
    """The classes. With `multilabel`, a sample has a column of 0 or 1 for each, maybe `sparse`."""

    classes: np.ndarray
    multilabel: bool = False
    sparse: bool = False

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
        return logits > 0 if self.multilabel else choose(logits)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return a column for each class. Two are computed apart, as 1 − p could round to 0."""
        if not self.exclusive:
            return expit(_both_sides(logits))
        probabilities: np.ndarray = np.exp(logits)
        # Metrics check that float64 rows sum to 1 more exactly than the kernels' float32 can.
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_softmax(logits, axis=1) if self.exclusive else log_expit(_both_sides(logits))

    def decode(self, logits: np.ndarray, dtype: type) -> Any:
        chosen = self.choose(logits).astype(int)
        if self.multilabel:
            return scipy.sparse.csr_matrix(chosen) if self.sparse else chosen
        return self.named(chosen.ravel())

    def named(self, numbers: np.ndarray) -> np.ndarray:
        """Return the labels of class numbers. A model of one class gives it for either answer."""
        return self.classes.take(numbers, mode="clip")

    def score(self, targets: np.ndarray, logits: np.ndarray, weights: np.ndarray | None) -> float:
        """Return the accuracy on encoded targets."""
        right = (self.choose(logits) == targets).all(axis=1)
        return float(np.average(right.astype(np.float64), weights=weights))


def choose(logits: np.ndarray) -> np.ndarray:
    """Return a column of the likeliest classes' numbers. One output decides between two classes."""
    return logits.argmax(axis=1, keepdims=True) if logits.shape[1] > 1 else logits > 0


def _is_plain(y: Any) -> bool:
    """Tell whether these can only be labels. Asking scikit-learn is slow beside a small fit."""
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"


def _both_sides(logits: np.ndarray) -> np.ndarray:
    return np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits
