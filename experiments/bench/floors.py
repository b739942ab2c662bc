"""Whole calls beside their floors, which are their work at the peaks that the same run measures."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import clnn
from clnn.runtime import peak
from experiments import data, matrices
from experiments.baselines import swarm
from experiments.bench.row import Row
from experiments.harness.timing import duration, in_turn


def _calls() -> Iterator[tuple[str, Callable[[], Any]]]:
    square = np.random.default_rng(0).random((1024, 1024), np.float32)
    yield "matmul, 1024 × 1024 × 1024", partial(clnn.matmul, square, square)
    X, y = data.fashion_mnist("train")
    model = clnn.MLPClassifier((256, 128), batch_size=128, max_iter=1, random_state=0)
    yield "An epoch of Fashion-MNIST, 784-256-128-10", partial(model.fit, X, y)
    machine = clnn.BernoulliRBM(256, batch_size=64, n_iter=1, random_state=0)
    yield "An epoch of an RBM on it, 256 units", partial(machine.fit, X)
    X, y = data.part(data.proben1("thyroid1"), "train")
    model = clnn.MLPClassifier((16, 8), batch_size=32, n_iter_no_change=200, random_state=0)
    yield "200 epochs of thyroid1, 21-16-8-3", partial(model.fit, X, y)
    X, Y, positions = swarm.problem(sizes := (9, 15, 6, 1), 30720)
    yield (
        "The fitness of 64 particles, 9-15-6-1",
        partial(clnn.SwarmFitness(sizes, X, Y), positions),
    )
    long = np.ones(10**7, np.float32)
    yield "A fused formula on 10⁷ floats", partial(clnn.fuse(lambda x: np.exp(-x * x) + x), long)
    yield "Transpose of 10⁶ banded rows", partial(clnn.sparse.transpose, matrices.banded(10**6, 16))
    stencil = matrices.stencil(64)
    yield "A @ A of a 27-point stencil", partial(clnn.sparse.matmul, stencil, stencil)
    network = clnn.SparseNetwork([matrices.signed_layer(1024, 32, n) for n in range(24)], -0.01)
    yield "A sparse network, 1024 × 24, 1024 rows", partial(network.categories, square)


def shares() -> Iterator[Row]:
    found = peak.measure(clnn.get_device())
    yield Row("The peak in float32", found.float32 / 1e9, "{:.0f} GFLOP/s")
    yield Row("The peak of the memory", found.bandwidth / 1e9, "{:.0f} GB/s")
    for work, call in _calls():
        timings = in_turn({"clnn": call}, 3, idle=False)
        with clnn.profile() as recorded:
            call()
        launches, seconds = recorded.launches, timings["clnn"].median
        floor = sum(map(peak.floor_of, launches))
        flops, traffic = sum(x.flops or 0 for x in launches), sum(x.traffic or 0 for x in launches)
        detail = f"{flops / 1e9:.3g} GFLOP, {traffic / 1e6:.3g} MB; "
        detail += f"{duration(floor)} of {duration(seconds)}"
        yield Row(
            f"{work}: floor over time", floor / seconds, "{:.0%}", detail=detail, timings=timings
        )
