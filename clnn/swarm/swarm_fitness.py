"""A network's error as the objective of any population-based optimiser."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import numpy.typing as npt
import scipy.sparse
from sklearn.utils import check_array

from clnn.coding import checks
from clnn.errors import InputError
from clnn.formats.limits import require_memory
from clnn.network.activations import known_activation, known_name
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.losses import LOSSES, Head
from clnn.parallel.pool import DevicePool
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum, collected, distribute, joined
from clnn.pickling import Pickled
from clnn.public import public
from clnn.runtime.device import Device, budget, require_room
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.selection import DeviceSpec, model_devices
from clnn.runtime.strided import Dense, Strided, on_host, rows_on
from clnn.swarm import objectives
from clnn.swarm.fitness import from_position
from clnn.swarm.fitness_plans import VARIANTS, Job, plan
from clnn.swarm.objectives import Objective, UserObjective, measure_of
from clnn.swarm.outputs import OutputFitness, fitness_for
from clnn.training.settings import spelled


@public
class SwarmFitness(Pickled):
    """The loss of many weight vectors of one network, as an objective for pyswarms and the like.

    A position holds, layer after layer, the (fan_in, fan_out) weights by row and then that
    layer's biases. The samples are copied to the device once, or in windows on each call if they
    do not fit.

    Parameters
    ----------
    layer_sizes : sequence of int
        The units of every layer, from the inputs to the outputs.
    X : array-like or sparse matrix of shape (n_samples, layer_sizes[0])
        The inputs.
    Y : array-like of shape (n_samples, layer_sizes[-1]) or (n_samples,)
        The wanted outputs, or class numbers from 0. Two classes need only one output.
    activation : str or callable, default="logistic"
        The hidden units' function: a name or a formula, as for `clnn.MLPClassifier`.
    output_activation : str or callable, default="logistic"
        The same, or "softmax".
    loss : {"squared_error", "log_loss"} or callable, default="squared_error"
        The first is averaged over samples and outputs. The second is averaged over samples, and
        needs logistic or softmax outputs. A formula of ``(target, output)`` is averaged over both.
    objective : str or callable, default=None
        A cost to give in place of the loss, as for `clnn.MLPClassifier`. A function's targets are
        a vector if `Y` is one of integers or class numbers, and else have a column for each output.
    sample_weight : array-like of shape (n_samples,), default=None
        Each sample's weight in that average.
    device : str, int, Device or list, default=None
        Where to compute. See `clnn.get_device`.
    comm : mpi4py communicator, default=None
        Its ranks all make the same calls, and share the particles.
    dtype : {"float32", "float64"}, default="float32"
        The type of the arithmetic.
    variant : {"auto", "vector", "gemm", "private", "local"}, default="auto"
        The kernels to use.

    Attributes
    ----------
    n_weights : int
        The length of a position.

    Examples
    --------
    >>> import clnn, numpy as np
    >>> fitness = clnn.SwarmFitness((2, 3, 1), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> fitness(np.zeros((2, fitness.n_weights)))
    array([0.25, 0.25])
    """

    _private = ("_given", "_samples", "_objective", "_job", "_pool", "_data")

    def __init__(
        self,
        layer_sizes: Sequence[int],
        X: Any,
        Y: Any,
        *,
        activation: Any = "logistic",
        output_activation: Any = "logistic",
        loss: Any = "squared_error",
        objective: Any = None,
        sample_weight: Any = None,
        device: DeviceSpec = None,
        comm: Any = None,
        dtype: Any = "float32",
        variant: str = "auto",
    ) -> None:
        self._comm, ranks = comm, RankGroup.of(comm)
        with ranks.together():
            self._choose(layer_sizes, activation, output_activation, loss, dtype, variant)
            if not (objective is None or callable(objective)):
                objective = known_name("objective", objective, objectives.NAMES)
            same = {"layer_sizes": self._sizes, "variant": None, "objective": spelled(objective)}
            ranks.require_same(self._options | same)
            self._options |= {"device": device, "objective": objective}
            with checks.input_errors():
                given = collected(ranks, distribute(ranks, (X, Y, sample_weight), self._checked))
                weights, unit = checks.relative_weights(given.weights, self._dtype)
                y = self._as_targets(np.asarray(given.y))
            self._options["weight_unit"] = unit
            self._unpack({"X": given.x, "Y": y, "sample_weight": weights})
            if isinstance(self._objective, UserObjective):
                self._objective.on(self._samples)  # which refuses weights that it cannot take
            self._pool = DevicePool(ranks.devices(device, self._dtype))
            with Queue(self._pool.devices[0]) as queue:
                plan(queue.device, self._job, variant)  # refuses now what the variant cannot hold
                self._feed(queue)

    def _pack(self) -> dict[str, Any]:
        return {"X": self._given.x, "Y": self._given.y, "sample_weight": self._given.weights}

    def _unpack(self, form: dict[str, Any]) -> None:
        options, given = self._options, (form["X"], form["Y"], form["sample_weight"])
        self._given = samples = Samples(*given, weight_unit=options.get("weight_unit", 1.0))
        has_labels = form["Y"].shape[1] < self._sizes[-1]
        head = Head(
            options["output_activation"],
            options["loss"],
            has_labels,
            parameter=float(callable(options["loss"])),
        )
        network = Network(perceptron(self._sizes, options["activation"]), head, self._dtype)
        self._objective: Objective = options.get("objective")
        if callable(self._objective):
            self._objective = UserObjective(self._objective, options["has_class_numbers"])
        self._samples = objectives.prepared(self._objective, network, samples)
        self._job = Job(
            network, samples.sparse, 1, len(samples), False, measure_of(self._objective)
        )
        self._data: dict[Device, dict[str, Any]] = {}
        self.n_weights = self._job.weights

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_comm": None}

    @cached_property
    def _pool(self) -> DevicePool:
        """An unpickled objective chooses its devices when it is first called."""
        return DevicePool(model_devices(self._options["device"], self._dtype))

    def _choose(
        self,
        layer_sizes: Any,
        activation: Any,
        output_activation: Any,
        loss: Any,
        dtype: Any,
        variant: str,
    ) -> None:
        sizes = list(layer_sizes) if np.iterable(layer_sizes) else []
        if len(sizes) < 2 or not all(isinstance(n, Integral) and int(n) > 0 for n in sizes):
            raise InputError(
                "layer_sizes must be two or more positive whole numbers, from the inputs to the "
                f"outputs; got {layer_sizes!r}."
            )
        self._options: dict[str, Any] = {
            "activation": known_activation(activation),
            "output_activation": known_name(
                "output_activation", output_activation, LOSSES["squared_error"], 1
            ),
            "loss": known_name("loss", loss, ("squared_error", "log_loss"), 2),
            "variant": known_name("variant", variant, VARIANTS),
            "dtype": checks.float_dtype(dtype),
        }
        self._sizes, self._variant = tuple(map(int, sizes)), variant
        self._dtype: np.dtype = self._options["dtype"]
        if loss == "log_loss" and output_activation not in LOSSES[loss]:
            raise InputError("loss='log_loss' needs output_activation='logistic' or 'softmax'.")

    def _feed(self, queue: Queue) -> Feed:
        feed = Feed(queue, self._samples, data=self._data.get(queue.device))
        if queue.device not in self._data:
            queue.wait()  # another thread may be the next to use it
            self._data[queue.device] = feed.data
        return feed

    def _checked(self, X: Any, Y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """Copy into the kernels' layout. The caller's later changes must not reach the device."""
        X, Y = checks.unwrapped(X), checks.unwrapped(Y)
        checks.require_sound_indices(X)
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        if np.asarray(Y).dtype.kind in "SU":
            raise InputError(
                "Y holds text. Number the classes, as np.unique(return_inverse=True) does."
            )
        Y = check_array(Y, ensure_2d=False, ensure_all_finite=False, input_name="Y")
        if X.shape[1] != self._sizes[0] or Y.shape not in (
            *((X.shape[0],), (X.shape[0], 1)),
            (X.shape[0], self._sizes[-1]),
        ):
            raise InputError(
                f"X has shape {X.shape} and Y {Y.shape}; layers of {self._sizes} need "
                f"(samples, {self._sizes[0]}), and (samples, {self._sizes[-1]}) or class numbers."
            )
        x = checks.finite(X, None, self._dtype)
        weights = checks.sample_weights(sample_weight, len(Y))
        x = x.copy() if scipy.sparse.issparse(x) or np.may_share_memory(x, X) else x
        return x, Y, None if weights is None else weights.copy()

    def _as_targets(self, Y: np.ndarray) -> np.ndarray:
        """Return a copy with a column for each output, or one of class numbers."""
        options, outputs = self._options, self._sizes[-1]
        y = checks.finite(Y.reshape(len(Y), -1), None, self._dtype, "Y").copy()
        is_named, has_labels = isinstance(options["objective"], str), y.shape[1] < outputs
        options["has_class_numbers"] = has_labels or (Y.ndim == 1 and Y.dtype.kind in "biu")
        if has_labels or is_named:
            count = outputs if has_labels else 2
            if len(others := y[~np.isin(y, range(count))]):
                reason = (
                    f"{outputs} outputs" if has_labels else f"objective={options['objective']!r}"
                )
                raise InputError(
                    f"For {reason}, a Y of shape {Y.shape} must hold class numbers from 0 to "
                    f"{count - 1}, not {others[0]:g}."
                )
        elif options["loss"] == "log_loss" and (y.min() < 0 or y.max() > 1):
            raise InputError(f"loss='log_loss' needs Y within 0..1, not {y.min()}..{y.max()}.")
        if is_named and y.shape[1] > 1 and (y.sum(axis=1) == 1).all():  # one-hot classes
            return np.asarray(y.argmax(axis=1, keepdims=True), self._dtype)
        return np.asarray(y)

    def __call__(self, positions: npt.ArrayLike) -> Any:
        """Evaluate the particles.

        Parameters
        ----------
        positions : array-like or DeviceArray of shape (n_particles, n_weights) or (n_weights,)
            A row of weights for each particle.

        Returns
        -------
        ndarray of shape (n_particles,), or float for a single position
            Each loss or cost in float64, or infinity where it is not finite.
        """
        self._restore()
        ranks = RankGroup.of(self._comm)
        with ranks.together():
            rows = self._positions(positions)
            if ranks.size > 1 and not ranks.agrees(checksum(on_host(rows))):
                raise InputError("Every rank must pass the same positions. Seed the optimiser.")
            losses, mine = np.zeros(len(rows)), ranks.share(len(rows))
            if len(own := rows[mine]):
                losses[mine] = joined(self._pool.run(len(own), partial(self._evaluate, own)))
            ranks.sum(losses)
        return losses if np.ndim(positions) == 2 else float(losses[0])

    def outputs(self, positions: npt.ArrayLike) -> np.ndarray:
        """Give each particle's outputs for every sample. A rank works them out on its own.

        Parameters
        ----------
        positions : array-like or DeviceArray of shape (n_particles, n_weights) or (n_weights,)
            A row of weights for each particle.

        Returns
        -------
        ndarray of shape (n_particles, n_samples, n_outputs)
            A single position gives (n_samples, n_outputs).
        """
        self._restore()
        rows = self._positions(positions)
        shape = len(rows), len(self._samples), self._sizes[-1]
        require_memory(f"Outputs of shape {shape}", math.prod(shape) * self._dtype.itemsize)
        result, device, done = np.empty(shape, self._dtype), self._pool.devices[0], 0
        for part in self._parts(rows, device):
            with Queue(device) as queue:
                feed = self._feed(queue)
                job = replace(self._job, particles=len(part), rows=feed.window)
                fitness = OutputFitness(queue, job, self._variant, feed, self.n_weights)
                for group in fitness.outputs(rows_on(queue, part), 0, len(part)):
                    result[done : (done := done + len(group))] = group
        return result if np.ndim(positions) == 2 else result[0]

    def _parts(self, rows: Dense, device: Device) -> Iterator[Dense]:
        """Cut positions into as many as the device takes at once."""
        require_room(device, nbytes := self.n_weights * self._dtype.itemsize, "One position")
        most = max(1, budget(device, 4) // (2 * nbytes))
        return (rows[start : start + most] for start in range(0, len(rows), most))

    def _evaluate(self, rows: Dense, device: Device, first: int, end: int) -> np.ndarray:
        losses = []
        for part in self._parts(rows[first:end], device):
            with Queue(device) as queue:
                job = replace(self._job, particles=len(part))
                given = job, self._variant, self._feed(queue), self.n_weights
                fitness = fitness_for(self._objective, queue, *given)
                if isinstance(fitness, OutputFitness):
                    losses.append(fitness.costs(rows_on(queue, part), 0, len(part)))
                else:
                    fitness.enqueue(
                        result := queue.empty(len(part), self._dtype), rows_on(queue, part)
                    )
                    losses.append(queue.read(result))
        is_halved = self._objective is None and self._options["loss"] == "squared_error"
        return np.concatenate(losses) * (1 + is_halved)  # the kernels' error is scikit-learn's

    def unpack(self, position: npt.ArrayLike) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Cut one position into layers.

        Parameters
        ----------
        position : array-like of shape (n_weights,)
            One particle's weights.

        Returns
        -------
        coefs, intercepts : list of ndarray
            They are shaped as scikit-learn's `coefs_` and `intercepts_`.
        """
        if np.shape(position) != (self.n_weights,):
            raise InputError(f"A position has shape {(self.n_weights,)}, not {np.shape(position)}.")
        layers = from_position(np.array(position), self._sizes)
        return [layer["weights"] for layer in layers], [layer["biases"] for layer in layers]

    def _positions(self, positions: npt.ArrayLike) -> Dense:
        with checks.input_errors("positions: "):
            array = checks.unwrapped(positions, True)
            array = array if isinstance(array, Strided) else np.asarray(array)
        if array.dtype.kind not in "biuf":
            raise InputError(f"positions must be real numbers, not {array.dtype}.")
        if array.ndim not in (1, 2) or array.shape[-1] != self.n_weights:
            turned = array.ndim == 2 and len(array) == self.n_weights
            raise InputError(
                f"positions has shape {array.shape}; this network needs (particles, "
                f"{self.n_weights}).{' Pass its transpose.' * turned}"
            )
        if isinstance(array, Strided) and array.dtype == self._dtype:
            return array
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(on_host(array).reshape(-1, self.n_weights), self._dtype)
