"""Krpan and Jakobović, Parallel Neural Network Training with OpenCL."""

from functools import partial

import clnn
from experiments.baselines import backprop, swarm
from experiments.harness.charts import Chart, Panel
from experiments.harness.sweep import Contender, Measurement, Stage, Sweep
from experiments.harness.views import BASELINE


def online_backprop(stage: Stage, neurons: int, samples: int) -> list[Measurement]:
    """An epoch of online backprop on 9 inputs, three hidden layers and 1 output."""
    X, Y, _ = swarm.problem((9, 1), samples)
    problem = backprop.Problem.of(X, Y, (neurons,) * 3, rate=min(0.1, 4 / neurons))
    contenders = [Contender(BASELINE, partial(backprop.online, problem, 1))]
    for device in stage.devices:
        for method, variant in (("paper: by neuron", "neuron"), ("clnn", "auto")):
            options = {"device": device, "variant": variant, "batch_size": 1}
            fit = partial(backprop.on_device, problem, 1, **options)
            contenders.append(Contender(method, fit, device))
    return stage.race(contenders, 1e-2)


def _fitness(stage: Stage, sizes: tuple[int, ...], samples: int) -> list[Measurement]:
    X, Y, positions = swarm.problem(sizes, samples)
    contenders = [Contender(BASELINE, partial(swarm.sequential(sizes, X, Y), positions))]
    variants = {"paper: private": "private", "paper: local": "local", "clnn": "auto"}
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


def by_samples(stage: Stage, samples: int) -> list[Measurement]:
    """The fitness of 64 particles on a 9-15-6-1 network."""
    return _fitness(stage, (9, 15, 6, 1), samples)


def by_shape(stage: Stage, neurons: int, layers: int, samples: int) -> list[Measurement]:
    """The fitness of 64 particles on 9 inputs, equal hidden layers and 1 output."""
    return _fitness(stage, (9, *[neurons] * layers, 1), samples)


def _chart(number: int, subject: str, *panels: Panel) -> Chart:
    return Chart(f"krpan-{number}", f"Krpan and Jakobović, Fig. {number}: {subject}", panels)


_BACKPROP = "an epoch of online backprop, 9-N-N-N-1"
_SWARM = "swarm fitness, 64 particles"
_MANY = 10**9

SWEEPS = [
    Sweep(
        "krpan-backprop",
        online_backprop,
        quick=[{"neurons": (10, 40, 400, 410), "samples": (4,)}],
        default=[
            {"neurons": (10, 20, 50, 100, 200, 300, 400, 600, 900, 1300, 1800), "samples": (200,)}
        ],
        full=[{"neurons": (*range(10, 100, 10), *range(100, 3001, 100)), "samples": (1000,)}],
        outputs=[
            _chart(1, _BACKPROP, Panel("neurons", "seconds")),
            _chart(2, _BACKPROP, Panel("neurons", "speedup", {"neurons": (1, 400)})),
            _chart(3, _BACKPROP, Panel("neurons", "speedup", {"neurons": (400, _MANY)}, log="")),
        ],
    ),
    Sweep(
        "krpan-samples",
        by_samples,
        quick=[{"samples": (10, 1000, 1100)}],
        default=[{"samples": (3, 10, 30, 120, 300, 1000, 3000, 10000, 20000, 30000)}],
        full=[{"samples": (3, *range(10, 200, 10), 300, 500, *range(1000, 30001, 1000))}],
        outputs=[
            _chart(4, f"{_SWARM}, 9-15-6-1", Panel("samples", "seconds")),
            _chart(5, f"{_SWARM}, 9-15-6-1", Panel("samples", "speedup", {"samples": (1, 1000)})),
            _chart(
                6,
                f"{_SWARM}, 9-15-6-1",
                Panel("samples", "speedup", {"samples": (1000, _MANY)}, log="y"),
            ),
        ],
    ),
    Sweep(
        "krpan-neurons",
        by_shape,
        quick=[{"neurons": (5, 100, 110), "layers": (1,), "samples": (100,)}],
        default=[{"neurons": (5, 10, 30, 60, 100, 200, 400), "layers": (1,), "samples": (10000,)}],
        full=[
            {
                "neurons": (*range(5, 100, 5), *range(100, 501, 25)),
                "layers": (1,),
                "samples": (10000,),
            }
        ],
        outputs=[
            _chart(
                7, f"{_SWARM}, 9-N-1", Panel("neurons", "speedup", {"neurons": (1, 100)}, log="y")
            ),
            _chart(
                8,
                f"{_SWARM}, 9-N-1",
                Panel("neurons", "speedup", {"neurons": (100, _MANY)}, log="y"),
            ),
        ],
    ),
    Sweep(
        "krpan-layers",
        by_shape,
        quick=[{"neurons": (10,), "layers": (1, 30), "samples": (100,)}],
        default=[{"neurons": (10,), "layers": (1, 3, 6, 12, 20, 30), "samples": (10000,)}],
        full=[{"neurons": (10,), "layers": range(1, 31), "samples": (10000,)}],
        outputs=[_chart(9, f"{_SWARM}, hidden layers of 10", Panel("layers", "speedup", log="y"))],
    ),
]
