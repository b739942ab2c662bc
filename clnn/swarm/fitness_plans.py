"""The variants of swarm fitness: for a device and a job, the kernels, their sizes and launches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from clnn.errors import InputError, format_bytes
from clnn.network.description import Network, kernel_spec
from clnn.runtime import tiles
from clnn.runtime.buffer import Local
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, lanes, scratch_bytes
from clnn.runtime.knobs import knob
from clnn.runtime.profiling import Effort
from clnn.runtime.queue import SLICE_SECONDS
from clnn.runtime.tiles import CpuTile, ceil_div, round_up
from clnn.runtime.variants import Variants, on_both

_PRIVATE_BYTES = 16 * 1024  # for one work-item
_STACK_BYTES = 256 * 1024  # for one work-group, whose private arrays a CPU keeps on one stack
_MOST_TALLIES = 2**16
_LOCAL_RESERVE = 64  # bytes of local memory that some drivers keep for themselves
_PAPER_SLOWNESS = 30  # against the tuned kernels, roughly; it only paces the queue
_MOST_WRITTEN_OUT, _UNIT_OPERATIONS = 1300, 10  # A longer kernel takes over 3 s to compile.
_GEMM_ROWS = 128  # samples that share one packing of a CPU's weights
_WIDE_ROW = 32  # packing a layer's weights pays on a CPU only if a row of them spans cache lines
_STAGED_BYTES = 12 * 1024  # of weights in local memory; several groups then fit on a unit
_SORTED_CHUNKS = 8  # with fewer, a particle cannot be given up much before its end


@dataclass(frozen=True)
class Job:
    """`particles` networks of dense layers, each on `rows` samples at a time.

    With `has_ceilings`, a fitness matters only if it is below a known value. `measure` is what
    the kernels work out, as swarm/objectives.mako names it.
    """

    network: Network
    sparse: bool
    particles: int
    rows: int
    has_ceilings: bool = False
    measure: str = "loss"

    @property
    def measures(self) -> int:
        """The number of sums over the samples that a particle has."""
        return 2 * self.sizes[-1] if self.measure == "f1" else 1

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.network.sizes

    @property
    def itemsize(self) -> int:
        return self.network.dtype.itemsize

    @cached_property
    def weights(self) -> int:
        return sum((a + 1) * b for a, b in pairwise(self.sizes))

    def effort(self, rows: int, particles: int, sizes: Sequence[int]) -> Effort | None:
        """Count the products between layers of these sizes. Under ceilings, a CPU stops early."""
        weights = sum(a * b for a, b in pairwise(sizes))
        reals = weights * particles + rows * sizes[0]
        return (
            None
            if self.has_ceilings
            else Effort(2 * weights * rows * particles, reals * self.itemsize)
        )

    def seconds(self, device: Device, rows: int) -> float:
        """Estimate how long this many rows take on the tuned kernels."""
        flops = 2 * self.weights + 20 * sum(self.sizes[1:])
        return rough_seconds(device, flops * rows * self.particles)


class Launch(NamedTuple):
    """A kernel's name, its work-groups, its rough time, and the arguments that are its own."""

    kernel: str
    groups: int
    seconds: float
    arguments: dict[str, Any]


class Scratch(NamedTuple):
    """An argument that stands for the `number`-th working buffer."""

    number: int


@dataclass(frozen=True)
class Plan:
    """Each particle has `parts` tallies. `scratch` lists the sizes of the working buffers.

    `launches` is for so many rows and particles, up to the job's. A plan with `sorters` keeps the
    samples packed and hardest first, with that many work-groups. Outputs are stored for whole
    `panel`s of samples.
    """

    template: str
    parameters: dict[str, Hashable]
    group_size: int
    parts: int
    launches: Callable[[int, int], Iterator[Launch]]
    arguments: dict[str, Any] = field(default_factory=dict)
    scratch: tuple[int, ...] = ()
    sorters: int = 0
    panel: int = 1


