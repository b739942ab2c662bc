"""The fitted networks of a tabular model, ready to predict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.columns.embedding import Cells, Encoding
from clnn.models.tabular.held_out import Errors
from clnn.models.tabular.outlook import Outlook
from clnn.models.validation import finite_outputs
from clnn.network.description import Network
from clnn.network.prediction import Predictor
from clnn.parallel.pool import ROW_UNIT, pool_for
from clnn.parallel.rows import joined
from clnn.runtime.device import Device
from clnn.runtime.direct import NearCpu, near_cpu
from clnn.runtime.selection import DeviceSpec
from clnn.training.state import Tensors

Devices = Callable[[float], list[Device]]  # for work of so many operations

_BLOCK_OUTPUTS = 2**21  # of all members together, that are held at once
_DIRECT_ROWS = 32  # past these, the tiled kernels are quicker


class Ensemble:
    """The `members` are the weights of networks of one shape. A regressor's knows its `errors`."""

    def __init__(
        self, network: Network, members: Sequence[Tensors], errors: Errors | None = None
    ) -> None:
        self.network, self.errors = network, errors
        self._predictors, self.members = zip(
            *(Predictor().packed(network, tensors) for tensors in members), strict=True
        )
        self._direct: tuple[NearCpu | None, list[Any]] = None, []

    def of_member(self, number: int, x: np.ndarray, device: Device) -> np.ndarray:
        return self._predictors[number](device, self.network, self.members[number], x)

    def outputs(self, x: np.ndarray, spec: DeviceSpec, devices_for: Devices) -> np.ndarray:
        """Return an array of shape (members, rows, outputs)."""
        network, members = self.network, zip(self._predictors, self.members, strict=True)
        cpu, (bound_to, direct) = near_cpu(spec), self._direct
        if cpu is not bound_to:
            direct = [own.for_rows(cpu, network, tensors, None) for own, tensors in members if cpu]
            self._direct = cpu, direct
        each = [predict(x) for predict in direct if len(x) <= _DIRECT_ROWS]
        if each and all(outputs is not None for outputs in each):
            return np.array(each)

        def work(device: Device, first: int, end: int) -> np.ndarray:
            each = [self.of_member(n, x[first:end], device) for n in range(len(self.members))]
            return finite_outputs(np.hstack(each), first_row=first)

        flops = len(x) * len(self.members) * sum(layer.flops for layer in network.layers)
        pool = pool_for(tuple(devices_for(flops)), ROW_UNIT, network, True)
        outputs: np.ndarray = joined(pool.run(len(x), work))
        return outputs.reshape(len(x), len(self.members), -1).swapaxes(0, 1)


@dataclass(frozen=True)
class FittedTable:
    """The ensemble for rows `within` training's dates, and with an `outlook` one for `outside`."""

    encoding: Encoding
    within: Ensemble
    outlook: Outlook | None = None
    outside: Ensemble | None = None

    def parts(self, cells: Cells) -> Iterator[tuple[Any, Ensemble, np.ndarray]]:
        """Yield some rows at a time: their places, their ensemble and its inputs."""
        network, count = self.within.network, len(cells.numbers)
        width = max(len(self.within.members) * network.sizes[-1], network.sizes[0])
        for first in range(0, count, step := max(ROW_UNIT, _BLOCK_OUTPUTS // width)):
            rows: Any = slice(first, first + step)
            own = cells.at(rows) if count > step else cells
            if self.outlook and self.outside and (is_outside := self.outlook.is_outside(own)).any():
                x = self.encoding.inputs(self.outlook.shown(own.at(is_outside)), network.dtype)
                yield first + np.flatnonzero(is_outside), self.outside, x
                rows, own = first + np.flatnonzero(~is_outside), own.at(~is_outside)
            if len(own.numbers):
                yield rows, self.within, self.encoding.inputs(own, network.dtype)
