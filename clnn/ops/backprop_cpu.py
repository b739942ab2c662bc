"""The CPU family's `gemm` and `fused` backprop: schedules for the stages of one kernel."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from clnn.ops.sweep import Launcher, Sweep, scratch_bytes
from clnn.ops.tiles import CpuTile, ceil_div, cpu_tile, round_up
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue

_SHARED_ROWS = 256  # the chunk that all threads share, unless there are many of them
_BLOCK_OUTPUTS = 128  # units whose gradient is taken together
_STRIP = 3  # panels of inputs that the gradient keeps in L1 when it skips zeros


class Stages(NamedTuple):
    """One launch: a range of stages, and how a team's members cut the chunk between them."""

    first_stage: int
    last_stage: int
    sample_parts: int = 1
    unit_parts: int = 1


@dataclass(frozen=True)
class CpuPlan:
    """`teams` each take chunks of `capacity` rows through `launches`.

    `launches` cover up to `span` rows of a batch at a time. `ending`, if any, follows each batch.
    With neither `ending` nor more than one item, they may run on through many batches.
    """

    sweep: Sweep
    tile: CpuTile
    capacity: int
    span: int
    launches: tuple[Stages, ...]
    teams: int = 1
    ending: Stages | None = None

    template = "backprop_cpu"
    group_size = 1

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.sweep.parameters(
            lanes=self.tile.lanes,
            vectors=self.tile.vectors,
            block_outputs=_BLOCK_OUTPUTS,
            strip=_STRIP,
        )

    @property
    def slots(self) -> int:
        return max(map(self._items, filter(None, (*self.launches, self.ending))))

    @property
    def parts(self) -> int:
        several = self.sweep.learning and self.teams > 1
        return self.teams if several or self.sweep.gathers(self.capacity) else 0

    def _items(self, stages: Stages) -> int:
        return self.teams * stages.sample_parts * stages.unit_parts

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        sweep, layout = self.sweep, self.sweep.layout
        area = layout.units * (self.capacity + 1)
        # A tile of sums, then a block's list of (delta, offset).
        spare_size = 8 * self.tile.panel + 2 * _BLOCK_OUTPUTS * self.capacity * sweep.learning
        arguments = arguments | {
            "scratch": queue.zeros(3 * area * self.teams, layout.dtype),
            "spares": queue.empty(self.slots * spare_size, layout.dtype),
            "spare_size": spare_size,
            "area": area,
            "capacity": self.capacity,
            "teams": self.teams,
            "learning": sweep.learning,
        }
        calls = [
            (queue.bind(program["run"], 1, **arguments, **stages._asdict()), self._items(stages))
            for stages in filter(None, (*self.launches, self.ending))
        ]
        within = calls[: len(self.launches)]
        seconds = sweep.seconds(queue.device, min(self.span, sweep.total)) / len(within)
        if self.slots == 1:
            seconds *= queue.device.compute_units

        def run_through(key: int, rows: int, ends: bool) -> None:
            rest = sweep.extent(rows, ends) | {"key": key}
            for first in range(0, rows, self.span):
                last = min(first + self.span, rows)
                queue.launch(calls[0][0], 1, seconds, first=first, last=last, **rest)

        def run_by_batch(key: int, rows: int, ends: bool) -> None:
            rest = sweep.extent(rows, ends) | {"key": key}
            for _, first, count, is_last in sweep.chunks(self.span, rows, ends):
                for call, items in calls if is_last else within:
                    queue.launch(call, items, seconds, first=first, last=first + count, **rest)

        return run_through if self.slots == len(calls) == 1 else run_by_batch


def is_small(device: Device, sweep: Sweep) -> bool:
    """Whether one thread ends a batch sooner than several that must be woken for it."""
    return device.compute_units == 1 or _threads(device, sweep) == 1


