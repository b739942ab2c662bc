"""Prechelt's Proben1 problems: how the toolkit is trained on them, and the published errors."""

import time
from typing import Any

import numpy as np
import pandas as pd

import clnn
from experiments import data
from experiments.baselines.backprop import Problem

CLASSIFICATION = (
    *("cancer1", "card1", "diabetes1", "gene1", "glass1", "heart1", "heartc1", "horse1"),
    *("mushroom1", "soybean1", "thyroid1"),
)
REGRESSION = ("building1", "flare1", "hearta1", "heartac1")
PROBLEMS = CLASSIFICATION + REGRESSION


def for_backprop(problem: str) -> Problem:
    """Give its training part and 32 hidden units, as Kharbanda and Campbell have them."""
    X, y = data.part(data.proben1(problem), "train")
    Y = y.reshape(len(y), -1) if problem in REGRESSION else np.eye(y.max() + 1)[y]
    return Problem.of(X, Y, (32,), rate=0.5)


def trials(problem: str, seeds: int, **options: Any) -> tuple[list[float], list[float]]:
    """Each seed's test error in percent, and its seconds of training.

    32 tanh units learn by rprop on squared error, until the validation part stops them. The error
    is the share of wrong classes, or else 100 times the mean squared error.
    """
    dataset = data.proben1(problem)
    train, (X_val, y_val), (X, y) = (data.part(dataset, name) for name in dataset.split or ())
    model = (clnn.MLPRegressor if problem in REGRESSION else clnn.MLPClassifier)(
        hidden_layer_sizes=32, activation="tanh", solver="rprop", loss="squared_error"
    )
    model.set_params(max_iter=1, n_iter_no_change=50, **options)
    model.fit(*train, X_val=X_val, y_val=y_val)  # compiles
    errors, seconds = [], []
    for seed in range(seeds):
        began = time.perf_counter()
        model.set_params(random_state=seed, max_iter=3000).fit(*train, X_val=X_val, y_val=y_val)
        seconds.append(time.perf_counter() - began)
        guesses = model.predict(X)
        wrong = (guesses - y) ** 2 if problem in REGRESSION else guesses != y
        errors.append(100 * float(np.mean(wrong)))
    return errors, seconds


def published(problem: str) -> float:
    """The report's test error for a layered network. For mushroom it has only a linear one."""
    home = data.folder("proben1")
    if home is None or not (home / "published_results.csv").exists():
        return np.nan
    rows = pd.read_csv(home / "published_results.csv").set_index(["problem", "network"])
    row = rows.loc[problem, "no_shortcut" if (problem, "no_shortcut") in rows.index else "linear"]
    return float(row[f"test_{'sq' if problem in REGRESSION else 'class'}_err_pct_mean"])
