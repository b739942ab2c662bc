"""From a file to a learning task: its kind, its held-out parts and its scores."""

import argparse
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import clnn
from clnn.cli import reading
from clnn.cli.options import Model
from clnn.cli.scores import Answers, as_labels
from clnn.cli.splitting import Splitter, named_column
from clnn.datasets.dataset import Dataset
from clnn.errors import InputError
from clnn.formats.doubts import Doubt
from clnn.formats.numerals import WHOLE_NUMBER, amount, are_long_labels
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import even_shares

_MOST_CLASSES = 50  # whole numbers with more values than this are taken as quantities
_FEWEST_COUNTS = 8  # different values; fewer are grades, which are classes
_FEWEST_VALIDATED = 200  # rows, of which a perceptron then validates on a tenth


@dataclass(frozen=True)
class Task:
    """`parts` has X and y under ``"train"`` and, where there are any, the held-out parts.

    `weights` has the sample weights of those that training sees, if there are any.
    `sizes` counts their rows on all ranks, and `like` is the dataset without its rows.
    `repaired` counts the filled cells and dropped rows of all files. `notes` tell of those, and of
    the split. A tabular model holds out whole `groups` of its training rows.
    """

    kind: str
    like: Dataset
    scaling: str | None
    parts: dict[str, tuple[Any, np.ndarray]]
    sizes: dict[str, int]
    repaired: dict[str, int]
    notes: list[str]
    weights: dict[str, np.ndarray]
    groups: np.ndarray | None

    def summary(self) -> list[str]:
        schema, sizes = self.like.schema, ", ".join(f"{n} {name}" for name, n in self.sizes.items())
        targets = _some(schema.targets)
        lines = [f"Data: {self.kind} of {targets} from {schema.width} features; rows: {sizes}"]
        y = self.parts["train"][1]
        if self.kind == "classification" and y.ndim == 1:
            lines.append(f"Classes: {_some(np.unique(y).tolist())}")
        if counted := [f"{name} ({len(own)})" for name, own in self.like.categories.items()]:
            lines.append(f"Categorical: {', '.join(counted)}")
        return lines + self.notes

    @property
    def is_tabular(self) -> bool:
        return self.like.schema.is_raw

    def fingerprint(self) -> str:
        """Return a digest of the features' names and of all rows that training sees."""
        names = self.like.feature_names if self.like.schema.columns else []
        digest = hashlib.sha256(json.dumps(names).encode())
        for X, y in (part for name, part in sorted(self.parts.items()) if name != "test"):
            sparse = scipy.sparse.issparse(X)
            for array in (*((X.data, X.indices.astype(np.int64)) if sparse else (X,)), y):
                digest.update(np.ascontiguousarray(array).data)
        for weights in self.weights.values():
            digest.update(weights.data)
        return digest.hexdigest()

    def shares(self, ranks: RankGroup) -> list["Task"]:
        """Return the task with only each rank's rows. For a tabular model, each has all."""
        if ranks.size == 1 or self.is_tabular:
            return [self] * ranks.size
        tasks = [replace(self, parts={}, weights={}) for _ in range(ranks.size)]
        for name, (X, y) in self.parts.items():
            for task, rows in zip(tasks, even_shares(ranks, X), strict=True):
                task.parts[name] = X[rows], y[rows]
                if name in self.weights:
                    task.weights[name] = self.weights[name][rows]
        return tasks

    def model(self, balanced: bool, **parameters: Any) -> Any:
        if not self.is_tabular:
            parameters.setdefault("scaling", self.scaling)
        family = "Tabular" if self.is_tabular else "MLP"
        if self.kind == "classification":
            usual = ("log_loss",) if self.is_tabular else ("log_loss", "squared_error")
            if (loss := parameters.get("loss", "log_loss")) not in usual:
                raise InputError(
                    f"The target holds classes, for which --loss is {' or '.join(usual)}, not "
                    f"{loss}. If it holds values, give --task regression."
                )
            if self.is_tabular:
                parameters.pop("loss", None)
            weights = "balanced" if balanced else None
            return getattr(clnn, f"{family}Classifier")(class_weight=weights, **parameters)
        if balanced:
            raise InputError("--balanced weights classes, and this is regression. See --task.")
        return getattr(clnn, f"{family}Regressor")(**parameters)

    def fit(self, model: Model) -> None:
        held_out = dict(zip(("X_val", "y_val"), self.parts.get("validation", ()), strict=False))
        if "validation" in self.weights:
            held_out["sample_weight_val"] = self.weights["validation"]
        if self.groups is not None:
            held_out["groups"] = self.groups
        model.fit(*self.parts["train"], self.weights.get("train"), **held_out, like=self.like)

    def scores(self, model: Model, ranks: RankGroup) -> tuple[str, dict[str, Any]]:
        """Score the model on the test part, or else on the training part, and say which."""
        part = "test" if "test" in self.parts else "train"
        X, y = self.parts[part]
        has_rows = len(y) and not (self.is_tabular and ranks.rank)
        answers = ranks.gather(Answers.of(model, X, y) if has_rows else None)
        return part, Answers.joined(list(filter(None, answers))).scores()


