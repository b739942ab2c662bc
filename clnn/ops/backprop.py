"""Passes of a network over samples on the device: to learn, to measure the loss, to predict."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clnn.ops import backprop_cpu, backprop_gpu, backprop_papers
from clnn.ops.network import DeviceNetwork, Parameters, Recipe, Samples, Settings
from clnn.ops.sweep import Sweep, SweepPlan
from clnn.ops.tiles import ceil_div
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_room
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


class _Pass:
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
        own = {"settings": queue.upload(np.array(settings, dtype)), "tallies": self._tallies}
        self._launch = chosen.prepare(queue, program, network.arguments | own | arguments)

    def _run(self, key: int = 0) -> np.ndarray:
        self.queue.clear(self._tallies)
        self._launch(key)
        tallies = np.empty(self._tallies.size, self._dtype)
        self.queue.read_later(self._tallies, tallies)
        return tallies


class Learning(_Pass):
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
        self.samples = samples
        self.data = samples.share(queue)
        self.batches = ceil_div(total, batch)
        self._starts = np.arange(0, total, batch)
        self._sizes = np.minimum(batch, total - self._starts)
        self._order = queue.empty(total, np.int32)
        self._steps = queue.empty(3 * self.batches, network.dtype)
        self._sent: np.ndarray | None = None
        self._scale = 1 / self._sizes
        sweep = Sweep(network.recipe, network.layout, total, batch, learning=True)
        arguments = self.data | {"order": self._order, "steps": self._steps, "outputs": None}
        super().__init__(network, sweep, variant, settings, arguments)

    def enqueue(self, order: np.ndarray, rates: np.ndarray | float, key: int = 0) -> Result:
        """Queue one epoch: the rows in `order` (int32), and a learning rate for each batch."""
        if order is not self._sent:
            self.queue.write(self._order, order)
            self._sent = order
            if self.samples.weights is not None:
                totals = np.add.reduceat(
                    self.samples.weights[order], self._starts, dtype=np.float64
                )
                # A batch that weighs nothing has no gradient.
                self._scale = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        steps = np.empty((self.batches, 3), self._dtype)
        steps[:, 0] = rates
        steps[:, 1] = self._scale
        steps[:, 2] = self._scale * self._sizes / len(order)
        self.queue.write(self._steps, steps)
        return Result(self._run(key))


class Evaluation(_Pass):
    """The network as it stands, without dropout or penalty.

    It gives the mean loss if the samples have targets, and the outputs if there is a buffer for
    them. `data` is what `Samples.share` gave for the same arrays, if that was called already.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        outputs: Buffer | None,
        data: dict[str, Any] | None = None,
    ) -> None:
        queue, total = network.queue, len(samples)
        self._outputs = outputs
        self._shape = (total, network.layout.layers[-1].fan_out)
        arguments = (data or samples.share(queue)) | {
            "order": None if samples.rows is None else queue.share(samples.rows),
            "steps": queue.upload(np.array([0, 0, 1 / samples.total_weight()], network.dtype)),
            "outputs": outputs,
        }
        recipe = replace(network.recipe, sparse=samples.sparse)
        sweep = Sweep(recipe, network.layout, total, total, learning=False)
        super().__init__(network, sweep, "gemm", Settings(), arguments)

    def enqueue(self, into: np.ndarray | None = None) -> Result:
        tallies = self._run()
        if self._outputs is None:
            return Result(tallies)
        outputs = np.empty(self._shape, self._dtype) if into is None else into
        self.queue.read_later(self._outputs, outputs)
        return Result(tallies, outputs)


def predict(device: Device, recipe: Recipe, parameters: Parameters, samples: Samples) -> np.ndarray:
    """The network's outputs, a row for each sample."""
    outputs = np.empty((len(samples), parameters.sizes[-1]), recipe.dtype)
    with Queue(device) as queue:
        require_room(queue.device, outputs.nbytes, "The prediction")
        network = DeviceNetwork(queue, recipe, [parameters])
        Evaluation(network, samples, queue.output(outputs)).enqueue(outputs)
    return outputs
