"""The CPU family's `gemm` and `fused` backprop: schedules for the stages of one kernel."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clnn.network import loop_cpu
from clnn.network.layers.base import Action
from clnn.network.workload import Launcher, Workload
from clnn.runtime.device import Device, scratch_bytes
from clnn.runtime.knobs import knob
from clnn.runtime.phases import Phases, phase_flops, shares_a_launch
from clnn.runtime.program import Kernel, Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import CpuTile, ceil_div, cpu_tile, round_up

_SHARED_ROWS = 256  # the chunk that all threads share, unless there are many of them
_BLOCK_OUTPUTS = 128  # units whose gradient is taken together
_STRIP = 3  # panels of inputs that the gradient keeps in L1 when it skips zeros


class Phase(NamedTuple):
    """A range of the list of stages, and how a team's members cut the chunk between them."""

    first_stage: int
    end_stage: int
    sample_parts: int = 1
    unit_parts: int = 1


@dataclass(frozen=True)
class CpuPlan:
    """`teams` each take chunks of `capacity` rows through `phases`.

    `phases` cover up to `span` rows of a batch at a time. `ending`, if any, follows each batch.
    """

    device: Device
    work: Workload
    tile: CpuTile
    capacity: int
    span: int
    phases: tuple[Phase, ...]
    teams: int = 1
    ending: Phase | None = None

    template = "network/backprop_cpu"
    group_size = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(
            actions=tuple(Action.__members__),
            lanes=self.tile.lanes,
            vectors=self.tile.vectors,
            block_outputs=_BLOCK_OUTPUTS,
            strip=_STRIP,
            has_loop=loop_cpu.has_loop(self.device, self.work),
        )

    @property
    def busy_units(self) -> int:
        return self.teams * max(phase.sample_parts * phase.unit_parts for phase in self._schedule)

    tallies = busy_units

    @property
    def loops(self) -> bool:
        """Whether a launch can take whole epochs."""
        is_joined = shares_a_launch(self.device, self.tallies, self._phase_seconds)
        return is_joined and loop_cpu.has_loop(self.device, self.work)

    @property
    def held_scratch(self) -> int:
        """The size of the scratch with which such a launch validates."""
        return self.tallies * 3 * self.work.layout.units * (2 * self.tile.panel + 1)

    @property
    def _phase_seconds(self) -> float:
        seconds = self.work.seconds(self.device, min(self.span, self.work.batch))
        return seconds / len(self.phases) * self.device.compute_units / self.tallies

    @property
    def parts(self) -> int:
        several = self.work.learning and self.teams > 1
        return self.teams if several or self.work.gathers(self.capacity) else 0

    @property
    def _schedule(self) -> list[Phase]:
        return list(filter(None, (*self.phases, self.ending)))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout = self.work, self.work.layout
        area = layout.units * (self.capacity + 1)
        # A tile of sums, then a block's list of (delta, offset).
        spare_size = 8 * self.tile.panel + 2 * _BLOCK_OUTPUTS * self.capacity * work.learning
        spare_size = max(spare_size, *(layer.spare for layer in layout.network.layers))
        copies = queue.device.compute_units if work.cohort else 1
        arguments |= {
            "scratch": queue.zeros(3 * area * self.teams * copies, layout.dtype),
            "spares": queue.empty(self.tallies * spare_size * copies, layout.dtype),
            "spare_size": spare_size,
            "area": area,
            "capacity": self.capacity,
            "teams": self.teams,
            "stages": queue.upload(np.array(work.stages, np.int32)),
            "schedule": queue.upload(np.array(self._schedule, np.int32)),
            "repeated": len(self.phases),
            "has_ending": self.ending is not None,
            "span": self.span,
        }
        apart = not work.learning and len(self.phases) == 1 and self.teams == self.tallies
        given, seconds = (queue, program["run"], arguments | loop_cpu.NO_LOOP), self._phase_seconds
        phases: Any = (
            _CohortPhases(*given, seconds)
            if work.cohort
            else Phases(*given, self.tallies, seconds, apart)
        )

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            extent = work.extent(rows, ends)
            spans = ceil_div(min(extent["batch"], rows), self.span)
            count = spans * len(self.phases) + (self.ending is not None)
            rest |= extent | {"batch_phases": count, "rows": rows}
            loop_cpu.launch(queue, phases, ceil_div(rows, extent["batch"]) * count, **rest)

        return run

    def placement(self, number: int, arguments: dict[str, Any]) -> dict[str, Any]:
        """Tell network/rewiring where a pass has left a layer's inputs and deltas."""
        panel, scratch = self.tile.panel, arguments["scratch"]
        inputs, outputs = self.work.layout.starts[number : number + 2]
        fan_in, fan_out = self.work.layout.network.sizes[number : number + 2]
        return {
            "acts": scratch,
            "deltas": scratch,
            "inputs_at": inputs * self.capacity,
            "deltas_at": arguments["area"] + outputs * self.capacity,
            "input_jump": round_up(fan_in, panel) * panel,
            "delta_jump": round_up(fan_out, panel) * panel,
            "unit_stride": panel,
            "runs": ceil_div(self.work.total, panel),
            "run": panel,
        }