def read_task(options: argparse.Namespace, resumed: Any = None) -> Task:
    """Read the files. A run that is `resumed` from a model reads them as that did."""
    dataset, is_tabular = _read(options, resumed), options.model == "tabular"
    weights = options.sample_weight and _weights(dataset, options.data, options.sample_weight)
    files = [(dataset, options.data)]
    y = _target_of(dataset, options.data)
    earlier = resumed and ("classification" if hasattr(resumed, "classes_") else "regression")
    kind = options.task or earlier or _infer_kind(y)
    y = as_numbers(y) if kind == "regression" else y
    _require_learnable(y, kind, dataset, options.data)
    if kind == "classification" and y.dtype.kind == "f" and y.ndim == 1:
        y = as_labels(y)
    splitter = Splitter.of(dataset, y, kind, options)
    rows, is_split_here = _parts(dataset, splitter, options)
    parts = {name: (as_input(dataset, part), y[part]) for name, part in rows.items()}
    if options.test:
        test = _read_test(options, replace(dataset, target=y))
        files.append((test, options.test))
        parts["test"] = as_input(test), _comparable(test, y, kind, options.test)
    sizes = {name: len(targets) for name, (_, targets) in parts.items()}
    scale = "none" if is_tabular else options.scale or _usual_scale(dataset)
    scaling = {"none": None, "standard": "standard_nonbinary"}.get(scale, scale)
    counts = ("filled_cells", "dropped_rows")
    repaired = {count: sum(getattr(read, count) for read, _ in files) for count in counts}
    notes = [line for file in files for line in reading.repairs(*file)]
    notes += [splitter.says] if is_split_here and splitter.says else []
    like = replace(dataset, data=None, target=None, split=None, kept=None)
    weighted = {} if weights is None else {n: weights[r] for n, r in rows.items() if n != "test"}
    groups = splitter.groups[rows["train"]] if is_tabular and options.group else None
    return Task(kind, like, scaling, parts, sizes, repaired, notes, weighted, groups)


def _parts(dataset: Dataset, splitter: Splitter, options: argparse.Namespace) -> tuple[Any, bool]:
    """Return the rows of each part, and whether any were held out beyond the file's own split."""
    rows = {name: part for name, part in (dataset.split or {}).items() if len(part)}
    rows.setdefault("train", np.arange(0 if dataset.split else len(splitter.groups)))
    given = set(rows)
    if options.test_fraction and not options.test and "test" not in rows:
        rows["train"], rows["test"] = splitter.hold_out(rows["train"], options.test_fraction)
    if options.model == "tabular":  # each of its networks holds out rows of its own
        if "validation" in rows:
            rows["train"] = np.union1d(rows["train"], rows.pop("validation"))
    elif "validation" not in rows and (share := _validated(rows["train"], splitter, options)):
        kept, held = splitter.hold_out(rows["train"], share)
        if (y := splitter.classes) is not None:  # a class that is new there must be learned
            kept = np.union1d(kept, held[~np.isin(y[held], y[kept])])
        held = np.setdiff1d(held, kept)
        rows |= {"train": kept, "validation": held} if len(held) else {}
    return rows, bool(rows.keys() - given)


def _validated(rows: np.ndarray, splitter: Splitter, options: argparse.Namespace) -> float:
    """Give the share of the `rows` that a perceptron validates on, and note it in the options."""
    if options.validation_fraction is None:
        is_wanted = options.solver not in ("lbfgs", "pso") and options.target_loss is None
        is_wanted = is_wanted and len(rows) >= _FEWEST_VALIDATED and splitter.can_spare(rows, 0.1)
        options.validation_fraction = 0.1 * bool(is_wanted or options.scoring)
    return float(options.validation_fraction)


def _read(options: argparse.Namespace, like: Any) -> Dataset:
    own = {name: getattr(options, name) for name in ("categorical", "numeric", "ignore")}
    beside = options.sample_weight, options.group, options.model != "tabular" and options.time
    own |= {"keep": [*filter(None, beside), *(options.ignore or ())], "like": like}
    own |= {"labels": options.task == "classification", "as_frame": options.model == "tabular"}
    own |= {"drop_unlabelled": bool(options.drop_unlabelled), **reading.arguments(options)}
    try:
        return clnn.read_dataset(options.data, reading.target(options), **own)
    except Doubt as doubt:
        if options.model or not doubt.answer.keys() & {"fill", "ignore"}:
            raise
        hint = "Or give --model tabular, which takes gaps, dates and identifiers as they are."
        raise Doubt("\n".join(doubt.lines) + f" {hint}", **doubt.answer) from None


