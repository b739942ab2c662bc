"""A network's error as the objective of any population-based optimiser."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import numpy.typing as npt
import scipy.sparse
from sklearn.utils import check_array

from clnn.errors import InputError
from clnn.models import validation
from clnn.models.spreading import digest, joined, spread
from clnn.ops.feed import Feed
from clnn.ops.fitness import Fitness, from_position
from clnn.ops.fitness_plans import VARIANTS, Job, plan
from clnn.ops.network import ACTIVATIONS, Recipe, Samples
from clnn.runtime.device import Device, budget, capable, require_room
from clnn.runtime.queue import Queue
from clnn.runtime.selection import DeviceSpec, get_devices
from clnn.runtime.sharing import Crew
from clnn.runtime.team import Team


class SwarmFitness:
    """Evaluates many weight vectors of one network on the same samples.

    Call it with positions of shape (particles, n_weights) to get each particle's mean squared
    error. A position holds, layer after layer, the (fan_in, fan_out) weights by row, then that
    layer's biases. The samples are copied to the device once, here, or if they
    do not fit, in windows on each call.

    Parameters
    ----------
    layer_sizes : the units of every layer, from the inputs to the outputs.
    X, Y : the inputs, dense or sparse, and the wanted outputs; a row for each sample.
    activation : ``"logistic"``, ``"tanh"``, ``"relu"``, ``"softsign"`` or ``"identity"``.
    output_activation : the same, or ``"softmax"``.
    loss : ``"squared_error"``, averaged over samples and outputs; or ``"log_loss"``, averaged over
        samples, for logistic or softmax outputs.
    sample_weight : each sample's weight in that average.
    device : see `clnn.get_device`.
    comm : an mpi4py communicator. Its ranks all make the same calls, and share the particles.
    dtype : ``"float32"`` or ``"float64"``, for the arithmetic.
    variant : ``"auto"``, ``"vector"``, ``"gemm"``, ``"private"`` or ``"local"``.

    Attributes
    ----------
    n_weights : the length of a position.
    """

    def __init__(
        self,
        layer_sizes: Sequence[int],
        X: Any,
        Y: Any,
        *,
        activation: str = "logistic",
        output_activation: str = "logistic",
        loss: str = "squared_error",
        sample_weight: Any = None,
        device: DeviceSpec = None,
        comm: Any = None,
        dtype: Any = "float32",
        variant: str = "auto",
    ) -> None:
        self._comm, team = comm, Team.of(comm)
        with team.together():
            self._choose(layer_sizes, activation, output_activation, loss, dtype, variant)
            team.require_same(self._options | {"layer_sizes": self._sizes, "variant": None})
            self._options["device"] = device
            self._samples = samples = self._gathered(team, X, Y, sample_weight)
            self._crew = Crew(capable(team.devices(device), self._dtype))
            names = self._dtype.name, activation, output_activation, loss
            recipe = Recipe(*names, False, "gradient", False, samples.sparse)
            self._job = job = Job(recipe, self._sizes, 1, len(samples))
            self.n_weights = job.weights
            # The kernels' squared error is scikit-learn's, which is halved.
            self._scale = (2 if loss == "squared_error" else 1) / samples.total_weight()
            self._data: dict[Device, dict[str, Any]] = {}
            with Queue(self._crew.devices[0]) as queue:
                plan(queue.device, job, variant)  # refuses now what the variant cannot hold
                self._feed(queue)

    @cached_property
    def _crew(self) -> Crew:
        """An unpickled objective chooses its devices when it is first called."""
        return Crew(capable(get_devices(self._options["device"]), self._dtype))

    def _choose(
        self,
        layer_sizes: Any,
        activation: str,
        output_activation: str,
        loss: str,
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
            "activation": _choice("activation", activation, ACTIVATIONS),
            "output_activation": _choice(
                "output_activation", output_activation, (*ACTIVATIONS, "softmax")
            ),
            "loss": _choice("loss", loss, ("squared_error", "log_loss")),
            "variant": _choice("variant", variant, ("auto", *VARIANTS)),
            "dtype": validation.float_dtype(dtype),
        }
        self._sizes, self._variant = tuple(map(int, sizes)), variant
        self._dtype: np.dtype = self._options["dtype"]
        if loss == "log_loss" and output_activation not in ("logistic", "softmax"):
            raise InputError("loss='log_loss' needs output_activation='logistic' or 'softmax'.")

    def _feed(self, queue: Queue) -> Feed:
        feed = Feed(queue, self._samples, data=self._data.get(queue.device))
        self._data[queue.device] = feed.data
        return feed

    def _gathered(self, team: Team, *arrays: Any) -> Samples:
        with validation.input_errors():
            if team.size == 1:
                x, y, weights = self._checked(*arrays)
            else:
                own, _, (y, weights) = spread(team, arrays, self._checked)
                x = joined(team.gather(own))
            return Samples(x, y, validation.relative_weights(weights, self._dtype)[0])

    def _checked(self, X: Any, Y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """Copies in the kernels' layout: the caller's later changes must not reach the device."""
        validation.require_sound_indices(X)
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        Y = check_array(Y, ensure_2d=False, ensure_all_finite=False, input_name="Y")
        Y = Y.reshape(len(Y), -1)
        if (X.shape[1], Y.shape[1]) != (self._sizes[0], self._sizes[-1]) or X.shape[0] != len(Y):
            raise InputError(
                f"X has shape {X.shape} and Y {Y.shape}; layers of {self._sizes} need "
                f"(samples, {self._sizes[0]}) and (samples, {self._sizes[-1]})."
            )
        x, y = validation.finite(X, None, self._dtype), validation.finite(Y, None, self._dtype, "Y")
        if self._options["loss"] == "log_loss" and (y.min() < 0 or y.max() > 1):
            raise InputError(f"loss='log_loss' needs Y within 0..1, not {y.min()}..{y.max()}.")
        weights = validation.sample_weights(sample_weight, len(y))
        x = x.copy() if scipy.sparse.issparse(x) or x is X else x
        return x, y.copy(), None if weights is None else weights.copy()

    def __call__(self, positions: npt.ArrayLike) -> Any:
        """Each particle's loss in float64, or infinity where that is not finite.

        A single position gives a single number.
        """
        team = Team.of(self._comm)
        with team.together():
            rows = self._positions(positions)
            if team.size > 1 and not team.agrees(digest(rows)):
                raise InputError("Every rank must pass the same positions. Seed the optimiser.")
            losses, mine = np.zeros(len(rows)), team.share(len(rows))
            if len(own := rows[mine]):
                losses[mine] = joined(self._crew.run(len(own), partial(self._evaluate, own)))
            team.sum(losses)
        return losses if np.ndim(positions) == 2 else float(losses[0])

    def _evaluate(self, rows: np.ndarray, device: Device, first: int, end: int) -> np.ndarray:
        require_room(device, rows[0].nbytes, "One position")
        most = max(1, budget(device, 4) // (2 * rows[0].nbytes))
        losses = []
        for part in np.split(rows[first:end], range(most, end - first, most)):
            with Queue(device) as queue:
                feed, result = self._feed(queue), queue.empty(len(part), self._dtype)
                job = replace(self._job, particles=len(part), rows=feed.window)
                fitness = Fitness(queue, job, self._variant, feed, self.n_weights, self._scale)
                fitness.enqueue(result, queue.share(part))
                losses.append(queue.read(result))
        return np.concatenate(losses)

    def unpack(self, position: npt.ArrayLike) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """One position as scikit-learn's `coefs_` and `intercepts_`."""
        if np.shape(position) != (self.n_weights,):
            raise InputError(f"A position has shape {(self.n_weights,)}, not {np.shape(position)}.")
        coefs, intercepts = from_position(np.array(position), self._sizes)
        return coefs, intercepts

    def _positions(self, positions: npt.ArrayLike) -> np.ndarray:
        with validation.input_errors("positions: "):
            array = np.asarray(positions)
        if array.dtype.kind not in "biuf":
            raise InputError(f"positions must be real numbers, not {array.dtype}.")
        if array.ndim not in (1, 2) or array.shape[-1] != self.n_weights:
            turned = array.ndim == 2 and len(array) == self.n_weights
            raise InputError(
                f"positions has shape {array.shape}; this network needs (particles, "
                f"{self.n_weights}).{' Pass its transpose.' * turned}"
            )
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(array.reshape(-1, self.n_weights), self._dtype)

    def __getstate__(self) -> dict[str, Any]:
        """The samples, without the devices, their buffers or the communicator.

        So unpickling opens no device. An error there would hang a pool of processes.
        """
        state = {name: value for name, value in vars(self).items() if name != "_crew"}
        return state | {"_comm": None, "_data": {}}


def _choice(name: str, value: Any, known: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{name} must be one of {', '.join(known)}; got {value!r}.")
    return value
