"""What a profile is told of a network's launches: their operations and their least traffic."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from clnn.network.description import Stage
from clnn.network.layers.base import Action
from clnn.network.optimizers import OPTIMIZERS
from clnn.network.workload import Workload
from clnn.runtime.profiling import Effort, StageTimer

_NAMES = {
    Action.GATHER: "fetching rows",
    Action.FORWARD: "layer {}, forward",
    Action.HEAD: "outputs and loss",
    Action.BACKWARD: "layer {}, backward",
    Action.GRADIENT: "layer {}, gradient and step",
    Action.UPDATE: "step",
}


def of_stages(work: Workload, stages: Iterable[Stage], rows: int) -> Effort:
    """Count the products' operations. The inputs, weights and optimiser's state count once."""
    network, flops, reals = work.layout.network, 0, 0
    moved = 1 + 2 * OPTIMIZERS[network.optimizer].slots  # times that a step moves each weight
    for action, number in stages:
        layer = network.layers[number]
        is_product = action in (Action.FORWARD, Action.GRADIENT) or (
            action is Action.BACKWARD and number
        )
        flops += rows * 2 * layer.multiplications * bool(is_product)
        reals += {
            Action.GATHER: min(rows, work.total * work.models)
            * network.sizes[0]
            * (not work.sparse),
            Action.FORWARD: layer.multiplications,
            Action.GRADIENT: layer.multiplications * moved,
        }.get(action, 0)
    return Effort(flops, reals * network.dtype.itemsize)


def counted(work: Workload, stages: Iterable[Stage]) -> Callable[[Mapping[str, Any]], Effort]:
    """Describe launches that take the `count` rows of their arguments through these stages."""
    return lambda given: of_stages(work, stages, given["count"] * given.get("planes", 1))


def timer(work: Workload, joins_backward: bool = False) -> StageTimer:
    """Describe a CPU's kernel, which clocks each action on each layer."""
    depth = len(work.layout.network.layers)

    def stage(slot: int, rows: int) -> tuple[str, Effort]:
        stages = [Stage(action := Action(slot // depth), number := slot % depth)]
        if joins_backward and action is Action.GRADIENT:
            stages.append(Stage(Action.BACKWARD, number))
            return f"layer {number + 1}, backward and step", of_stages(work, stages, rows)
        return _NAMES[action].format(number + 1), of_stages(work, stages, rows)

    return StageTimer(len(Action) * depth, stage)
