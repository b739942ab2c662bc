"""The GPU family's `fused` backprop: a whole epoch of a small network in one work-group."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError, format_bytes
from clnn.network.workload import Launcher, Workload
from clnn.runtime.buffer import Local
from clnn.runtime.device import Device
from clnn.runtime.knobs import knob
from clnn.runtime.program import Program
from clnn.runtime.queue import SLICE_SECONDS, Queue
from clnn.runtime.tiles import group_size

_FUSED_ROWS = 8  # the fewest samples that `fused` will take at a time, batch allowing
_LOCAL_RESERVE = 256  # bytes of local memory that some drivers keep for themselves


@dataclass(frozen=True)
class FusedPlan:
    """One work-group takes chunks of `capacity` rows, `span` rows to a launch."""

    work: Workload
    group_size: int
    capacity: int
    span: int

    template = "network/backprop_fused_gpu"

    @property
    def parameters(self) -> dict[str, Hashable]:
        return self.work.parameters(group=self.group_size)

    @property
    def tallies(self) -> int:
        return self.group_size

    @property
    def parts(self) -> int:
        return int(self.work.gathers(self.capacity))

    def prepare(self, queue: Queue, program: Program, arguments: dict[str, Any]) -> Launcher:
        work, layout = self.work, self.work.layout
        area = Local(layout.units * (self.capacity + 1))
        call = queue.bind(
            program["epoch"],
            self.group_size,
            **arguments,
            parameters=Local(layout.size),
            acts=area,
            deltas=area,
            capacity=self.capacity,
        )
        seconds = _one_group_seconds(queue.device, work, min(self.span, work.total))

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            rest |= work.extent(rows, ends)
            for first in range(0, rows, self.span):
                last = min(first + self.span, rows)
                queue.launch(call, 1, seconds, first=first, last=last, **rest)

        return run


def _one_group_seconds(device: Device, work: Workload, rows: int) -> float:
    return work.seconds(device, rows) * device.compute_units


def _fused_bytes(work: Workload, capacity: int) -> int:
    layout = work.layout
    return (
        layout.size + 2 * layout.units * (capacity + 1)
    ) * layout.dtype.itemsize + _LOCAL_RESERVE


def _fused_capacity(device: Device, work: Workload) -> int:
    """Count the rows that fit in local memory: even, so that their stride is odd. 0 if too few."""
    wanted = min(work.batch + work.batch % 2, 256)
    fitting = (n for n in range(wanted, 0, -2) if _fused_bytes(work, n) <= device.local_memory)
    capacity = next(fitting, 0)
    return capacity if capacity >= min(wanted, _FUSED_ROWS) else 0


def is_small(device: Device, work: Workload) -> bool:
    """Tell whether one work-group ends a batch sooner than `gemm` makes its launches."""
    launches = 2 * len(work.layout.network.layers) + 1
    quick = work.batch * work.row_flops <= launches * knob(device, "gpu.launch_flops")
    return quick and work.layout.network.has_unit_kernels and _fused_capacity(device, work) > 0


def plan(device: Device, work: Workload) -> FusedPlan:
    capacity = _fused_capacity(device, work)
    if not capacity:
        needed = _fused_bytes(work, min(work.batch + work.batch % 2, _FUSED_ROWS))
        raise InputError(
            f'variant "fused" needs {format_bytes(needed)} of local memory for this network; '
            f'the device has {format_bytes(device.local_memory)}. Use variant="auto".'
        )
    rows = int(work.batch * SLICE_SECONDS / _one_group_seconds(device, work, work.batch))
    unit = work.batch if work.batch <= max(rows, capacity) else capacity
    return FusedPlan(work, group_size(device), capacity, max(1, rows // unit) * unit)
