"""What MLPClassifier and MLPRegressor share: parameters in, a call to training, attributes out."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.formats.dataset import Schema
from clnn.models import initial, parameters, pruning, scaling, validation
from clnn.models.estimator import DeviceEstimator, fallback
from clnn.models.scaling import Scaler
from clnn.models.spreading import ROW_UNIT, digest, joined, spread
from clnn.models.steering import Steering
from clnn.models.validation import input_errors
from clnn.ops.backprop import predict
from clnn.ops.network import Parameters, Recipe, Samples
from clnn.runtime.device import Device, capable, require_room
from clnn.runtime.selection import only_device
from clnn.runtime.sharing import crew_for
from clnn.runtime.team import Team
from clnn.sparse.inference import rows_of
from clnn.training import backprop, swarm
from clnn.training.progress import Progress, Standing, Stop
from clnn.training.run import Keeper, Training, Watchers

# What a fit learns about the data's columns and labels, as against the weights.
CODING = (
    *("n_features_in_", "n_outputs_", "out_activation_", "_fitted_with"),
    *("classes_", "feature_names_in_", "_labels", "_x_scaler", "_y_scaler", "_schema"),
)


def has_partial_fit(model: "BaseMLP") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit is not available with solver='lbfgs'.")
    return True


class BaseMLP(DeviceEstimator, ABC):
    """A multilayer perceptron. A subclass says how its targets are coded and scored."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = parameters.CONSTRAINTS

    _x_scaler: Scaler | None = None
    _schema: Schema  # how `clnn train` read its file
    out_activation_: str

    # A model may be given scikit-learn's fitted attributes by hand. It then lacks the next four.

    @fallback
    def n_features_in_(self) -> int:
        return len(self.coefs_[0])

    @fallback
    def n_outputs_(self) -> int:
        return int(np.size(self.intercepts_[-1]))

    @fallback
    def _fitted_with(self) -> dict[str, Any]:
        loss = {"exp": "poisson", "softmax": "log_loss"}.get(self.out_activation_, self.loss)
        return {"loss": loss, "scaling": None, "density": None}

    @fallback
    def _standing(self) -> Standing:
        progress = Progress(getattr(self, "n_iter_", 0), getattr(self, "t_", 0))
        curves = {"loss": list(getattr(self, "loss_curve_", ()))}
        return Standing(self._parameters(), progress=progress, curves=curves)

    def _set_by_hand(self, name: str) -> Any:
        if not hasattr(self, name):
            raise NotFittedError(f"This {type(self).__name__} has no {name}. Set it, or call fit.")
        return getattr(self, name)

    def _require_fitted(self) -> None:
        check_is_fitted(self)
        for name in ("intercepts_", "out_activation_"):
            self._set_by_hand(name)

    @abstractmethod
    def _learn_targets(self, y: Any, first: bool, classes: Any, incremental: bool) -> None:
        """Set `n_outputs_` and `out_activation_` on a `first` fit; else check `y` against them."""

    @abstractmethod
    def _encode(self, y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The network's targets for `y`, and each sample's weight."""

    @abstractmethod
    def _rate(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        """What `score` would give, from encoded targets and the network's outputs."""

    @abstractmethod
    def _decode(self, outputs: np.ndarray, dtype: type) -> Any:
        """What `predict` gives for the network's outputs."""

    @property
    def _exclusive(self) -> bool:
        return False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train on `X` and `y`.

        With `X_val` and `y_val`, training stops once their loss has not fallen by `tol` for
        `n_iter_no_change` epochs, and the weights of the best epoch are restored.
        """
        return self._fit(X, y, sample_weight, (X_val, y_val), incremental=False)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        held_out: tuple[Any, Any],
        incremental: bool,
        classes: Any = None,
        keeper: Keeper | None = None,
        scaler: Scaler | None = None,
    ) -> Self:
        """`scaler` is used in place of one that is measured on X."""
        fitted_with, team = vars(self).get("_fitted_with"), Team.of(self.comm)
        with team.together(), self._fitting():
            with input_errors():
                parameters.check_together(self, incremental)
                first = not (self.__sklearn_is_fitted__() and (self.warm_start or incremental))
                if not first:
                    self._require_fitted()
                device, *helpers = self._training_devices(team, first)
                own_set = any(team.gather(held_out[0] is not None))
                random = team.from_first(self._random())
                given = self._given((X, y, sample_weight), first, team)
                samples = self._samples(given, first, classes, incremental, team, scaler)
                start = self._start(device, samples, first, incremental, random)
                if self.density is not None:
                    kept = pruning.pruned(start.parameters, self.density)
                    start = replace(start, parameters=kept)
                samples, validating = self._split(samples, held_out, own_set, random, team)
            settings = copy(self)
            rules = partial(parameters.rules, settings, own_set, incremental)
            last, watch = (start.solver, start.watch, fitted_with), rules().watch
            if last != (self.solver, watch, self._fitted_with):  # its best is no measure
                progress = replace(start.progress, best=math.inf, stale=0)
                start = replace(start, progress=progress, solver=self.solver, watch=watch)
            start = keeper.earlier.last if keeper and keeper.earlier else team.from_first(start)
            recipe, watchers = self._recipe(samples), self._watchers(validating, settings, team)
            training = Training(
                device, recipe, self.variant, start, samples, rules, watchers, keeper, helpers, team
            )
            with team.uninterrupted():
                self._adopt(team.from_first(settings._train(training, random)))
        if team.rank:
            return self
        if self._standing.stop is Stop.INTERRUPT:
            warnings.warn("Training interrupted by user.", stacklevel=3)
        elif self._standing.stop is Stop.MAX_ITER and not incremental:
            warnings.warn(
                f"Maximum iterations ({self.max_iter}) reached and the optimization hasn't "
                "converged yet.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _training_devices(self, team: Team, first: bool) -> list[Device]:
        if team.size > 1:
            team.require_same(parameters.common_to_ranks(self) | {"fresh start": first})
        devices = capable(team.devices(self.device), self._dtype)
        return devices if self.solver == "pso" else [only_device(devices, "Backprop")]

    def _train(self, training: Training, random: np.random.RandomState) -> Standing:
        if self.solver == "pso":
            x = joined(training.team.gather(training.samples.x))  # a particle needs every row
            training = replace(training, samples=replace(training.samples, x=x, first=None))
            options = parameters.swarm_options(
                self, training.start.parameters, training.samples, random
            )
            return swarm.train(training, options, partial(parameters.motion, self))
        batching = parameters.batching(self, len(training.samples), random)
        return backprop.train(
            training, batching, partial(parameters.optimizer, self, training.samples)
        )

    def _random(self) -> np.random.RandomState:
        if self.random_state is None and self.solver == "pso":
            return np.random.RandomState()  # only scikit-learn's solvers draw on NumPy's own
        return check_random_state(self.random_state)

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool) -> tuple[Any, Any, Any]:
        numeric = not is_classifier(self)
        X, y = validation.checked(self, X, y, reset=reset, multi_output=True, y_numeric=numeric)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        return X, y, validation.sample_weights(weights, X.shape[0])

    def _given(self, arrays: tuple[Any, Any, Any], reset: bool, team: Team) -> Samples:
        """X, y and the weights, checked but not yet converted."""
        if team.size == 1:
            return Samples(*self._checked(*arrays, reset))
        x, first, (y, weights) = spread(team, arrays, partial(self._checked, reset=reset))
        team.require_same({"feature names": list(getattr(self, "feature_names_in_", ()))})
        return Samples(x, y, weights, first=first)

    def _samples(
        self,
        given: Samples,
        first: bool,
        classes: Any,
        incremental: bool,
        team: Team,
        scaler: Scaler | None,
    ) -> Samples:
        if first:
            self.__dict__.pop("_schema", None)
            self._x_scaler = self.scaling and (
                scaler or scaling.fit_scaler(self.scaling, given.x, team)
            )
        elif self.scaling != self._fitted_with["scaling"]:
            raise InputError(
                f"The model was trained with scaling={self._fitted_with['scaling']!r} and cannot "
                f"go on with {self.scaling!r}. Set warm_start=False and call fit."
            )
        self._fitted_with = {"loss": self.loss, "scaling": self.scaling, "density": self.density}
        self._learn_targets(given.y, first, classes, incremental)
        if team.size > 1:
            scalers = (vars(self).get(name) for name in ("_x_scaler", "_y_scaler"))
            scales = [
                scaler and digest(np.append(scaler.shift, scaler.scale)) for scaler in scalers
            ]
            classes = np.asarray(getattr(self, "classes_", ())).tolist()
            team.require_same({"classes": classes, "scaling, by its checksum": scales})
        return self._converted(given)

    def _converted(self, given: Samples) -> Samples:
        targets, weights = self._encode(given.y, given.weights)
        weights, unit = validation.relative_weights(weights, self._dtype)
        x = validation.finite(given.x, self._x_scaler, self._dtype)
        y = validation.finite(targets, None, self._dtype, "y")
        return replace(given, x=x, y=y, weights=weights, weight_unit=unit)

    def _start(
        self,
        device: Device,
        samples: Samples,
        first: bool,
        incremental: bool,
        random: np.random.RandomState,
    ) -> Standing:
        """Fresh weights or the present ones. Only partial_fit and pso keep the solver's state."""
        hidden = validation.hidden_sizes(self.hidden_layer_sizes)
        sizes = (samples.x.shape[1], *hidden, self.n_outputs_)
        weights = sum(a * b for a, b in pairwise(sizes))
        require_room(device, weights * self._dtype.itemsize, "The network")
        fresh = Progress(rate=self.learning_rate_init)
        if first:
            drawn = initial.start(sizes, self.activation, random, self.initial_weights)
            return Standing(drawn, progress=fresh)
        start = replace(self._standing, parameters=self._parameters(), stop=None)
        if start.parameters.sizes != sizes:
            raise InputError(
                f"The model was trained with layers of {start.parameters.sizes} units and cannot "
                f"go on with {sizes}. Set warm_start=False and call fit."
            )
        progress = replace(start.progress, epochs=0)
        if start.solver == self.solver and (incremental or self.solver == "pso"):
            return replace(start, progress=progress)
        return replace(
            start, slots=[], swarm=None, progress=replace(progress, steps=0, rate=fresh.rate)
        )

    def _split(
        self,
        samples: Samples,
        held_out: tuple[Any, Any],
        own_set: bool,
        random: np.random.RandomState,
        team: Team,
    ) -> tuple[Samples, Samples | None]:
        """The rows to train on and those to validate on. A split copies no data."""
        X_val, y_val = held_out
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        if own_set:
            with input_errors("In X_val and y_val: "):
                return samples, self._converted(self._given((X_val, y_val, None), False, team))
        if not parameters.stops_early(self):
            return samples, None
        parts = train_test_split(
            np.arange(len(samples), dtype=np.int32),
            random_state=random,
            test_size=self.validation_fraction,
            stratify=samples.y if is_classifier(self) and self.n_outputs_ == 1 else None,
        )
        kept, held = (replace(samples, rows=rows) for rows in parts)
        if len(held) < 2 or not held.total_weight() or not kept.total_weight():
            raise InputError(
                "The validation set is too small, or one side of the split has no weight. "
                "Increase 'validation_fraction' or the size of your dataset."
            )
        return kept, held

    def _watchers(self, validating: Samples | None, settings: Self, team: Team) -> Watchers:
        score: Callable[[np.ndarray], float] | None = None
        if validating is not None and validating.y is not None and parameters.stops_early(self):
            rows = slice(None) if validating.rows is None else validating.rows
            targets = validating.y[rows]
            weights = None if validating.weights is None else validating.weights[rows]

            def score(outputs: np.ndarray) -> float:
                return self._rate(targets, outputs, weights)

        callback = Steering(self, settings, team).after_epoch()
        return Watchers(validating, score, callback, bool(self.verbose) and not team.rank)

    def _recipe(self, samples: Samples) -> Recipe:
        return Recipe(
            dtype=self._dtype.name,
            activation=self.activation,
            output=self.out_activation_,
            loss=self._fitted_with["loss"],
            labels=self._exclusive,
            solver="gradient" if self.solver in ("lbfgs", "pso") else self.solver,
            dropout=bool(self.dropout),
            sparse=samples.sparse,
            masked=self.density is not None,
            logits=isinstance(self, ClassifierMixin),
        )

    def _adopt(self, standing: Standing) -> None:
        """Set the fitted attributes."""
        self._standing = standing
        progress, curves = standing.progress, standing.curves
        self.coefs_, self.intercepts_ = standing.parameters
        self.n_layers_ = len(self.coefs_) + 1
        self.n_iter_ = progress.epochs
        self.t_ = progress.samples_seen
        self.loss_curve_ = curves.get("loss", [])
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else math.nan
        self.validation_loss_curve_ = curves.get("validation_loss")
        self.validation_scores_ = curves.get("validation_score")
        self.best_loss_ = progress.best if standing.watch == "loss" else None
        self.best_validation_score_ = (
            -progress.best if standing.watch == "validation_score" else None
        )

    def _parameters(self) -> Parameters:
        """The weights as they stand, which the caller may have edited."""
        coefs = [np.asarray(coef) for coef in self.coefs_]
        intercepts = [np.asarray(intercept) for intercept in self.intercepts_]
        sizes = [self.n_features_in_, *(intercept.size for intercept in intercepts)]
        if [coef.shape for coef in coefs] != list(pairwise(sizes)) or sizes[-1] != self.n_outputs_:
            raise InputError(
                f"coefs_ has shapes {[coef.shape for coef in coefs]} and intercepts_ has sizes "
                f"{sizes[1:]}; the model has {sizes[0]} inputs and {self.n_outputs_} outputs."
            )
        return Parameters(coefs, intercepts)

    def _inputs(self, X: Any) -> tuple[Any, type]:
        """`X` as the network takes it, and the float type that scikit-learn would answer it in."""
        with input_errors():
            X = validation.checked(self, X, reset=False)
            scaled = validation.finite(X, self._x_scaler, self._dtype)
        return scaled, np.float32 if X.dtype == np.float32 else np.float64

    def _outputs(self, X: Any) -> tuple[np.ndarray, type]:
        self._require_fitted()
        X, dtype = self._inputs(X)
        recipe, weights = self._recipe(Samples(X)), self._parameters()

        def work(device: Device, first: int, end: int) -> np.ndarray:
            return predict(device, recipe, weights, Samples(rows_of(X, first, end)))

        crew = crew_for(tuple(self._devices()), ROW_UNIT, recipe, weights.sizes)
        return validation.finite_outputs(joined(crew.run(X.shape[0], work))), dtype

    def _without_weights(self) -> Self:
        """A copy that can only bring inputs to the network and its outputs back."""
        dropped = dict.fromkeys(("callback", "comm", "device", "initial_weights"))
        kind = next(k for k in type(self).__mro__ if k.__module__.startswith("clnn."))
        bare: Self = kind(**self._own_params() | dropped)
        bare.__dict__.update({name: getattr(self, name) for name in CODING if hasattr(self, name)})
        return deepcopy(bare)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "comm": None}  # which means nothing in another process

    def __sklearn_clone__(self) -> Self:
        twin: Self = DeviceEstimator.__sklearn_clone__(copy(self))
        twin.comm = self.comm
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
