"""A model's answers for labelled rows, and their scores beside a constant answer's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import metrics

from clnn.cli.options import Model

_MOST_SHOWN = 20  # classes in a printed confusion matrix
_WIDEST_LABEL = 16


def as_labels(values: np.ndarray) -> np.ndarray:
    """Write numbers as text."""
    if values.dtype.kind == "U":
        return values
    return np.array([str(number).removesuffix(".0") for number in values.tolist()])


@dataclass(frozen=True)
class Answers:
    """A classifier also gives the `chances` of its `classes`. Its labels are held as text.

    A regressor may aim at a `quantile`.
    """

    truth: np.ndarray
    predicted: np.ndarray
    chances: np.ndarray | None = None
    classes: np.ndarray | None = None
    quantile: float | None = None

    @classmethod
    def of(cls, model: Model, X: Any, y: np.ndarray) -> "Answers":
        predicted: Any = model.predict(X)
        predicted = predicted.toarray() if scipy.sparse.issparse(predicted) else predicted
        if not hasattr(model, "predict_proba"):
            quantile = model.quantile if getattr(model, "loss", None) == "quantile" else None
            return cls(y, predicted.reshape(y.shape), quantile=quantile)
        if y.ndim == 1:
            y, predicted = as_labels(y), as_labels(predicted)
        return cls(y, predicted, model.predict_proba(X), as_labels(model.classes_))

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        arrays = zip(*((part.truth, part.predicted, part.chances) for part in parts), strict=True)
        truth, predicted, chances = (None if a[0] is None else np.concatenate(a) for a in arrays)
        return cls(
            np.asarray(truth), np.asarray(predicted), chances, parts[0].classes, parts[0].quantile
        )

    def one_vs_rest(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Give each class that some rows have and some lack: its name, rows and chances."""
        assert self.classes is not None and self.chances is not None
        for at, name in enumerate(self.classes.tolist()):
            has = self.truth == name if self.truth.ndim == 1 else self.truth[:, at] == 1
            if 0 < has.sum() < len(has):
                yield name, has, self.chances[:, at]

    def scores(self) -> dict[str, Any]:
        return self._of_values() if self.chances is None else self._of_classes()

    def _of_values(self) -> dict[str, Any]:
        y = self.truth.astype(np.float64)
        scores = {"r2": metrics.r2_score(y, self.predicted)} if len(y) > 1 else {}
        scores |= {
            "rmse": np.sqrt(np.mean((self.predicted - y) ** 2)),
            "baseline_rmse": np.sqrt(np.mean(y.var(axis=0))),
            "mae": np.mean(np.abs(self.predicted - y)),
            "baseline_mae": np.mean(np.abs(y - np.median(y, axis=0))),
        }
        if self.quantile is not None:
            scores |= {"quantile": self.quantile, "coverage": np.mean(y <= self.predicted)}
        return {name: float(value) for name, value in scores.items()}

    def _of_classes(self) -> dict[str, Any]:
        y, predicted = self.truth, self.predicted
        kinds, counts = np.unique(y, axis=0, return_counts=True)
        scores: dict[str, Any] = {
            "accuracy": float((predicted == y).reshape(len(y), -1).all(axis=1).mean()),
            "baseline_accuracy": float(counts.max() / len(y)),
            "baseline_class": kinds[counts.argmax()].tolist(),
        }
        if areas := [metrics.roc_auc_score(has, chances) for _, has, chances in self.one_vs_rest()]:
            scores["auc"] = float(np.mean(areas))
        names = np.union1d(y, predicted).tolist() if y.ndim == 1 else None
        each = metrics.f1_score(y, predicted, labels=names, average=None, zero_division=0)
        scores["f1"] = float(each.mean())
        if names:
            places = np.searchsorted(names, y) * len(names) + np.searchsorted(names, predicted)
            table = np.bincount(places, minlength=len(names) ** 2).reshape(len(names), -1)
            scores["confusion"] = {"classes": names, "counts": table.tolist()}
            sizes = {name: has.sum() for name, has, _ in self.one_vs_rest()}
            if len(sizes) == 2 == len(np.asarray(self.classes)):
                rarer = min(reversed(sizes), key=sizes.__getitem__)
                scores |= {"f1": float(each[names.index(rarer)]), "f1_class": rarer}
        return scores


def report(scores: dict[str, Any], part: str = "") -> list[str]:
    """Write the scores as lines, which begin with the name of the `part` that was scored."""

    def line(name: str, value: str) -> str:
        text = f"{part} {name}: {value}".strip()
        return text[0].upper() + text[1:]

    if "rmse" in scores:
        names = [name for name in ("r2", "rmse", "mae") if name in scores]
        covered = []
        if "coverage" in scores:
            aim = f"of the targets are at most the prediction; the aim is {scores['quantile']:.2%}"
            covered.append(line("coverage", f"{scores['coverage']:.2%} {aim}"))
        return [
            *covered,
            *(line(name.upper(), f"{scores[name]:.4g}") for name in names),
            f"Baseline RMSE: {scores['baseline_rmse']:.4g}, by always answering the mean",
            f"Baseline MAE: {scores['baseline_mae']:.4g}, by always answering the median",
        ]
    lines = [
        line("accuracy", f"{scores['accuracy']:.2%}"),
        f"Baseline accuracy: {scores['baseline_accuracy']:.2%}, by always answering "
        f"{scores['baseline_class']!r}",
    ]
    if scores["accuracy"] <= scores["baseline_accuracy"] < 1:
        lines[-1] += "; the model does no better"
    if "auc" in scores:
        lines.append(line("AUC", f"{scores['auc']:.4f} (guessing gives 0.5)"))
    of = f"of {scores['f1_class']!r}" if "f1_class" in scores else "as a mean over the classes"
    lines.append(line("F1", f"{scores['f1']:.4f} {of}"))
    return lines + (_confusion(**scores["confusion"]) if "confusion" in scores else [])


def _confusion(classes: list[str], counts: list[list[int]]) -> list[str]:
    if len(classes) > _MOST_SHOWN:
        return [f"The confusion matrix of the {len(classes)} classes is in the output of --json."]
    names = [" ".join(name.split())[:_WIDEST_LABEL] for name in classes]
    table = [["", *names], *([n, *map(str, row)] for n, row in zip(names, counts, strict=True))]
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    rows = ["".join(map(str.rjust, row, widths)) for row in table]
    return ["Confusion matrix, with a row for each true class and a column for each answer:", *rows]
