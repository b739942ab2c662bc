"""The fitted networks of a tabular model, ready to predict."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clnn.models.validation import finite_outputs
from clnn.network.description import Network
from clnn.network.prediction import Predictor
from clnn.parallel.pool import ROW_UNIT, pool_for
from clnn.parallel.rows import joined
from clnn.runtime.device import Device
from clnn.runtime.direct import NearCpu, near_cpu
from clnn.runtime.selection import DeviceSpec
from clnn.training.state import Tensors


class Ensemble:
    """The `members` are the weights of networks of one shape."""

    def __init__(self, network: Network, members: Sequence[Tensors]) -> None:
        self.network = network
        self._predictors, self.members = zip(
            *(Predictor().packed(network, tensors) for tensors in members), strict=True
        )
        self._direct: tuple[NearCpu | None, list[Any]] = None, []

    def outputs(
        self, x: np.ndarray, spec: DeviceSpec, devices_for: Callable[[float], list[Device]]
    ) -> np.ndarray:
        """Return an array of shape (members, rows, outputs)."""
        network, members = self.network, zip(self._predictors, self.members, strict=True)
        cpu, (bound_to, direct) = near_cpu(spec), self._direct
        if cpu is not bound_to:
            direct = [own.for_rows(cpu, network, tensors, None) for own, tensors in members if cpu]
            self._direct = cpu, direct
        each = [predict(x) for predict in direct]
        if each and all(outputs is not None for outputs in each):
            return np.array(each)

        def work(device: Device, first: int, end: int) -> np.ndarray:
            pairs = zip(self._predictors, self.members, strict=True)
            each = [predict(device, network, tensors, x[first:end]) for predict, tensors in pairs]
            return finite_outputs(np.hstack(each), first_row=first)

        flops = len(x) * len(self.members) * sum(layer.flops for layer in network.layers)
        pool = pool_for(tuple(devices_for(flops)), ROW_UNIT, network, True)
        outputs: np.ndarray = joined(pool.run(len(x), work))
        return outputs.reshape(len(x), len(self.members), -1).swapaxes(0, 1)
