"""Restricted Boltzmann machines, with Bernoulli or Gaussian visible units."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models import parameters
from clnn.models.parameters import COUNT
from clnn.models.rbm_base import BaseBoltzmann, reporter
from clnn.ops import rbm_steps
from clnn.ops.rbm import Machine, Rule, Weights
from clnn.runtime.device import Device, require_room
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import StrOptions
from clnn.training import contrastive
from clnn.training.contrastive import Lesson, Standing

WEIGHTS = ("components_", "intercept_hidden_", "intercept_visible_")


class BaseRBM(BaseBoltzmann):
    """One machine. Its hidden units are Bernoulli units."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseBoltzmann._parameter_constraints,
        "n_components": [COUNT],
    }

    # A machine whose weights were set by hand has none of these yet.
    _seed: int | None = None
    _draws = 0
    _velocity: Weights | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from fresh weights for `n_iter` epochs, or until `target_error`."""
        if self._fit(X, True, self.n_iter).interrupted:
            warnings.warn("Training interrupted by user.", stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train for one more epoch on `X`, in batches of `batch_size`."""
        if self._fit(X, not self.__sklearn_is_fitted__(), 1).interrupted:
            raise KeyboardInterrupt  # it is meant for the caller's loop
        return self

    def _fit(self, X: Any, first: bool, epochs: int) -> Standing:
        with self._fitting():
            device = self._device("Training a Boltzmann machine")
            X, dtype = self._inputs(X, first, getattr(self, "scaling", None))
            start = self._fresh(device, X.shape[1]) if first else self._resumed(device, X.shape[1])
            (standing,) = contrastive.train(device, X, [self._lesson(start, epochs)])
            self._adopt(standing, np.result_type(dtype, self._dtype))
        return standing

    def _require_room(self, device: Device, inputs: int) -> None:
        units, itemsize = int(self.n_components), self._dtype.itemsize
        require_room(device, units * inputs * itemsize, "The machine")
        batch = int(self.batch_size)
        require_room(device, 2 * batch * max(units, inputs) * itemsize, f"A batch of {batch}")

    def _fresh(self, device: Device, inputs: int) -> Standing:
        """scikit-learn's very weights, for one `random_state`."""
        self._require_room(device, inputs)
        self.random_state_ = random = check_random_state(self.random_state)
        units = self.n_components
        weights = Weights(
            random.normal(0, 0.01, (units, inputs)), np.zeros(units), np.zeros(inputs)
        )
        chain = np.zeros((self.batch_size, units), self._dtype)
        return Standing(Machine(weights, self._gaussian), chain, self._new_seed())

    def _resumed(self, device: Device, inputs: int) -> Standing:
        (machine,) = self._machines()
        if (shape := machine.weights.components.shape) != (self.n_components, inputs):
            raise InputError(
                f"The machine has {shape[0]} hidden and {shape[1]} visible units, and cannot go on "
                f"with {self.n_components} and {inputs}. Call fit."
            )
        self._require_room(device, inputs)
        chain = np.asarray(getattr(self, "h_samples_", np.zeros((1, shape[0]))))
        if chain.shape[1:] != shape[:1]:
            raise InputError(f"h_samples_ has shape {chain.shape}; it needs {shape[0]} columns.")
        return Standing(
            machine,
            np.resize(chain, (self.batch_size, shape[0])),  # batch_size may have changed
            self._new_seed() if self._seed is None else self._seed,
            self._draws,
            self._velocity if self._velocity and self._velocity[0].shape == shape else None,
            tuple(getattr(self, "error_curve_", ())),
        )

    def _new_seed(self) -> int:
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        return int(self.random_state_.randint(2**32, dtype=np.uint32))

    @property
    def _rate(self) -> float:
        return float(self.learning_rate)

    def _lesson(self, start: Standing, epochs: int, name: str = "") -> Lesson:
        rule = Rule(
            int(self.batch_size),
            self._rate,
            int(self.gibbs_steps),
            bool(self.persistent),
            self.momentum,
            self.weight_decay,
        )
        watcher = reporter(name or type(self).__name__, self._gaussian) if self.verbose else None
        return Lesson(start, rule, int(epochs), bool(self.shuffle), self.target_error, watcher)

    def _adopt(self, standing: Standing, dtype: np.dtype) -> None:
        """Set the fitted attributes."""
        for name, array in zip(WEIGHTS, standing.machine.weights, strict=True):
            setattr(self, name, array.astype(dtype, order="F", copy=False))
        self.h_samples_ = standing.chain.astype(dtype, copy=False)
        self.error_curve_ = list(standing.errors)
        self.n_iter_ = standing.epochs
        self._seed, self._draws, self._velocity = standing.seed, standing.draws, standing.velocity

    def _machines(self) -> list[Machine]:
        weights = Weights(*(np.asarray(getattr(self, name)) for name in WEIGHTS))
        if weights.components.shape != (*weights.hidden.shape, *weights.visible.shape) or (
            weights.hidden.ndim != 1 or weights.visible.ndim != 1 or not weights.components.size
        ):
            shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(WEIGHTS, weights, strict=True))
            raise InputError(f"These shapes do not make a machine: {shapes}.")
        for name, array in zip(WEIGHTS, weights, strict=True):
            if not np.isfinite(array).all():
                raise InputError(f"{name} has a value that is NaN or infinite.")
        return [Machine(weights, self._gaussian)]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def gibbs(self, v: Any, n_steps: int = 1) -> np.ndarray:
        """Sample the hidden units from `v` and the visible ones from those, `n_steps` times over.

        `v` is a matrix or one row. Bernoulli units come back as booleans.
        """
        check_is_fitted(self)
        if not isinstance(n_steps, Integral) or n_steps < 1:
            raise InputError(f"n_steps must be a whole number from 1; got {n_steps!r}.")
        single = not scipy.sparse.issparse(v) and np.ndim(v) == 1
        with warnings.catch_warnings():  # its own results, fed back, have no column names
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            rows, dtype = self._inputs(np.asarray(v)[None] if single else v)
        route = [(0, rbm_steps.gibbs(int(n_steps)))]
        drawn = self._infer(self._machines(), route, rows, seed=self._new_seed())
        drawn = self._unscaled(drawn, dtype if self._gaussian else bool)
        return drawn[0] if single else drawn

    def score_samples(self, X: Any) -> np.ndarray:
        """How likely each row is: higher is likelier.

        For Bernoulli units it is the pseudo-likelihood, estimated from one flipped feature a row.
        For Gaussian ones it is minus the free energy: the log-likelihood, up to a constant.
        """
        check_is_fitted(self)
        X, dtype = self._inputs(X)
        flips = None
        if not self._gaussian:
            random = check_random_state(self.random_state)
            flips = random.randint(0, X.shape[1], X.shape[0]).astype(np.int32)
        scores = self._infer(self._machines(), [(0, rbm_steps.SCORE)], X, flips=flips)
        return scores.ravel().astype(dtype, copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")


class BernoulliRBM(BaseRBM):
    """scikit-learn's BernoulliRBM on an OpenCL device, for inputs from 0 to 1.

    Every parameter and fitted attribute of `sklearn.neural_network.BernoulliRBM` means the same
    here. These are added.

    Parameters
    ----------
    shuffle : take the rows in a new order each epoch. Rows that are sorted by class need it.
    persistent : keep `batch_size` Gibbs chains going from batch to batch. If False they start from
        each batch's rows, which is plain contrastive divergence.
    gibbs_steps : how many steps the chains take for each batch: the k of CD-k.
    momentum : the share of each update that is carried into the next.
    weight_decay : each update also takes `learning_rate` times this share off every weight.
    target_error : stop once an epoch's reconstruction error is at most this.
    device : see `clnn.get_device`.
    dtype : ``"float32"`` or ``"float64"``, for all arithmetic.

    Attributes
    ----------
    error_curve_ : after each epoch, the mean squared difference between rows and what `reconstruct`
        makes of them, on up to 1024 rows from all parts of X.
    n_iter_ : the epochs that the last call ran.
    """

    _gaussian = False

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        shuffle: bool = False,
        persistent: bool = True,
        gibbs_steps: int = 1,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        target_error: float | None = None,
        device: DeviceSpec = None,
        dtype: Any = "float32",
    ) -> None:
        self._keep(locals())


