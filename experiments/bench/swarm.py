"""Swarm fitness beside PyTorch and sequential C, and a whole fit beside pyswarms."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import clnn
from experiments import data
from experiments.baselines import swarm as baselines
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import Timing, duration, in_turn
from experiments.peers import using_pyswarms

PAPER = (9, 15, 6, 1)
_VARIANTS = ("vector", "gemm", "private", "local")


def paper_model(**options: Any) -> Any:
    """The paper's network, trained by swarm for all of its iterations."""
    return clnn.MLPRegressor(
        hidden_layer_sizes=PAPER[1:-1],
        activation="logistic",
        output_activation="logistic",
        solver="pso",
        n_iter_no_change=np.inf,
        random_state=0,
        **options,
    )


def agreeing(
    objectives: dict[str, baselines.Objective], positions: np.ndarray
) -> dict[str, Callable[[], object]]:
    first, *others = (objective(positions) for objective in objectives.values())
    for other in others:
        np.testing.assert_allclose(first, other, rtol=1e-4)
    return {name: partial(objective, positions) for name, objective in objectives.items()}


def fitness() -> Iterator[Row]:
    X, Y, positions = baselines.problem(PAPER, 30720)
    objectives: dict[str, baselines.Objective] = {
        "clnn": clnn.SwarmFitness(PAPER, X, Y),
        "PyTorch": baselines.best_torch(PAPER, X, Y, positions),
        "sequential C": baselines.in_c(PAPER, X, Y),
        "best plain C": baselines.in_c(PAPER, X, Y, best=True),
    }
    timings = in_turn(agreeing(objectives, positions), rounds=7)
    work = "Swarm fitness, 9-15-6-1, 64 particles, 30720 samples"
    yield speed_ratio(work, {name: timings[name] for name in ("clnn", "PyTorch")}, 2.8, 5)
    for name, bar in (("sequential C", 30), ("best plain C", None)):
        pair = {own: timings[own] for own in ("clnn", name)}
        yield speed_ratio(f"The same beside {name}", pair, bar, None)


def shapes() -> Iterator[Row]:
    hidden = [(width,) for width in (10, 50, 150, 500)] + [(10,) * depth for depth in (3, 10, 30)]
    lags = {}
    for layers in hidden:
        sizes = (9, *layers, 1)
        X, Y, positions = baselines.problem(sizes, 10000)
        objectives: dict[str, baselines.Objective] = {
            "clnn": clnn.SwarmFitness(sizes, X, Y),
            "PyTorch": baselines.best_torch(sizes, X, Y, positions),
        }
        for variant in _VARIANTS:
            try:
                objectives[variant] = clnn.SwarmFitness(sizes, X, Y, variant=variant)
            except ValueError:  # the network does not fit this variant here
                continue
        calls = agreeing(objectives, positions)
        # A variant that is five times slower is no candidate for the best, and is timed only once.
        once = {name: timeit.timeit(call, number=1) for name, call in calls.items()}
        close = {
            n: call for n, call in calls.items() if n == "PyTorch" or once[n] < 5 * once["clnn"]
        }
        timings = in_turn(close, rounds=5)
        seconds = once | {name: timing.median for name, timing in timings.items()}
        variants = {name: seconds[name] for name in _VARIANTS if name in seconds}
        name = f"{len(layers)} × {layers[0]} hidden units"
        lags[name] = seconds["clnn"] / min(variants.values()) - 1
        note = ", ".join(f"{variant} {duration(time)}" for variant, time in variants.items())
        pair = {name: timings[name] for name in ("clnn", "PyTorch")}
        yield speed_ratio(f"Swarm fitness, 10000 samples, {name}", pair, 1, 2, note)
    worst = max(lags, key=lambda name: lags[name])
    yield Row(
        "`auto` behind the best variant, at worst", lags[worst], "{:.0%}", 0.15, None, True, worst
    )


