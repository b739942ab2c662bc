"""The same calls on each CPU driver, as a share of the speed of the best driver for that call.

Each driver has a process of its own, in which it is the only one. The processes take turns.
"""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.datasets import load_digits

import clnn
from experiments import data, matrices
from experiments.baselines import swarm
from experiments.bench.row import Row
from experiments.harness.timing import Timing, duration, in_turn

_ROUNDS = 7
_SHORT = 1e-3  # seconds, below which a call's fixed cost may show


def _libraries() -> list[Path]:
    """Find the wheel's PoCL, Debian's, and the drivers that `make drivers` has fetched."""
    spec = find_spec("pyopencl")
    assert spec and spec.origin
    places = (
        (Path(spec.origin).parent, ".libs/libpocl-*.so"),
        (Path("/usr/lib"), "*/libpocl.so.2"),
        (Path(sys.prefix), "drivers/conda-forge/lib/libpocl.so.2"),
        (Path(sys.prefix), "drivers/intel/lib/libintelocl.so"),
    )
    return [library for folder, pattern in places for library in folder.glob(pattern)]


def _calls() -> dict[str, Callable[[], Any]]:
    """Each call returns numbers on which the drivers must agree."""
    random = np.random.default_rng(0)
    digits, labels = load_digits(return_X_y=True)
    digits = (digits / 16).astype(np.float32)
    images = random.random((6400, 784), np.float32)
    small, large = (random.random((side, side), np.float32) for side in (64, 1024))
    if not (collection := data.folder("suitesparse")):
        raise data.Unavailable("set CLNN_DATA to a folder with suitesparse")
    bayer = scipy.sparse.csr_array(clnn.read_matrix(collection / "bayer10.mtx"))
    grid = matrices.laplacian(316, 2)
    resident, vector = clnn.to_device(grid), random.random(grid.shape[1])
    X, Y, positions = swarm.problem((9, 15, 6, 1), 30720)
    layers = [matrices.signed_layer(1024, 32, seed) for seed in range(8)]
    network = clnn.SparseNetwork(layers, -0.01, cap=32)
    inputs = scipy.sparse.random(1000, 1024, 0.3, "csr", np.float32, random_state=0)

    def fit(hidden: Any, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        return clnn.MLPClassifier(hidden, random_state=0, **options).fit(X, y)

    model = fit(100, digits, labels, max_iter=20)
    machine = clnn.BernoulliRBM(256, batch_size=64, n_iter=1, random_state=0)
    return {
        "20 epochs of digits, 64-100-10": lambda: fit(100, digits, labels, max_iter=20).loss_,
        "An epoch of 784-256-128-10, 6400 rows": lambda: (
            fit((256, 128), images, np.arange(6400) % 10, max_iter=1, batch_size=128).loss_
        ),
        "Predicting one row": partial(model.predict_proba, digits[:1]),
        "Predicting 10000 rows": partial(model.predict_proba, np.resize(digits, (10000, 64))),
        "matmul, 64 × 64 × 64": partial(clnn.matmul, small, small),
        "matmul, 1024 × 1024 × 1024": partial(clnn.matmul, large, large),
        "An epoch of an RBM, 784-256, 3200 rows": lambda: machine.fit(images[:3200]).transform(
            images[:1]
        ),
        "Swarm fitness, 9-15-6-1": partial(clnn.SwarmFitness((9, 15, 6, 1), X, Y), positions),
        "Transpose of bayer10": lambda: clnn.sparse.transpose(bayer).indices,
        "Transpose of a grid of 99856 rows": lambda: clnn.sparse.transpose(grid).indices,
        "A @ A.T of the grid": lambda: clnn.sparse.matmul(grid, grid.T).data,
        "The grid times a vector, on the device": lambda: resident @ vector,
        "A sparse network, 1024 × 8, 1000 rows": partial(network.categories, inputs),
    }


def shares() -> Iterator[Row]:
    if len(libraries := _libraries()) < 2:
        raise data.Unavailable("run `make drivers`, which fetches more CPU drivers")
    names, times = list(_calls()), dict[str, dict[str, list[float]]]()
    with ExitStack() as stack:
        children = dict(_start(stack, library) for library in libraries)
        for name in names:
            times[name] = {driver: [] for driver in children}
            for _ in range(_ROUNDS):
                answers = {driver: ask(name) for driver, ask in children.items()}
                for driver, answer in answers.items():
                    times[name][driver] += answer["seconds"]
                sums = [answer["sum"] for answer in answers.values()]
                np.testing.assert_allclose(sums, sums[0], rtol=0.02, err_msg=name)
    by_driver: dict[str, list[float]] = {driver: [] for driver in children}
    for name, seconds in times.items():
        timings = {driver: Timing(own) for driver, own in seconds.items()}
        best = min(timing.median for timing in timings.values())
        for driver, timing in timings.items():
            by_driver[driver].append(best / timing.median)
        detail = ", ".join(f"{driver} {duration(t.median)}" for driver, t in timings.items())
        worst, bar = min(own[-1] for own in by_driver.values()), 0.2 if best < _SHORT else 0.5
        yield Row(f"{name}: the slowest driver", worst, "{:.2f}", bar, None, False, detail, timings)
    for driver, own in by_driver.items():
        yield Row(f"{driver}: geometric mean", geometric_mean(own), "{:.2f}", 0.6, 0.85)


def _start(stack: ExitStack, library: Path) -> tuple[str, Callable[[str], Any]]:
    """Start a driver's process. Return its name, and a function that has it time one call."""
    child = stack.enter_context(
        subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=os.environ | {"OCL_ICD_VENDORS": str(library), "CLNN_DEVICE": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
    )

    def ask(name: str | None) -> Any:
        assert child.stdin and child.stdout
        print(json.dumps(name), file=child.stdin, flush=True)
        return json.loads(child.stdout.readline())

    return ask(None), ask


def _serve() -> None:
    warnings.simplefilter("ignore")
    calls = _calls()
    for name in map(json.loads, sys.stdin):
        answer: Any = clnn.get_device().driver
        if name:
            total = float(np.sum(calls[name]()))
            timing = in_turn({name: calls[name]}, 1, 0.15, idle=False, warm_seconds=0.1)[name]
            answer = {"seconds": timing.seconds, "sum": total}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
