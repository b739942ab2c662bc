"""Sparse deep networks: the Graph Challenge, a random network, and a pruned classifier."""

import copy
import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import clnn
from clnn.formats import challenge
from clnn.formats.radix_net import RadixNet
from clnn.sparse_network.inference import VARIANTS
from experiments import data, matrices
from experiments.baselines import networks as baselines
from experiments.bench.row import Row, speed_ratio
from experiments.child import in_child, peak_bytes
from experiments.harness.timing import Timing, duration, in_turn


def _timed(networks: dict[str, Any], samples: Any, rounds: int) -> tuple[dict[str, Timing], int]:
    """Times, and the number of categories, which must be the same from every call."""
    found: list[np.ndarray] = []
    calls = {
        name: partial(lambda run: found.append(run(samples)), r) for name, r in networks.items()
    }
    few = samples[:256]
    warm_ups = {name: partial(run, few) for name, run in networks.items() if name != "clnn"}
    timings = in_turn(calls, rounds, warm_ups=warm_ups)
    assert all(np.array_equal(found[0], other) for other in found)
    return timings, len(found[0])


def official() -> Iterator[Row]:
    folder = data.challenge()
    files = challenge.Layout(folder, 1024, 120).layer_files()
    network = clnn.SparseNetwork(files, challenge.BIASES[1024], cap=challenge.CAP, widths=1024)
    inputs = challenge.read_inputs(folder / "sparse-images-1024_subset.mtx", 1024)
    truth = challenge.read_truth(folder / "neuron1024-l120-categories_subset.mtx")
    variants, right = list(VARIANTS), []
    for network.variant in variants:
        right += [network.variant] * np.array_equal(network.categories(inputs), truth)
    work = f"Official layers and 1200 inputs: variants with the {len(truth)} categories"
    yield Row(work, len(right), "{:.0f}", len(variants), None, detail=", ".join(right))

    inputs = data.challenge_inputs(1024)
    arguments = network.weights, challenge.BIASES[1024], challenge.CAP
    networks = {"clnn": network.categories, "GraphBLAS": baselines.graphblas(*arguments)}
    with suppress(data.Unavailable):
        networks["CuPy"] = baselines.cupy(*arguments)
    timings, count = _timed(networks, inputs, 3)
    rate = inputs.shape[0] * network.nnz / timings["clnn"].median
    note = f"the same {count} categories; {rate:.2g} edges/s"
    yield speed_ratio("Official layers, 60000 MNIST inputs", timings, 10, 25, note)


def random_network() -> Iterator[Row]:
    weights = [matrices.signed_layer(1024, 32, seed) for seed in range(24)]
    samples = scipy.sparse.random_array((4000, 1024), density=0.3, rng=0, dtype="f4", format="csr")
    arguments = weights, -0.01, 32.0
    networks = {
        "clnn": clnn.SparseNetwork(weights, -0.01, cap=32).categories,
        "GraphBLAS": baselines.graphblas(*arguments),
        "SciPy": baselines.scipy_sparse(*arguments),
        "dense NumPy": baselines.dense_numpy(*arguments),
    }
    with suppress(data.Unavailable):
        networks["CuPy"] = baselines.cupy(*arguments)
    timings, count = _timed(networks, samples, 3)
    assert count == samples.shape[0]
    work = "Random network, 1024 × 24, 32 signed weights a column, 4000 rows"
    dense = {"clnn": timings["clnn"], "dense NumPy": timings.pop("dense NumPy")}
    yield speed_ratio(work, timings, 5, 20, "no row dies")
    yield speed_ratio("The same, beside dense products", dense, 3, 8)


def sizes(shapes: Any = ((4096, 120), (16384, 120), (1024, 1920)), most: int = 4) -> Iterator[Row]:
    data.mnist_images()
    for neurons, layers in shapes:
        run = in_child(__name__, [str(neurons), str(layers)])
        detail = f"{run['rate']:.2g} edges/s: {duration(run['seconds'])}, {run['alive']} categories"
        work = f"RadiX-Net {neurons} × {layers}, 60000 inputs: peak memory"
        yield Row(work, run["peak"] / 2**30, "{:.2f} GiB", most, None, True, detail)


def largest() -> Iterator[Row]:
    return sizes([(65536, 120)], 12)


def pruned() -> Iterator[Row]:
    (X, y), (X_test, y_test) = data.fashion_mnist("train"), data.fashion_mnist("t10k")
    options: Any = {"batch_size": 256, "alpha": 0.01, "random_state": 0, "warm_start": True}
    model = clnn.MLPClassifier((1024, 1024), **options)

    def train(epochs: int, rate: float, density: float | None = None) -> None:
        model.set_params(max_iter=epochs, learning_rate_init=rate, density=density).fit(X, y)

    train(8, 1e-3)
    train(2, 1e-4)
    dense = copy.deepcopy(model)
    for density in (0.2, 0.1):
        train(1, 1e-3, density)
    train(3, 1e-3, 0.05)
    train(2, 1e-4, 0.05)
    network = clnn.SparseNetwork.from_mlp(model, 0.05)
    before, after = (100 * m.score(X_test, y_test) for m in (dense, network))
    work = "Fashion-MNIST 784-1024-1024-10 pruned to 5%"
    detail = f"{before:.2f}% dense after 10 epochs, {after:.2f}% after 7 of pruning"
    yield Row(f"{work}: points lost", before - after, "{:.2f}", 1, None, True, detail)
    calls = {"clnn": partial(network.predict, X_test), "dense": partial(dense.predict, X_test)}
    yield speed_ratio("Its prediction of 10000 rows", in_turn(calls, rounds=5), 3, 6)


def _measure_size(neurons: int, layers: int) -> dict[str, float]:
    inputs = data.challenge_inputs(neurons)
    bias = challenge.BIASES[neurons]
    clnn.SparseNetwork(RadixNet(neurons, 8), bias, cap=challenge.CAP).categories(inputs[:2000])
    network = clnn.SparseNetwork(RadixNet(neurons, layers), bias, cap=challenge.CAP)
    start = time.perf_counter()
    alive = len(network.categories(inputs))
    seconds = time.perf_counter() - start
    rate = inputs.shape[0] * network.nnz / seconds
    return {"seconds": seconds, "rate": rate, "alive": alive, "peak": peak_bytes()}


if __name__ == "__main__":
    print(json.dumps(_measure_size(*map(int, sys.argv[1:]))))