def _parameters(job: Job, **more: Hashable) -> dict[str, Hashable]:
    spec = kernel_spec(job.network, job.sparse)
    return {
        "dtype": spec.dtype,
        "spec": spec,
        "measure": job.measure,
        "measures": job.measures,
        **more,
    }


def _slice_rows(device: Device, job: Job, unit: int, slowness: float = 1) -> int:
    """Return the rows, in whole `unit`s, that take about one slice of the queue's time."""
    return unit * max(1, int(SLICE_SECONDS / (slowness * job.seconds(device, unit))))


def _by_rows(
    device: Device, job: Job, parts: int, span: int, teams: int, slowness: float = 1
) -> Callable[[int, int], Iterator[Launch]]:
    """Launch `evaluate` on `span` rows at a time, in `parts` groups for each of `teams`."""

    def launches(rows: int, count: int) -> Iterator[Launch]:
        for first in range(0, rows, span):
            last = min(first + span, rows)
            seconds = slowness * job.seconds(device, last - first) * count / job.particles
            effort = job.effort(last - first, count, job.sizes)
            own = {"first": first, "last": last, "effort": effort}
            yield Launch("evaluate", parts * min(teams, count), seconds, own)

    return launches


def _paper_parameters(device: Device, job: Job, **more: Hashable) -> dict[str, Hashable]:
    """Give those of swarm/paper.mako. The search of a sparse row is a loop in any case."""
    operations = job.weights + _UNIT_OPERATIONS * sum(job.sizes)
    is_written_out = operations <= _MOST_WRITTEN_OUT and not job.sparse
    own = {"sizes": job.sizes if is_written_out else None, "inlined": device.kind == "cpu"}
    return _parameters(job, **own, **more)


def _private_width(job: Job) -> int:
    """Compiled in, so rounded up: similar networks share a build."""
    return max(16, 1 << (max(job.sizes) - 1).bit_length())


