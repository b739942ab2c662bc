"""How a CPU launches the steps of a restricted Boltzmann machine."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from clnn.rbm.steps import CONSTANTS, ERROR, Action, Job, Launcher, Step
from clnn.runtime import tiles
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.phases import Phases, phase_flops
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import CpuTile, ceil_div, round_up

_THREAD_CHUNKS = 2  # of rows that a thread takes through the steps together
_NO_LOOP: dict[str, Any] = dict.fromkeys(("log", "error_order", "error_chain"))
_NO_LOOP |= dict.fromkeys(("epoch_phases", "draws", "error_rows"), 0)


def block_side(device: Device, dtype: np.dtype) -> int:
    """Choose the side of a CPU's blocks: eight vectors, and 256 bytes at most, so two fit L1."""
    return min(8 * tiles.cpu_tile(device, dtype).lanes, 256 // dtype.itemsize)


class Stretch(NamedTuple):
    """Steps in which no thread needs another's results, and how threads cut the units and rows."""

    first_step: int
    end_step: int
    unit_parts: int = 1
    row_parts: int = 1


@dataclass(frozen=True)
class CpuPlan:
    """Each batch takes `stretches` in turn."""

    device: Device
    job: Job
    tile: CpuTile
    side: int
    batch: int
    stretches: tuple[Stretch, ...]

    template = "rbm/steps_cpu"
    group_size = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        shape = {"tile": self.tile, "vectors": self.side // self.tile.lanes}
        return {
            "dtype": self.job.dtype.name,
            "constants": CONSTANTS,
            "has_loop": self.device.fp64,
            **shape,
        }

    @property
    def busy_units(self) -> int:
        return max(stretch.unit_parts * stretch.row_parts for stretch in self.stretches)

    @property
    def loops(self) -> bool:
        """Whether a launch can take whole epochs."""
        return self.device.fp64 and self.busy_units == 1

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        job, side, parts = self.job, self.side, self.busy_units
        errors = Stretch(len(job.steps), len(job.steps) + len(ERROR))
        rows = round_up(self.batch, side)
        arguments = (
            arguments
            | _NO_LOOP
            | {
                "masks": queue.empty(8 * rows * ceil_div(job.inputs, side), np.uint32),
                "spare_blocks": queue.empty(parts * side**2, job.dtype),
                "spare_masks": queue.empty(parts * 2 * rows * ceil_div(job.units, side), "u4"),
                "schedule": queue.upload(np.array([*self.stretches, errors], np.int32)),
                "stretches": (count := len(self.stretches)),
            }
        )
        seconds = rough_seconds(queue.device, job.flops(self.batch)) / count
        seconds *= queue.device.compute_units / parts
        arguments["effort"] = lambda given: job.effort(self.batch, given["phases"] / count)
        phases = Phases(queue, program["run"], arguments, parts, seconds, job.batch is None)

        def launch(batches: range, epochs: int = 0, **rest: Any) -> None:
            if epochs:
                each = len(batches) * count + ceil_div(rest["error_rows"], side)
                phases.launch(queue, range(epochs * each), each, epoch_phases=each, **rest)
            else:
                phases.launch(queue, range(batches.start * count, batches.stop * count), **rest)

        return launch


def plan(device: Device, job: Job) -> CpuPlan:
    tile, side = tiles.cpu_tile(device, job.dtype), block_side(device, job.dtype)
    if job.batch is None:  # rows do not depend on each other, so each thread takes its own
        chunks = ceil_div(job.total, side)
        room = max(1, job.most_rows(device) // side)
        threads = _threads(device, job.flops(job.total), min(chunks, room))
        batch = side * threads * min(_THREAD_CHUNKS, ceil_div(chunks, threads), room // threads)
        return CpuPlan(
            device, job, tile, side, batch, _straight_through(device, job, batch, threads)
        )

    # Threads wait for each other wherever the steps change sides.
    def is_visible(step: Step) -> bool:
        return step.action in (Action.READ_VISIBLE, Action.DOWN)

    sides = [(visible, len(list(steps))) for visible, steps in groupby(job.steps, is_visible)]
    worth = job.flops(job.batch) // (2 * len(sides) * phase_flops(device))
    threads = max(1, min(device.compute_units, worth))
    if threads == 1:
        return CpuPlan(
            device, job, tile, side, job.batch, _straight_through(device, job, job.batch, 1)
        )
    across, panels = ceil_div(job.inputs, side), ceil_div(job.units, side)
    stretches, first = [], 0
    for visible, count in sides:
        unit_parts = min(threads, across if visible else panels)
        row_parts = min(threads // unit_parts, ceil_div(job.batch, side))
        stretches.append(Stretch(first, first + count, unit_parts, row_parts))
        first += count
    # The update needs every row, so it follows in the same stretch only if the rows were not cut.
    last = stretches[-1]
    if (parts := min(threads // last.unit_parts, across)) > 1 or last.row_parts > 1:
        stretches[-1] = last._replace(end_step=first - 1)
        stretches.append(Stretch(first - 1, first, last.unit_parts, parts))
    return CpuPlan(device, job, tile, side, job.batch, tuple(stretches))


def _straight_through(device: Device, job: Job, batch: int, threads: int) -> tuple[Stretch, ...]:
    """Put all steps in one stretch, unless they are so many that Ctrl-C would have to wait."""
    seconds = rough_seconds(device, job.flops(batch)) * device.compute_units / threads
    count = len(job.steps)
    most = max(16, int(count * SLICE_SECONDS / seconds))
    return tuple(Stretch(n, min(n + most, count), 1, threads) for n in range(0, count, most))


def _threads(device: Device, flops: int, most: int) -> int:
    return max(1, min(device.compute_units, flops // knob(device, "cpu.launch_flops"), most))
