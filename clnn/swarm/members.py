"""An evolution strategy's members on one device: the host's side of swarm/strategy.cl.mako."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from clnn.network.description import kernel_spec
from clnn.runtime import tiles
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, budget, multiprocessors, require_room, scratch_bytes
from clnn.runtime.feed import Feed
from clnn.runtime.knobs import knob
from clnn.runtime.queue import Build, Queue
from clnn.runtime.tiles import CpuTile, round_up
from clnn.swarm import objectives
from clnn.swarm.fitness import layer_table
from clnn.swarm.fitness_plans import Job
from clnn.swarm.outputs import GROUP_BYTES

PAIR_UNIT = 16  # The number of pairs is a multiple of the widest vector.
_GPU_ITEMS = 64


class Mean(NamedTuple):
    """Its arrays lie in `state` from `offset` on, `stride` apart. `limits` has the bounds."""

    state: Buffer
    offset: int
    stride: int
    limits: Buffer


def flops(job: Job) -> dict[str, int]:
    """Count the operations of each kernel in one step. The job's particles are the members."""
    (inputs, first, *_), pairs = job.sizes, job.particles // 2
    later = 2 * (job.weights - inputs * first) + 30 * sum(job.sizes[1:])
    return {
        "prepare": 30 * (job.rows + pairs) * sum(job.sizes),
        "project": 2 * job.rows * inputs * (first + pairs),
        "measure": job.rows * job.particles * later,
        "update": 4 * pairs * job.weights,
    }


def _plan(device: Device, job: Job) -> Build:
    is_cpu = device.family == "cpu"
    tile = tiles.cpu_tile(device, job.network.dtype) if is_cpu else CpuTile(1, 8, 1)
    size, spec = (
        1 if is_cpu else tiles.group_size(device, _GPU_ITEMS),
        kernel_spec(job.network, job.sparse),
    )
    own = {"dtype": spec.dtype, "spec": spec, "measure": job.measure, "measures": job.measures}
    return Build("swarm/strategy", own | asdict(tile) | {"group": size}, size)


class Members:
    """Measures a job's members on batches of up to its rows, and so moves the `mean`."""

    def __init__(self, queue: Queue, job: Job, feed: Feed, mean: Mean, seed: int) -> None:
        self.queue, self._job, self._feed, device = queue, job, feed, queue.device
        plan, program = queue.plan_and_build(lambda limits: _plan(limits, job))
        tile: Any = plan.parameters
        dtype, sizes, pairs, samples = (
            job.network.dtype,
            job.sizes,
            job.particles // 2,
            feed.samples,
        )
        panel = plan.group_size * tile["vectors"] * tile["lanes"]
        self._rows, width = round_up(job.rows, panel), max(sizes[1:])
        factors = (2 * sum(sizes) + len(sizes)) * (pairs + 16)
        require_room(
            device, max(factors, self._rows * (sum(sizes) + pairs)) * job.itemsize, "A step"
        )
        self._work = {
            name: (self._groups(own), rough_seconds(device, own))
            for name, own in flops(job).items()
        }
        most = max(1, scratch_bytes(device) // (2 * width * panel * job.itemsize))
        self._measurers = min(self._work["measure"][0], job.particles, most)
        self._costs = queue.zeros(job.particles, dtype)
        self._order = None if feed.streams else queue.empty(len(samples), np.int32)
        arguments = feed.arguments | mean._asdict()
        arguments |= {
            "order": self._order,
            "table": queue.upload(np.array(layer_table(sizes), np.int64)),
            "depth": len(sizes) - 1,
            "positions": mean.state,
            **dict.fromkeys(("tallies", "positives", "outputs")),
            **dict.fromkeys(("particles", "parts"), 1),
            "loss_parameter": job.network.head.parameter,
            "output_stride": self._rows,
            "factors": queue.empty(factors, dtype),
            "pairs": pairs,
            "batch": queue.empty(self._rows * (1 + sizes[0] + sizes[-1]), dtype),
            "shared": queue.empty(self._rows * (sizes[1] + pairs), dtype),
            "scratch": queue.empty(self._measurers * 2 * width * panel, dtype),
            "width": width,
            "costs": self._costs,
            "gains": queue.empty(pairs + 1, dtype),
            "seed": seed,
        }
        if job.measure == "f1":
            # A batch may lack a class, so it is measured against the mean batch.
            weights = objectives.positives(job.network, samples) * job.rows / samples.total_weight()
            counted = np.hstack([weights, np.count_nonzero(weights)])
            arguments["positives"] = queue.upload(counted.astype(dtype))
        names = *self._work, "weigh"
        self._calls = {
            name: queue.bind(program[name], plan.group_size, **arguments) for name in names
        }

    def _groups(self, operations: int) -> int:
        device = self.queue.device
        if device.family == "gpu":
            return int(8 * multiprocessors(device)) + 1
        return max(
            1, min(device.compute_units, operations // int(knob(device, "cpu.launch_flops")))
        )

    def _launch(self, name: str, **rest: Any) -> None:
        self.queue.launch(self._calls[name], *self._work[name], **rest)

    def begin_epoch(self, order: np.ndarray) -> None:
        if self._order:
            self.queue.write(self._order, order)

    def enqueue(
        self, order: np.ndarray, batch: slice, pairs: slice, step: int, noise: float, by_loss: bool
    ) -> None:
        """Queue the costs of some `pairs` on a `batch` of the order, or all up to their outputs."""
        if self._feed.streams:
            self._feed.load(order[batch])
        self._count, first = batch.stop - batch.start, 0 if self._feed.streams else batch.start
        self._launch("prepare", first=first, count=self._count, step=step % 2**32, noise=noise)
        taken = pairs.stop - pairs.start
        self._launch("project", count=self._count, first_pair=pairs.start, taken=taken)
        if by_loss or self._job.measure != "outputs":
            self._measure(2 * pairs.start, 2 * taken, by_loss=by_loss)

    def _measure(self, first: int, members: int, **rest: Any) -> None:
        own = {"first_member": first, "members": members, "count": self._count}
        own["scale"] = 1 / self._count
        groups, seconds = min(self._measurers, members), self._work["measure"][1]
        self.queue.launch(self._calls["measure"], groups, seconds, **own, **rest)

    def costs(
        self, pairs: slice, of_outputs: Callable[[np.ndarray], np.ndarray] | None
    ) -> np.ndarray:
        """Wait, and return those pairs' costs. A caller's function gets their outputs in groups."""
        queue, job, first, end = self.queue, self._job, 2 * pairs.start, 2 * pairs.stop
        if of_outputs is None:
            return queue.read(self._costs)[first:end]
        each, costs = job.sizes[-1] * self._rows, [np.zeros(0)]
        most = max(1, budget(queue.device, 16, GROUP_BYTES) // (each * job.itemsize))
        for start in range(first, end, most):
            count = min(most, end - start)
            buffer = queue.empty(count * each, job.network.dtype, on_host=True)
            self._measure(start, count, outputs=buffer, by_loss=False)
            outputs = queue.take(buffer).reshape(count, -1, self._rows)[..., : self._count]
            costs.append(of_outputs(outputs.swapaxes(1, 2)))
        return np.concatenate(costs)

    def update(self, costs: np.ndarray | None, **settings: float) -> None:
        """Queue the step, by all members' `costs` if they are not on this device already."""
        if costs is not None:
            self.queue.write(self._costs, costs)
        self.queue.launch(self._calls["weigh"], 1)
        self._launch("update", **settings)