def plan_fused(device: Device, sweep: Sweep) -> CpuPlan:
    """One thread runs every stage of every batch, in one launch unless that would take long."""
    tile = _tile(device, sweep)
    most = _SHARED_ROWS if sweep.batch <= _SHARED_ROWS and sweep.learning else _team_rows(device)
    capacity = _capacity(device, sweep, tile, most)
    rows = _slice_rows(device, sweep) // device.compute_units
    unit = sweep.batch if sweep.batch <= max(rows, capacity) else capacity
    last = _apply_stage(sweep) if sweep.learning else _head_stage(sweep)
    return CpuPlan(sweep, tile, capacity, max(1, rows // unit) * unit, (Stages(0, last),))


def plan_gemm(device: Device, sweep: Sweep) -> CpuPlan:
    """Share each batch among the threads."""
    tile = _tile(device, sweep)
    threads = _threads(device, sweep)
    gradient_bytes = threads * sweep.layout.size * sweep.layout.dtype.itemsize
    if not sweep.learning:
        apart = sweep.batch >= threads * tile.panel
    else:
        # Threads that keep apart share no activations, but each has a gradient to be summed.
        apart = sweep.batch > max(_SHARED_ROWS, threads * _team_rows(device) // 2)
        apart = apart and gradient_bytes <= scratch_bytes(device)
    return (_plan_apart if apart else _plan_together)(device, sweep, tile, threads)


def _plan_apart(device: Device, sweep: Sweep, tile: CpuTile, threads: int) -> CpuPlan:
    """Each thread takes its own rows through the whole network."""
    share = min(_team_rows(device), ceil_div(sweep.batch, threads))
    capacity = _capacity(device, sweep, tile, share, threads)
    span = round_up(_slice_rows(device, sweep), capacity * threads)
    if not sweep.learning:
        return CpuPlan(sweep, tile, capacity, span, (Stages(0, _head_stage(sweep)),), threads)
    apply = _apply_stage(sweep)
    return CpuPlan(
        sweep, tile, capacity, span, (Stages(0, apply - 1),), threads, Stages(apply, apply)
    )


def _plan_together(device: Device, sweep: Sweep, tile: CpuTile, threads: int) -> CpuPlan:
    """The threads share a chunk: by samples out and back, then by weights for the gradient."""
    capacity = _capacity(device, sweep, tile, max(_SHARED_ROWS, threads * _team_rows(device) // 2))
    apply = _apply_stage(sweep)
    last = apply - 2 if sweep.learning else _head_stage(sweep)
    panels = capacity // tile.panel
    # A thread with only one panel would read every weight for very little arithmetic. Cutting the
    # layers by units as well avoids that, at the price of a launch for each stage.
    sample_parts = min(threads, max(1, panels // 2))
    unit_parts = threads // sample_parts
    if unit_parts > 1 and _batch_flops(sweep) > 2 * (last + 1) * threads * _launch_flops(device):
        launches = [Stages(stage, stage, sample_parts, unit_parts) for stage in range(last + 1)]
    else:
        launches = [Stages(0, last, min(threads, panels))]
    ending = None
    if sweep.learning:
        launches.append(Stages(apply - 1, apply - 1, threads))
        ending = Stages(apply, apply, threads) if sweep.gathers(capacity) else None
    return CpuPlan(sweep, tile, capacity, capacity, tuple(launches), 1, ending)


def _tile(device: Device, sweep: Sweep) -> CpuTile:
    """AVX-512's panel is so long that a small batch or a narrow network leaves most of it empty."""
    tile, layout = cpu_tile(device, sweep.layout.dtype), sweep.layout
    widest = max(max(layer.fan_in, layer.fan_out) for layer in layout.layers)
    used = min(widest, sweep.batch) if sweep.learning else widest
    wasteful = tile.lanes * layout.dtype.itemsize == 64 and 2 * used <= tile.panel
    return replace(tile, vectors=1) if wasteful else tile


def _launch_flops(device: Device) -> int:
    return int(knob(device, "cpu.launch_flops"))


def _team_rows(device: Device) -> int:
    return int(knob(device, "cpu.team_rows"))


def _head_stage(sweep: Sweep) -> int:
    return len(sweep.layout.layers) + 1


def _apply_stage(sweep: Sweep) -> int:
    return 2 * len(sweep.layout.layers) + 2


def _batch_flops(sweep: Sweep) -> int:
    """A batch's work, counting padded lanes, the optimiser and each row's overhead."""
    return (sweep.batch + 16) * (sweep.row_flops + 4000)


def _threads(device: Device, sweep: Sweep) -> int:
    return max(1, min(device.compute_units, _batch_flops(sweep) // (2 * _launch_flops(device))))


def _capacity(device: Device, sweep: Sweep, tile: CpuTile, most: int, teams: int = 1) -> int:
    spares = 2 * _BLOCK_OUTPUTS * _threads(device, sweep) * sweep.learning
    room = sweep.scratch_rows(device, max(3 * sweep.layout.units * teams, spares))
    room = room // tile.panel * tile.panel
    return max(tile.panel, min(room, round_up(min(most, sweep.batch), tile.panel)))


def _slice_rows(device: Device, sweep: Sweep) -> int:
    """The rows that the device takes one slice of the queue's time for."""
    return max(1, int(sweep.batch * SLICE_SECONDS / sweep.seconds(device, sweep.batch)))
