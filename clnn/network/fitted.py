"""A fitted network: what a perceptron and a tabular ensemble alike predict with.

`saved_form` and `onnx_form` have its other two forms.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from clnn.coding.checks import PLAIN, finite, finite_outputs
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.table import TableEncoder
from clnn.coding.targets import Quantities, Targets
from clnn.network import compression
from clnn.network.description import Network
from clnn.network.intervals import Errors
from clnn.network.losses import Head
from clnn.network.prediction import Predictor
from clnn.network.tensors import Tensors
from clnn.parallel.pool import ROW_UNIT, share_rows
from clnn.runtime.costs import MOST_ENSEMBLE_ROWS, host_cpu
from clnn.runtime.device import Device
from clnn.runtime.samples import rows_of
from clnn.runtime.selection import DeviceSpec

# Makes some rows' answers from a network and its outputs, which are (members, rows, outputs).
Decoder = Callable[[np.ndarray, "FittedNetwork"], np.ndarray]

_MOST_OUTPUTS = 2**21  # of all members together, that are held at once
# A choice of device and its row predictors, before the first call has chosen.
_UNBOUND: tuple[Any, list[Any]] = ..., []


@dataclass(eq=False)
class FittedNetwork:
    """A `network` with the tensors of its `members`, whose answers are averaged.

    A perceptron has one member. A tabular regressor knows its held-out `errors`, and rows outside
    training's dates go to the network for the `outside`. Each member has one of the `predictors`.
    """

    network: Network
    members: list[Tensors]
    encoder: MatrixEncoder | TableEncoder
    targets: Targets
    errors: Errors | None = None
    outside: "FittedNetwork | None" = None
    predictors: list[Predictor] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.predictors = self.predictors or [Predictor() for _ in self.members]
        self._direct = _UNBOUND

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_direct": _UNBOUND}

    def packed(self, casts: bool = False) -> Self:
        """Move each member's tensors into one block, if it `casts` them or their type can stay."""
        if not casts and any(own.dtype != self.network.dtype for own in _arrays(self.members)):
            return self
        pairs = zip(self.predictors, self.members, strict=True)
        predictors, members = zip(*(own.packed(self.network, t) for own, t in pairs), strict=True)
        return replace(self, members=list(members), predictors=list(predictors))

    def with_tensors(self, tensors: Tensors) -> "FittedNetwork":
        """Return the network with these tensors for its one member, packed."""
        predictor, views = self.predictors[0].packed(self.network, tensors)
        return FittedNetwork(
            self.network, [views], self.encoder, self.targets, predictors=[predictor]
        )

    def computing_in(self, dtype: np.dtype, precision: str) -> Self:
        outside = self.outside and self.outside.computing_in(dtype, precision)
        network = replace(self.network, dtype=dtype, precision=precision)
        return replace(self, network=network, outside=outside)

    def first_layers(self, depth: int, activation: str) -> Self:
        """Return the network of so many layers, which ends in this activation."""
        *others, last = self.network.layers[:depth]
        layers = *others, replace(last, activation="identity", dropout=False)
        network = replace(self.network, layers=layers, head=Head(activation, "squared_error"))
        members = [tensors[:depth] for tensors in self.members]
        return replace(self, network=network, members=members, targets=Quantities(name="features"))

    def predict(self, X: Any, spec: DeviceSpec) -> Any:
        """Give each row's label or values."""
        targets = self.targets
        if isinstance(targets, Quantities):
            return self.answers(X, spec, _expected)
        if len(self.members) == 1 and not targets.multilabel:
            return targets.named(self.answers(X, spec, None))
        return targets.named(self.answers(X, spec, lambda *own: targets.decided(_expected(*own))))

    def expected(self, X: Any, spec: DeviceSpec, with_std: bool = False) -> Any:
        """Give the members' mean probabilities or values, and perhaps their standard deviation."""
        if not with_std:
            return self.answers(X, spec, _expected)
        found = self.answers(X, spec, _with_spread)
        return found[:, 0], found[:, 1]

    def answers(self, X: Any, spec: DeviceSpec, decode: Decoder | None) -> np.ndarray:
        """Gather what `decode` makes of the outputs, or without it the likeliest class numbers."""
        if self.encoder.is_ready(X) and (few := self._of_few(X, spec, decode)) is not None:
            return few
        step = max(ROW_UNIT, _MOST_OUTPUTS // (len(self.members) * self.network.sizes[-1]))
        with self.encoder.reading(X) as given:
            (count, parts), whole = self.encoder.parts(given, step, spec, self.network.dtype), None
            for rows, is_outside, x in parts:
                own = self.outside if is_outside and self.outside else self
                if (part := own._of_few(x, spec, decode)) is None:
                    part = own._of_many(x, spec, decode, getattr(rows, "start", 0))
                if len(part) == count:
                    return part
                whole = np.empty((count, *part.shape[1:]), part.dtype) if whole is None else whole
                whole[rows] = part
        return np.asarray(whole)

    def answer_type(self, x: Any) -> type:
        """As in scikit-learn, float32 gets float32. A scaler's shift may be too large for that."""
        keeps = type(self.encoder) is MatrixEncoder and self.targets.scaler is None
        return np.float32 if keeps and x.dtype.char == "f" else np.float64

    def _of_few(self, x: Any, spec: DeviceSpec, decode: Decoder | None) -> np.ndarray | None:
        """Take the direct path. It gives None for all that it cannot answer, bad input included."""
        chosen, direct = self._direct
        if spec is not chosen:
            scaler, pairs = self.encoder.scaler, zip(self.predictors, self.members, strict=True)
            scaling = np.append(scaler.shift, scaler.scale).astype(np.float64) if scaler else None
            direct = [own.for_rows(host_cpu(spec), self.network, t, scaling) for own, t in pairs]
            self._direct = spec, direct
        if not direct[0] or type(x) not in PLAIN:
            return None
        if len(direct) == 1:
            if (outputs := direct[0](x, decode is None)) is None or decode is None:
                return outputs
            return decode(outputs.astype(self.answer_type(x), copy=False)[None], self)
        each = [predict(x) for predict in direct if len(x) <= MOST_ENSEMBLE_ROWS]
        if decode is None or not each or any(outputs is None for outputs in each):
            return None
        return decode(np.array(each, np.float64), self)

    def _of_many(self, x: Any, spec: DeviceSpec, decode: Decoder | None, first_row: int) -> Any:
        is_matrix = type(self.encoder) is MatrixEncoder  # A table's encoder makes sound inputs.
        scaled = finite(x, self.encoder.scaler, self.network.dtype) if is_matrix else x
        outputs = self.outputs(scaled, spec, first_row)
        if decode is None:
            return outputs[0].argmax(axis=1) if outputs.shape[2] > 1 else outputs[0, :, 0] > 0
        return decode(outputs.astype(self.answer_type(x), copy=False), self)

    def outputs(self, x: Any, spec: DeviceSpec, first_row: int = 0) -> np.ndarray:
        """Run the tiled kernels on the network's own inputs, for (members, rows, outputs)."""
        network, count = compression.for_inputs(self.network, self.members[0], x), len(self.members)

        def work(device: Device, first: int, end: int) -> np.ndarray:
            pairs, rows = zip(self.predictors, self.members, strict=True), rows_of(x, first, end)
            each = [predict(device, network, tensors, rows) for predict, tensors in pairs]
            outputs = np.hstack(each) if count > 1 else each[0]
            return finite_outputs(outputs, _arrays(self.members), first_row + first)

        flops = x.shape[0] * count * sum(layer.flops for layer in network.layers)
        outputs = share_rows(spec, network.dtype, flops, x.shape[0], work, network, issparse(x))
        return outputs.reshape(len(outputs), count, -1).swapaxes(0, 1)

    def joined_tensors(self) -> Tensors:
        """Give the one member's tensors, or else all members' along a first axis."""
        if len(self.members) == 1:
            return self.members[0]
        layers = zip(*self.members, strict=True)
        return [{name: np.array([own[name] for own in one]) for name in one[0]} for one in layers]


def _arrays(members: list[Tensors]) -> list[Any]:
    return [array for tensors in members for layer in tensors for array in layer.values()]


def _expected(outputs: np.ndarray, fitted: FittedNetwork) -> np.ndarray:
    if len(outputs) == 1:
        return fitted.targets.expected(outputs[0])
    return fitted.targets.expected(outputs).sum(axis=0) / len(outputs)


def _with_spread(outputs: np.ndarray, fitted: FittedNetwork) -> np.ndarray:
    each = fitted.targets.expected(outputs)
    return np.stack([each.sum(axis=0) / len(each), each.std(axis=0)], axis=1)
