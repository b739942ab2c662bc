"""Passes of a network over samples on the device: to learn, and to measure the loss."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from clnn.network import (
    backprop_cpu,
    backprop_fused_gpu,
    backprop_gemm_gpu,
    backprop_online_cpu,
    backprop_online_gpu,
)
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import Settings
from clnn.network.papers import neuron, sample
from clnn.network.workload import Plan, Workload
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import launching_seconds
from clnn.runtime.device import Device
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.strided import on_host
from clnn.runtime.tiles import ceil_div
from clnn.runtime.variants import Variants, on_both

STEP_SIZE = 4  # reals in the kernels' ``Step``
_WIDEST_PANEL = 64  # samples that a CPU takes side by side, whether they are there or not


def choose_variant(device: Device, work: Workload) -> str:
    family = backprop_cpu if device.family == "cpu" else backprop_fused_gpu
    return "fused" if work.learning and family.is_small(device, work) else "gemm"


def _plan_auto(device: Device, work: Workload) -> Plan:
    variant = choose_variant(device, work)
    if work.is_online and device.family == "cpu":
        return backprop_online_cpu.plan(device, work)
    if work.is_online and variant == "gemm":  # a GPU's `fused` has units across its items already
        return backprop_online_gpu.plan(device, work)
    return plan(device, work, variant)


VARIANTS: Variants[Callable[[Device, Workload], Plan]] = {
    "auto": on_both(_plan_auto),
    "neuron": on_both(neuron.plan),
    "sample": on_both(sample.plan),
    "gemm": {"cpu": backprop_cpu.plan_gemm, "gpu": backprop_gemm_gpu.plan},
    "fused": {"cpu": backprop_cpu.plan_fused, "gpu": backprop_fused_gpu.plan},
}


def runs_every_kind(device: Device, variant: str) -> bool:
    """Tell whether a variant has kernels for the sparse kinds of layer too."""
    return variant in ("auto", "gemm") or (variant, device.family) == ("fused", "cpu")


def plan(device: Device, work: Workload, variant: str = "auto") -> Plan:
    return VARIANTS[variant][device.family](device, work)


class Result(NamedTuple):
    """What a pass sends back. It is filled in once the queue has been waited for."""

    tallies: np.ndarray
    outputs: np.ndarray = np.empty((0, 0))

    @property
    def loss(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self.tallies.sum(dtype=np.float64))


class Pass:
    """A workload's kernels, bound to their scratch and to `arguments`. `launch` takes the rest.

    A launch adds its losses to the `tallies`, and a whole pass takes roughly `seconds`.
    """

    def __init__(
        self,
        queue: Queue,
        work: Workload,
        variant: str,
        settings: Settings | list[Settings],
        arguments: dict[str, Any],
    ) -> None:
        self._dtype = dtype = work.layout.dtype
        self._head = work.layout.network.head
        chosen, program = queue.plan_and_build(lambda limits: plan(limits, work, variant))
        device, self.tallies = queue.device, queue.zeros(2 * chosen.tallies * work.models, dtype)
        busy = min(
            getattr(chosen, "busy_units", device.compute_units) * work.models, device.compute_units
        )
        self.seconds = work.models * work.seconds(device, work.total) * device.compute_units / busy
        self.seconds += launching_seconds(device, ceil_div(work.total, work.batch))
        self._parts = chosen.parts
        self.arguments: dict[str, Any] = arguments | {
            "learning": work.learning,
            "settings": queue.upload(self._as_array(settings)),
            "tallies": self.tallies,
            "gradients": queue.zeros(chosen.parts * work.layout.size * work.models, dtype)
            if chosen.parts
            else None,
        }
        self.launch = chosen.prepare(queue, program, self.arguments)
        self.plan: Any = chosen

    def placement(self, number: int) -> dict[str, Any]:
        """Say where a `gemm` pass that ends at the deltas has left a layer's inputs and deltas."""
        return dict(self.plan.placement(number, self.arguments))

    def configure(self, queue: Queue, settings: Settings) -> None:
        """Use other settings from the next launch on."""
        queue.write(self.arguments["settings"], self._as_array(settings))

    def _as_array(self, settings: Settings | list[Settings]) -> np.ndarray:
        each = settings if isinstance(settings, list) else [settings]
        return np.array([(*own, self._head.parameter) for own in each], self._dtype)

    def _read_tallies(self, queue: Queue) -> np.ndarray:
        tallies = np.empty(self.tallies.size, self._dtype)
        queue.read_later(self.tallies, tallies)
        return tallies


# What to queue before some of an epoch's batches, by their numbers.
Breaks = Mapping[int, Callable[[], None]]
NO_BREAKS: Breaks = {}


class Rates(NamedTuple):
    """Learning rates by epoch and batch, or one for all: as scheduled, and with bias correction."""

    scheduled: np.ndarray | float
    corrected: np.ndarray | float