def _beside_pyswarms(
    model: Any, X: np.ndarray, y: np.ndarray, objective: baselines.Objective, positions: np.ndarray
) -> tuple[dict[str, Timing], float]:
    """Time 100 iterations of each, and give the cost that pyswarms has reached."""
    costs: list[float] = []

    def ours(iterations: int) -> None:
        model.set_params(max_iter=iterations).fit(X, y)

    def theirs(iterations: int) -> None:
        np.random.seed(0)
        options = {"w": model.inertia, "c1": model.cognitive, "c2": model.social}
        clamp = (-model.velocity_limit, model.velocity_limit)
        swarm = pyswarms.single.GlobalBestPSO(
            *positions.shape, options, velocity_clamp=clamp, init_pos=positions.copy()
        )
        costs.append(swarm.optimize(objective, iterations, verbose=False)[0])

    fits = {"clnn": ours, "pyswarms": theirs}
    with using_pyswarms() as pyswarms:
        timings = in_turn(
            {name: partial(fit, 100) for name, fit in fits.items()},
            rounds=5,
            warm_ups={name: partial(fit, 3) for name, fit in fits.items()},
        )
    return timings, costs[-1]


def whole_fit() -> Iterator[Row]:
    X, Y, positions = baselines.problem(PAPER, 10000)
    objective = baselines.best_numpy(PAPER, X, Y, positions)
    agreeing({"clnn": clnn.SwarmFitness(PAPER, X, Y), "NumPy": objective}, positions)
    model = paper_model(alpha=0)
    timings, error = _beside_pyswarms(model, X, Y.ravel(), objective, positions)
    note = f"mean squared error {2 * model.loss_:.3f} against {error:.3f}"
    yield speed_ratio(
        "A whole swarm fit, 9-15-6-1, 10000 samples, 100 iterations", timings, 10, 25, note
    )


def _classifier(hidden: tuple[int, ...], **options: Any) -> Any:
    options |= {"n_iter_no_change": np.inf, "max_iter": 100, "alpha": 0, "random_state": 0}
    return clnn.MLPClassifier(hidden, "logistic", solver="pso", **options)


def _four_fits(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """How early particles are given up depends on the swarm's course, so one seed says little."""
    for seed in range(4):
        model.set_params(random_state=seed).fit(X, y)


def objectives() -> Iterator[Row]:
    X, Y, positions = baselines.problem(PAPER, 10000)
    digits, numbers = load_digits(return_X_y=True)
    for shape, hidden, data_set in (
        ("9-15-6-1, 10000 samples", PAPER[1:-1], (X, Y.ravel().astype(int))),
        ("digits, 64-16-10", (16,), (digits / 16, numbers)),
    ):
        names = "error_rate", "balanced_error_rate", "f1"
        models = {name: _classifier(hidden, objective=name) for name in names}
        models["squared error"] = _classifier(hidden, loss="squared_error")
        timings = in_turn({n: partial(_four_fits, m, *data_set) for n, m in models.items()}, 5)
        for name in names:
            pair = {own: timings[own] for own in (name, "squared error")}
            ours, theirs = (timing.median for timing in pair.values())
            work = f"A swarm iteration on {name} over one on the squared error, {shape}"
            detail = f"{duration(ours)} against {duration(theirs)} for four fits of 100 iterations"
            yield Row(work, ours / theirs, "{:.2f}×", 1.3, None, True, detail, pair)

    def costly_misses(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.asarray((np.where(targets == 1, 5, 1) * (outputs[..., 0] - targets) ** 2).mean(1))

    y = Y.ravel().astype(int)
    theirs_too = baselines.best_numpy_with(partial(costly_misses, y), PAPER, X, positions)
    fitness = clnn.SwarmFitness(PAPER, X, y, objective=costly_misses)
    agreeing({"clnn": fitness, "NumPy": theirs_too}, positions)
    model = _classifier(PAPER[1:-1], objective=costly_misses)
    timings, cost = _beside_pyswarms(model, X, y, theirs_too, positions)
    work = "A swarm fit on a Python objective, 9-15-6-1, 10000 samples, 100 iterations"
    yield speed_ratio(work, timings, 2, None, f"cost {model.loss_:.3f} against {cost:.3f}")


def cancer() -> Iterator[Row]:
    dataset = data.proben1("cancer1")
    train, test = data.part(dataset, "train"), data.part(dataset, "test")
    errors = [
        1
        - clnn.MLPClassifier(8, "logistic", solver="pso", random_state=seed)
        .fit(*train)
        .score(*test)
        for seed in range(10)
    ]
    work = "cancer1 by swarm, 8 logistic units: worst test error of 10 seeds"
    yield Row(work, max(errors), "{:.1%}", 0.04, None, True, f"mean {mean(errors):.1%}")