def plan_private(device: Device, job: Job) -> Plan:
    width = _private_width(job)
    needed = 2 * width * job.itemsize
    if needed > _PRIVATE_BYTES:
        raise InputError(
            f'variant "private" needs {format_bytes(2 * max(job.sizes) * job.itemsize)} of private '
            f"memory a work-item for this network; {format_bytes(_PRIVATE_BYTES)} is the most that "
            'is safe. Use variant="auto".'
        )
    size = tiles.group_size(device, min(64, _STACK_BYTES // needed))
    rows = _slice_rows(device, job, size, _PAPER_SLOWNESS)
    most = max(1, min(ceil_div(rows, size), _MOST_TALLIES // job.particles))
    # Every launch costs as much as a full one, so they get equal shares.
    parts = tiles.even_step(max(1, ceil_div(job.rows, size)), most, 1)
    launches = _by_rows(device, job, parts, parts * size, job.particles, _PAPER_SLOWNESS)
    return Plan(
        "swarm/fitness_private", _paper_parameters(device, job, width=width), size, parts, launches
    )


def _local_bytes(job: Job, group: int) -> int:
    """Return the paper's 4 · (Nw + 2 · G · Wmax), for any size of element."""
    return job.itemsize * (job.weights + 2 * group * max(job.sizes))


def _local_group(device: Device, job: Job) -> int:
    """Return the largest G that fits, or 0."""
    size = tiles.group_size(device)
    while size and _local_bytes(job, size) + _LOCAL_RESERVE > device.local_memory:
        size //= 2
    return size


def _by_particle(device: Device, job: Job, step: int, slowness: float = 1) -> tuple[int, int]:
    """Count the groups that share a particle's rows, `step` at a time, and give their span."""
    parts = min(ceil_div(8 * device.compute_units, job.particles), ceil_div(job.rows, step))
    # An item sums its samples' losses plainly, so it takes only so many in one launch.
    return parts, min(_slice_rows(device, job, parts * step, slowness), 512 * parts * step)


def plan_local(device: Device, job: Job) -> Plan:
    size = _local_group(device, job)
    if not size:
        raise InputError(
            f'variant "local" needs {format_bytes(_local_bytes(job, 1) + _LOCAL_RESERVE)} of local '
            f"memory for this network; the device has {format_bytes(device.local_memory)}. "
            'Use variant="auto".'
        )
    parts, span = _by_particle(device, job, size, _PAPER_SLOWNESS)
    width = max(job.sizes)
    memory = {"w": Local(job.weights), "size": job.weights, "acts": Local(2 * size * width)}
    launches = _by_rows(device, job, parts, span, job.particles, _PAPER_SLOWNESS)
    return Plan(
        "swarm/fitness_local",
        _paper_parameters(device, job, group=size),
        size,
        parts,
        launches,
        memory | {"width": width},
    )


def _register_bytes(device: Device) -> int:
    """Give the room for one layer's activations in a GPU's item, which holds two layers.

    Intel's narrow units have 128 registers for an item, and spill where the others do not.
    """
    return 64 if device.lanes_per_unit < 32 else 128


def _register_width(device: Device, job: Job) -> int:
    """Count the units that an item holds of a layer, or return 0 if the network does not fit.

    A wider layer streams through the registers, which needs narrow ones on both sides of it.
    """
    staged = job.itemsize * sum((a + 1) * round_up(b, 4) for a, b in pairwise(job.sizes))
    held = max(job.sizes[0], job.sizes[-1], *map(min, pairwise(job.sizes)))
    width = max(16, tiles.power_above(held))
    fits = width * job.itemsize <= _register_bytes(device)
    return width if fits and staged <= _STAGED_BYTES <= device.local_memory // 2 else 0


def plan_vector_gpu(device: Device, job: Job) -> Plan:
    if not (width := _register_width(device, job)):
        return plan_gemm_gpu(device, job)
    size = tiles.group_size(device, 128)
    samples = _register_bytes(device) // (width * job.itemsize)
    fours = _STAGED_BYTES // (4 * job.itemsize)
    parts, span = _by_particle(device, job, size * samples)
    parameters = _parameters(
        job, width=width, samples=samples, fours=fours, streams=max(job.sizes) > width
    )
    return Plan(
        "swarm/fitness_gpu",
        parameters,
        size,
        parts,
        _by_rows(device, job, parts, span, job.particles),
    )


def plan_vector_cpu(device: Device, job: Job) -> Plan:
    tile = CpuTile(lanes(device, job.network.dtype), *knob(device, "cpu.fitness_tile"))
    return _plan_cpu(device, job, tile, tile.panel, packs=False)


def plan_gemm_cpu(device: Device, job: Job) -> Plan:
    tile = tiles.cpu_tile(device, job.network.dtype)
    room = scratch_bytes(device) // (device.compute_units * 4 * max(job.sizes) * job.itemsize)
    capacity = round_up(max(1, min(_GEMM_ROWS, job.rows, room)), tile.panel)
    return _plan_cpu(device, job, tile, capacity, packs=True)


def _plan_cpu(device: Device, job: Job, tile: CpuTile, capacity: int, packs: bool) -> Plan:
    width = max(job.sizes[1:])
    area = capacity * (1 + job.sizes[0] + job.sizes[-1] + 2 * width)
    area = round_up(area + tile.rows * max(job.sizes), 64)
    # Several items a thread let one that starts late, or runs slowly, take fewer.
    room = scratch_bytes(device) // (area * job.itemsize)
    items = max(1, min(4 * device.compute_units, room))
    span = min(job.rows, _slice_rows(device, job, capacity))
    chunks, padded = ceil_div(span, capacity), round_up(job.rows, capacity)
    packed = padded * (1 + job.sizes[0] + job.sizes[-1])
    fits = packed * job.itemsize <= scratch_bytes(device)
    wider_sums = device.fp64 and job.itemsize == 4  # without them, the order would show
    sorts = job.has_ceilings and wider_sums and fits and chunks >= _SORTED_CHUNKS
    # Cutting by samples gathers each only once, but needs enough chunks to come out even, and an
    # item then sees too little of a particle's loss to give it up early.
    by_samples = chunks >= 4 * items and not sorts
    parts = items if by_samples else max(1, min(items // job.particles, chunks))
    groups = parts * min(items // parts, job.particles)
    arguments = {"scratch": Scratch(0), "area": area, "width": width, "capacity": capacity}
    arguments |= {"leader": None, "packed": None, "losses": None}
    scratch: tuple[int, ...] = (groups * area,)
    if sorts:
        arguments |= {"packed": Scratch(1), "losses": Scratch(2), "rows": job.rows}
        scratch += (packed, padded)
    parameters = _parameters(job, **asdict(tile), packs=packs, sorts=sorts)
    launches = _by_rows(device, job, parts, span, groups // parts)
    return Plan(
        "swarm/fitness_cpu",
        parameters,
        1,
        parts,
        launches,
        arguments,
        scratch,
        groups * sorts,
        tile.panel,
    )


def plan_gemm_gpu(device: Device, job: Job) -> Plan:
    width = max(job.sizes[1:])
    tile = tiles.gpu_tile(device, job.network.dtype, width, 2**16, max_block=4)
    # The scratch holds two layers' activations for so many pairs of particle and sample.
    pairs = max(1, scratch_bytes(device) // 2 // (width * job.itemsize))
    block = max(1, min(job.particles, pairs // min(job.rows, 4 * tile.size)))
    capacity = min(job.rows, pairs // block, _slice_rows(device, job, 4 * tile.size))
    if tile.size < capacity < job.rows:
        capacity -= capacity % tile.size
    parts = ceil_div(capacity, tile.group_size)

    def launches(rows: int, wanted: int) -> Iterator[Launch]:
        for first_particle in range(0, wanted, block):
            particles = min(block, wanted - first_particle)
            for first in range(0, rows, capacity):
                count = min(capacity, rows - first)
                chunk = {"first_particle": first_particle, "first": first, "count": count}
                for index, fan_out in enumerate(job.sizes[1:]):
                    sides = {"in": Scratch(1 - index % 2), "out": Scratch(index % 2), "l": index}
                    own = (
                        chunk
                        | sides
                        | {"effort": job.effort(count, particles, job.sizes[index : index + 2])}
                    )
                    yield Launch("forward", particles * tile.groups(fan_out, count), 0, own)
                seconds = job.seconds(device, count) * particles / job.particles
                yield Launch("score", particles * parts, seconds, chunk | {"in": sides["out"]})

    return Plan(
        "swarm/fitness_gemm_gpu",
        _parameters(job, tile=tile),
        tile.group_size,
        parts,
        launches,
        {"width": width, "capacity": capacity},
        (block * width * capacity,) * 2,
    )


VARIANTS: Variants[Callable[[Device, Job], Plan]] = {
    "auto": on_both(lambda device, job: plan(device, job, choose_variant(device, job))),
    "private": on_both(plan_private),
    "local": on_both(plan_local),
    "vector": {"cpu": plan_vector_cpu, "gpu": plan_vector_gpu},
    "gemm": {"cpu": plan_gemm_cpu, "gpu": plan_gemm_gpu},
}


def choose_variant(device: Device, job: Job) -> str:
    if device.family == "cpu":
        many = knob(device, "cpu.wide_layer")
        wide = any(a * b >= many and b >= _WIDE_ROW for a, b in pairwise(job.sizes))
        return "gemm" if wide else "vector"
    wide = knob(device, "gpu.wide_layer")
    if _register_width(device, job) and max(map(min, pairwise(job.sizes))) < wide:
        return "vector"
    if max(job.sizes) >= wide:
        return "gemm"
    # From the paper, not yet from a GPU: local memory wins while whole warps fit in it.
    return "local" if _local_group(device, job) >= min(64, device.max_group_size) else "private"


def plan(device: Device, job: Job, variant: str = "auto") -> Plan:
    return VARIANTS[variant][device.family](device, job)
