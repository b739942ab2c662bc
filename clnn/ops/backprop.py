"""Passes of a network over samples on the device: to learn, to measure the loss, to predict."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clnn.ops import backprop_cpu, backprop_gpu, backprop_papers
from clnn.ops.feed import Feed
from clnn.ops.network import DeviceNetwork, Parameters, Recipe, Samples, Settings
from clnn.ops.sweep import Sweep, SweepPlan
from clnn.ops.tiles import ceil_div
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue

Planner = Callable[[Device, Sweep], SweepPlan]

# Variant: its planner for each family of kernels.
VARIANTS: dict[str, dict[str, Planner]] = {
    "neuron": {"cpu": backprop_papers.plan_neuron, "gpu": backprop_papers.plan_neuron},
    "sample": {"cpu": backprop_papers.plan_sample, "gpu": backprop_papers.plan_sample},
    "gemm": {"cpu": backprop_cpu.plan_gemm, "gpu": backprop_gpu.plan_gemm},
    "fused": {"cpu": backprop_cpu.plan_fused, "gpu": backprop_gpu.plan_fused},
}
_IS_SMALL = {"cpu": backprop_cpu.is_small, "gpu": backprop_gpu.is_small}
_WIDEST_PANEL = 64  # samples that a CPU takes side by side, whether they are there or not


def choose_variant(device: Device, sweep: Sweep) -> str:
    return "fused" if sweep.learning and _IS_SMALL[device.family](device, sweep) else "gemm"


def plan(device: Device, sweep: Sweep, variant: str = "auto") -> SweepPlan:
    if variant == "auto":
        variant = choose_variant(device, sweep)
    return VARIANTS[variant][device.family](device, sweep)


class Result(NamedTuple):
    """What a pass sends back. It is filled in once the queue has been waited for."""

    tallies: np.ndarray
    outputs: np.ndarray = np.empty((0, 0))

    @property
    def loss(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self.tallies.sum(dtype=np.float64))


class Pass:
    """A sweep bound to its buffers."""

    def __init__(
        self,
        network: DeviceNetwork,
        sweep: Sweep,
        variant: str,
        settings: Settings,
        arguments: dict[str, Any],
    ) -> None:
        self.queue = queue = network.queue
        self.seconds = sweep.seconds(queue.device, sweep.total)
        self._dtype = dtype = network.dtype
        chosen, program = queue.fitted(lambda limits: plan(limits, sweep, variant))
        self._tallies = queue.empty(2 * chosen.slots, dtype)
        self._parts = chosen.parts
        gradients = queue.zeros(chosen.parts * network.layout.size, dtype) if chosen.parts else None
        own = {"settings": queue.upload(np.array(settings, dtype)), "tallies": self._tallies}
        self._arguments: dict[str, Any] = (
            network.arguments | own | {"gradients": gradients} | arguments
        )
        self._launch = chosen.prepare(queue, program, self._arguments)

    def configure(self, settings: Settings) -> None:
        """Use other settings from the next launch on."""
        self.queue.write(self._arguments["settings"], np.array(settings, self._dtype))

    def _read_tallies(self) -> np.ndarray:
        tallies = np.empty(self._tallies.size, self._dtype)
        self.queue.read_later(self._tallies, tallies)
        return tallies


class Batches:
    """The kernels' ``Step`` for each batch of an epoch."""

    def __init__(self, samples: Samples, batch: int, dtype: np.dtype) -> None:
        self._weights, self._dtype = samples.weights, dtype
        self.starts = np.arange(0, len(samples), batch)
        self._sizes = np.minimum(batch, len(samples) - self.starts)
        self._scale = 1 / self._sizes
        self._order: np.ndarray | None = None

    def steps(self, order: np.ndarray, rates: np.ndarray | float) -> np.ndarray:
        if order is not self._order and self._weights is not None:
            totals = np.add.reduceat(self._weights[order], self.starts, dtype=np.float64)
            # A batch that weighs nothing has no gradient.
            self._scale = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
            self._order = order
        steps = np.empty((len(self.starts), 3), self._dtype)
        steps[:, 0] = rates
        steps[:, 1] = self._scale
        steps[:, 2] = self._scale * self._sizes / len(order)
        return steps


def places_for(network: DeviceNetwork, rows: int) -> Buffer | None:
    """Room for dropout's positions, when the kernels see only so many rows of the epoch."""
    return network.queue.zeros(rows + _WIDEST_PANEL, np.uint32) if network.recipe.dropout else None


