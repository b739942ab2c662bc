"""Build and launch kernels that need little planning beyond a group size."""

from collections.abc import Hashable
from typing import Any

from clnn.runtime import tiles
from clnn.runtime.device import GPU_GROUP_SIZE, Device
from clnn.runtime.queue import Build, Queue

_THREAD_STEPS = 30_000  # fewer do not pay for waking a thread


def threads(device: Device, steps: int) -> int:
    """Count the threads that work of this many small steps is worth."""
    return max(1, min(device.compute_units, steps // _THREAD_STEPS))


class Kernels:
    """A template's kernels. A CPU family's groups have one item; a GPU's have up to `most`."""

    def __init__(
        self,
        queue: Queue,
        template: str,
        family: str,
        most: int = GPU_GROUP_SIZE,
        **parameters: Hashable,
    ) -> None:
        parameters |= {"family": family, "denormals": True}
        most = 1 if family == "cpu" else most
        plan, self.program = queue.plan_and_build(
            lambda limits: Build(template, parameters, tiles.group_size(limits, most))
        )
        self._queue, self._family, self.group_size = queue, family, plan.group_size

    def groups(self, steps: int) -> int:
        """Enough groups to fill the device, for a loop that they share among them."""
        device = self._queue.device
        if self._family == "cpu":
            return threads(device, steps)
        return max(1, min(tiles.ceil_div(steps, self.group_size), 16 * device.compute_units))

    def run(self, name: str, groups: int, seconds: float = 0.0, /, **arguments: Any) -> None:
        call = self._queue.bind(self.program[name], self.group_size, **arguments)
        self._queue.launch(call, groups, seconds)
