"""What a fit costs besides its arithmetic: compiling, and memory. Each needs a fresh process."""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import clnn
from experiments.bench.row import Row
from experiments.child import in_child, peak_bytes
from experiments.data import Unavailable

_CACHES = ("POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH")


def compiling() -> Iterator[Row]:
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append(in_child(__name__, ["compile", cache], dict.fromkeys(_CACHES, cache)))
    seconds = float(np.median([run["first"] - run["second"] for run in runs]))
    detail = f"the first fit's time less the second's, which is {runs[0]['second']:.2f} s"
    yield Row(
        "First fit on digits, empty cache: compiling", seconds, "{:.1f} s", 10, 2, True, detail
    )
    if not runs[0]["built first"]:
        raise Unavailable("only PoCL's builds can be counted")
    built = max(run["built later"] for run in runs)
    detail = f"binaries in the driver's cache; the first fit added {runs[0]['built first']}"
    yield Row("Builds for a new row count, rate or width", built, "{:.0f}", 0, None, True, detail)


def memory() -> Iterator[Row]:
    small, large = (in_child(__name__, ["memory", str(rows)]) for rows in (50_000, 400_000))
    slope = (large["peak"] - small["peak"]) / (large["data"] - small["data"])
    constant = (large["peak"] - slope * large["data"]) / 2**20
    detail = f"including the data itself, plus {constant:.0f} MiB for Python and the driver"
    yield Row("Peak memory per byte of float32 data", slope, "{:.2f}", 2, None, True, detail)


def _measure_compiling(cache: Path) -> dict[str, float]:
    X, y = load_digits(return_X_y=True)
    kind = clnn.MLPClassifier
    clnn.get_device()

    def seconds(rows: int = len(X), **parameters: Any) -> float:
        start = time.perf_counter()
        kind(random_state=0, **parameters).fit(X[:rows], y[:rows]).predict(X)
        return time.perf_counter() - start

    def binaries() -> int:
        return sum(path.suffix in (".so", ".bc") for path in cache.rglob("*"))

    result = {"first": seconds(), "second": seconds(), "built first": binaries()}
    seconds(1001)
    seconds(learning_rate_init=0.0123)
    seconds(hidden_layer_sizes=(57, 31))
    return result | {"built later": binaries() - result["built first"]}


def _measure_memory(rows: int) -> dict[str, int]:
    random = np.random.default_rng(0)
    X, y = random.random((rows, 784), np.float32), random.integers(10, size=rows)
    model = clnn.MLPClassifier((256, 128), batch_size=128, max_iter=1, early_stopping=True)
    model.fit(X, y).predict(X)
    return {"data": X.nbytes, "peak": peak_bytes()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    what, value = sys.argv[1:]
    print(
        json.dumps(
            _measure_compiling(Path(value)) if what == "compile" else _measure_memory(int(value))
        )
    )