class Batches:
    """The kernels' ``Step`` for each batch of an epoch."""

    def __init__(self, samples: Samples, batch: int, dtype: np.dtype) -> None:
        self._weights, self._dtype = samples.weights, dtype
        self.starts = np.arange(0, len(samples), batch)
        self._sizes = np.minimum(batch, len(samples) - self.starts)
        self._scale = 1 / self._sizes
        self._order: np.ndarray | None = None

    def steps(self, order: np.ndarray, rates: Rates, epochs: int = 1) -> np.ndarray:
        """Return them by epoch and batch, for epochs that all have this `order`."""
        if order is not self._order and self._weights is not None:
            totals = np.add.reduceat(self._weights[order], self.starts, dtype=np.float64)
            # A batch that weighs nothing has no gradient.
            self._scale = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
            self._order = order
        steps = np.empty((epochs, len(self.starts), STEP_SIZE), self._dtype)
        steps[..., 0] = rates.corrected
        steps[..., 1] = self._scale
        steps[..., 2] = self._scale * self._sizes / len(order)
        steps[..., 3] = rates.scheduled
        return steps


def places_for(network: DeviceNetwork, rows: int) -> Buffer | None:
    """Allocate dropout's positions, for kernels that see only so many rows of the epoch."""
    drops = any(layer.dropout for layer in network.layout.network.layers)
    return network.queue.zeros(rows + _WIDEST_PANEL, np.uint32) if drops else None


class Learning(Pass):
    """Epochs of backprop. The loss is the mean over batches, each before its own step."""

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        batch: int,
        settings: Settings,
        variant: str = "auto",
        has_breaks: bool = False,
    ) -> None:
        self.queue = queue = network.queue
        total, step_bytes = len(samples), ceil_div(STEP_SIZE * network.dtype.itemsize, batch)
        self.feed = feed = Feed(queue, replace(samples, rows=None), step_bytes)
        self.batches, self._batch = ceil_div(total, batch), batch
        self._table = Batches(samples, batch, network.dtype)
        window = min(feed.window, total)
        self._order = None if feed.streams else queue.empty(window, np.int32)
        self._steps = queue.empty(STEP_SIZE * ceil_div(window, batch), network.dtype)
        self._places = places_for(network, window) if feed.streams or has_breaks else None
        work = Workload(network.layout, samples.sparse, total, batch, True, batch > window)
        arguments = {"order": self._order, "steps": self._steps, "places": self._places}
        if (first := network.layout.network.layers[0]).reads_entries:
            arguments["stamps"] = queue.zeros(first.fan_in, np.uint32)
        arguments = network.arguments | feed.arguments | arguments | {"outputs": None}
        super().__init__(queue, work, variant, settings, arguments)

    def enqueue(
        self, order: np.ndarray, rates: Rates, key: int = 0, breaks: Breaks = NO_BREAKS
    ) -> Result:
        """Queue an epoch that the host leads, of the int32 rows in `order`, and dropout's `key`."""
        self.queue.clear(self.tallies)
        (steps,) = self._table.steps(order, rates)
        for first, end in pairwise(sorted({0, *breaks, self.batches})):
            if first in breaks:
                breaks[first]()
            self._enqueue_part(order, steps, range(first, end), key)
        return Result(self._read_tallies(self.queue))

    def _enqueue_part(self, order: np.ndarray, steps: np.ndarray, batches: range, key: int) -> None:
        batch, window = self._batch, self.feed.window
        total = min(batches.stop * batch, len(order))
        # A window has whole batches, or else a piece of one.
        span = max(1, window // batch) * batch if self.feed.streams else total
        for start in range(batches.start * batch, total, span):
            stop = min(start + span, total)
            for first in range(start, stop, window):
                end = min(first + window, stop)
                if self._order is None:
                    self.feed.load(order[first:end])
                else:
                    self.queue.write(self._order, order[first:end])
                self.queue.write(self._steps, steps[first // batch : ceil_div(end, batch)])
                if self._places:
                    self.queue.write(self._places, np.arange(first, end, dtype=np.uint32))
                self.launch(self.queue, end - first, end == stop, key=key)


class Evaluation(Pass):
    """The mean loss of the network as it stands, without dropout or penalty.

    With `outputs` it gives those too. `data` is that of a `Feed` of the same arrays.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        outputs: bool = False,
        data: dict[str, Any] | None = None,
    ) -> None:
        self._queue = queue = network.queue
        dtype, width = network.dtype, network.layout.network.sizes[-1] * outputs
        if network.layout.network.reads_entries and not samples.sparse:
            samples = replace(samples, x=scipy.sparse.csr_array(on_host(samples.x)))
        self.feed = feed = Feed(queue, samples, width * dtype.itemsize, data)
        self._shape = len(samples), width
        self._outputs = queue.empty(feed.window * width, dtype) if outputs else None
        steps = queue.upload(np.array([0, 0, 1 / samples.total_weight(), 0], dtype))
        own = {"steps": steps, "outputs": self._outputs, "places": None, "key": 0}
        work = Workload(network.layout, samples.sparse, feed.window, feed.window, learning=False)
        super().__init__(queue, work, "gemm", Settings(), network.arguments | feed.arguments | own)

    def enqueue(self) -> Result:
        queue, outputs = self._queue, np.empty(self._shape, self._dtype)
        queue.clear(self.tallies)
        for first, end in self.feed.windows():
            self.launch(queue, end - first, True)
            if self._outputs:
                queue.read_later(self._outputs, outputs[first:end])
        return Result(self._read_tallies(queue), outputs)
