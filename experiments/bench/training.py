"""Backprop beside PyTorch and scikit-learn: speed, and that the result is as good."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from statistics import mean
from typing import Any

import numpy as np
from sklearn import neural_network
from threadpoolctl import threadpool_limits

import clnn
from experiments import data
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import duration, in_turn
from experiments.peers import import_torch, torch_device
from experiments.proben1 import CLASSIFICATION, trials


def _fit_torch(X: np.ndarray, y: np.ndarray, sizes: list[int], batch: int, epochs: int) -> Any:
    """PyTorch at its quickest here: fused Adam, tensors indexed without a DataLoader."""
    torch, place = import_torch(), torch_device()
    torch.manual_seed(0)
    layers = [m for a, b in pairwise(sizes) for m in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    network = torch.nn.Sequential(*layers[:-1]).to(place)
    adam = torch.optim.Adam(network.parameters(), fused=True)
    inputs, labels = (torch.as_tensor(a, device=place) for a in (X, y.astype(np.int64)))
    for _ in range(epochs):
        for rows in torch.randperm(len(X), device=place).split(batch):
            adam.zero_grad()
            outputs = network(inputs.index_select(0, rows))
            torch.nn.functional.cross_entropy(outputs, labels.index_select(0, rows)).backward()
            adam.step()
    return network.cpu()


def fashion() -> Iterator[Row]:
    torch = import_torch()
    (X, y), (X_test, y_test) = data.fashion_mnist("train"), data.fashion_mnist("t10k")
    fitted = {}

    def ours(rows: int, epochs: int) -> None:
        model = clnn.MLPClassifier((256, 128), batch_size=128, max_iter=epochs, random_state=0)
        fitted["clnn"] = model.fit(X[:rows], y[:rows])

    def theirs(rows: int, epochs: int) -> None:
        fitted["PyTorch"] = _fit_torch(X[:rows], y[:rows], [784, 256, 128, 10], 128, epochs)

    fits = {"clnn": ours, "PyTorch": theirs}
    timings = in_turn(
        {name: partial(fit, len(X), 10) for name, fit in fits.items()},
        rounds=5,
        warm_ups={name: partial(fit, 12800, 1) for name, fit in fits.items()},
    )
    yield speed_ratio(
        "Fashion-MNIST, 784-256-128-10, Adam, batch 128, 10 epochs", timings, 1.5, 2.2
    )
    with torch.no_grad():
        guesses = fitted["PyTorch"](torch.from_numpy(X_test)).argmax(1).numpy()
    accuracy, detail = (
        fitted["clnn"].score(X_test, y_test),
        f"PyTorch {np.mean(guesses == y_test):.1%}",
    )
    yield Row("Its test accuracy", accuracy, "{:.1%}", 0.875, detail=detail)


def thyroid() -> Iterator[Row]:
    X, y = data.part(data.proben1("thyroid1"), "train")
    losses = {}

    def fit(name: str, epochs: int) -> None:
        kind = clnn.MLPClassifier if name == "clnn" else neural_network.MLPClassifier
        model = kind((16, 8), batch_size=32, max_iter=epochs, n_iter_no_change=200, random_state=0)
        with threadpool_limits(1, "blas") if name.endswith("1 thread") else nullcontext():
            losses[name] = model.fit(X, y).loss_
        assert model.n_iter_ == epochs

    names = ("clnn", "scikit-learn", "scikit-learn, 1 thread")
    timings = in_turn(
        {name: partial(fit, name, 200) for name in names},
        rounds=3,
        turn_seconds=1,
        warm_ups={name: partial(fit, name, 3) for name in names},
    )
    note = f"last loss {losses['clnn']:.4f} against {losses['scikit-learn']:.4f}"
    yield speed_ratio("thyroid1, 21-16-8-3, Adam, batch 32, 200 epochs", timings, 25, 80, note)


def proben1() -> Iterator[Row]:
    """Squared error is what the published networks used, and has the lower validation error."""
    errors = _proben1_errors("squared_error")
    detail = ", ".join(f"{problem} {error:.1%}" for problem, error in errors.items())
    work = "Ten Proben1 problems, 32 tanh, rprop, squared error: mean test error"
    yield Row(work, mean(errors.values()), "{:.1%}", 0.175, 0.16, True, detail)
    errors = _proben1_errors("log_loss")
    yield Row(
        "The same with the default log loss", mean(errors.values()), "{:.1%}", 0.175, 0.16, True
    )


def _proben1_errors(loss: str) -> dict[str, float]:
    """Each problem's test error, averaged over ten seeds."""
    problems = [problem for problem in CLASSIFICATION if problem != "mushroom1"]
    return {problem: mean(trials(problem, 10, loss=loss)[0]) / 100 for problem in problems}


def variants() -> Iterator[Row]:
    """How near `auto` comes to the quicker of the tuned variants, around where they cross."""
    random = np.random.default_rng(0)
    cases = [
        (21, (16, 8), 32),
        (64, (100,), 32),
        (64, (100,), 200),
        (64, (128, 64), 64),
        (200, (256,), 32),
    ]
    for features, hidden, batch in cases:
        X, y = random.random((6400, features), np.float32), random.integers(10, size=6400)
        fits = {}
        for variant in ("auto", "fused", "gemm"):
            model = clnn.MLPClassifier(hidden, batch_size=batch, max_iter=8, variant=variant)
            try:
                model.fit(X, y)
            except ValueError:  # too large for a GPU's `fused`
                continue
            fits["clnn" if variant == "auto" else variant] = partial(model.fit, X, y)
        timings = in_turn(fits, rounds=3)
        slowest = max(timings, key=lambda name: timings[name].median)
        note = f"slowest: {slowest} {duration(timings[slowest].median)}"
        sizes = "-".join(map(str, (features, *hidden, 10)))
        yield speed_ratio(
            f"`auto` against the best variant, {sizes}, batch {batch}", timings, None, None, note
        )
