"""A restricted Boltzmann machine on the device, and its passes over rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clnn.coding.scaling import Scaler
from clnn.rbm import steps_cpu, steps_gpu
from clnn.rbm.steps import ERROR, TRANSFORM, Action, Job, Steps, key_after, shuffle_bits, shuffled
from clnn.runtime.buffer import Buffer
from clnn.runtime.costs import launching_seconds, rough_seconds
from clnn.runtime.device import Device, budget, require_room
from clnn.runtime.feed import Feed, window_rows
from clnn.runtime.keeping import DeviceState
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div, even_step, round_up

_SLICE_BYTES = 256 * 2**20  # of the widest layer, for the rows that `infer` takes at a time


class Weights(NamedTuple):
    """One value for each parameter: (hidden, visible) weights, and the biases of both layers."""

    components: np.ndarray
    hidden: np.ndarray
    visible: np.ndarray


class Machine(NamedTuple):
    weights: Weights
    gaussian: bool = False
    scaler: Scaler | None = None


@dataclass(frozen=True)
class Rule:
    """Contrastive divergence with `steps` Gibbs steps."""

    batch: int
    rate: float
    steps: int = 1
    persistent: bool = True
    momentum: float = 0.0
    decay: float = 0.0


class Rows(NamedTuple):
    """`total` rows: the kernels' `arguments` if they are on the device, and `x` if on the host.

    `order` says which to take in turn, and lies on the device if the rows do.
    """

    arguments: dict[str, Any]
    total: int
    x: Any = None
    order: Any = None

    @classmethod
    def of(cls, queue: Queue, x: Any) -> "Rows":
        """Send the rows of a C-ordered matrix or a canonical CSR one."""
        fits = window_rows(queue.device, Samples(x)) is None
        return cls(Feed(queue, Samples(x)).data if fits else {}, x.shape[0], x)

    @classmethod
    def dense(cls, buffer: Buffer, total: int) -> "Rows":
        return cls({"x": buffer, "columns": None, "row_starts": None}, total)

    def ordered(self, queue: Queue, order: np.ndarray) -> "Rows":
        kept = queue.upload(order) if self.arguments else order
        return self._replace(total=len(order), order=kept)


class Layout:
    """The host's side of the kernels' square blocks. A GPU's have a side of 1."""

    def __init__(self, device: Device, units: int, inputs: int, dtype: np.dtype) -> None:
        self.units, self.inputs, self.dtype = units, inputs, dtype
        self.side = steps_cpu.block_side(device, dtype) if device.family == "cpu" else 1
        self.padded_units = round_up(units, self.side)
        self.padded_inputs = round_up(inputs, self.side)
        self._biases = self.padded_units * self.padded_inputs
        self.size = self._biases + self.padded_units + self.padded_inputs

    def _parts(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights as (panel, hidden unit, visible unit), and the biases."""
        panels = flat[: self._biases].reshape(-1, self.padded_inputs, self.side)
        hidden, visible = flat[self._biases :], flat[self._biases + self.padded_units :]
        weights = panels[:, : self.inputs].transpose(0, 2, 1)
        return weights, hidden[: self.units], visible[: self.inputs]

    def pack(self, weights: Weights, flat: Any = None) -> Any:
        """Copy them into a new array, or into one whose padding is zero."""
        flat = np.zeros(self.size, self.dtype) if flat is None else flat
        panels, hidden, visible = self._parts(flat)
        whole, rest = divmod(self.units, self.side)
        panels[:whole] = weights.components[: self.units - rest].reshape(-1, *panels.shape[1:])
        panels[whole:, :rest] = weights.components[self.units - rest :]
        hidden[:], visible[:] = weights.hidden, weights.visible
        return flat

    def unpack(self, flat: np.ndarray) -> Weights:
        panels, hidden, visible = self._parts(flat)
        by_input = panels.transpose(2, 0, 1).reshape(self.inputs, -1)[:, : self.units]
        return Weights(np.array(by_input, order="C").T, hidden.copy(), visible.copy())

    def pack_chain(self, chain: np.ndarray) -> np.ndarray:
        side = self.side
        padded = np.zeros((round_up(len(chain), side), self.padded_units), self.dtype)
        padded[: len(chain), : self.units] = chain
        return padded.reshape(-1, side, self.padded_units // side, side).swapaxes(1, 2).ravel()

    def unpack_chain(self, flat: np.ndarray, rows: int) -> np.ndarray:
        blocks = flat.reshape(-1, self.padded_units // self.side, self.side, self.side)
        return blocks.swapaxes(1, 2).reshape(-1, self.padded_units)[:rows, : self.units].copy()


class DeviceMachine:
    """A machine's weights on the device. If they are `kept`, no pass may change them."""

    def __init__(
        self,
        queue: Queue,
        machine: Machine,
        dtype: np.dtype,
        kept: DeviceState | None = None,
        number: int = 0,
    ) -> None:
        self.queue, self.gaussian = queue, machine.gaussian
        units, inputs = machine.weights.components.shape
        self.layout = Layout(queue.device, units, inputs, dtype)
        require_room(queue.device, self.layout.size * dtype.itemsize, "The machine")
        pack, key = partial(self.layout.pack, machine.weights), (number, dtype)
        self.state = (
            kept.mirror(queue, key, machine.weights, pack) if kept else queue.placed(pack())
        )

    def width(self, steps: Steps) -> int:
        """Count the values that these steps write for each row."""
        widths = {Action.WRITE_VISIBLE: self.layout.inputs, Action.WRITE_HIDDEN: self.layout.units}
        return widths.get(steps[-1].action, 1)


class Pass:
    """Steps bound to their rows and buffers: `out`, `flips`, or a rule's `chain` and `velocity`.

    If it `shuffles`, each key gives the rows another order. If it `loops`, it has `enqueue_epochs`.
    """

    def __init__(
        self,
        machine: DeviceMachine,
        steps: Steps,
        rows: Rows,
        rule: Rule | None = None,
        shuffles: bool = False,
        **buffers: Buffer | None,
    ) -> None:
        queue, layout = machine.queue, machine.layout
        self.total = total = rows.total
        self._order, self._shuffles = rows.order, shuffles
        batch = (rule.batch if rule.persistent else min(rule.batch, total)) if rule else None
        job = Job(layout.inputs, layout.units, layout.dtype, steps, total, batch)
        family: Any = steps_cpu if queue.device.family == "cpu" else steps_gpu
        plan, program = queue.plan_and_build(lambda limits: family.plan(limits, job))
        self._batch = plan.batch
        self._feed = None if rows.arguments else Feed(queue, Samples(rows.x), unit=plan.batch)
        device, batches = queue.device, ceil_div(total, plan.batch)
        self.seconds = rough_seconds(device, job.flops(plan.batch) * batches)
        self.seconds *= device.compute_units / getattr(plan, "busy_units", device.compute_units)
        self.seconds += launching_seconds(device, batches)
        self.loops = getattr(plan, "loops", False) and not self._feed
        height = round_up(plan.batch, layout.side)
        widest = max(layout.padded_inputs, layout.padded_units)
        require_room(queue.device, 2 * height * widest * layout.dtype.itemsize, "A batch")
        padded = queue.zeros if layout.side > 1 else queue.empty
        arguments = {
            **(self._feed.arguments if self._feed else rows.arguments | {"order": rows.order}),
            **dict.fromkeys(("out", "flips", "velocity")),
            "chain": None if rule else padded(height * layout.padded_units, layout.dtype),
            **buffers,
            "shuffle_bits": shuffle_bits(total) if shuffles and not self._feed else 0,
            "total": total,
            "batch": plan.batch,
            "chains": rule.batch if rule and rule.persistent else 0,
            "inputs": layout.inputs,
            "units": layout.units,
            "gaussian": machine.gaussian,
            "state": machine.state,
            "visible": queue.empty(2 * height * layout.padded_inputs, layout.dtype),
            "hidden": padded(2 * height * layout.padded_units, layout.dtype),
            "table": queue.upload(np.array(steps + ERROR, np.int32)),
            **{name: getattr(rule, name, 0) for name in ("rate", "momentum", "decay")},
        }
        self._launch = plan.prepare(queue, program, arguments)

    def enqueue(self, key: int = 0) -> None:
        feed, batch = self._feed, self._batch
        span = feed.window if feed else self.total
        order = shuffled(self.total, key) if feed and self._shuffles else self._order
        for first in range(0, self.total, span):
            end = min(first + span, self.total)
            if feed:
                feed.load(slice(first, end) if order is None else order[first:end])
            batches = range(first // batch, ceil_div(end, batch))
            self._launch(batches, origin=first, key=key)

    def enqueue_epochs(self, count: int, key: int, loop: dict[str, Any]) -> None:
        """Queue whole epochs, with the kernel's arguments for its `loop`."""
        self._launch(range(ceil_div(self.total, self._batch)), count, origin=0, key=key, **loop)


def next_layer(machine: DeviceMachine, rows: Rows) -> Rows:
    """Compute every row's hidden probabilities, and leave them on the device if they fit."""
    queue, layout = machine.queue, machine.layout
    hidden = np.broadcast_to(layout.dtype.type(0), (rows.total, layout.units))
    if window_rows(queue.device, Samples(hidden)):
        x = queue.read(rows.arguments["x"]).reshape(rows.total, -1) if rows.x is None else rows.x
        return Rows.of(queue, _infer([machine], [(0, TRANSFORM)], x, None, 0))
    out = queue.empty(hidden.size, layout.dtype)
    Pass(machine, TRANSFORM, rows, out=out).enqueue()
    return Rows.dense(out, rows.total)


def infer(
    device: Device,
    kept: DeviceState,
    machines: Sequence[Machine],
    route: Sequence[tuple[int, Steps]],
    x: Any,
    flips: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Take the rows of `x` through passes, each named by its machine's number and its steps."""
    with Queue(device) as queue:
        loaded = [DeviceMachine(queue, one, x.dtype, kept, n) for n, one in enumerate(machines)]
        return _infer(loaded, route, x, flips, seed)


def _infer(
    loaded: Sequence[DeviceMachine],
    route: Sequence[tuple[int, Steps]],
    x: Any,
    flips: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    queue, device = loaded[0].queue, loaded[0].queue.device
    widths = [loaded[number].width(steps) for number, steps in route]
    row_bytes = max(x.shape[1], *widths) * x.dtype.itemsize
    size = even_step(x.shape[0], budget(device, 8, _SLICE_BYTES) // row_bytes)
    result = np.empty((x.shape[0], widths[-1]), x.dtype)
    for part, first in enumerate(range(0, len(result), size)):
        taken, is_whole = slice(first, first + size), size == len(result)
        rows = Rows.of(queue, x if is_whole else x[taken])
        flipped = None if flips is None else queue.share(flips[taken])
        for leg, ((number, steps), width) in enumerate(zip(route, widths, strict=True), 1):
            out = queue.empty(rows.total * width, x.dtype, on_host=is_whole and leg == len(route))
            key = key_after(seed, part * len(steps))
            Pass(loaded[number], steps, rows, out=out, flips=flipped).enqueue(key)
            rows = Rows.dense(out, rows.total)
        if is_whole:
            return queue.take(out).reshape(result.shape)
        queue.read(out, result[taken])
    return result
