"""The tabular model beside gradient boosting and PyTorch, and many networks at once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, mean, median
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import clnn
from experiments import data
from experiments.baselines import tabular as peers
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import duration, in_turn

_CLASSES = ("adult", "telco_churn", "phoneme", "spambase", "letter", "beers")
_VALUES = ("california_housing", "diamonds", "abalone", "ames", "wine_quality")
_BEERS_TREES = 10  # for its 100 classes, CatBoost's usual 1000 would take about half an hour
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


def _scores(name: str, model: Any, X: Any, y: np.ndarray, train: Any, test: Any) -> list[float]:
    """Fit the model. Return its seconds, its error, and a classifier's log loss."""
    time.sleep(0.3)  # for the last one's threads to go idle
    start = time.perf_counter()
    model.fit(X.iloc[train], y[train])
    scores = [time.perf_counter() - start, _error(name, model.predict(X.iloc[test]), y[test])]
    if name in _VALUES:
        return scores
    known = test[np.isin(y[test], model.classes_)]
    return [*scores, log_loss(y[known], model.predict_proba(X.iloc[known]), labels=model.classes_)]


def _covered(model: Any, X: Any, y: Any) -> float:
    low, high = model.predict_interval(X)
    return float(np.mean((low <= y) & (y <= high)))


def bfloat16() -> Iterator[Row]:
    """A device without the instruction gets the same rounding in plain arithmetic."""
    device, ratios = replace(clnn.get_device(), bfloat16=True), {}
    for name in (*_CLASSES[:-1], *_VALUES):
        splits = [(seed, _split(name, seed)) for seed in _SEEDS[:2]]
        exact, rounded = (
            mean(
                _scores(name, _ours(name, seed).set_params(device=device, precision=own), *split)[1]
                for seed, split in splits
            )
            for own in ("float32", "auto")
        )
        ratios[name] = rounded / exact
    detail = ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items())
    work = "The tabular models' error on ten tables, trained in bfloat16 over float32"
    yield Row(work, geometric_mean(ratios.values()), "{:.3f}", 1.01, None, True, detail)


def accuracy() -> Iterator[Row]:
    ratios, coverages = dict[str, np.ndarray](), dict[str, list[float]]()
    for name in (*_CLASSES, *_VALUES):
        runs = []
        for seed in _SEEDS:
            X, y, train, test = _split(name, seed)
            texts = peers.for_catboost(peers.for_boosting(X))
            ours, theirs = _ours(name, seed), peers.catboost(name in _VALUES, seed, texts)
            if name == "beers":
                theirs.set_params(iterations=_BEERS_TREES)
            clone(ours).set_params(max_iter=1).fit(X.iloc[train], y[train])  # builds the kernels
            runs.append(
                [_scores(name, *own, y, train, test) for own in ((ours, X), (theirs, texts))]
            )
            if name in _VALUES:
                coverages.setdefault(name, []).append(_covered(ours, X.iloc[test], y[test]))
        means = np.mean(runs, axis=0)
        ratios[name] = means[0] / means[1]
        each = (
            f"{who} {' and '.join(f'{v:.4g}' for v in own[1:])} in {duration(own[0])}"
            for who, own in zip(("clnn", "CatBoost"), means, strict=True)
        )
        work = f"{name}: {'RMSE' if name in _VALUES else 'error rate'} over CatBoost's"
        yield Row(work, ratios[name][1], "{:.3f}", 1.08, 1.0, True, ", ".join(each))
    for work, place, summary, bars in (
        ("Their geometric mean", 1, geometric_mean, (0.95, 0.92)),
        ("Their median", 1, median, (0.99, 0.96)),
        ("Log loss over CatBoost's, geometric mean", 2, geometric_mean, (1.0, 0.95)),
        ("A fit's time over CatBoost's, geometric mean", 0, geometric_mean, (1 / 1.5, 1 / 4)),
    ):
        values = {name: own[place] for name, own in ratios.items() if place < len(own)}
        others = summary([value for name, value in values.items() if name != "beers"])
        yield Row(
            work, summary(values.values()), "{:.3f}", *bars, True, f"{others:.3f} without beers"
        )
    shares = {name: mean(own) for name, own in coverages.items()}
    worst, detail = (
        max(abs(v - 0.9) for v in shares.values()),
        (f"{n} {v:.1%}" for n, v in shares.items()),
    )
    yield Row("90% intervals: the worst miss", worst, "{:.1%}", 0.03, None, True, ", ".join(detail))


def forecast() -> Iterator[Row]:
    table = data.table("pollution")[::3]
    X, y, years = table.iloc[:, :-1], np.asarray(table.iloc[:, -1]), table["when"].str[:4]
    train, test = np.flatnonzero(years.isin(["2012", "2013"])), np.flatnonzero(years == "2014")
    for what, own, (bar, aim) in (
        ("with", X, (76, 70)),
        ("without", X.drop(columns="when"), (None, None)),
    ):
        models = [clnn.TabularRegressor(seed).fit(own.iloc[train], y[train]) for seed in _SEEDS]
        error = mean(root_mean_squared_error(y[test], m.predict(own.iloc[test])) for m in models)
        detail = (
            f"90% intervals hold {mean(_covered(m, own.iloc[test], y[test]) for m in models):.1%}"
        )
        yield Row(
            f"pollution in 2014 {what} the date: RMSE", error, "{:.1f}", bar, aim, True, detail
        )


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
        for rows, bars in ((test[:1], (2, 10)), (test, (0.8, 2))):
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
