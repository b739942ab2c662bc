"""Count how backprop's plans share a step's arithmetic among many cores. It runs no kernel.

The cuts are those of network/backprop_cpu.cl.mako, worked out again for each thread.
"""

from typing import NamedTuple

import numpy as np

from clnn.network import backprop
from clnn.network.backprop_cpu import CpuPlan
from clnn.network.cuts_cpu import FETCH_COST, Phase, grain_of
from clnn.network.description import Network
from clnn.network.layers.base import Action, Layer
from clnn.network.layers.dense import perceptron
from clnn.network.layout import layout_for
from clnn.network.losses import Head
from clnn.network.workload import Workload
from clnn.runtime.device import Device
from clnn.runtime.tiles import ceil_div

CORES = (8, 16, 64)
# The layers' sizes, the batch, and the number of models if they are a cohort.
STEPS = (
    ((64, 100, 10), 200, 0),
    ((784, 256, 128, 10), 128, 0),
    ((784, 1024, 1024, 10), 256, 0),
    ((784, 1024, 1024, 10), 4096, 0),
    ((125, 32, 2), 4062, 0),
    ((64, 128, 128, 128, 2), 256, 8),
)


class Counts(NamedTuple):
    """`imbalance` is the busiest thread's work in each phase, summed, over the threads' mean."""

    threads: int
    imbalance: float
    waits: int


def chip(cores: int, width: int) -> Device:
    """Describe a processor whose vectors hold so many floats."""
    limits = 4096, 2**20, 2**36, 2**34, width, 2 * width
    return Device(0, "Chip", "cpu", "PoCL", "cpu", cores, *limits, fp64=True, shares_memory=True)


def _share(total: int, unit: int, part: int, parts: int) -> int:
    units = ceil_div(total, unit)
    return max(0, min(total, units * (part + 1) // parts * unit) - units * part // parts * unit)


def _gradient_block(layer: Layer, panel: int, member: int, members: int) -> int:
    def cost(across: int) -> int:
        rows = 4 * ceil_div(ceil_div(layer.fan_out, 4), members // across)
        columns = min(layer.fan_in, panel * ceil_div(ceil_div(layer.fan_in, panel), across))
        return (rows + FETCH_COST) * (columns + FETCH_COST)

    across = min(range(1, min(members, ceil_div(layer.fan_in, panel)) + 1), key=cost)
    rows = _share(layer.fan_out, 4, member // across, members // across)
    return rows * _share(layer.fan_in, panel, member % across, across)


def _multiply_adds(plan: CpuPlan, phase: Phase, rows: int, thread: int) -> int:
    members, tile, total = phase.sample_parts * phase.unit_parts, plan.tile, 0
    team, member = divmod(thread, members)
    rows = _share(rows, tile.lanes, team, plan.teams)
    samples = _share(rows, tile.panel, member // phase.unit_parts, phase.sample_parts)
    units = grain_of(plan.work, tile), member % phase.unit_parts, phase.unit_parts
    for action, number in plan.work.stages[phase.first_stage : phase.end_stage]:
        layer = plan.work.layout.network.layers[number]
        if action is Action.FORWARD:
            total += samples * layer.fan_in * _share(layer.fan_out, *units)
        elif action is Action.BACKWARD:
            total += samples * layer.fan_out * _share(layer.fan_in, *units)
        elif action is Action.GRADIENT:
            total += rows * _gradient_block(layer, tile.panel, member, members)
    return total


def counts(device: Device, sizes: tuple[int, ...], batch: int, cohort: int = 0) -> Counts:
    head = Head("softmax", "log_loss", True, True)
    network = Network(perceptron(sizes, "relu"), head, np.dtype("f"), "adam")
    work = Workload(layout_for(device, network), False, batch, batch, True, cohort=cohort)
    plan = backprop.plan(device, work, "fused" if cohort else "auto")
    assert isinstance(plan, CpuPlan)
    each = [
        [
            _multiply_adds(plan, phase, min(plan.span, batch - first), thread)
            for thread in range(plan.teams * phase.sample_parts * phase.unit_parts)
        ]
        for first in range(0, batch, plan.span)
        for phase in plan.phases
    ]
    total = sum(map(sum, each))
    assert total == batch * (3 * work.layout.flops // 2 - sizes[0] * sizes[1])
    waits = (len(each) + (plan.ending is not None)) * (plan.busy_units > 1)
    return Counts(
        plan.busy_units * work.models, sum(map(max, each)) * plan.busy_units / total, waits
    )


def main() -> None:
    print("| Network; batch | Vectors |", " | ".join(f"{cores} cores" for cores in CORES), "|")
    print("|---" * (2 + len(CORES)) + "|")
    for sizes, batch, cohort in STEPS:
        for name, width in (("AVX2", 8), ("AVX-512", 16)):
            found = (counts(chip(cores, width), sizes, batch, cohort) for cores in CORES)
            cells = (f"{own.threads}; {own.imbalance:.2f}; {own.waits}" for own in found)
            work = f"{f'{cohort} of ' * bool(cohort)}{'-'.join(map(str, sizes))}; {batch}"
            print(f"| {work} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
