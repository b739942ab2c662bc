"""A user's own formulas and kernels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import clnn
from experiments import data
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn
from experiments.peers import import_numexpr

_SAXPY = """__kernel void saxpy(__global const float *x, __global float *y, const float a)
{ y[get_global_id(0)] += a * x[get_global_id(0)]; }"""


def activation() -> Iterator[Row]:
    """The formula is the plain one, which overflows as it is written."""
    X, y = data.fashion_mnist("train")

    def fit(function: Any, rows: int) -> None:
        options: dict[str, Any] = {"batch_size": 128, "max_iter": 2, "random_state": 0}
        clnn.MLPClassifier((256, 128), function, **options).fit(X[:rows], y[:rows])

    functions = {"clnn": lambda x: x / (1 + np.exp(-x)), "the built-in one": "silu"}
    calls, warm_ups = (
        {name: partial(fit, own, rows) for name, own in functions.items()}
        for rows in (len(X), 6400)
    )
    timings = in_turn(calls, 7, warm_ups=warm_ups, idle=False)
    yield speed_ratio("Fashion-MNIST, 784-256-128-10, 2 epochs, SiLU as a formula", timings, 0.9, 1)


def fused() -> Iterator[Row]:
    def formula(x: Any, y: Any) -> Any:
        return np.exp(-x * x) * y + 0.5 * x

    numexpr, ours = import_numexpr(), clnn.fuse(formula)
    for size in (10**7, 10**5, 10**3):
        x, y = np.random.default_rng(0).standard_normal((2, size), np.float32)
        named = {"x": x, "y": y, "half": np.float32(0.5)}
        calls = {
            "clnn": partial(ours, x, y),
            "NumPy": partial(formula, x, y),
            "numexpr": partial(numexpr.evaluate, "exp(-x * x) * y + half * x", named),
        }
        for call in calls.values():
            np.testing.assert_allclose(call(), formula(x, y), atol=1e-5)
        timings = in_turn(calls, 5, idle=False)
        for peer, targets in (("NumPy", (3, 6)), ("numexpr", (1.2, 2))):
            work = f"A fused formula of six operations on {size} floats, beside {peer}"
            own = {name: timings[name] for name in ("clnn", peer)}
            yield speed_ratio(work, own, *targets if size == 10**7 else (None, None))


def kernel_call() -> Iterator[Row]:
    kernel, x, y = clnn.Kernel(_SAXPY), np.ones(256, np.float32), np.zeros(256, np.float32)
    operands = {"NumPy": (x, y), "device": (clnn.to_device(x), clnn.to_device(y))}
    calls = {name: partial(kernel, 256, x=a, y=b, a=1.0) for name, (a, b) in operands.items()}
    for name, timing in in_turn(calls, 5, idle=False).items():
        work = f"A Kernel call on two {name} arrays of 256 floats"
        yield Row(work, timing.median * 1e6, "{:.0f} µs", 30, 10, True, timings={name: timing})
