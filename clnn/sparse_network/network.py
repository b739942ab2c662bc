"""Inference in deep networks with sparse weights."""

import math
import sys
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import scipy.sparse
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from clnn.coding.checks import finite, finite_outputs, float_dtype
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Labels, Targets
from clnn.errors import InputError
from clnn.formats.saved_values import (
    Arrays,
    Description,
    Saved,
    plain_section,
    prefixed,
    restored_section,
    under,
)
from clnn.network import saved_form
from clnn.network.activations import known_activation
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.sparse import Sparse
from clnn.network.tensors import pruned
from clnn.parallel.pool import ROW_UNIT
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import distribute, joined
from clnn.pickling import Pickled
from clnn.public import public
from clnn.runtime.costs import devices_for
from clnn.runtime.device import Device
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.variants import require_variant
from clnn.sparse import host
from clnn.sparse.rectified import bias_vector
from clnn.sparse_network import forms, inference, passes
from clnn.sparse_network.layers import Block, Layer, Units
from clnn.sparse_network.passes import Collector, Pieces, Progress
from clnn.sparse_network.store import LayerStore, canonical
from clnn.sparse_network.tiles import Tiles


def _has_output_layer(network: "SparseNetwork") -> bool:
    if not hasattr(network, "n_outputs_"):
        raise AttributeError("Only a network from from_mlp has an output layer. Use forward.")
    return True


def _classifies(network: "SparseNetwork") -> bool:
    return _has_output_layer(network) and hasattr(network, "classes_")


