"""Add a kernel variant and a sweep that measures it. docs/experiments.md explains each step.

Run it from the checkout: python -m examples.new_variant --quick
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clnn
from clnn.network.description import kernel_spec
from clnn.runtime.device import Device
from clnn.runtime.tiles import ceil_div, group_size
from clnn.runtime.variants import on_both
from clnn.swarm.fitness_plans import VARIANTS, Job, Launch, Plan
from experiments.baselines import swarm
from experiments.harness.charts import Chart, Panel
from experiments.harness.running import run
from experiments.harness.stage import Contender, Measurement, Stage
from experiments.harness.sweep import Sweep
from experiments.papers.contenders import in_c

SIZES, SAMPLES = (9, 15, 6, 1), 3000


def plan_batched(device: Device, job: Job, batch: int) -> Plan:
    items, spec = group_size(device, 64), kernel_spec(job.network, job.sparse)
    parts = ceil_div(job.rows, items * batch)  # the work-groups of one particle
    parameters = {"dtype": spec.dtype, "spec": spec, "batch": batch, "width": max(job.sizes)}
    parameters |= {
        "measure": job.measure,
        "measures": job.measures,
        "sizes": None,
        "inlined": False,
    }

    def launches(rows: int, particles: int) -> Iterator[Launch]:
        seconds = job.seconds(device, rows)
        yield Launch("evaluate", parts * particles, seconds, {"first": 0, "last": rows})

    return Plan(
        str(Path(__file__).resolve().with_name("batched")), parameters, items, parts, launches
    )


def measure(stage: Stage, particles: int, batch: int) -> list[Measurement]:
    """Swarm fitness with several samples for each work-item."""
    VARIANTS["batched"] = on_both(partial(plan_batched, batch=batch))
    X, Y, positions = swarm.problem(SIZES, SAMPLES, particles)
    contenders = [in_c(partial(swarm.in_c(SIZES, X, Y), positions))]
    for device in stage.devices:
        for variant in ("private", "batched"):
            fitness = clnn.SwarmFitness(SIZES, X, Y, device=device, variant=variant)
            contenders.append(Contender(variant, partial(fitness, positions), device))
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
