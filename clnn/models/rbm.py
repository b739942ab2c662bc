"""Restricted Boltzmann machines, with Bernoulli or Gaussian visible units."""

import warnings
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models import parameters
from clnn.models.estimator import estimator
from clnn.models.parameters import COUNT
from clnn.models.rbm_base import BaseBoltzmann
from clnn.public import documented_like
from clnn.rbm import solver, steps
from clnn.rbm.machine import Machine, Rule, Weights
from clnn.rbm.solver import RBMTrainingConfig
from clnn.runtime.device import Device, require_room
from clnn.runtime.direct import cpu_if_steps_are_small
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.strided import Strided
from clnn.sklearn_private import StrOptions
from clnn.training.learner import Supervision
from clnn.training.state import Progress, Rules, Stop, TrainingState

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
    _velocity: dict[str, np.ndarray] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from fresh weights for `n_iter` epochs, or until `target_error`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible units.
        y : None
            It is ignored.

        Returns
        -------
        self
        """
        if self._fit(X, True, self.n_iter) is Stop.INTERRUPT:
            warnings.warn("Training interrupted by user.", stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train for one more epoch, in batches of `batch_size`.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        self
        """
        if self._fit(X, not self.__sklearn_is_fitted__(), 1) is Stop.INTERRUPT:
            raise KeyboardInterrupt  # it is meant for the caller's loop
        return self

    def _fit(self, X: Any, is_fresh: bool, epochs: int) -> Stop | None:
        with self._fitting():
            X, dtype = self._inputs(X, is_fresh, getattr(self, "scaling", None))
            weights = int(self.n_components) * X.shape[1]
            batch, row_flops = int(self.batch_size), 2 * (3 + 2 * int(self.gibbs_steps)) * weights
            flops = int(epochs) * max(X.shape[0], batch) * row_flops
            device = self._device("Training a Boltzmann machine", flops)
            if device.family == "gpu" and not isinstance(X, Strided):
                device = cpu_if_steps_are_small(self.device, batch * row_flops) or device
            start = (self._fresh if is_fresh else self._resumed)(device, X.shape[1])
            (state,) = solver.train(device, X, [self._config(start, epochs)])
            self._adopt(state, np.result_type(dtype, self._dtype))
        return state.stop

    def _require_room(self, device: Device, inputs: int) -> None:
        units, itemsize = int(self.n_components), self._dtype.itemsize
        require_room(device, units * inputs * itemsize, "The machine")
        batch = int(self.batch_size)
        require_room(device, 2 * batch * max(units, inputs) * itemsize, f"A batch of {batch}")

    def _fresh(self, device: Device, inputs: int) -> TrainingState:
        """Draw the very weights that scikit-learn draws for this `random_state`."""
        self._require_room(device, inputs)
        self.random_state_ = random = check_random_state(self.random_state)
        units = self.n_components
        weights = Weights(
            random.normal(0, 0.01, (units, inputs)), np.zeros(units), np.zeros(inputs)
        )
        chain = np.zeros((self.batch_size, units), self._dtype)
        progress = Progress(seed=self._new_seed())
        return TrainingState([weights._asdict()], [], {"chain": chain}, progress)

    def _resumed(self, device: Device, inputs: int) -> TrainingState:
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
        velocity, seed = self._velocity, self._new_seed() if self._seed is None else self._seed
        return TrainingState(
            [machine.weights._asdict()],
            [[velocity]] if velocity and velocity["components"].shape == shape else [],
            {"chain": np.resize(chain, (self.batch_size, shape[0]))},  # batch_size may be new
            Progress(steps=self._draws, seed=seed),
            {"loss": list(getattr(self, "error_curve_", ()))},
        )

    def _new_seed(self) -> int:
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        return int(self.random_state_.randint(2**32, dtype=np.uint32))

    @property
    def _rate(self) -> float:
        return float(self.learning_rate)

    def _config(self, start: TrainingState, epochs: int, name: str = "") -> RBMTrainingConfig:
        rule = Rule(
            int(self.batch_size),
            self._rate,
            int(self.gibbs_steps),
            bool(self.persistent),
            self.momentum,
            self.weight_decay,
        )
        supervision = Supervision(Rules(int(epochs), self.target_error), bool(self.verbose))
        name = name or type(self).__name__
        return RBMTrainingConfig(start, self._gaussian, rule, bool(self.shuffle), supervision, name)

    def _adopt(self, state: TrainingState, dtype: np.dtype) -> None:
        """Set the fitted attributes."""
        for name, array in zip(WEIGHTS, Weights(**state.tensors[0]), strict=True):
            setattr(self, name, array.astype(dtype, order="F", copy=False))
        self.h_samples_ = state.extras["chain"].astype(dtype, copy=False)
        self.error_curve_ = list(state.curves.get("loss", ()))
        self.n_iter_ = state.progress.epochs
        self._seed, self._draws = state.progress.seed, state.progress.steps
        self._velocity = state.slots[0][0] if state.slots else None

    def _machines(self, by_entries: bool = False) -> list[Machine]:
        weights = Weights(*(np.asarray(getattr(self, name)) for name in WEIGHTS))
        if weights.components.shape != (*weights.hidden.shape, *weights.visible.shape) or (
            weights.hidden.ndim != 1 or weights.visible.ndim != 1 or not weights.components.size
        ):
            shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(WEIGHTS, weights, strict=True))
            raise InputError(f"These shapes do not make a machine: {shapes}.")
        for name, array in zip(WEIGHTS, weights, strict=True):
            if (array is weights.hidden or not by_entries) and not np.isfinite(array).all():
                raise InputError(f"{name} has a value that is NaN or infinite.")
        return [Machine(weights, self._gaussian)]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def gibbs(self, v: Any, n_steps: int = 1) -> np.ndarray:
        """Sample the hidden units from the visible ones, and the visible ones from those.

        Parameters
        ----------
        v : array-like of shape (n_samples, n_features) or (n_features,)
            The visible units to start from.
        n_steps : int, default=1
            How many times to go up and down.

        Returns
        -------
        ndarray shaped as `v`
            Bernoulli units come back as booleans.
        """
        check_is_fitted(self)
        if not isinstance(n_steps, Integral) or n_steps < 1:
            raise InputError(f"n_steps must be a whole number from 1; got {n_steps!r}.")
        single = not scipy.sparse.issparse(v) and np.ndim(v) == 1
        with warnings.catch_warnings():  # its own results, fed back, have no column names
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            rows, dtype = self._inputs(np.asarray(v)[None] if single else v)
        route = [(0, steps.gibbs(int(n_steps)))]
        drawn = self._infer(self._machines(), route, rows, seed=self._new_seed())
        drawn = self._unscaled(drawn, dtype if self._gaussian else bool)
        return drawn[0] if single else drawn

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how likely each row is. Higher is likelier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible units.

        Returns
        -------
        ndarray of shape (n_samples,)
            For Bernoulli units, the pseudo-likelihood, estimated from one flipped feature a row.
            For Gaussian ones, minus the free energy: the log-likelihood, up to a constant.
        """
        check_is_fitted(self)
        X, dtype = self._inputs(X)
        flips = None
        if not self._gaussian:
            random = check_random_state(self.random_state)
            flips = random.randint(0, X.shape[1], X.shape[0]).astype(np.int32)
        scores = self._infer(self._machines(), [(0, steps.SCORE)], X, flips=flips)
        return scores.ravel().astype(dtype, copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")


@estimator
class BernoulliRBM(BaseRBM):
    """A restricted Boltzmann machine for inputs from 0 to 1, on an OpenCL device.

    Every parameter and attribute of `sklearn.neural_network.BernoulliRBM` means the same here.

    Parameters
    ----------
    n_components : int, default=256
        The number of hidden units.
    learning_rate : float, default=0.1
        The size of each update.
    batch_size : int, default=10
        The rows in one update.
    n_iter : int, default=10
        The number of epochs.
    verbose : int, default=0
        Whether to print a score after each epoch.
    random_state : int, RandomState or None, default=None
        The seed of the first weights and of all sampling.
    shuffle : bool, default=False
        Whether each epoch takes the rows in a new order. Rows that are sorted by class need it.
    persistent : bool, default=True
        Whether `batch_size` Gibbs chains go on from batch to batch. If False they start from each
        batch's rows, which is plain contrastive divergence.
    gibbs_steps : int, default=1
        How many steps the chains take for each batch: the k of CD-k.
    momentum : float, default=0.0
        The share of each update that is carried into the next.
    weight_decay : float, default=0.0
        Each update also takes `learning_rate` times this share off every weight.
    target_error : float, default=None
        Training stops once an epoch's reconstruction error is at most this.
    device : str, int, Device or list, default=None
        Where to compute. See `clnn.get_device`.
    dtype : {"float32", "float64"}, default="float32"
        The type of all arithmetic.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights. You may edit or replace them.
    intercept_hidden_ : ndarray of shape (n_components,)
        The hidden units' biases.
    intercept_visible_ : ndarray of shape (n_features,)
        The visible units' biases.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden units of the persistent chains.
    error_curve_ : list of float
        After each epoch, the mean squared difference between rows and what `reconstruct` makes of
        them, on up to 1024 rows from all parts of X.
    n_iter_ : int
        The epochs that the last call ran.
    n_features_in_ : int
        The number of visible units.
    feature_names_in_ : ndarray
        Their names, if X had any.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data / 16
    >>> clnn.BernoulliRBM(32, random_state=0).fit_transform(X).shape
    (1797, 32)
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float = 0.1
    batch_size: int = 10
    n_iter: int = 10
    verbose: int = 0
    random_state: int | np.random.RandomState | None = None
    shuffle: bool = False
    persistent: bool = True
    gibbs_steps: int = 1
    momentum: float = 0.0
    weight_decay: float = 0.0
    target_error: float | None = None
    device: DeviceSpec = None
    dtype: Any = "float32"

    _gaussian = False


@documented_like(BernoulliRBM)
@estimator
class GaussianRBM(BaseRBM):
    """A restricted Boltzmann machine for real values: its visible units are normal, of variance 1.

    It has the parameters and attributes of `clnn.BernoulliRBM`, and `scaling`.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        "auto" is 1.5 / `n_components`, at most 0.05, times 1 − `momentum`.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    scaling : {"standard", "standard_nonbinary", "minmax"} or None, default="standard"
        How to scale each feature, as measured in the first fit. Weights and errors are in the
        scaled units, while `gibbs` and `reconstruct` answer in the units of X.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.datasets import load_wine
    >>> X = load_wine().data
    >>> clnn.GaussianRBM(8, random_state=0).fit(X).reconstruct(X).shape
    (178, 13)
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float | str = "auto"
    batch_size: int = 10
    n_iter: int = 10
    verbose: int = 0
    random_state: int | np.random.RandomState | None = None
    shuffle: bool = True
    persistent: bool = True
    gibbs_steps: int = 1
    momentum: float = 0.0
    weight_decay: float = 0.0
    target_error: float | None = None
    scaling: str | None = "standard"
    device: DeviceSpec = None
    dtype: Any = "float32"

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
