"""The dense product beside NumPy's, and on a GPU beside PyTorch's, CuPy's and CLBlast's."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import clnn
from experiments.baselines.products import contenders
from experiments.bench.row import Row, speed_ratio
from experiments.harness.timing import in_turn

_SHAPES = ((512, 512, 512), (1024, 1024, 1024), (1536,) * 3, (2048,) * 3, (1001, 777, 1283))


def products() -> Iterator[Row]:
    random, libraries = np.random.default_rng(0), {"clnn": clnn.matmul, **contenders()}
    for m, depth, n in _SHAPES:
        a = random.standard_normal((m, depth), np.float32)
        b = random.standard_normal((depth, n), np.float32)
        calls = {name: partial(multiply, a, b) for name, multiply in libraries.items()}
        for name, call in calls.items():
            np.testing.assert_allclose(call(), a @ b, atol=2e-3, err_msg=name)
        timings = in_turn(calls, 11)
        rate = 2 * m * n * depth / timings["clnn"].median / 1e9
        work = f"matmul, float32, {m} × {depth} × {n}"
        yield speed_ratio(work, timings, 0.85, 1.05, f"{rate:.0f} GFLOP/s")
