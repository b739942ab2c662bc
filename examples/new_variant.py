"""Add a kernel variant and a sweep that measures it. docs/experiments.md explains each step.

Run it from the checkout: python -m examples.new_variant --quick
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import clnn
from experiments.baselines import swarm
from experiments.harness.charts import Chart, Panel
from experiments.harness.running import run
from experiments.harness.stage import Contender, Measurement, Stage
from experiments.harness.sweep import Sweep
from experiments.papers.contenders import in_c

SIZES, SAMPLES, GROUP = (9, 15, 6, 1), 3000, 32


class Batched:
    """The fitness of so many particles, by batched.cl.mako."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, particles: int, batch: int, device: clnn.Device
    ) -> None:
        template = Path(__file__).with_name("batched.cl.mako")
        self.kernel = clnn.Kernel(template, device=device, sizes=SIZES, batch=batch)
        self.grid = GROUP * -(-len(X) // (GROUP * batch)), particles
        arrays = {"x": X, "y": Y, "errors": np.zeros(self.grid[::-1], np.float32)}
        self.arrays = {name: clnn.to_device(own, device=device) for name, own in arrays.items()}

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        single = positions.astype(np.float32)
        self.kernel(self.grid, (GROUP, 1), positions=single, samples=SAMPLES, **self.arrays)
        return self.arrays["errors"].sum(axis=1).get() / SAMPLES


def measure(stage: Stage, particles: int, batch: int) -> list[Measurement]:
    """Swarm fitness with several samples for each work-item."""
    X, Y, positions = swarm.problem(SIZES, SAMPLES, particles)
    contenders = [in_c(partial(swarm.in_c(SIZES, X, Y), positions))]
    for device in stage.devices:
        variants = {
            "private": clnn.SwarmFitness(SIZES, X, Y, device=device, variant="private"),
            "batched": Batched(X, Y, particles, batch, device),
        }
        contenders += [Contender(n, partial(own, positions), device) for n, own in variants.items()]
    return stage.race(contenders, tolerance=1e-4)


SWEEP = Sweep(
    "batched",
    measure,
    quick=[{"particles": (4, 16), "batch": (8,)}],
    default=[{"particles": (4, 16, 64, 256), "batch": (2, 16)}],
    full=[{"particles": (4, 16, 64, 256, 1024), "batch": (1, 2, 4, 16, 64)}],
    outputs=[
        Chart(
            "batched",
            "The fitness of {particles} particles, 9-15-6-1",
            [Panel("particles", "speedup", log="x"), Panel("particles", "device_seconds")],
        )
    ],
    labels={"batch": "Samples for each work-item"},
)

if __name__ == "__main__":
    sys.exit(run([SWEEP], ["--out", "build/example", *sys.argv[1:]]))
