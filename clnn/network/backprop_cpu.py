"""The CPU family's `gemm` and `fused` backprop: schedules for the stages of one kernel."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clnn.network import efforts, loop_cpu
from clnn.network.cuts_cpu import FETCH_COST, Phase, first_stage, grain_of, out_and_back
from clnn.network.layers.base import Action
from clnn.network.workload import Launcher, Workload
from clnn.runtime import bfloat16
from clnn.runtime.device import Device, scratch_bytes
from clnn.runtime.knobs import knob
from clnn.runtime.phases import CohortPhases, Phases, can_wait, phase_flops, shares_a_launch
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import CpuTile, ceil_div, cpu_tile, round_up

_SHARED_ROWS = 256  # the chunk that all threads share, unless there are many of them
_BLOCK_OUTPUTS = 128  # units whose gradient is taken together
_STRIP = 3  # panels of inputs that the gradient keeps in L1 when it skips zeros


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
            strip=self._strip,
            fetch_cost=FETCH_COST,
            grain=grain_of(self.work, self.tile),
            rounding=self._rounding,
            narrowest=bfloat16.NARROWEST,
            has_loop=loop_cpu.has_loop(self.device, self.work),
        )

    @property
    def _strip(self) -> int:
        """AVX-512's panels are too wide for L1, so there the gradient is quicker with its zeros."""
        return _STRIP * (self.tile.panel * self.work.layout.dtype.itemsize <= 64)

    @cached_property
    def _rounding(self) -> str:
        network = self.work.layout.network
        widest = max(
            (min(own.fan_in, own.fan_out) for own in network.layers if own.kind == "dense"),
            default=0,
        )
        sides = widest, self.work.batch * (self.tile.vectors > 1)
        return bfloat16.rounding(self.device, network.dtype, network.precision, *sides)

    @property
    def _spare_size(self) -> int:
        """A thread has a tile of sums. To learn, it may also have a block's list of deltas."""
        network, lists = self.work.layout.network, self.work.learning and self._strip > 0
        size = 8 * self.tile.panel + 2 * _BLOCK_OUTPUTS * self.capacity * lists
        if self._rounding:  # See layers/dense_bfloat16_cpu.mako. Validation takes two panels.
            depth = max(
                self.capacity,
                *(own.fan_in for own in network.layers if own.kind == "dense"),
                *network.sizes[1:],
            )
            columns = 48 + round_up(max(self.capacity, 2 * self.tile.panel), 64)
            size = max(
                size,
                384 + max(columns * (depth // 2 + 16), 2**15 + 112 * (self.capacity // 2 + 16)),
            )
        return round_up(max(size, *(layer.spare for layer in network.layers)), 64)

    @cached_property
    def busy_units(self) -> int:
        return self.teams * max(phase.sample_parts * phase.unit_parts for phase in self._schedule)

    @property
    def tallies(self) -> int:
        return self.busy_units

    @property
    def loops(self) -> bool:
        """Whether a launch can take whole epochs."""
        is_joined = shares_a_launch(self.device, self.tallies, self.phase_seconds)
        return is_joined and loop_cpu.has_loop(self.device, self.work)

    @property
    def held_scratch(self) -> int:
        """The size of the scratch with which such a launch validates."""
        return self.tallies * 3 * self.work.layout.units * (2 * self.tile.panel + 1)

    @cached_property
    def phase_seconds(self) -> float:
        seconds = self.work.seconds(self.device, min(self.span, self.work.batch))
        return seconds / len(self.phases) * self.device.compute_units / self.tallies

    @property
    def parts(self) -> int:
        several = self.work.learning and self.teams > 1
        return self.teams if several or self.work.gathers(self.capacity) else 0

    @cached_property
    def _schedule(self) -> list[Phase]:
        return list(filter(None, (*self.phases, self.ending)))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout = self.work, self.work.layout
        area = layout.units * (self.capacity + 1)
        spare_size = self._spare_size
        copies = queue.device.compute_units // self.tallies if work.cohort else 1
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
            "clocks": None,
            "effort": efforts.timer(work),
        }
        apart = not work.learning and len(self.phases) == 1 and self.teams == self.tallies
        given, seconds = (queue, program["run"], arguments | loop_cpu.NO_LOOP), self.phase_seconds
        phases: Any = (
            CohortPhases(*given, self.tallies, seconds)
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


def is_small(device: Device, work: Workload) -> bool:
    """Tell whether one thread ends a batch sooner than several that must wait for each other."""
    return device.compute_units == 1 or _threads(device, work) == 1


def plan_fused(device: Device, work: Workload) -> CpuPlan:
    """Plan for one thread to run every stage of every batch, in one launch unless it is long."""
    tile = _tile(device, work)
    if work.cohort and (plan := _plan_teams(device, work, tile)):
        return plan
    most = _SHARED_ROWS if work.batch <= _SHARED_ROWS and work.learning else _team_rows(device)
    capacity = _capacity(device, work, tile, most)
    span = round_up(max(1, _slice_rows(device, work) // device.compute_units), capacity)
    return CpuPlan(device, work, tile, capacity, span, (Phase(0, len(work.stages)),))


def _plan_teams(device: Device, work: Workload, tile: CpuTile) -> CpuPlan | None:
    """Give each of a cohort's models a share of the cores, if there are several for each."""
    device = replace(device, compute_units=max(1, device.compute_units // work.cohort))
    if not can_wait(device) or (threads := _threads(device, work)) == 1:
        return None
    plan = (_plan_together if work.learning else _plan_apart)(device, work, tile, threads)
    return plan if shares_a_launch(device, plan.busy_units, plan.phase_seconds) else None


def plan_gemm(device: Device, work: Workload) -> CpuPlan:
    """Share each batch among the threads."""
    tile = _tile(device, work)
    threads = _threads(device, work)
    if work.ends_at_deltas:
        rows = round_up(work.total, tile.panel)
        return CpuPlan(device, work, tile, rows, rows, (Phase(0, len(work.stages), threads),))
    if not work.learning:
        teams = threads * (work.batch >= threads * tile.panel)
    else:
        teams = _teams(device, work, tile, threads)
    return (
        _plan_apart(device, work, tile, teams)
        if teams
        else _plan_together(device, work, tile, threads)
    )


def _teams(device: Device, work: Workload, tile: CpuTile, threads: int) -> int:
    """Count the threads that are to keep apart, or give 0 if they are to share each chunk.

    Those that keep apart exchange no activations, but each has a gradient to be summed.
    """
    layout = work.layout
    if (
        layout.network.reads_entries
        or threads * layout.size * layout.dtype.itemsize > scratch_bytes(device)
    ):
        return 0
    if work.batch > max(_SHARED_ROWS, threads * _team_rows(device) // 2):
        return threads
    weights = sum(layer.flops for layer in layout.network.layers) // 2
    is_light = 2 * weights < sum(layout.network.sizes[:-1]) * work.batch
    is_dense = not any(layer.reads_by_sample for layer in layout.network.layers)
    return (
        min(threads, work.batch // (2 * tile.lanes))
        if is_light and is_dense and work.batch >= 4 * tile.lanes
        else 0
    )


def _plan_apart(device: Device, work: Workload, tile: CpuTile, threads: int) -> CpuPlan:
    """Plan for each thread to take its own rows through the whole network."""
    share = min(_team_rows(device), ceil_div(work.batch, threads))
    capacity = _capacity(device, work, tile, share, threads)
    span = round_up(_slice_rows(device, work), capacity * threads)
    if not work.learning:
        return CpuPlan(device, work, tile, capacity, span, (Phase(0, len(work.stages)),), threads)
    update = first_stage(work, Action.UPDATE)
    ending = Phase(update, update + 1)
    return CpuPlan(device, work, tile, capacity, span, (Phase(0, update),), threads, ending)


def _plan_together(device: Device, work: Workload, tile: CpuTile, threads: int) -> CpuPlan:
    """Plan for threads to share a chunk: by samples out and back, by weights for the gradient."""
    capacity = _capacity(device, work, tile, max(_SHARED_ROWS, threads * _team_rows(device) // 2))
    gradient, update = (first_stage(work, action) for action in (Action.GRADIENT, Action.UPDATE))
    phases = out_and_back(device, work, tile, threads, capacity)
    ending = None
    if work.learning and work.layout.network.reads_entries:  # all its rows must catch up first
        rest = [p._replace(first_stage=max(1, p.first_stage)) for p in phases if p.end_stage > 1]
        phases = [Phase(0, 1, threads), *rest]
    if work.learning:
        phases.append(Phase(gradient, update, threads))
        ending = Phase(update, update + 1, threads) if work.gathers(capacity) else None
    return CpuPlan(device, work, tile, capacity, capacity, tuple(phases), 1, ending)


def _tile(device: Device, work: Workload) -> CpuTile:
    """Choose the tile. Sparse layers take whole panels, which a small batch leaves mostly empty."""
    tile, layout = cpu_tile(device, work.layout.dtype), work.layout
    is_sparse = any(layer.reads_by_sample for layer in layout.network.layers)
    is_wide = tile.lanes * layout.dtype.itemsize == 64 and 2 * work.batch <= tile.panel
    return replace(tile, vectors=1) if is_sparse and is_wide and work.learning else tile


def _team_rows(device: Device) -> int:
    return int(knob(device, "cpu.team_rows"))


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