class _CohortPhases:
    """Does as `Phases` does for a cohort, whose models the threads take by tickets."""

    def __init__(
        self, queue: Queue, kernel: Kernel, arguments: dict[str, Any], seconds: float
    ) -> None:
        tickets = queue.zeros(1, np.uint32)
        self._call = queue.bind(kernel, 1, **arguments, tickets=tickets, board=None, parts=1)
        self._seconds, self._drawn = seconds, 0

    def launch(self, queue: Queue, phases: range, /, planes: int, **rest: Any) -> None:
        threads = queue.device.compute_units
        seconds = self._seconds * ceil_div(planes, threads)
        together = max(1, int(SLICE_SECONDS / seconds))
        for first in phases[::together]:
            count = min(together, phases.stop - first)
            own = {"first_phase": first, "phases": count, "first_ticket": self._drawn}
            queue.launch(self._call, threads, count * seconds, model_count=planes, **own, **rest)
            self._drawn = (self._drawn + planes + threads) % 2**32  # each thread draws a blank


def is_small(device: Device, work: Workload) -> bool:
    """Tell whether one thread ends a batch sooner than several that must wait for each other."""
    return device.compute_units == 1 or _threads(device, work) == 1


def plan_fused(device: Device, work: Workload) -> CpuPlan:
    """Plan for one thread to run every stage of every batch, in one launch unless it is long."""
    tile = _tile(device, work)
    most = _SHARED_ROWS if work.batch <= _SHARED_ROWS and work.learning else _team_rows(device)
    capacity = _capacity(device, work, tile, most)
    span = round_up(max(1, _slice_rows(device, work) // device.compute_units), capacity)
    return CpuPlan(device, work, tile, capacity, span, (Phase(0, len(work.stages)),))


def plan_gemm(device: Device, work: Workload) -> CpuPlan:
    """Share each batch among the threads."""
    tile = _tile(device, work)
    threads = _threads(device, work)
    if work.ends_at_deltas:
        rows = round_up(work.total, tile.panel)
        return CpuPlan(device, work, tile, rows, rows, (Phase(0, len(work.stages), threads),))
    gradient_bytes = threads * work.layout.size * work.layout.dtype.itemsize
    if not work.learning:
        apart = work.batch >= threads * tile.panel
    else:
        # Threads that keep apart share no activations, but each has a gradient to be summed.
        apart = work.batch > max(_SHARED_ROWS, threads * _team_rows(device) // 2)
        apart &= gradient_bytes <= scratch_bytes(device) and not work.layout.network.reads_entries
    return (_plan_apart if apart else _plan_together)(device, work, tile, threads)


def _plan_apart(device: Device, work: Workload, tile: CpuTile, threads: int) -> CpuPlan:
    """Plan for each thread to take its own rows through the whole network."""
    share = min(_team_rows(device), ceil_div(work.batch, threads))
    capacity = _capacity(device, work, tile, share, threads)
    span = round_up(_slice_rows(device, work), capacity * threads)
    if not work.learning:
        return CpuPlan(device, work, tile, capacity, span, (Phase(0, len(work.stages)),), threads)
    update = _first_stage(work, Action.UPDATE)
    ending = Phase(update, update + 1)
    return CpuPlan(device, work, tile, capacity, span, (Phase(0, update),), threads, ending)


def _plan_together(device: Device, work: Workload, tile: CpuTile, threads: int) -> CpuPlan:
    """Plan for threads to share a chunk: by samples out and back, by weights for the gradient."""
    capacity = _capacity(device, work, tile, max(_SHARED_ROWS, threads * _team_rows(device) // 2))
    gradient, update = (_first_stage(work, action) for action in (Action.GRADIENT, Action.UPDATE))
    panels = capacity // tile.panel
    # A thread with only one panel would read every weight for very little arithmetic. Cutting the
    # layers by units as well avoids that, at the price of a phase for each stage.
    sample_parts = min(threads, max(1, panels // 2))
    unit_parts = threads // sample_parts
    if unit_parts > 1 and _batch_flops(work) > 2 * gradient * threads * phase_flops(device):
        phases = [Phase(stage, stage + 1, sample_parts, unit_parts) for stage in range(gradient)]
    else:
        phases = [Phase(0, gradient, min(threads, panels))]
    ending = None
    if work.learning and work.layout.network.reads_entries:  # all its rows must catch up first
        rest = [p._replace(first_stage=max(1, p.first_stage)) for p in phases if p.end_stage > 1]
        phases = [Phase(0, 1, threads), *rest]
    if work.learning:
        phases.append(Phase(gradient, update, threads))
        ending = Phase(update, update + 1, threads) if work.gathers(capacity) else None
    return CpuPlan(device, work, tile, capacity, capacity, tuple(phases), 1, ending)


def _tile(device: Device, work: Workload) -> CpuTile:
    """Choose the tile. A small batch or a narrow network would leave AVX-512's mostly empty."""
    tile, layout = cpu_tile(device, work.layout.dtype), work.layout
    widest = max(layout.network.sizes)
    used = min(widest, work.batch) if work.learning else widest
    wasteful = tile.lanes * layout.dtype.itemsize == 64 and 2 * used <= tile.panel
    return replace(tile, vectors=1) if wasteful else tile


def _team_rows(device: Device) -> int:
    return int(knob(device, "cpu.team_rows"))


def _first_stage(work: Workload, action: Action) -> int:
    """Return where an action begins in the list of stages, or the list's end if it is absent."""
    stages = work.stages
    return next((n for n, stage in enumerate(stages) if stage.action is action), len(stages))


def _batch_flops(work: Workload) -> int:
    """Count a batch's work, with padded lanes, the optimiser and each row's overhead."""
    return (work.batch + 16) * (work.row_flops + 4000) + work.step_flops


def _threads(device: Device, work: Workload) -> int:
    return max(1, min(device.compute_units, _batch_flops(work) // (2 * phase_flops(device))))


def _capacity(device: Device, work: Workload, tile: CpuTile, most: int, teams: int = 1) -> int:
    spares = 2 * _BLOCK_OUTPUTS * _threads(device, work) * work.learning
    room = work.scratch_rows(device, max(3 * work.layout.units * teams, spares))
    room = room // tile.panel * tile.panel
    return max(tile.panel, min(room, round_up(min(most, work.batch), tile.panel)))


def _slice_rows(device: Device, work: Workload) -> int:
    """Count the rows that take the device one slice of the queue's time."""
    return max(1, int(work.batch * SLICE_SECONDS / work.seconds(device, work.batch)))