class GaussianRBM(BaseRBM):
    """A restricted Boltzmann machine for real values: its visible units are normal, of variance 1.

    It has the parameters and attributes of `clnn.BernoulliRBM`, with these differences.

    Parameters
    ----------
    learning_rate : ``"auto"`` is 1.5 / `n_components`, at most 0.05, times 1 − `momentum`.
    shuffle : True by default.
    scaling : ``"standard"`` gives each feature a mean of 0 and a variance of 1, as measured in the
        first fit. Weights and errors are then in those units, while `gibbs` and `reconstruct`
        answer in the units of X. None takes X as it is.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseRBM._parameter_constraints,
        "learning_rate": [*BaseRBM._parameter_constraints["learning_rate"], StrOptions({"auto"})],
        "scaling": parameters.CONSTRAINTS["scaling"],
    }

    _gaussian = True

    @property
    def _rate(self) -> float:
        # Each hidden unit adds to the same correction, so many of them overshoot together.
        auto = min(0.05, 1.5 / self.n_components) * (1 - self.momentum)
        return auto if self.learning_rate == "auto" else super()._rate

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | str = "auto",
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        shuffle: bool = True,
        persistent: bool = True,
        gibbs_steps: int = 1,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        target_error: float | None = None,
        scaling: str | None = "standard",
        device: DeviceSpec = None,
        dtype: Any = "float32",
    ) -> None:
        self._keep(locals())
