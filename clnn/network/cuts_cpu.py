"""How a CPU's threads cut one chunk of samples between them on its way out and back."""

from collections.abc import Sequence
from typing import NamedTuple

from clnn.network.layers.base import Action, Layer
from clnn.network.workload import Workload
from clnn.runtime.device import Device
from clnn.runtime.phases import phase_flops
from clnn.runtime.tiles import CpuTile, ceil_div

FETCH_COST = 32  # multiply-adds that take as long as fetching one element from another core


class Phase(NamedTuple):
    """A range of the list of stages, and how a team's members cut the chunk between them."""

    first_stage: int
    end_stage: int
    sample_parts: int = 1
    unit_parts: int = 1


def out_and_back(
    device: Device, work: Workload, tile: CpuTile, threads: int, capacity: int
) -> list[Phase]:
    """Cut a chunk by samples alone, or by units as well, at the price of a phase for each stage.

    A thread with few samples would read every weight for very little arithmetic.
    """
    stages, grain = work.stages[: first_stage(work, Action.GRADIENT)], grain_of(work, tile)
    panels, rows, layers = (
        capacity // tile.panel,
        min(capacity, work.batch),
        work.layout.network.layers,
    )

    def flops(phase: Phase) -> float:
        """Count the work of its busiest thread, with what it fetches, and the wait after it."""
        own = min(rows, ceil_div(panels, phase.sample_parts) * tile.panel)
        total = float(phase_flops(device))
        for action, number in stages[phase.first_stage : phase.end_stage]:
            width = _width(layers, action, number)
            units = min(width, ceil_div(ceil_div(width, grain), phase.unit_parts) * grain)
            is_product = action in (Action.FORWARD, Action.BACKWARD)
            depth = layers[number].flops / width if is_product else FETCH_COST
            total += (own + FETCH_COST * is_product) * (units + FETCH_COST * is_product) * depth
        return total

    def best_cut(place: int) -> Phase:
        most = (
            ceil_div(_width(layers, *stages[place]), grain)
            if stages[place].action is not Action.HEAD
            else 1
        )
        parts = range(1, min(threads, panels) + 1)
        return min((Phase(place, place + 1, n, min(threads // n, most)) for n in parts), key=flops)

    together, by_stage = (
        [Phase(0, len(stages), min(threads, panels))],
        list(map(best_cut, range(len(stages)))),
    )
    is_short = threads > max(1, panels // 2)
    return by_stage if is_short and sum(map(flops, by_stage)) < flops(together[0]) else together


def _width(layers: Sequence[Layer], action: Action, number: int) -> int:
    """Count the units that a stage of the way out or back is cut by."""
    if action is Action.HEAD:
        return layers[-1].fan_out
    goes_in = action is not Action.FORWARD and not layers[number].reads_entries
    return layers[number].fan_in if goes_in else layers[number].fan_out


def grain_of(work: Workload, tile: CpuTile) -> int:
    """Count the units in the smallest share of a layer. Some first layers take whole panels."""
    first = work.layout.network.layers[0]
    return tile.panel if first.reads_entries or first.reads_rows else min(tile.panel, 16)


def first_stage(work: Workload, action: Action) -> int:
    """Return where an action begins in the list of stages, or the list's end if it is absent."""
    stages = work.stages
    return next((n for n, stage in enumerate(stages) if stage.action is action), len(stages))