class Learning(Pass):
    """Epochs of backprop. The loss is the mean over batches, each before its own step."""

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        batch: int,
        settings: Settings,
        variant: str = "auto",
    ) -> None:
        queue, total = network.queue, len(samples)
        step_bytes = ceil_div(3 * network.dtype.itemsize, batch)
        self.feed = feed = Feed(queue, replace(samples, rows=None), step_bytes)
        self.batches, self._batch = ceil_div(total, batch), batch
        self._table = Batches(samples, batch, network.dtype)
        self._sent: np.ndarray | None = None
        window = min(feed.window, total)
        self._order = None if feed.streams else queue.empty(window, np.int32)
        self._steps = queue.empty(3 * ceil_div(window, batch), network.dtype)
        self._places = places_for(network, window) if feed.streams else None
        sweep = Sweep(network.recipe, network.layout, total, batch, True, batch > window)
        arguments = {"order": self._order, "steps": self._steps, "places": self._places}
        arguments = feed.arguments | arguments | {"outputs": None}
        super().__init__(network, sweep, variant, settings, arguments)

    def enqueue(self, order: np.ndarray, rates: np.ndarray | float, key: int = 0) -> Result:
        """Queue one epoch: the rows in `order` (int32), and a learning rate for each batch."""
        self.queue.clear(self._tallies)
        self._enqueue_batches(order, self._table.steps(order, rates), key)
        self._sent = order
        return Result(self._read_tallies())

    def _enqueue_batches(self, order: np.ndarray, steps: np.ndarray, key: int) -> None:
        total, batch, window = len(order), self._batch, self.feed.window
        if self._order is not None:
            if order is not self._sent:
                self.queue.write(self._order, order)
            self.queue.write(self._steps, steps)
            self._launch(key, total, True)
            return
        # A window has whole batches, or else a piece of one.
        span = max(1, window // batch) * batch
        for start in range(0, total, span):
            stop = min(start + span, total)
            for first in range(start, stop, window):
                end = min(first + window, stop)
                self.feed.load(order[first:end])
                self.queue.write(self._steps, steps[first // batch : ceil_div(end, batch)])
                if self._places:
                    self.queue.write(self._places, np.arange(first, end, dtype=np.uint32))
                self._launch(key, end - first, end == stop)


class Evaluation(Pass):
    """The network as it stands, without dropout or penalty.

    It gives the mean loss if the samples have targets, and with `outputs` those too: in a new array
    each time, or in the one that is given. `data` is that of a `Feed` of the same arrays.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        outputs: bool | np.ndarray = False,
        data: dict[str, Any] | None = None,
    ) -> None:
        queue, total, dtype = network.queue, len(samples), network.dtype
        width = 0 if outputs is False else network.layout.layers[-1].fan_out
        self._feed = feed = Feed(queue, samples, width * dtype.itemsize, data)
        self._shape, self._judges = (total, width), samples.y is not None
        self._into = outputs if isinstance(outputs, np.ndarray) else None
        self._outputs: Buffer | None = None
        if self._into is not None and not feed.streams:
            self._outputs = queue.output(self._into)
        elif width:
            self._outputs = queue.empty(feed.window * width, dtype)
        arguments = feed.arguments | {
            "steps": queue.upload(np.array([0, 0, 1 / samples.total_weight()], dtype)),
            "outputs": self._outputs,
            "places": None,
        }
        recipe = replace(network.recipe, sparse=samples.sparse)
        sweep = Sweep(recipe, network.layout, feed.window, feed.window, learning=False)
        super().__init__(network, sweep, "gemm", Settings(), arguments)

    def enqueue(self) -> Result:
        outputs = np.empty(self._shape, self._dtype) if self._into is None else self._into
        if self._judges:
            self.queue.clear(self._tallies)
        for first, end in self._feed.windows():
            self._launch(0, end - first, True)
            if self._outputs:
                self.queue.read_later(self._outputs, outputs[first:end])
        return Result(self._read_tallies() if self._judges else np.zeros(0), outputs)


def predict(device: Device, recipe: Recipe, parameters: Parameters, samples: Samples) -> np.ndarray:
    """The network's outputs, a row for each sample."""
    outputs = np.empty((len(samples), parameters.sizes[-1]), recipe.dtype)
    with Queue(device) as queue:
        Evaluation(DeviceNetwork(queue, recipe, [parameters]), samples, outputs).enqueue()
    return outputs
