"""Take rows through fitted machines, each on the hidden units of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from clnn.coding import checks, scaling
from clnn.errors import InputError, warn
from clnn.network.compression import is_mostly_zero
from clnn.parallel.pool import share_rows
from clnn.rbm import steps, transform_entries, transform_rows_cpu
from clnn.rbm.machine import Machine, infer
from clnn.runtime.costs import devices_for, host_cpu
from clnn.runtime.device import Device
from clnn.runtime.keeping import DeviceState
from clnn.runtime.samples import rows_of
from clnn.runtime.selection import DeviceSpec, only_device
from clnn.runtime.strided import Strided

Route = Sequence[tuple[int, steps.Steps]]

WEIGHTS = ("components_", "intercept_hidden_", "intercept_visible_")  # as messages call them
_ROUNDING = 1e-6  # a scaler's results may be this far outside its range
_CACHED = 2**16  # elements that stay in cache from finding their least to finding their greatest


def visible_units(x: Any, gaussian: bool, scaler: scaling.Scaler | None, dtype: np.dtype) -> Any:
    """Return checked rows as the kernels take them."""
    if isinstance(x, Strided):
        limits = (-np.inf, np.inf) if gaussian else (-_ROUNDING, 1 + _ROUNDING)
        if (there := scaling.prepare_on_device(x, scaler, dtype, limits)) is not None:
            return there
        x = x.read()
    least, greatest = _extremes(x := scaling.prepare(x, scaler, dtype))
    if not np.isfinite([least, greatest]).all():
        with checks.input_errors():
            checks.finite(x, None, dtype)
    if not gaussian and (least < -_ROUNDING or greatest > 1 + _ROUNDING):
        warn(
            f"Bernoulli units take values in 0..1, and X ranges over {least!s}..{greatest!s}. "
            "Scale it, or use Gaussian units."
        )
    return x


def require_finite(machines: Sequence[Machine], by_entries: bool = False) -> None:
    """A first machine that is read `by_entries` is not searched, since NaN shows in its outputs."""
    for number, (weights, *_) in enumerate(machines):
        for name, array in zip(WEIGHTS, weights, strict=True):
            is_searched = array is weights.hidden or number or not by_entries
            if is_searched and not np.isfinite(array).all():
                raise InputError(f"{name} has a value that is NaN or infinite.")


@dataclass
class Inference:
    """Runs `machines` on the devices of `spec`, where it has `kept` their weights."""

    machines: Sequence[Machine]
    spec: DeviceSpec
    kept: DeviceState

    def transform(self, x: Any) -> np.ndarray:
        require_finite(self.machines, by_entries := is_mostly_zero(x))
        if by_entries:
            x, self.machines = self._by_entries(x), self.machines[1:]
        if not self.machines:
            return np.asarray(x)
        hidden = self._of_few(x)
        return self._shared(self._upwards(), x) if hidden is None else hidden

    def reconstruct(self, x: Any) -> np.ndarray:
        require_finite(self.machines)
        up = self._upwards()
        return self._shared([*up, *((number, steps.DECODE) for number, _ in reversed(up))], x)

    def sample(self, own: steps.Steps, x: Any, **options: Any) -> np.ndarray:
        """Run the one machine's steps on one device, since a row's draws depend on its place."""
        require_finite(self.machines)
        devices = devices_for(self.spec, x.dtype, self._flops(route := [(0, own)], x))
        device = only_device(devices, "Sampling from a machine")
        return checks.finite_outputs(infer(device, self.kept, self.machines, route, x, **options))

    def _upwards(self) -> Route:
        return [(number, steps.TRANSFORM) for number in range(len(self.machines))]

    def _flops(self, route: Route, x: Any) -> int:
        products = sum(self.machines[n].weights.components.size * len(own) for n, own in route)
        return int(2 * x.shape[0] * products)

    def _by_entries(self, x: Any) -> np.ndarray:
        def work(device: Device, first: int, end: int) -> np.ndarray:
            return transform_entries.transform(device, self.kept, weights, rows_of(x, first, end))

        weights = self.machines[0].weights
        flops = 16 * x.nnz * weights.hidden.size
        kind = (x.dtype, "entries", weights.components.shape)
        hidden = share_rows(self.spec, x.dtype, flops, x.shape[0], work, *kind)
        return checks.finite_outputs(hidden, weights)

    def _of_few(self, x: Any) -> np.ndarray | None:
        """Take the direct path. It gives None for all that it cannot answer."""
        if not (cpu := host_cpu(self.spec)):
            return None
        for machine in self.machines:
            x = transform_rows_cpu.transform(cpu, machine.weights, x)
        return None if x is None else checks.finite_outputs(x)

    def _shared(self, route: Route, x: Any) -> np.ndarray:
        def work(device: Device, first: int, end: int) -> np.ndarray:
            return infer(device, self.kept, self.machines, route, rows_of(x, first, end))

        kind = x.dtype, *route, *(machine.weights.components.shape for machine in self.machines)
        outputs = share_rows(self.spec, x.dtype, self._flops(route, x), x.shape[0], work, *kind)
        return checks.finite_outputs(outputs)


def _extremes(x: Any) -> tuple[Any, Any]:
    """Find the least and the greatest element in one pass. Both are NaN if any element is."""
    values = x.data if scipy.sparse.issparse(x) else x.ravel()
    ends = [x.dtype.type(0)] * (values.size < x.shape[0] * x.shape[1])
    for first in range(0, values.size, _CACHED):
        part = values[first : first + _CACHED]
        ends += [part.min(), part.max()]
    found = np.array(ends)
    return found.min(), found.max()
