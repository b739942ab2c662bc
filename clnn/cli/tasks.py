"""From a file to a learning task: its kind, its held-out parts and its scores."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats.dataset import Dataset
from clnn.formats.reading import read_dataset
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.mlp_regressor import MLPRegressor

_MOST_CLASSES = 50  # whole numbers with more values than this are taken as quantities


@dataclass(frozen=True)
class Task:
    """`parts` has X and y under ``"train"`` and, where there are any, the held-out parts."""

    kind: str
    dataset: Dataset
    parts: dict[str, tuple[Any, np.ndarray]]

    def summary(self) -> str:
        sizes = ", ".join(f"{len(y)} {name}" for name, (_, y) in self.parts.items())
        targets = ", ".join(map(repr, self.dataset.target_names))
        features = len(self.dataset.feature_names)
        return f"{self.kind} of {targets} from {features} features; rows: {sizes}"

    def model(self, scale: str | None, balanced: bool, **parameters: Any) -> Any:
        if scale is None:  # Proben1, the one format with a split, comes scaled
            pixels = self.dataset.data.dtype == np.uint8
            scale = "none" if self.dataset.split else "minmax" if pixels else "standard"
        parameters["scaling"] = None if scale == "none" else scale
        if self.kind == "classification":
            return MLPClassifier(class_weight="balanced" if balanced else None, **parameters)
        if balanced:
            raise InputError("--balanced weights classes, and this is regression. See --task.")
        return MLPRegressor(**parameters)

    def fit(self, model: Any) -> None:
        X_val, y_val = self.parts.get("validation", (None, None))
        model.fit(*self.parts["train"], X_val=X_val, y_val=y_val)
        model._columns = {
            "features": self.dataset.feature_names,
            "targets": self.dataset.target_names,
        }

    def scores(self, model: Any) -> dict[str, float]:
        """On the test part; with none, on the training part."""
        part = "test" if "test" in self.parts else "train"
        X, y = self.parts[part]
        predicted = model.predict(X).reshape(y.shape)
        if self.kind == "classification":
            right = (predicted == y).reshape(len(y), -1).all(axis=1)
            return {f"{part}_accuracy": float(right.mean())}
        scores = {f"{part}_r2": float(model.score(X, y))} if len(y) > 1 else {}
        return scores | {f"{part}_rmse": float(np.sqrt(np.mean((predicted - y) ** 2)))}


def read_task(options: argparse.Namespace) -> Task:
    target = options.target[0] if options.target and len(options.target) == 1 else options.target
    classes = options.task == "classification"
    dataset = read_dataset(options.data, target, header=options.header, labels=classes)
    y = _target_of(dataset, options.data)
    kind = options.task or _infer_kind(y)
    rows = {name: part for name, part in (dataset.split or {}).items() if len(part)}
    rows.setdefault("train", np.arange(0 if dataset.split else len(y)))
    shares = {"test": 0 if options.test else options.test_fraction}
    for name, share in (shares | {"validation": options.validation_fraction}).items():
        if share and name not in rows:
            rows["train"], rows[name] = _hold_out(rows["train"], y, kind, share, options.seed)
    names = dataset.feature_names
    parts = {name: (as_input(dataset.data[part], names), y[part]) for name, part in rows.items()}
    if options.test:
        test = read_features(options.test, names, options.header, dataset)
        parts["test"] = as_input(test.data, names), _comparable(test, y, kind, options.test)
    return Task(kind, dataset, parts)


def read_features(
    path: str, names: list[str], header: bool | None, like: Dataset | None = None
) -> Dataset:
    """Read a file for a model with these features, and with `like`'s targets if that is given."""
    dataset = read_dataset(path, header=header, features=names)
    if like is not None and dataset.target is None and like.data.dtype == np.float64:
        text = like.target is not None and like.target.dtype.kind == "U"
        dataset = read_dataset(path, like.target_names, header=header, features=names, labels=text)
    if dataset.data.shape[1] != len(names):
        raise InputError(
            f"{path} has {dataset.data.shape[1]} features; the model takes {len(names)}."
        )
    return dataset


def as_input(data: np.ndarray, names: list[str]) -> Any:
    """With the column names attached, if they are the file's own and not just numbers."""
    if all(name.isdecimal() for name in names):
        return data
    return pd.DataFrame(data, columns=names, copy=False)


def _target_of(dataset: Dataset, path: str) -> np.ndarray:
    if dataset.target is None:
        raise InputError(f"No labels were found for {path}. Name their file with --target.")
    return dataset.target


def _comparable(test: Dataset, y: np.ndarray, kind: str, path: str) -> np.ndarray:
    """The test file's target, if it is of the same sort as the training file's."""
    found = _target_of(test, path)
    found = found.astype(str) if y.dtype.kind == "U" else found
    alike = found.shape[1:] == y.shape[1:] and (found.dtype.kind == "U") == (y.dtype.kind == "U")
    if not alike or (kind == "classification" and not np.isin(found, y).any()):
        raise InputError(
            f"The targets in {path}, such as {found[0]}, are not like those trained on, "
            f"such as {y[0]}."
        )
    return found


def _infer_kind(y: np.ndarray) -> str:
    if y.ndim == 2:
        return "classification" if np.isin(y, (0, 1)).all() else "regression"
    if y.dtype.kind in "iu":
        few = len(np.unique(y)) <= min(_MOST_CLASSES, max(2, len(y) // 3))
        return "classification" if few else "regression"
    return "regression" if y.dtype.kind == "f" else "classification"


def _hold_out(
    rows: np.ndarray, y: np.ndarray, kind: str, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split at random, in proportion within each class. Every class stays in the first part."""
    wanted = int(np.ceil(share * len(rows)))
    shuffled = np.random.default_rng(seed).permutation(rows)
    if kind == "classification" and y.ndim == 1:
        # Rank each row by how far through its class it is; a class's last row is never taken.
        _, classes, sizes = np.unique(y[shuffled], return_inverse=True, return_counts=True)
        ranks = pd.Series(classes).groupby(classes).cumcount().to_numpy()
        spare = ranks + 1 < sizes[classes]
        candidates = shuffled[spare][
            np.argsort(((ranks + 0.5) / sizes[classes])[spare], kind="stable")
        ]
    else:
        candidates = shuffled[1:]
    if not len(candidates):
        raise InputError(
            f"No rows can be held out of these {len(rows)}: each is the only one of its kind. "
            "Use --test-fraction 0, or check --target."
        )
    return np.setdiff1d(rows, candidates[:wanted]), np.sort(candidates[:wanted])
