"""Passes of a network over samples on the device: to learn, to measure the loss, to predict."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clnn.ops import backprop_cpu, backprop_gpu, backprop_papers
from clnn.ops.network import DeviceNetwork, Parameters, Recipe, Samples, Settings
from clnn.ops.sweep import Sweep, SweepPlan
from clnn.ops.tiles import ceil_div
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


def choose_variant(device: Device, sweep: Sweep) -> str:
    return "fused" if sweep.learning and _IS_SMALL[device.family](device, sweep) else "gemm"


def plan(device: Device, sweep: Sweep, variant: str = "auto") -> SweepPlan:
    if variant == "auto":
        variant = choose_variant(device, sweep)
    return VARIANTS[variant][device.family](device, sweep)


class _Pass:
    """A sweep bound to its buffers. Its `loss` is known once the queue has been waited for."""

    def __init__(
        self,
        network: DeviceNetwork,
        sweep: Sweep,
        variant: str,
        settings: Settings,
        arguments: dict[str, Any],
    ) -> None:
        self.queue = queue = network.queue
        chosen, program = queue.fitted(lambda limits: plan(limits, sweep, variant))
        self._tallies = queue.empty(2 * chosen.slots, network.dtype)
        self._sums = np.empty(self._tallies.size, network.dtype)
        own = {
            "settings": queue.upload(np.array(settings, network.dtype)),
            "tallies": self._tallies,
        }
        self._launch = chosen.prepare(queue, program, network.arguments | own | arguments)

    def _run(self, key: int = 0) -> None:
        self.queue.clear(self._tallies)
        self._launch(key)
        self.queue.read_later(self._tallies, self._sums)

    @property
    def loss(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self._sums.sum(dtype=np.float64))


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
        self._dtype = network.dtype
        self._starts = np.arange(0, total, batch)
        self._sizes = np.minimum(batch, total - self._starts)
        self._order = queue.empty(total, np.int32)
        self._steps = queue.empty(3 * self.batches, network.dtype)
        self._sent: np.ndarray | None = None
        self._scale = 1 / self._sizes
        sweep = Sweep(network.recipe, network.layout, total, batch, learning=True)
        arguments = self.data | {"order": self._order, "steps": self._steps, "outputs": None}
        super().__init__(network, sweep, variant, settings, arguments)

    def enqueue(self, order: np.ndarray, rates: np.ndarray | float, key: int = 0) -> None:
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
        self._run(key)


class Evaluation(_Pass):
    """The network as it stands, without dropout or penalty: its mean loss, its `outputs`, or both.

    `data` is the result of `Samples.share` for the same arrays, if they are on the device already.
    """

    def __init__(
        self,
        network: DeviceNetwork,
        samples: Samples,
        wants_outputs: bool,
        data: dict[str, Any] | None = None,
    ) -> None:
        queue, total, dtype = network.queue, len(samples), network.dtype
        shape = (total if wants_outputs else 0, network.layout.layers[-1].fan_out)
        queue.require_room(shape[0] * shape[1] * dtype.itemsize, "The predictions")
        self.outputs = np.empty(shape, dtype)
        self._outputs = queue.output(self.outputs) if wants_outputs else None
        share = 1 / samples.total_weight()
        arguments = (data or samples.share(queue)) | {
            "order": None if samples.rows is None else queue.share(samples.rows),
            "steps": queue.upload(np.array([0, 0, share], dtype)),
            "outputs": self._outputs,
        }
        recipe = replace(network.recipe, sparse=samples.sparse)
        sweep = Sweep(recipe, network.layout, total, total, learning=False)
        super().__init__(network, sweep, "gemm", Settings(), arguments)

    def enqueue(self) -> None:
        self._run()
        if self._outputs is not None:
            self.queue.read_later(self._outputs, self.outputs)


def predict(device: Device, recipe: Recipe, parameters: Parameters, samples: Samples) -> np.ndarray:
    """The network's outputs, a row for each sample."""
    with Queue(device) as queue:
        evaluation = Evaluation(DeviceNetwork(queue, recipe, [parameters]), samples, True)
        evaluation.enqueue()
        queue.wait()
        return evaluation.outputs