def _weights(dataset: Dataset, path: str, given: str) -> np.ndarray:
    name, words = named_column(dataset, path, "--sample-weight", given)
    decimal = dataset.schema.marks[1:] or "."
    weights = np.array([found.value if (found := amount(w, decimal)) else -1 for w in words], float)
    if not (is_sound := np.isfinite(weights) & (weights >= 0)).all():
        row = is_sound.argmin() + 1
        raise InputError(f"{path}: a weight must be a number from 0 up. See {name!r} in row {row}.")
    return weights


def _read_test(options: argparse.Namespace, like: Dataset) -> Dataset:
    own = reading.form(options) | {"skip_lines": options.test_skip_lines}
    drop = bool(options.drop_unlabelled)
    try:
        return clnn.read_dataset(
            options.test, options.test_target, like=like, drop_unlabelled=drop, **own
        )
    except Doubt as doubt:
        message = "\n".join(doubt.lines).replace("--skip-lines", "--test-skip-lines")
        answer = {name.replace("skip", "test_skip"): v for name, v in doubt.answer.items()}
        raise Doubt(message, **answer) from None


def _usual_scale(dataset: Dataset) -> str:
    if dataset.format == "proben1":  # which comes scaled
        return "none"
    bounded = dataset.data.dtype == np.uint8 or scipy.sparse.issparse(dataset.data)
    return "minmax" if bounded else "standard"


def as_input(dataset: Dataset, rows: Any = slice(None)) -> Any:
    """Take some rows, with the column names if they are the file's own and not just numbers."""
    if dataset.schema.is_raw:
        return dataset.data.iloc[rows]
    if not dataset.schema.named:
        return dataset.data[rows]
    return pd.DataFrame(dataset.data[rows], columns=dataset.feature_names, copy=False)


def _some(values: Sequence[Any]) -> str:
    listed = ", ".join(map(repr, values[:10]))
    return listed if len(values) <= 10 else f"{listed}, ... ({len(values)} in all)"


def _require_learnable(y: np.ndarray, kind: str, dataset: Dataset, path: str) -> None:
    where = f"{path}: the target {_some(dataset.target_names)}"
    if y.dtype.kind == "U" and kind == "regression":
        raise InputError(f"{where} must hold numbers for regression, and has {str(y.flat[0])!r}.")
    count = len(np.unique(y)) if kind == "classification" and y.ndim == 1 else 2
    if count == 1 or count > max(_MOST_CLASSES, len(y) // 2):
        raise InputError(
            f"{where} has {count} different value{'s' * (count > 1)} in {len(y)} rows, which "
            "leaves no classes to learn. Name another with --target, or see --task."
        )


def _target_of(dataset: Dataset, path: str, flag: str = "--target") -> np.ndarray:
    if dataset.target is None:
        raise InputError(f"No labels were found for {path}. Name them or their file with {flag}.")
    return dataset.target


def _comparable(test: Dataset, y: np.ndarray, kind: str, path: str) -> np.ndarray:
    """Return the test file's target, if it is of the same sort as the training file's."""
    found = _target_of(test, path, "--test-target")
    found = as_numbers(found) if kind == "regression" else found
    alike = found.shape[1:] == y.shape[1:] and (found.dtype.kind == "U") == (y.dtype.kind == "U")
    if not alike or (kind == "classification" and not np.isin(found, y).any()):
        raise InputError(
            f"The targets in {path}, such as {found[0]}, are not like those trained on, "
            f"such as {y[0]}."
        )
    return found


def as_numbers(y: np.ndarray) -> np.ndarray:
    """Convert whole numbers that were kept as text because of their length."""
    is_whole = y.dtype.kind == "U" and all(map(WHOLE_NUMBER.fullmatch, np.unique(y)))
    return y.astype(float) if is_whole else y


def _infer_kind(y: np.ndarray) -> str:
    if y.ndim == 2:
        return (
            "classification" if y.dtype.kind != "U" and np.isin(y, (0, 1)).all() else "regression"
        )
    if y.dtype.kind == "U" and are_long_labels(distinct := np.unique(y).tolist(), len(y)):
        return "classification" if len(distinct) <= _MOST_CLASSES else "regression"
    if y.dtype.kind in "iu":
        few = len(np.unique(y)) <= min(_MOST_CLASSES, max(2, len(y) // 3))
        return "classification" if few and not _are_counts(y) else "regression"
    return "regression" if y.dtype.kind == "f" else "classification"


def _are_counts(y: np.ndarray) -> bool:
    """Tell whether these are a run of values that get commoner, and then rarer into a thin tail.

    Codes of classes are about equally common, or in no such order. Zeros may be extra common.
    """
    values, counts = np.unique(y, return_counts=True)
    if len(values) < _FEWEST_COUNTS or values[0] < 0 or np.median(np.diff(values)) > 1:
        return False
    roots = np.sqrt(counts[values > 0])  # whose noise is 0.5, whatever the count
    detours = abs(np.diff(roots, prepend=0, append=0)).sum() - 2 * roots.max()
    is_one_hump = detours <= 0.6 * len(roots) + 0.5 * roots.max()
    return bool(is_one_hump and 10 * counts[-1] <= counts.max())
