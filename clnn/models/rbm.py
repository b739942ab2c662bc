"""Restricted Boltzmann machines, with Bernoulli or Gaussian visible units."""

import operator
import warnings
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from clnn.coding.checks import generator
from clnn.coding.scaling import Scaler, restored_scaler, saved_scaler
from clnn.errors import InputError
from clnn.formats.saved_values import Arrays, Description, Saved, prefixed, under
from clnn.models.estimator import checked_params, estimator, own_params
from clnn.models.rbm_base import BaseBoltzmann
from clnn.public import documented_like
from clnn.rbm import solver, steps
from clnn.rbm.inference import WEIGHTS, require_finite
from clnn.rbm.machine import Machine, Rule, Weights
from clnn.rbm.repeating import RepeatedEpoch
from clnn.training.settings import AUTO, POSITIVE, Count, Flag, Scaling
from clnn.training.state import Progress, Rules, Stop, TrainingState

_PUBLIC = ("n_features_in_", "feature_names_in_", "n_iter_", "random_state_")


class _Repeat(NamedTuple):
    """The last ``partial_fit``'s `epoch`, for as long as these `parameters` and `dtype` stay."""

    epoch: RepeatedEpoch
    parameters: list[Any]
    dtype: np.dtype


class BaseRBM(BaseBoltzmann):
    """One machine. Its hidden units are Bernoulli units."""

    _private = ("_scaler", "_kept", "_repeat")
    _saved_attributes = (*_PUBLIC, "_seed", "_draws")

    # A machine whose weights were set by hand has none of these yet.
    _scaler: Scaler | None = None
    _seed: int | None = None
    _draws = 0
    _repeat: _Repeat | None = None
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
        if self._repeat and self._repeated(self._repeat, X):
            return self
        if self._fit(X, not self.__sklearn_is_fitted__(), 1) is Stop.INTERRUPT:
            raise KeyboardInterrupt  # it is meant for the caller's loop
        return self

    def _fit(self, X: Any, is_fresh: bool, epochs: int) -> Stop | None:
        with self._fitting():
            scaling = checked_params(self).get("scaling")
            if is_fresh:
                x, dtype, scaler = self._first_inputs(X, scaling)
            else:
                (_, x, dtype), scaler = self._inference(X), self._scaler
            job = self.__clnn_job__(x.shape[1], epochs, type(self).__name__, is_fresh)
            (state,) = solver.train(self.device, x, [job])
            self.__clnn_adopt__(state, dtype, scaler)
            self.__dict__.pop("_repeat", None)
            if not is_fresh and type(X) is type(x) is np.ndarray and X.dtype.kind in "biuf":
                epoch = RepeatedEpoch(self.device, job._replace(start=lambda _: state), x, scaler)
                self._repeat = _Repeat(epoch, list(own_params(self).values()), X.dtype)
        return state.stop

    def _repeated(self, repeat: _Repeat, X: Any) -> bool:
        """Take the direct path, and tell whether it could serve."""
        own = vars(self)
        arrays: list[Any] = [own.get(name) for name in (*WEIGHTS, "h_samples_")]
        if {*map(type, arrays), type(X)} != {np.ndarray} or X.dtype != repeat.dtype:
            return False
        is_same = all(map(operator.is_, own_params(self).values(), repeat.parameters))
        if not is_same or "feature_names_in_" in own or type(own.get("error_curve_")) is not list:
            return False
        start = TrainingState(
            [dict(zip(Weights._fields, arrays[:3], strict=True))],
            [[self._velocity]] if self._velocity else [],
            {"chain": arrays[3]},
            Progress(steps=self._draws, seed=own["_seed"]),
            {"loss": self.error_curve_},
        )
        if state := repeat.epoch(start, X):
            self.__clnn_adopt__(
                state, np.float32 if X.dtype.char == "f" else np.float64, self._scaler
            )
        return state is not None

    def __clnn_job__(
        self, inputs: int, epochs: int, name: str, is_fresh: bool = True
    ) -> solver.Job:
        own = int(self.gibbs_steps), bool(self.persistent), self.momentum, self.weight_decay
        rule = Rule(int(self.batch_size), self._rate, *own)
        rules = Rules(int(epochs), self.target_error, incremental=not is_fresh)
        shape, start = (int(self.n_components), inputs), self._fresh if is_fresh else self._resumed
        return solver.Job(
            shape, start, self._gaussian, rule, rules, bool(self.shuffle), bool(self.verbose), name
        )

    def _fresh(self, shape: tuple[int, int]) -> TrainingState:
        """Draw the very weights that scikit-learn draws for this `random_state`."""
        self.random_state_ = random = generator(self.random_state)
        weights = Weights(random.normal(0, 0.01, shape), *map(np.zeros, shape))
        chain = np.zeros((self.batch_size, shape[0]), self.dtype)
        return TrainingState(
            [weights._asdict()], [], {"chain": chain}, Progress(seed=self._new_seed())
        )

    def _resumed(self, shape: tuple[int, int]) -> TrainingState:
        require_finite(machines := self.__clnn_machines__())
        if (present := machines[0].weights.components.shape) != shape:
            raise InputError(
                f"The machine has {present[0]} hidden and {present[1]} visible units, and cannot "
                f"go on with {shape[0]} and {shape[1]}. Call fit."
            )
        chain = np.asarray(getattr(self, "h_samples_", np.zeros((1, shape[0]))))
        if chain.shape[1:] != shape[:1]:
            raise InputError(f"h_samples_ has shape {chain.shape}; it needs {shape[0]} columns.")
        curve = getattr(self, "error_curve_", [])
        velocity, seed = self._velocity, self._new_seed() if self._seed is None else self._seed
        return TrainingState(
            [machines[0].weights._asdict()],
            [[velocity]] if velocity and velocity["components"].shape == shape else [],
            {"chain": np.resize(chain, (self.batch_size, shape[0]))},  # batch_size may be new
            Progress(steps=self._draws, seed=seed),
            {"loss": curve if type(curve) is list else list(curve)},
        )

    def _new_seed(self) -> int:
        if not hasattr(self, "random_state_"):
            self.random_state_ = generator(self.random_state)
        return int(self.random_state_.randint(2**32, dtype=np.uint32))

    @property
    def _rate(self) -> float:
        return float(self.learning_rate)

    def __clnn_adopt__(self, state: TrainingState, dtype: type, scaler: Scaler | None) -> None:
        """Set the fitted attributes, in the wider of this type and the model's."""
        wider = np.result_type(dtype, self.dtype)
        for name, array in zip(WEIGHTS, Weights(**state.tensors[0]), strict=True):
            setattr(self, name, array.astype(wider, order="F", copy=False))
        self.h_samples_ = state.extras["chain"].astype(wider, copy=False)
        self.error_curve_ = state.curves.get("loss", [])
        self.n_features_in_, self.n_iter_ = self.components_.shape[1], state.progress.epochs
        self._seed, self._draws = state.progress.seed, state.progress.steps
        self._velocity, self._scaler = state.slots[0][0] if state.slots else None, scaler

    def __clnn_machines__(self) -> list[Machine]:
        if "components_" not in vars(self) or "_scaler" not in vars(self):
            check_is_fitted(self)
            self._restore()
        weights = Weights(*(np.asarray(getattr(self, name)) for name in WEIGHTS))
        if weights.components.shape != (*weights.hidden.shape, *weights.visible.shape) or (
            weights.hidden.ndim != 1 or weights.visible.ndim != 1 or not weights.components.size
        ):
            shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(WEIGHTS, weights, strict=True))
            raise InputError(f"These shapes do not make a machine: {shapes}.")
        return [Machine(weights, self._gaussian, self._scaler)]

    def __copy__(self) -> Self:
        """Give the copy a curve of its own, since `partial_fit` extends it in place."""
        if hasattr(other := super().__copy__(), "error_curve_"):
            other.error_curve_ = list(self.error_curve_)
        other.__dict__.pop("_repeat", None)
        return other

    def _pack(self) -> dict[str, Any]:
        return {"arrays": saved_scaler("x", self._scaler)}

    def _unpack(self, form: dict[str, Any]) -> None:
        self._scaler = restored_scaler("x", form["arrays"])

    def __clnn_saved__(self) -> Saved:
        description, arrays = super().__clnn_saved__()
        require_finite(machines := self.__clnn_machines__())
        arrays |= prefixed("weights.", machines[0].weights._asdict())
        arrays |= prefixed("velocity.", self._velocity or {})
        for name, attribute in (("chain", "h_samples_"), ("curve.error", "error_curve_")):
            if hasattr(self, attribute):
                arrays[name] = np.asarray(getattr(self, attribute))
        return description, arrays

    @classmethod
    def __clnn_restore__(cls, description: Description, arrays: Arrays) -> Self:
        model = super().__clnn_restore__(description, arrays)
        for name, array in zip(WEIGHTS, Weights(**under("weights.", arrays)), strict=True):
            setattr(model, name, np.asfortranarray(array))
        if "chain" in arrays:
            model.h_samples_ = arrays["chain"]
        if "curve.error" in arrays:
            model.error_curve_ = arrays["curve.error"].tolist()
        if velocity := under("velocity.", arrays):
            model._velocity = Weights(**velocity)._asdict()
        require_finite(model.__clnn_machines__())
        return model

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
        if not isinstance(n_steps, Integral) or n_steps < 1:
            raise InputError(f"n_steps must be a whole number from 1; got {n_steps!r}.")
        single = not scipy.sparse.issparse(v) and np.ndim(v) == 1
        with warnings.catch_warnings():  # its own results, fed back, have no column names
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            inference, x, dtype = self._inference(np.asarray(v)[None] if single else v)
        drawn = inference.sample(steps.gibbs(int(n_steps)), x, seed=self._new_seed())
        drawn = self._scaler.restore(drawn) if self._scaler else drawn
        drawn = drawn.astype(dtype if self._gaussian else bool, copy=False)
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
        (inference, x, dtype), flips = self._inference(X), None
        if not self._gaussian:
            random = generator(self.random_state)
            flips = random.randint(0, x.shape[1], x.shape[0]).astype(np.int32)
        return inference.sample(steps.SCORE, x, flips=flips).ravel().astype(dtype, copy=False)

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

    n_components: Count = 256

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

    n_components: Count = 256
    _: KW_ONLY
    learning_rate: Annotated[float | str, POSITIVE, AUTO] = "auto"
    shuffle: Flag = True
    scaling: Scaling = "standard"

    _gaussian = True

    @property
    def _rate(self) -> float:
        # Each hidden unit adds to the same correction, so many of them overshoot together.
        auto = min(0.05, 1.5 / self.n_components) * (1 - self.momentum)
        return auto if self.learning_rate == "auto" else super()._rate
