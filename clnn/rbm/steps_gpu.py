"""How a GPU launches the steps of a restricted Boltzmann machine."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.rbm.steps import CONSTANTS, Action, Job, Launcher, Step
from clnn.runtime import tiles
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import Cuts, GpuTile, ceil_div


@dataclass(frozen=True)
class GpuPlan:
    """A launch for each step of each batch."""

    job: Job
    tile: GpuTile
    batch: int

    template = "rbm/steps_gpu"

    @property
    def group_size(self) -> int:
        return self.tile.group_size

    @property
    def parameters(self) -> dict[str, Hashable]:
        return {"dtype": self.job.dtype.name, "constants": CONSTANTS, "tile": self.tile}

    def grid(self, step: Step, rows: int) -> tuple[str, int]:
        """Return the step's kernel and its number of groups, for a batch of so many rows."""
        job, tile = self.job, self.tile
        match step.action:
            case Action.UP:
                phases = step.last_phase - step.first_phase + 1
                return "up", phases * tile.groups(self.batch, job.units)
            case Action.DOWN:
                return "down", tile.groups(self.batch, job.inputs)
            case Action.UPDATE:
                return "update", tile.groups(job.units + 1, job.inputs + 1)
            case Action.WRITE_ERROR | Action.WRITE_SCORE:
                return "rate_rows", rows
            case Action.READ_VISIBLE | Action.WRITE_VISIBLE:
                return "move", ceil_div(rows * job.inputs, self.group_size)
        return "move", ceil_div(rows * job.units, self.group_size)

    def cuts(self, device: Device, step: Step) -> Cuts:
        """Cut a product that has too few tiles. The kernel `finish` then follows it."""
        depths = {Action.UP: self.job.inputs, Action.DOWN: self.job.units}
        return tiles.cuts_to_fill(device, self.grid(step, 1)[1], depths.get(step.action, 0))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        job, size = self.job, self.group_size
        cuts = [self.cuts(queue.device, step) for step in job.steps]
        widths = [job.units if step.action is Action.UP else job.inputs for step in job.steps]
        rooms = [c.parts * width for c, width in zip(cuts, widths, strict=True) if c.parts > 1]
        pieces = queue.empty(2 * self.batch * max(rooms, default=0), job.dtype)
        names = {self.grid(step, 1)[0] for step in job.steps} | {"finish"}
        calls = {
            name: queue.bind(program[name], size, **arguments, pieces=pieces) for name in names
        }
        seconds = rough_seconds(queue.device, job.flops(self.batch)) / len(job.steps)
        effort = job.effort(self.batch, 1 / len(job.steps))

        def launch(batches: range, **rest: int) -> None:
            for number in batches:
                first = number * self.batch
                for s, (step, (parts, span)) in enumerate(zip(job.steps, cuts, strict=True)):
                    name, groups = self.grid(step, min(self.batch, job.total - first))
                    own = rest | {"s": s, "number": number}
                    queue.launch(
                        calls[name], parts * groups, seconds, span=span, effort=effort, **own
                    )
                    if parts > 1:
                        items = (step.last_phase - step.first_phase + 1) * self.batch * widths[s]
                        queue.launch(calls["finish"], ceil_div(items, size), cuts=parts, **own)

        return launch


def plan(device: Device, job: Job) -> GpuPlan:
    batch = job.batch or tiles.even_step(job.total, job.most_rows(device))
    # The tile follows the layers alone, so that a new number of rows builds nothing.
    return GpuPlan(job, tiles.gpu_tile(device, job.dtype, job.units, job.inputs, 4), batch)
