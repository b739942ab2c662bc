"""The GPU family's `fused` backprop: a whole epoch of a small network in one work-group."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError, format_bytes
from clnn.network import efforts
from clnn.network.workload import Launcher, Workload
from clnn.runtime.buffer import Local
from clnn.runtime.device import Device, multiprocessors
from clnn.runtime.knobs import knob
from clnn.runtime.program import Program
from clnn.runtime.queue import Queue
from clnn.runtime.tiles import ceil_div, group_size

_FUSED_ROWS = 8  # the fewest samples that `fused` will take at a time, batch allowing
_GEMM_LAUNCHES = 3  # for a step of a small network
_LOCAL_RESERVE = 256  # bytes of local memory that some drivers keep for themselves


@dataclass(frozen=True)
class FusedPlan:
    """One work-group takes chunks of `capacity` rows."""

    work: Workload
    group_size: int
    capacity: int

    template = "network/backprop_fused_gpu"
    busy_units = 1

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
            effort=efforts.counted(work, work.stages),
        )
        each = work.seconds(queue.device, work.batch) * multiprocessors(queue.device) / work.batch

        def run(queue: Queue, rows: int, ends: bool, /, **rest: Any) -> None:
            rest |= work.extent(rows, ends)
            # Slices end between chunks, which are counted through all batches.
            batch = min(work.batch, rows) if ends else rows
            each_batch = ceil_div(batch, self.capacity)

            def first_row(chunk: int) -> int:
                return min(chunk // each_batch * batch + chunk % each_batch * self.capacity, rows)

            for chunks in queue.slices(
                call.kernel, ceil_div(rows, batch) * each_batch, each * rows, 1
            ):
                first, last = first_row(chunks.start), first_row(chunks.stop)
                own = {"first": first, "last": last, "count": last - first}
                queue.launch(call, 1, each * (last - first), **own, **rest)

        return run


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
    quick = work.batch * work.row_flops <= _GEMM_LAUNCHES * knob(device, "gpu.launch_flops")
    return quick and work.layout.network.has_unit_kernels and _fused_capacity(device, work) > 0


def plan(device: Device, work: Workload) -> FusedPlan:
    capacity = _fused_capacity(device, work)
    if not capacity:
        needed = _fused_bytes(work, min(work.batch + work.batch % 2, _FUSED_ROWS))
        raise InputError(
            f'variant "fused" needs {format_bytes(needed)} of local memory for this network; '
            f'the device has {format_bytes(device.local_memory)}. Use variant="auto".'
        )
    return FusedPlan(work, group_size(device), capacity)
