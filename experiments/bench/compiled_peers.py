"""Whole fits beside peers that compile: JAX, and the best plain C."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, mean
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import clnn
from experiments import data, proben1
from experiments.baselines import adam, backprop, compiled, rbm
from experiments.bench.row import Row, speed_ratio
from experiments.harness.agreement import require_same
from experiments.harness.timing import Timing, in_turn

_C = "best plain C"


def _raced(
    fits: dict[str, Callable[..., float]], problem: adam.Problem, epochs: int
) -> dict[str, Timing]:
    """All must reach the same loss, but for rounding. That first call also compiles."""
    calls = {name: partial(fit, problem, epochs) for name, fit in fits.items()}
    ours, *others = (call() for call in calls.values())
    np.testing.assert_allclose(others, ours, rtol=0.05)
    is_long = problem.X.size > 10**6
    return in_turn(calls, 5, warm_ups=dict.fromkeys(calls) if is_long else None)


def _images(rows: int, hidden: tuple[int, ...], batch: int) -> adam.Problem:
    X, y = data.fashion_mnist("train")
    return adam.Problem.of(X[:rows], y[:rows], hidden, batch)


def jax() -> Iterator[Row]:
    fits = {"clnn": adam.in_clnn, "JAX": adam.in_jax()}
    X, y = load_digits(return_X_y=True)
    thyroid = data.part(data.proben1("thyroid1"), "train")
    for problem, epochs, *bars in (
        (adam.Problem.of(*thyroid, (16, 8), 32), 100, 5, 12),
        (
            adam.Problem.of(np.resize(X / 16, (1800, 64)), np.resize(y, 1800), (100,), 200),
            100,
            2,
            3,
        ),
        (_images(30720, (256, 128), 128), 3, 1.8, 2.1),
        (_images(15360, (1024, 1024), 256), 2, 1.25, 1.45),
    ):
        work = f"Beside JAX: {problem}, {epochs} epochs"
        yield speed_ratio(work, _raced(fits, problem, epochs), *bars)


def bfloat16() -> Iterator[Row]:
    """A device without the instruction gets the same rounding in plain arithmetic."""
    device, (X, y), test = (
        clnn.get_device(),
        data.fashion_mnist("train"),
        data.fashion_mnist("t10k"),
    )
    model = clnn.MLPClassifier((256, 128), batch_size=128, max_iter=10, learning_rate="cosine")
    model.set_params(device=replace(device, bfloat16=True))
    exact, rounded = (
        100
        * mean(
            model.set_params(precision=own, random_state=seed).fit(X, y).score(*test)
            for seed in range(3)
        )
        for own in ("float32", "bfloat16")
    )
    work = (
        "Fashion-MNIST, 784-256-128-10, 10 epochs with a cosine schedule: points lost in bfloat16"
    )
    detail = f"{rounded:.2f}% against {exact:.2f}%, each the mean of 3 seeds"
    yield Row(work, exact - rounded, "{:.2f}", 0.3, None, True, detail)
    if not device.bfloat16:
        raise data.Unavailable("the speed of bfloat16 needs a processor that has it, such as Zen 4")
    fits: dict[str, Any] = {
        "clnn": partial(adam.in_clnn, precision="bfloat16"),
        "clnn in float32": adam.in_clnn,
    }
    for own in ("float32", "bfloat16"):
        fits |= {
            f"JAX in {own}": adam.in_jax(own),
            f"PyTorch in {own}": partial(adam.in_torch, precision=own),
        }
    timings = _raced(fits, problem := _images(15360, (1024, 1024), 256), 2)
    ours = {"clnn": timings["clnn"], "clnn in float32": timings.pop("clnn in float32")}
    yield speed_ratio(f"In bfloat16: {problem}", ours, 1.5, 1.8)
    yield speed_ratio("The same, beside the best of JAX and PyTorch", timings, 1.8, 2.5)


def _beside_c(
    ours: Callable[..., np.ndarray], theirs: Callable[..., np.ndarray], epochs: int
) -> float:
    """Rounding grows over many epochs, so the answers are compared after three."""
    require_same({_C: theirs(3), "clnn": ours(3)}, 0.1)
    calls = {"clnn": partial(ours, epochs), _C: partial(theirs, epochs)}
    timings = in_turn(calls, 3, 0.1, idle=False, warm_seconds=0.05, clocks={_C: compiled.clock})
    return timings[_C].median / timings["clnn"].median


def _listed(ratios: dict[object, float]) -> str:
    return ", ".join(f"{name} {ratio:.2f}×" for name, ratio in ratios.items())


def proben1_in_c() -> Iterator[Row]:
    ratios: dict[object, float] = {}
    for name in proben1.PROBLEMS:
        problem = proben1.for_backprop(name)
        fits = partial(backprop.on_device, problem), partial(backprop.batch_by_blocks, problem)
        ratios[name] = _beside_c(*fits, 500)
    work = f"Proben1's 15 problems beside the {_C}, 500 epochs of batch backprop"
    yield Row(
        f"{work}: mean", geometric_mean(ratios.values()), "{:.2f}×", 1.2, 2, detail=_listed(ratios)
    )
    yield Row("The worst of them", min(ratios.values()), "{:.2f}×", 0.7, 1)


def stack_in_c() -> Iterator[Row]:
    """The paper has 30000 epochs. With 50, a small stack's time is mostly that of setting it up."""
    for epochs in (50, 1000):
        ratios: dict[object, float] = {}
        for bits in range(10, 101, 10):
            X = np.random.default_rng(0).integers(2, size=(bits, bits)).astype(np.float32)
            stack = rbm.Stack.of(X, 6, None)
            fits = partial(rbm.on_device, stack, device=None), partial(rbm.in_c, stack, best=True)
            ratios[f"{bits} bits"] = _beside_c(*fits, epochs)
        work = f"Rao's stack of six RBMs beside the {_C}, {epochs} epochs: mean"
        yield Row(work, geometric_mean(ratios.values()), "{:.2f}×", 1, 2, detail=_listed(ratios))
