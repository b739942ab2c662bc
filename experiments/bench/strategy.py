"""Without gradients: the paper's kernels, a swarm that restarts, and evolution strategies."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

import clnn
from experiments import data
from experiments.baselines import strategy as baseline
from experiments.baselines import swarm as baselines
from experiments.bench.row import Row, speed_ratio
from experiments.bench.swarm import PAPER, agreeing
from experiments.harness.timing import Timing, in_turn

_PAPERS = ("private", "local")


def _paper_timings(sizes: tuple[int, ...], rows: int) -> dict[str, Timing]:
    X, Y, positions = baselines.problem(sizes, rows)
    objectives: dict[str, Any] = {
        name: clnn.SwarmFitness(sizes, X, Y, variant=name) for name in _PAPERS
    }
    calls = agreeing(objectives | {"sequential C": baselines.in_c(sizes, X, Y)}, positions)
    return in_turn(calls, 3, 0.1, {"sequential C": None}, idle=False, warm_seconds=0.05)


def paper_kernels() -> Iterator[Row]:
    timings = _paper_timings(PAPER, 10240)
    for name, bar, aim in (("private", 10, 25), ("local", 5, 20)):
        pair = {"clnn": timings[name], "sequential C": timings["sequential C"]}
        yield speed_ratio(f"The paper's {name} kernel, 9-15-6-1, 10240 samples", pair, bar, aim)
    ratios = {}
    for layers, width in [
        (1, 5),
        (1, 30),
        (1, 100),
        (3, 10),
        (10, 10),
        (20, 10),
        (30, 10),
        (3, 100),
    ]:
        timings = _paper_timings((9, *[width] * layers, 1), 10000 if layers * width < 300 else 2000)
        for name in _PAPERS:
            ratios[f"{layers} × {width} {name}"] = (
                timings["sequential C"].median / timings[name].median
            )
    detail = ", ".join(f"{name} {ratio:.1f}×" for name, ratio in ratios.items())
    yield Row(
        "Both over other widths and depths, at worst",
        min(ratios.values()),
        "{:.1f}×",
        3,
        8,
        detail=detail,
    )


def stuck() -> Iterator[Row]:
    X = np.random.default_rng(0).normal(size=(300, 4))
    y, model = X[:, :3].argmax(axis=1), clnn.MLPClassifier(8, solver="pso", objective="error_rate")
    for model.activation in ("relu", "logistic"):
        scores = [model.set_params(random_state=seed).fit(X, y).score(X, y) for seed in range(30)]
        work = f"A swarm on 300 easy samples, 8 {model.activation} units: the worst of 30 seeds"
        yield Row(work, min(scores), "{:.1%}", 0.85, 0.95, detail=f"median {median(scores):.1%}")


def mnist() -> Iterator[Row]:
    """The time to 93% is that of the epochs until it is reached, without the scoring."""
    (X, y), test = data.mnist("train"), data.mnist("t10k")
    model = clnn.MLPClassifier(64, solver="es", max_iter=1).fit(X[:640], y[:640])
    scores: list[float] = []
    model.set_params(
        random_state=0, max_iter=10, callback=lambda own: scores.append(own.score(*test))
    )
    model.fit(X, y)
    yield Row("MNIST, 784-64-10, ten epochs of es: test accuracy", scores[-1], "{:.1%}", 0.93, 0.96)
    model.set_params(callback=None, max_iter=int(np.argmax(np.array(scores) >= 0.93)) + 1)
    timings = in_turn({"clnn": partial(model.fit, X, y)}, 3, warm_ups={"clnn": None})
    seconds, began = [], time.perf_counter()
    for first, second in baseline.epochs(X, y, 64, 224, 64):
        seconds.append(time.perf_counter() - began)
        guesses = (
            np.maximum(test[0] @ first[:-1] + first[-1], 0) @ second[:-1] + second[-1]
        ).argmax(1)
        if np.mean(guesses == test[1]) >= 0.93 or len(seconds) == 20:
            break
        began = time.perf_counter()
    note = f"{model.n_iter_} and {len(seconds)} epochs"
    yield speed_ratio("Its time to 93%", timings | {"PyTorch": Timing([sum(seconds)])}, 4, 12, note)


def evaluations() -> Iterator[Row]:
    """An evaluation is one network on all rows, so an epoch of es has one for each member."""
    X, y = load_digits(return_X_y=True)
    X, counts = X / 16, {}
    for solver, each, most in (("es", 2 * 64 + 1, 200), ("pso", 64, 3000)):
        model = clnn.MLPClassifier(32, solver=solver, max_iter=most, n_iter_no_change=np.inf)
        model.set_params(callback=lambda own: own.score(X, y) >= 0.95)
        counts[solver] = median(
            each * model.set_params(random_state=n).fit(X, y).n_iter_ for n in range(5)
        )
    detail = f"es {counts['es']}, pso {counts['pso']}; the median of 5 seeds"
    work = "Digits, 64-32-10: the swarm's evaluations to 95% over those of es"
    yield Row(work, counts["pso"] / counts["es"], "{:.1f}×", 3, 6, detail=detail)


def _f1_after_tuning(model: Any, parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """Choose the threshold on the validation rows, and score the test rows."""
    (_, (X, y), (X_test, y_test)), thresholds = parts, np.linspace(0.02, 0.98, 49)
    chances = model.predict_proba(X)[:, 1]
    best = max(thresholds, key=lambda threshold: f1_score(y, chances > threshold))
    return float(f1_score(y_test, model.predict_proba(X_test)[:, 1] > best))


def true_objective() -> Iterator[Row]:
    """Both validate on the same rows. The strategy goes on from the weights that backprop found."""
    for name in ("phoneme", "spambase", "wine_quality", "abalone"):
        table = data.table(name)
        X, target = table.iloc[:, :-1].select_dtypes("number").to_numpy(float), table.iloc[:, -1]
        is_rare = (
            target == target.value_counts().idxmin()
            if target.nunique() == 2
            else target > target.quantile(0.85)
        )
        pairs = []
        for seed in range(10):
            rows, test = train_test_split(np.arange(len(X)), test_size=0.3, random_state=seed)
            train, held = train_test_split(rows, test_size=0.2, random_state=seed)
            parts = [(X[own], is_rare.to_numpy()[own]) for own in (train, held, test)]
            model = clnn.MLPClassifier(
                32, scaling="standard", max_iter=1000, random_state=seed, warm_start=True
            )
            tuned = _f1_after_tuning(
                model.fit(*parts[0], X_val=parts[1][0], y_val=parts[1][1]), parts
            )
            model.set_params(solver="es", objective="f1", n_iter_no_change=30)
            model.fit(*parts[0], X_val=parts[1][0], y_val=parts[1][1])
            pairs.append((f1_score(parts[2][1], model.predict(parts[2][0])), tuned))
        gains = [ours - tuned for ours, tuned in pairs]
        detail = (
            f"{mean(own for own, _ in pairs):.3f} against {mean(own for _, own in pairs):.3f}; "
        )
        detail += f"better on {sum(gain > 0 for gain in gains)} of 10 splits"
        work = f"Held-out F1 on {name}: es on F1, less backprop with a tuned threshold"
        yield Row(work, mean(gains), "{:+.3f}", detail=detail)
