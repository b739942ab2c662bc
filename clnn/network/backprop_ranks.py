"""Passes of a network over samples that lie on several ranks. Each rank takes the rows it has."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from clnn.network.backprop import (
    NO_BREAKS,
    STEP_SIZE,
    Batches,
    Breaks,
    Evaluation,
    Pass,
    Rates,
    Result,
    places_for,
)
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import Settings
from clnn.network.workload import Workload
from clnn.parallel.ranks import RankGroup
from clnn.runtime import tiles
from clnn.runtime.device import Device, lanes
from clnn.runtime.feed import Feed
from clnn.runtime.knobs import knob
from clnn.runtime.samples import Samples


@dataclass(frozen=True)
class _Plan:
    parameters: dict[str, Hashable]
    group_size: int
    groups: int
    template = "network/backprop_ranks"


def plan_ending(device: Device, work: Workload) -> _Plan:
    layout = work.layout
    if device.family == "cpu":
        threads = tiles.ceil_div(20 * layout.size, knob(device, "cpu.launch_flops"))
        width = lanes(device, layout.dtype)
        return _Plan(work.parameters(lanes=width), 1, min(device.compute_units, threads))
    size = tiles.group_size(device)
    groups = min(tiles.ceil_div(layout.size, size), 8 * device.compute_units)
    return _Plan(work.parameters(lanes=1), size, groups)


class SharedLearning(Pass):
    """Like `Learning`, with the same batches. The ranks add up their gradients before each step."""

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        batch: int,
        settings: Settings,
        variant: str,
        ranks: RankGroup,
    ) -> None:
        self.queue = queue = network.queue
        layout, total = network.layout, len(samples)
        own, _ = samples.own()
        self.feed = feed = Feed(queue, replace(own, rows=None))
        self._ranks, self._samples = ranks, samples
        self._table = Batches(samples, batch, network.dtype)
        self.batches = len(self._table.starts)
        self._window = max(1, min(batch, feed.window))
        self._order = None if feed.streams else queue.empty(self._window, np.int32)
        self._step = queue.empty(STEP_SIZE, network.dtype)
        self._places = places_for(network, self._window)
        usual = max(1, tiles.ceil_div(batch * len(own), total))
        work = Workload(layout, own.sparse, max(len(own), usual), usual, True, in_pieces=True)
        arguments = {"order": self._order, "steps": self._step, "places": self._places}
        arguments = network.arguments | feed.arguments | arguments | {"outputs": None}
        super().__init__(queue, work, variant, settings, arguments)

        self._ending, program = queue.plan_and_build(lambda limits: plan_ending(limits, work))
        self._penalties = queue.empty(
            2 * self._ending.groups * self._ending.group_size, self._dtype
        )
        ending = self.arguments | {"tallies": self._penalties, "parts": self._parts, "key": 0}
        self._collect, self._update = (
            queue.bind(program[name], self._ending.group_size, **ending, counts=ranks.rank == 0)
            for name in ("collect", "update_all")
        )
        self._gradient = np.empty(layout.size, network.dtype)
        # Devices pad their arrays in different ways, and then only the weights themselves are sent.
        alike = ranks.agrees((layout.offsets, layout.size))
        self._sent = None if alike else layout.places()

    def enqueue(
        self, order: np.ndarray, rates: Rates, key: int = 0, breaks: Breaks = NO_BREAKS
    ) -> Result:
        queue, (steps,) = self.queue, self._table.steps(order, rates)
        own, positions = replace(self._samples, rows=order).own()
        assert own.rows is not None
        edges = np.searchsorted(positions, [*self._table.starts, len(order)]).tolist()
        queue.clear(self.tallies)
        queue.clear(self._penalties)
        for number, (step, start, stop) in enumerate(zip(steps, edges, edges[1:], strict=False)):
            if number in breaks:
                breaks[number]()
            queue.write(self._step, step)
            for first in range(start, stop, self._window):
                taken = slice(first, min(first + self._window, stop))
                self._enqueue_rows(own.rows[taken], positions[taken], key)
            self._take_step()
        parts = [queue.read(sums).sum(dtype=np.float64) for sums in (self.tallies, self._penalties)]
        return Result(self._ranks.sum(np.array(parts)))

    def _enqueue_rows(self, rows: np.ndarray, positions: np.ndarray, key: int) -> None:
        if self._order:
            self.queue.write(self._order, rows)
        else:
            self.feed.load(rows)
        if self._places:
            self.queue.write(self._places, positions.astype(np.uint32))
        self.launch(self.queue, len(rows), False, key=key)

    def _take_step(self) -> None:
        queue, gradient, gradients = self.queue, self._gradient, self.arguments["gradients"]
        if self._parts > 1:
            queue.launch(self._collect, self._ending.groups)
        queue.read(gradients, gradient)
        if self._sent is None:
            self._ranks.sum(gradient)
        else:
            gradient[self._sent] = self._ranks.sum(gradient[self._sent])
        queue.write(gradients, gradient)
        queue.launch(self._update, self._ending.groups)


class SharedEvaluation:
    """Like `Evaluation`. Every rank gets the same loss, and all the outputs."""

    def __init__(
        self, network: DeviceNetwork, samples: Samples, outputs: bool, ranks: RankGroup
    ) -> None:
        own, self._positions = samples.own()
        self._queue, self._ranks, self._dtype = network.queue, ranks, network.dtype
        self._shape = len(samples), network.layout.network.sizes[-1] * outputs
        self._share = own.total_weight() / samples.total_weight()
        own = own if self._share else replace(own, weights=None)
        self._own = Evaluation(network, own, outputs) if len(own) else None

    def enqueue(self) -> Result:
        loss, outputs = np.zeros(1), np.zeros(self._shape, self._dtype)
        if self._own:
            result = self._own.enqueue()
            self._queue.wait()
            loss[0], outputs[self._positions] = result.loss * self._share, result.outputs
        return Result(self._ranks.sum(loss), self._ranks.sum(outputs) if outputs.size else outputs)