@public
class SparseNetwork(Pickled):
    """Inference through layers of ``Y = clip(Y @ W + b, 0, cap)`` with sparse weights.

    Parameters
    ----------
    weights : sequence
        For each layer, a (fan_in, fan_out) SciPy matrix or array, or a file that
        `clnn.read_matrix` reads. It may be a `Sequence` that makes each layer when asked.
    biases : float or sequence
        For each layer, a number or one for each column.
    cap : float, default=None
        The largest value of an activation.
    activation : str or callable, default="relu"
        Another function in place of ``max(z, 0)``, as for `clnn.MLPClassifier`. The activations
        are then dense tiles throughout, and no row is dropped.
    device : str, int, Device or list, default=None
        Where to compute. See `clnn.get_device`.
    comm : mpi4py communicator, default=None
        Its ranks all call `forward` or `categories`, each with all the samples or each with its
        share. They all get the whole result.
    variant : {"auto", "csc", "tiled"}, default="auto"
        "csc" keeps the activations sparse and "tiled" dense. "auto" goes from the first to the
        second when they become dense enough.
    dtype : {"float32", "float64"}, default="float32"
        The type of the weights and of all arithmetic.
    widths : int or sequence of int, default=None
        The width of the inputs and of each layer, or one number for all. Files of triplets need
        it if their last rows or columns are empty.
    memory : float, default=2**31
        The bytes of layers to keep. Those beyond it that came from files or from a `Sequence` are
        read again for each batch.

    Attributes
    ----------
    weights : list of csc_array
        Copies of the layers' weights.
    biases : list of ndarray
        Copies of their biases.
    widths : tuple of int
        The width of the inputs and of each layer.
    nnz : int
        The number of weights that are not zero.

    Examples
    --------
    >>> import clnn, scipy.sparse
    >>> layer = scipy.sparse.csr_array([[1, 0], [2, -1]])
    >>> network = clnn.SparseNetwork([layer, layer], biases=-0.5, cap=32)
    >>> network.forward([[1, 1], [0, 0]]).toarray()
    array([[2., 0.],
           [0., 0.]], dtype=float32)
    """

    # `_output` is a network of the output layer alone, with an MLP's coding. `_head` is that layer.
    _private = ("_store", "_output", "_head")
    _store: LayerStore
    _output: FittedNetwork | None = None
    activation: Any = "relu"  # in pickles that have none

    def __init__(
        self,
        weights: Any,
        biases: Any,
        *,
        cap: float | None = None,
        activation: Any = "relu",
        device: DeviceSpec = None,
        comm: Any = None,
        variant: str = "auto",
        dtype: Any = "float32",
        widths: Any = None,
        memory: float = 2**31,
    ) -> None:
        self.cap, self.device, self.comm, self.variant = cap, device, comm, variant
        self.activation = activation
        with RankGroup.of(comm).together():
            self._units()
            if not isinstance(memory, Real) or not float(memory) >= 0:
                raise InputError(f"memory must be a number of bytes; got {memory!r}.")
            dtype = float_dtype(dtype)
            self._store = LayerStore(weights, biases, dtype, widths, float(memory))

    @classmethod
    def from_mlp(
        cls,
        model: Any,
        density: float | None = None,
        *,
        device: DeviceSpec = None,
        variant: str = "auto",
    ) -> Self:
        """Make a pruned copy of a fitted MLP.

        Parameters
        ----------
        model : MLPClassifier or MLPRegressor
            One of clnn's, with at least one hidden layer.
        density : float, default=None
            The share of each hidden layer's weights to keep, by magnitude. By default, all that
            are not zero are kept.
        device, variant
            As for the constructor. The device is the model's by default.

        Returns
        -------
        SparseNetwork
            The output layer stays whole, and gives it `predict`, `predict_proba` and `score`.
        """
        if not hasattr(model, "__clnn_trained__"):
            kind = f"{type(model).__module__}.{type(model).__name__}"
            raise InputError(f"from_mlp takes clnn's MLPClassifier or MLPRegressor, not {kind}.")
        (tensors,) = (fitted := model.__clnn_fitted__()).members
        if len(tensors) < 2:
            raise InputError("from_mlp needs a model with hidden layers.")
        if density is not None:
            if not isinstance(density, Real) or not 0 < float(density) <= 1:
                raise InputError(f"density must be above 0 and at most 1; got {density!r}.")
            tensors = pruned(tensors, float(density))
        (*weights, last), (*biases, last_bias) = (
            [own[n] for own in tensors] for n in ("weights", "biases")
        )
        device = model.device if device is None else device
        own = {"activation": fitted.network.layers[0].activation, "dtype": model.dtype}
        network = cls(weights, biases, device=device, variant=variant, **own)
        network._attach(fitted, last, last_bias)
        return network

    def _attach(self, coding: FittedNetwork, weights: Any, bias: np.ndarray) -> None:
        """Add an output layer, with the encoder, head and targets of `coding`."""
        weights = canonical(weights, self.dtype, "The output layer")
        outputs = coding.network.sizes[-1]
        if weights.shape != (self.widths[-1], outputs):
            raise InputError(f"The output layer has shape {weights.shape}, which does not fit.")
        bias = bias_vector(bias, outputs, self.dtype, "The output layer's bias")
        network = Network(
            (Sparse(self.widths[-1], outputs, entries=weights.nnz),),
            coding.network.head,
            self.dtype,
        )
        members = [[{"weights": weights.copy(), "biases": bias.copy()}]]
        self._output = FittedNetwork(network, members, coding.encoder, coding.targets)
        self._head = Block(self._store.depth, [Layer(weights, bias, True)])
        self.n_features_in_, self.n_outputs_ = self.widths[0], outputs
        if coding.encoder.names is not None:
            self.feature_names_in_ = coding.encoder.names
        if isinstance(coding.targets, Labels):
            self.classes_ = coding.targets.classes

    def _attach_saved(self, description: Description, arrays: Arrays) -> None:
        output = saved_form.restored(description, arrays)
        self._attach(output, *(output.members[0][0][name] for name in ("weights", "biases")))

    def __getattr__(self, name: str) -> Any:
        if name == "_store" and vars(self).keys() & {"_saved_form", "_stack"}:
            self._restore()
        return object.__getattribute__(self, name)

    @property
    def dtype(self) -> np.dtype:
        return self._store.dtype

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(self._store.widths)

    @property
    def nnz(self) -> int:
        return sum(self._store.entries)

    @property
    def weights(self) -> list[Any]:
        return [self._store.layer(number).weights.copy() for number in range(self._store.depth)]

    @property
    def biases(self) -> list[np.ndarray]:
        return [self._store.layer(number).bias.copy() for number in range(self._store.depth)]

    def __clnn_fitted__(self) -> FittedNetwork:
        return forms.as_fitted(self._store, self._units(), self._output)

    def __clnn_saved__(self) -> Saved:
        parameters = plain_section({"cap": self.cap, "variant": self.variant, "dtype": self.dtype})
        if (activation := self._units().activation) != "relu":
            parameters |= plain_section({"activation": activation})
        description = {"kind": "SparseNetwork", "parameters": parameters, "widths": self.widths}
        arrays = forms.saved_layers(self._store)
        if self._output:
            description["output"], own = saved_form.saved(self._output)
            arrays |= prefixed("output.", own)
        return description, arrays

    @classmethod
    def __clnn_restore__(cls, description: Description, arrays: Arrays) -> Self:
        weights, biases = forms.restored_layers(widths := description["widths"], arrays)
        network = cls(weights, biases, widths=widths, **restored_section(description["parameters"]))
        if "output" in description:
            network._attach_saved(description["output"], under("output.", arrays))
        return network

    def _pack(self) -> dict[str, Any]:
        output = self._output and saved_form.saved(self._output)
        return {
            "layers": self._store.arguments(),
            "checksum": self._store.checksum,
            "output": output,
        }

    def _unpack(self, form: dict[str, Any]) -> None:
        self._store = LayerStore(**form["layers"])
        if self._store.checksum != form["checksum"]:
            raise InputError("The network's layers have changed since it was pickled.")
        if form.get("output"):
            self._attach_saved(*form["output"])

    def __repr__(self) -> str:
        return (
            f"<SparseNetwork of {self._store.depth} layers from {self.widths[0]} to "
            f"{self.widths[-1]} neurons, with {self.nnz} {self.dtype} weights>"
        )

    def forward(self, Y: Any, *, progress: Progress = None) -> Any:
        """Compute the last layer's activations.

        Parameters
        ----------
        Y : array-like or sparse matrix of shape (n_samples, widths[0])
            The inputs.
        progress : callable, default=None
            It is called now and then with the share of the work that is done.

        Returns
        -------
        CSR matrix of shape (n_samples, widths[-1])
        """
        parts = self._on_all_ranks(Y, progress, self._as_matrix)
        kind = scipy.sparse.csr_array if host.is_array(Y) else scipy.sparse.csr_matrix
        result = kind(joined(parts))
        result.has_canonical_format = True
        return result

    def _as_matrix(self, pieces: Pieces, first: int, count: int) -> Any:
        return passes.as_matrix(pieces, count, self.widths[-1], self.dtype)

    def categories(self, Y: Any, *, progress: Progress = None) -> np.ndarray:
        """Find the samples that still have an activation in the last layer.

        Parameters
        ----------
        Y, progress
            As for `forward`.

        Returns
        -------
        ndarray
            Their row numbers, from 0.
        """
        return np.sort(np.concatenate(self._on_all_ranks(Y, progress, passes.living)))

    @available_if(_has_output_layer)
    def predict(self, X: Any) -> Any:
        """Predict what the MLP would with these weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray
            The labels or values.
        """
        expected, targets = self._expected(X)
        return targets.named(targets.decided(expected))

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._expected(X)[0]

    @available_if(_has_output_layer)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Rate the predictions.

        Parameters
        ----------
        X, y, sample_weight
            As for the MLP's `fit`.

        Returns
        -------
        float
            A classifier's accuracy, or a regressor's R².
        """
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def _expected(self, X: Any) -> tuple[np.ndarray, Targets]:
        """Return the probabilities or the values, and their coding."""
        self._restore()
        output = self._output
        assert output
        x, dtype = self._features(output, X)

        def as_outputs(pieces: Pieces, first: int, count: int) -> np.ndarray:
            outputs = np.empty((count, self.n_outputs_), self.dtype)
            for piece in pieces:
                assert isinstance(piece, Tiles)
                outputs[piece.rows[: len(piece)]] = piece.to_outputs(output.network.head)
            return outputs

        parts = self._run(self._devices(x), x, 0, None, as_outputs, self._head)
        return output.targets.expected(finite_outputs(joined(parts)).astype(dtype)), output.targets

    def _features(self, output: FittedNetwork, X: Any) -> tuple[Any, type]:
        """Return `X` as the MLP's first layer takes it, and the float type to answer in."""
        encoder = cast(MatrixEncoder, output.encoder)
        with encoder.reading(X) as features:
            x = encoder.checked(features)
            return finite(x, encoder.scaler, self.dtype), output.answer_type(x)

    def _samples(self, Y: Any) -> Any:
        self._restore()
        if self._output:
            return self._features(self._output, Y)[0]
        return passes.checked_samples(Y, self.widths[0], self.device)

    def _units(self) -> Units:
        """Check the options, which may have been changed."""
        require_variant(self.variant, inference.VARIANTS, "a sparse network")
        if self.cap is not None and not (isinstance(self.cap, Real) and float(self.cap) > 0):
            raise InputError(f"cap must be a positive number or None; got {self.cap!r}.")
        activation = known_activation(self._formulas().get("activation", self.activation))
        if activation != "relu" and self.variant == "csc":
            raise InputError('variant="csc" needs activation="relu", which keeps the zeros.')
        is_capped = self.cap is not None and self.cap <= sys.float_info.max
        return Units(activation, float(self.cap or 0) if is_capped else math.inf)

    def _devices(self, samples: Any) -> list[Device]:
        rows = max(samples.shape[0], ROW_UNIT)  # a tile costs the same however few rows it holds
        return devices_for(self.device, self.dtype, 2 * rows * self.nnz)

    def _on_all_ranks(self, Y: Any, progress: Progress, collect: Collector) -> list[Any]:
        ranks = RankGroup.of(self.comm)
        with ranks.together():
            if ranks.size == 1:
                samples = self._samples(Y)
                return self._run(self._devices(samples), samples, 0, progress, collect)
            devices = ranks.devices(self.device, self.dtype)
            layers = {"layers, by their checksum": self._store.checksum}
            ranks.require_same(self._units()._asdict() | layers)
            if not any(ranks.gather(Y is None or np.shape(Y)[:1] != (0,))):
                return self._run(devices, self._samples(Y), 0, progress, collect)
            mine = distribute(ranks, [Y], lambda given: [self._samples(given)])
            own = self._run(devices, mine.x, mine.offset or 0, progress, collect)
            return [part for parts in ranks.gather(own) for part in parts]

    def _run(
        self,
        devices: list[Device],
        samples: Any,
        first_row: int,
        progress: Progress,
        collect: Collector,
        head: Block | None = None,
    ) -> list[Any]:
        own = devices, samples, first_row, progress, collect, head
        return passes.run(self._store, self._units(), self.variant, *own)
