"""Drop and regrow the weights of sparse layers, by SET's rule or by RigL's."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.network.backprop import STEP_SIZE, Pass
from clnn.network.device_network import DeviceNetwork
from clnn.network.layers.sparse import Sparse
from clnn.network.optimizers import Settings
from clnn.network.workload import Workload
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import picked
from clnn.runtime import tiles
from clnn.runtime.costs import rough_seconds
from clnn.runtime.device import Device, lanes
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Build, Queue
from clnn.runtime.samples import Samples

RULES = ("set", "rigl")

_RIGL_STEPS = 100  # between two rewirings
_RIGL_END = 0.75  # the share of training after which it stops
_RIGL_ROWS = 128  # whose gradient it grows by, at the most
_WEIGHT_FLOPS = 4000  # that take as long as choosing among a unit's weights does for each, roughly
_WHOLE = 65536  # the kernel's unit of a share


@dataclass(frozen=True)
class Schedule:
    """When to rewire, and how much. `every` is in steps, and the fit has `epochs`.

    A warm start comes after about so many `earlier` steps, which count towards `every`.
    """

    rule: str
    fraction: float
    every: int | None
    epochs: int
    earlier: int = 0

    def shares(self, steps: int, batches: int) -> dict[int, float]:
        """For an epoch that follows so many `steps`, give the share to drop before some batches."""
        every = self.every or (batches if self.rule == "set" else min(batches, _RIGL_STEPS))
        taken = self.earlier + steps
        due = [batch for batch in range(-taken % every, batches, every) if taken + batch]
        if self.rule == "set":
            return dict.fromkeys(due, self.fraction)
        through = {batch: (steps + batch) / (_RIGL_END * self.epochs * batches) for batch in due}
        return {
            batch: self.fraction * (1 + math.cos(math.pi * part)) / 2
            for batch, part in through.items()
            if part < 1
        }


def _plan(device: Device, rule: str, dtype: np.dtype) -> Build:
    is_cpu = device.family == "cpu"
    width = lanes(device, dtype) if is_cpu and rule == "rigl" else 1
    parameters: dict[str, Hashable] = {"dtype": dtype.name, "lanes": width, "rule": rule}
    return Build("network/rewiring", parameters, 1 if is_cpu else tiles.group_size(device, 64))


def rewire(
    network: DeviceNetwork, rule: str, share: float, key: int, batch: Samples, ranks: RankGroup
) -> None:
    """Replace a `share` of each sparse layer's weights. RigL goes by the coming `batch`."""
    layout, dtype = network.layout, network.dtype
    with Queue(network.queue.device) as queue:
        plan, program = queue.plan_and_build(lambda limits: _plan(limits, rule, dtype))
        probe = _probe(queue, network, picked(ranks, batch, _RIGL_ROWS)) if rule == "rigl" else None
        for number, (layer, *_) in network.patterns.items():
            seeds = np.random.SeedSequence([key, number]).generate_state(2).tolist()
            arguments = network.arguments | (probe.placement(number) if probe else {})
            arguments |= {name: span.start for name, span in layout.links[number].items()}
            arguments |= _scratch(queue, layer, dtype) | {"arrays": network.arrays}
            arguments |= {"weights": layout.offsets[number, "weights"], "fan_in": layer.fan_in}
            arguments |= {"share": round(share * _WHOLE), "rounding": seeds[0] % _WHOLE}
            call = queue.bind(program["rewire"], size := plan.group_size, **arguments, key=seeds[1])
            flops = _WEIGHT_FLOPS * layer.entries / layer.fan_out
            flops += 8 * _RIGL_ROWS * layer.fan_in * bool(probe)
            seconds = rough_seconds(queue.device, flops)  # for one unit
            for units in queue.slices(call.kernel, layer.fan_out, seconds * layer.fan_out, size):
                own = {"first_unit": units.start, "end_unit": units.stop}
                queue.launch(call, tiles.ceil_div(len(units), size), len(units) * seconds, **own)
        if ranks.size > 1:  # devices that round differently may have chosen differently
            network.replace_state(ranks.from_first(network.read_state()))
        network.link_inputs(queue)


def _scratch(queue: Queue, layer: Sparse, dtype: np.dtype) -> dict[str, Any]:
    lists = {name: queue.empty(layer.entries, np.int32) for name in ("dropped", "grown")}
    return lists | {"scores": queue.empty(layer.entries, dtype)}


def _probe(queue: Queue, network: DeviceNetwork, samples: Samples) -> Pass:
    """Queue a pass without dropout that leaves every layer's inputs and deltas."""
    count = len(samples)
    work = Workload(network.layout, samples.sparse, count, count, True, ends_at_deltas=True)
    own = {"steps": queue.zeros(STEP_SIZE, network.dtype), "places": None, "outputs": None}
    arguments = network.arguments | Feed(queue, samples).arguments | own
    probe = Pass(queue, work, "gemm", Settings(), arguments)
    probe.launch(queue, count, True, key=0)
    return probe
