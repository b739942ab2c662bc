"""The tabular model beside gradient boosting and PyTorch, and many networks at once."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean, mean, median
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import clnn
from experiments import data
from experiments.baselines import tabular as peers
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import duration, in_turn

_CLASSES = ("adult", "telco_churn", "phoneme", "spambase", "letter")
_VALUES = ("california_housing", "diamonds", "abalone")
_MOST_ROWS, _SEEDS = 20_000, (0, 1, 2)


def _split(name: str, seed: int) -> tuple[Any, np.ndarray, Any, Any]:
    """Return X and y, and the places of the rows to learn and to test."""
    table = data.table(name)
    table = table.sample(min(len(table), _MOST_ROWS), random_state=seed)
    train, test = train_test_split(np.arange(len(table)), test_size=0.25, random_state=seed)
    return table.iloc[:, :-1], np.asarray(table.iloc[:, -1]), train, test


def _ours(name: str, seed: int) -> Any:
    return (clnn.TabularRegressor if name in _VALUES else clnn.TabularClassifier)(seed)


def _error(name: str, predicted: np.ndarray, y: np.ndarray) -> float:
    if name in _VALUES:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    return float(np.mean(predicted.ravel() != y))


def accuracy() -> Iterator[Row]:
    ratios: dict[str, dict[str, float]] = {"clnn": {}, "CatBoost": {}}
    for name in (*_CLASSES, *_VALUES):
        errors, seconds = dict[str, list[float]](), dict[str, list[float]]()
        for seed in _SEEDS:
            X, y, train, test = _split(name, seed)
            texts = peers.for_catboost(typed := peers.for_boosting(X))
            for who, model, table in (
                ("clnn", _ours(name, seed), X),
                ("boosting", peers.hist_boosting(name in _VALUES, seed), typed),
                ("CatBoost", peers.catboost(name in _VALUES, seed, texts), texts),
            ):
                time.sleep(0.3)  # for the last one's threads to go idle
                start = time.perf_counter()
                model.fit(table.iloc[train], y[train])
                seconds.setdefault(who, []).append(time.perf_counter() - start)
                error = _error(name, model.predict(table.iloc[test]), y[test])
                errors.setdefault(who, []).append(error)
        for who, own in ratios.items():
            own[name] = mean(errors[who]) / mean(errors["boosting"])
        each = (
            f"{who} {mean(errors[who]):.4g} in {duration(median(seconds[who]))}" for who in errors
        )
        work = f"{name}: {'RMSE' if name in _VALUES else 'error rate'} over boosting's"
        yield Row(work, ratios["clnn"][name], "{:.2f}", 1.12, 1.0, True, ", ".join(each))
    ours, theirs = (geometric_mean(own.values()) for own in ratios.values())
    yield Row("Their geometric mean", ours, "{:.3f}", 0.95, 0.88, True, f"CatBoost {theirs:.3f}")


def fit_time() -> Iterator[Row]:
    for name in ("adult", "phoneme", "abalone"):
        X, y, train, test = _split(name, 0)
        model, given = _ours(name, 0), (X.iloc[train], y[train])
        theirs = partial(peers.batched_ensemble, *given, model.fit(*given))
        short = clone(model).set_params(max_iter=1)
        warm_ups = {"clnn": partial(short.fit, *given), "PyTorch": partial(theirs, 1)}
        fits = {"clnn": partial(model.fit, *given), "PyTorch": theirs}
        timings, z = in_turn(fits, 3, warm_ups=warm_ups), theirs()(X.iloc[test])[:, 0]
        found = (
            z * y[train].std() + y[train].mean() if name in _VALUES else model.classes_[1 * (z > 0)]
        )
        errors = (_error(name, own, y[test]) for own in (model.predict(X.iloc[test]), found))
        note = "their errors are {:.4g} and {:.4g}".format(*errors)
        yield speed_ratio(f"Fitting {name}, beside the same ensemble", timings, 1.8, 3, note)


def prediction() -> Iterator[Row]:
    for name in ("adult", "telco_churn", "spambase", "california_housing"):
        X, y, train, test = _split(name, 0)
        typed = peers.for_boosting(X)
        ours = _ours(name, 0).fit(X.iloc[train], y[train])
        theirs = peers.hist_boosting(name in _VALUES, 0).fit(typed.iloc[train], y[train])
        for rows, bars in ((test[:1], (2, 10)), (test, (None, None))):
            calls = {
                "clnn": partial(ours.predict, X.iloc[rows]),
                "boosting": partial(theirs.predict, typed.iloc[rows]),
            }
            what = "one raw row" if len(rows) == 1 else f"{len(rows)} rows"
            yield speed_ratio(f"Predicting {what} of {name}", in_turn(calls, 5), *bars)


def _in_turn(models: list[Any], X: Any, y: Any) -> None:
    for model in models:
        model.fit(X, y)


def many() -> Iterator[Row]:
    digits, (X, y, *_) = load_digits(return_X_y=True), _split("phoneme", 0)
    for name, given, hidden, bars in (
        ("digits, 64-32-10", (digits[0] / 16, digits[1]), (32,), (1.8, 3)),
        ("phoneme, 5-16-16-1", (X.to_numpy(), y), (16, 16), (1.8, 3)),
        ("300 digits, 64-16-10", (digits[0][:300] / 16, digits[1][:300]), (16,), (1.8, 3)),
        ("digits, 64-100-10", (digits[0] / 16, digits[1]), (100,), (None, None)),
        ("digits, 64-256-256-10", (digits[0] / 16, digits[1]), (256, 256), (None, None)),
    ):
        models = [clnn.MLPClassifier(hidden, max_iter=30, random_state=n) for n in range(32)]
        fits: dict[str, Any] = {
            "clnn": partial(clnn.fit_many, models, *given),
            "in turn": partial(_in_turn, models, *given),
        }
        yield speed_ratio(
            f"fit_many of 32 networks: {name}, 30 epochs", in_turn(fits, 5 if bars[0] else 3), *bars
        )
