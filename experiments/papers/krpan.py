"""Krpan and Jakobović, Parallel Neural Network Training with OpenCL."""

import math
from functools import partial
from typing import Any

import clnn
from experiments.baselines import backprop, swarm
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import Contender, Measurement, Stage
from experiments.harness.sweep import Grid, Sweep
from experiments.harness.views import BASELINE, BEST
from experiments.papers.contenders import both_in_c, for_epochs, in_c

_NEURON, _PRIVATE, _LOCAL = "paper: by neuron", "paper: private", "paper: local"
_FEWEST_UPDATES = 3e8  # of a weight in one call of clnn, so that setting up the fit does not show


def online_backprop(stage: Stage, neurons: int, samples: int) -> list[Measurement]:
    """An epoch of online backprop on 9 inputs, three hidden layers and 1 output."""
    X, Y, _ = swarm.problem((9, 1), samples)
    problem = backprop.Problem.of(X, Y, (neurons,) * 3, rate=min(0.1, 4 / neurons))
    many = 1 if stage.quick else min(200, math.ceil(_FEWEST_UPDATES / problem.start.size / samples))
    contenders = [for_epochs(own, 1, 1) for own in both_in_c(partial(backprop.online, problem))]
    for device in stage.devices:
        for method, variant, epochs in ((_NEURON, "neuron", min(many, 3)), ("clnn", "auto", many)):
            fit = partial(backprop.on_device, problem, device=device, variant=variant, batch_size=1)
            contenders.append(for_epochs(Contender(method, fit, device), epochs, 1))
    return stage.race(contenders, 1e-2, epochs=1)


def _fitness(
    stage: Stage, sizes: tuple[int, ...], samples: int, particles: int
) -> list[Measurement]:
    X, Y, positions = swarm.problem(sizes, samples, particles)
    contenders = [
        in_c(partial(swarm.in_c(sizes, X, Y), positions)),
        in_c(partial(swarm.in_c(sizes, X, Y, best=True), positions), BEST),
    ]
    variants = {_PRIVATE: "private", _LOCAL: "local", "clnn": "auto"}
    for device in stage.devices:
        for method, variant in variants.items():
            try:
                fitness = clnn.SwarmFitness(sizes, X, Y, device=device, variant=variant)
            except ValueError:
                if variant == "auto":  # only the paper's variants have a limit on size
                    raise
                continue
            contenders.append(Contender(method, partial(fitness, positions), device))
    return stage.race(contenders, 1e-4)


def by_samples(stage: Stage, samples: int, particles: int) -> list[Measurement]:
    """The fitness of a swarm on a 9-15-6-1 network."""
    return _fitness(stage, (9, 15, 6, 1), samples, particles)


def by_shape(
    stage: Stage, neurons: int, layers: int, samples: int, particles: int
) -> list[Measurement]:
    """The fitness of a swarm on 9 inputs, equal hidden layers and 1 output."""
    return _fitness(stage, (9, *[neurons] * layers, 1), samples, particles)


def _chart(number: int, subject: str, panels: list[Panel]) -> Chart:
    return Chart(f"krpan-{number}", f"Krpan and Jakobović, Fig. {number}: {subject}", panels)


def _times(x: str, *methods: str) -> list[Panel]:
    return [Panel(x, "seconds", methods=(BASELINE, *methods))]


def _speedups(x: str, least: int = 1, most: int = 10**9, log: str = "") -> list[Panel]:
    """The paper's claim, and beside it the toolkit's default against the stronger baseline."""
    only, papers = {x: (least, most)}, (_NEURON, _PRIVATE, _LOCAL)
    return [
        Panel(x, "speedup", only, "The paper's method", log, papers),
        Panel(x, "speedup_best", only, "clnn's default", log, ["clnn"]),
    ]


def _swarms(**axes: Any) -> list[Grid]:
    return [axes | {"particles": (64,)}]


_BACKPROP = "an epoch of online backprop, three hidden layers of {neurons} neurons"
_SAMPLES = "the fitness of {particles} particles, 9-15-6-1, on {samples} samples"
_SHAPE = "the fitness of {particles} particles; hidden layers: {layers}, of {neurons} neurons"
_LABELS = {"neurons": "Neurons in a hidden layer", "layers": "Hidden layers"}

SWEEPS = [
    Sweep(
        "krpan-backprop",
        online_backprop,
        quick=[{"neurons": (10, 40, 400, 410), "samples": (4,)}],
        default=[
            {"neurons": (10, 25, 50, 100, 200, 300, 400, 700, 1000, 1500, 2000), "samples": (200,)}
        ],
        full=[
            {
                "neurons": (*range(10, 100, 10), *range(100, 1000, 100), *range(1000, 3001, 250)),
                "samples": (200,),
            }
        ],
        outputs=[
            _chart(1, _BACKPROP, _times("neurons", _NEURON)),
            _chart(2, _BACKPROP, _speedups("neurons", most=400, log="xy")),
            _chart(3, _BACKPROP, _speedups("neurons", 400)),
        ],
        labels=_LABELS,
    ),
    Sweep(
        "krpan-samples",
        by_samples,
        quick=_swarms(samples=(10, 1000, 1100)),
        default=_swarms(samples=(3, 10, 30, 60, 120, 300, 1000, 3000, 10000, 20000, 30000)),
        full=_swarms(samples=(3, *range(10, 200, 10), 300, 500, *range(1000, 30001, 1000))),
        outputs=[
            _chart(4, _SAMPLES, _times("samples", _PRIVATE, _LOCAL)),
            _chart(5, _SAMPLES, _speedups("samples", most=1000, log="xy")),
            _chart(6, _SAMPLES, _speedups("samples", 1000)),
        ],
    ),
    Sweep(
        "krpan-neurons",
        by_shape,
        quick=_swarms(neurons=(5, 100, 110), layers=(1,), samples=(100,)),
        default=_swarms(
            neurons=(5, 10, 20, 40, 70, 100, 200, 300, 500), layers=(1,), samples=(10000,)
        ),
        full=_swarms(
            neurons=(*range(5, 100, 5), *range(100, 501, 25)), layers=(1,), samples=(10000,)
        ),
        outputs=[
            _chart(7, _SHAPE, _speedups("neurons", most=100)),
            _chart(8, _SHAPE, _speedups("neurons", 100)),
        ],
        labels=_LABELS,
    ),
    Sweep(
        "krpan-layers",
        by_shape,
        quick=_swarms(neurons=(10,), layers=(1, 30), samples=(100,)),
        default=_swarms(neurons=(10,), layers=(1, 2, 4, 7, 12, 20, 30), samples=(10000,)),
        full=_swarms(neurons=(10,), layers=range(1, 31), samples=(10000,)),
        outputs=[_chart(9, _SHAPE, _speedups("layers"))],
        labels=_LABELS,
    ),
]
