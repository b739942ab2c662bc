"""One call of an MLP's `fit` or `partial_fit`, from the user's arrays to a solver and back.

This is the only part of an MLP that knows of ranks.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from clnn.datasets.dataset import schema_of
from clnn.errors import InputError, warn
from clnn.models import connections, initial, output_biases, pruning, scoring, sparsity
from clnn.models.checkpoints import CheckpointFile, checkpoint_file
from clnn.models.parameters import AIMS, OF_ONE_RANK, SOLVERS, spelled
from clnn.models.preprocessing import Preprocessing, scaling
from clnn.models.preprocessing.labels import Labels
from clnn.models.raw_rows import as_features, naming_the_column
from clnn.models.repeating import RepeatedStep, can_repeat
from clnn.models.steering import steering
from clnn.models.validation import input_errors
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.layout import COMPACT, layout_for
from clnn.network.losses import large_counts, starting_biases
from clnn.network.solver import Problem, Solver
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum, collected, distribute
from clnn.runtime import forks
from clnn.runtime.device import Device
from clnn.runtime.direct import cpu_if_steps_are_small, in_thread_if_small
from clnn.runtime.samples import Samples
from clnn.runtime.selection import only_device
from clnn.runtime.strided import Strided, on_host
from clnn.swarm.objectives import UserObjective
from clnn.training.learner import Supervision
from clnn.training.state import Progress, Rules, Stop, TrainingState, updated

Data = tuple[Any, Any, Any]  # X, y and the sample weights


def fit(model: Any, data: Data, validation: Data, incremental: bool = False, **more: Any) -> None:
    """Train on `data`, and validate on any `validation` set. `more` goes to `Fit.run`."""
    (X, y, weights), stop, repeat = data, None, vars(model).get("_repeat")
    if (
        repeat
        and incremental
        and weights is validation[0] is validation[1] is validation[2] is None
    ):
        stop = repeat(model, X, y, more.get("classes"))
    if stop is None:
        ranks = RankGroup.of(model.comm)
        with ranks.together(), model._fitting():
            stop = Fit(model, ranks, incremental).run(data, validation, **more)
        if ranks.rank:
            return
    if model.verbose and stop:
        print(f"Training {'was ' * (stop is Stop.INTERRUPT)}{stop.value}.")
    if stop is Stop.INTERRUPT:
        warnings.warn("Training interrupted by user.", stacklevel=3)
    elif stop is Stop.MAX_ITER and not incremental:
        warnings.warn(
            f"Maximum iterations ({model.max_iter}) reached and the optimization hasn't "
            "converged yet.",
            ConvergenceWarning,
            stacklevel=3,
        )


class Fit:
    """A fit `is_fresh` unless it goes on from the model's present weights.

    One that is `among` others keeps all the devices named, since they share the models out.
    """

    def __init__(
        self, model: Any, ranks: RankGroup, incremental: bool = False, among: bool = False
    ) -> None:
        self.model, self.ranks, self.incremental, self._among = model, ranks, incremental, among
        if model.early_stopping and incremental:
            raise InputError("partial_fit does not support early_stopping=True")
        sparsity.require_compatible(model, ranks)
        self.solver = SOLVERS[model.solver].of(parameters := model._own_params())
        if model.objective is not None and model.solver != "pso":
            raise InputError(f"objective needs solver='pso'; {model.solver} follows the loss.")
        if isinstance(model.objective, str) and not is_classifier(model):
            raise InputError(f"objective={model.objective!r} is for classes. Pass a function.")
        self._has_scorer = scoring.scorer_of(model.scoring) is not None
        is_passed_over = model.solver == "lbfgs" and model.scoring is None  # as in scikit-learn
        self.stops_early = model.early_stopping and not is_passed_over
        self.is_fresh = not (model.__sklearn_is_fitted__() and (model.warm_start or incremental))
        if not self.is_fresh:
            model._require_fitted()
        if ranks.size > 1:
            common = {n: spelled(v) for n, v in parameters.items() if n not in OF_ONE_RANK}
            ranks.require_same(common | {"fresh start": self.is_fresh})

    def run(self, data: Data, validation: Data, **more: Any) -> Stop | None:
        """Train. `more` goes to `prepare`."""
        model, ranks = self.model, self.ranks
        data, validation = (self._encoded(own, more.get("like")) for own in (data, validation))
        solver, problem, supervision = self.prepare(data, validation, **more)
        with ranks.uninterrupted():
            stop = self.finish(ranks.from_first(solver.train(problem, supervision)), problem)
            if self.incremental and can_repeat(solver, problem, supervision):
                model._repeat = RepeatedStep(solver, problem, supervision)
                model._repeat.note(model)
        return stop

    def _encoded(self, data: Data, like: Any) -> Data:
        """Encode raw rows, by the model's schema or else by that of `like`."""
        X, y, weights = data
        if not self.is_fresh and like is None:
            return self.model._features(X), y if y is None else self.model._as_known(y), weights
        schema = None if like is None else schema_of(like)
        if schema is None or schema.is_raw or list(getattr(X, "columns", ())) == schema.features:
            return data
        return as_features(X, schema, None), y, weights

    def finish(self, state: TrainingState, problem: Problem) -> Stop | None:
        """Give the model what training has reached, and return why it ended."""
        model = self.model
        model._adopt(state)
        model._pack_weights()
        model.checkpoint_error_, model._repeat = self._file and self._file.failure, None
        is_complete = not self.incremental and state.stop is not Stop.INTERRUPT
        if is_complete and output_biases.needs_refit(self.solver, problem):
            try:
                output_biases.refit(model, problem)
            except KeyboardInterrupt:  # which must not cost the model
                return self.finish(replace(state, stop=Stop.INTERRUPT), problem)
        return state.stop

    def prepare(
        self,
        data: Data,
        validation: Data = (None, None, None),
        classes: Any = None,
        like: Any = None,
        check: Callable[..., Any] | None = None,
    ) -> tuple[Solver, Problem, Supervision]:
        """Check the data, learn how to code it, and draw the first weights.

        A `check` stands in for the model's own `_checked`.
        """
        model, ranks, fitted_with = self.model, self.ranks, vars(self.model).get("_fitted_with")
        with naming_the_column(data[0], model), input_errors():
            devices = ranks.devices(model.device, model._dtype)
            has_own_set = any(ranks.gather(validation[0] is not None))
            rules, file = self._rules(has_own_set), checkpoint_file(model, ranks, self.incremental)
            random = self._random(file)
            given = distribute(ranks, data, partial(check or model._checked, reset=self.is_fresh))
            self._learn_preprocessing(given, classes, like)
            samples, network = model._encoded(given), model._network_to_train(given.x.shape[1])
            if (
                model.objective is None
                and (means := large_counts(network.head, samples)) is not None
            ):
                rules = replace(rules, loss_unit=float(means.mean()))
            each = connections.for_layers(model.connections, network)
            network = connections.connected(network, each)
            if not self._among or forks.is_forked:
                devices = self._used(devices, network, samples, rules.epochs)
            layout_for(devices[0], network, COMPACT)  # which refuses one that is too large
            has_same_loss = fitted_with == model._fitted_with
            start = self._start(network, each, samples, random, rules, has_same_loss)
            own_set = self._own_set(validation, has_own_set)
            with input_errors("In X_val and y_val: "):
                held_out = None if own_set is None else model._encoded(own_set)
            if self.stops_early and held_out is None:
                samples, held_out = self._split(samples, random)
            start = file.begin(start, given, own_set) if file else start
        start = ranks.from_first(start)
        network = sparsity.with_fastest_kinds(
            model,
            model._network(start.tensors),
            start.tensors,
            samples,
            rules.epochs,
            devices[0],
            ranks,
        )
        model._is_packed_by_input = network.reads_entries
        problem = Problem(network, start, samples, devices, random, held_out, ranks=ranks)
        problem = self._with_scores(problem, own_set or given)
        callback = steering(model, self.solver.adjustable, ranks)
        supervision = Supervision(rules, bool(model.verbose) and not ranks.rank, callback, file)
        solver = self.solver.of(model._own_params()) if file else self.solver  # see `begin`
        if callable(model.objective):
            solver = updated(solver, {"objective": self._in_own_units(model.objective)})
        self._file = file
        return solver, problem, supervision

    def _with_scores(self, problem: Problem, given: Samples) -> Problem:
        """Add what scores the validation rows, which are among the caller's `given` ones."""
        if (held_out := problem.validation) is None:
            return problem
        if self._has_scorer:
            whole = collected(self.ranks, replace(given, x=on_host(given.x)))
            rows = whole if held_out.rows is None else whole.taken(held_out.rows)
            return replace(problem, score_weights=scoring.of_weights(self.model, rows, self.ranks))
        score = scoring.of_outputs(self.model, held_out) if self.stops_early else None
        return replace(problem, score=score)

    def _in_own_units(self, function: Callable[..., Any]) -> UserObjective:
        """Let the function see class numbers, or a regressor's values as the caller has them."""
        coding = self.model._preprocessing.targets
        if isinstance(coding, Labels):
            return UserObjective(function, takes_class_numbers=not coding.multilabel)
        return UserObjective(function, restore=coding.scaler.restore if coding.scaler else None)

    def _used(
        self, devices: list[Device], network: Network, samples: Samples, epochs: int
    ) -> list[Device]:
        """Choose among the devices named, or take the CPU for work that is too small for a GPU."""
        spec, flops = self.model.device, 3 * sum(layer.flops for layer in network.layers)
        is_free = self.solver.variant == "auto" and self.ranks.size == 1
        is_free &= not self.solver.shares_devices and not isinstance(samples.x, Strided)
        if is_free and (small := in_thread_if_small(spec, flops * len(samples) * epochs)):
            return [small]
        if is_free and (
            cpu := cpu_if_steps_are_small(spec, flops * self.solver.step_rows(len(samples)))
        ):
            return [cpu]
        return devices if self.solver.shares_devices else [only_device(devices, "Backprop")]

    def _rules(self, has_own_set: bool) -> Rules:
        model, watch = self.model, scoring.watched(self.model, has_own_set, self.stops_early)
        if watch == "loss" and self._has_scorer and not self.incremental:
            warn("scoring has no validation set to score. Set early_stopping=True, or pass X_val.")
        return Rules(
            model.max_iter,
            model.target_loss,
            model.tol,
            model.n_iter_no_change,
            watch,
            self.incremental,
            # On the training loss, SciPy has its own test for convergence.
            counts_stale=watch != "loss" or not self.solver.runs_on_host,
        )

    def _random(self, file: CheckpointFile | None) -> np.random.RandomState:
        seed = self.model.random_state
        # Only scikit-learn's solvers draw on NumPy's global generator.
        is_apart = seed is None and self.model.solver == "pso"
        random = np.random.RandomState() if is_apart else check_random_state(seed)
        return self.ranks.from_first(file.generator(random) if file else random)

    def _learn_preprocessing(self, given: Samples, classes: Any, like: Any) -> None:
        model, ranks, method = self.model, self.ranks, self.model.scaling
        if self.is_fresh:
            parts = method and ranks.gather(scaling.summarize(method, given.x))
            known = Preprocessing(method and scaling.scaler_from(method, parts))
        elif method != model._fitted_with["scaling"]:
            raise InputError(
                f"The model was trained with scaling={model._fitted_with['scaling']!r} and cannot "
                f"go on with {method!r}. Set warm_start=False and call fit."
            )
        else:
            known = model._preprocessing
        schema = known.schema if like is None else schema_of(like)
        if schema and schema.is_raw:
            raise InputError(
                "like is a raw table, which is for a tabular model. Leave out as_frame."
            )
        if schema and schema.width != given.x.shape[1]:
            raise InputError(f"X has {given.x.shape[1]} features, and like has {schema.width}.")
        earlier = None if self.is_fresh else known.targets
        targets = model._learn_targets(given.y, earlier, classes, self.incremental)
        model._preprocessing = Preprocessing(known.x_scaler, targets, schema)
        wanted = connections.summary(model.connections)
        if not self.is_fresh and model._fitted_with.get("connections", wanted) != wanted:
            raise InputError(
                f"The model was trained with connections={model._fitted_with['connections']} and "
                f"cannot go on with {wanted}. Set warm_start=False and call fit."
            )
        model._fitted_with = {"loss": model.loss, "scaling": method, "density": model.density}
        more = {"connections": wanted, "loss_parameter": model._loss_parameter or None}
        more |= {name: getattr(model, name) and spelled(getattr(model, name)) for name in AIMS}
        model._fitted_with |= {name: value for name, value in more.items() if value is not None}
        if ranks.size > 1:
            scalers = known.x_scaler, getattr(targets, "scaler", None)
            sums = [s and checksum(np.append(s.shift, s.scale)) for s in scalers]
            classes = np.asarray(getattr(model, "classes_", ())).tolist()
            ranks.require_same({"feature names": list(getattr(model, "feature_names_in_", ()))})
            ranks.require_same({"classes": classes, "scaling, by its checksum": sums})

    def _start(
        self,
        network: Network,
        each: list[Any],
        samples: Samples,
        random: np.random.RandomState,
        rules: Rules,
        has_same_loss: bool,
    ) -> TrainingState:
        """Draw fresh weights, or take the present ones with as much state as still holds."""
        model = self.model
        if self.is_fresh:
            drawn = initial.start(network, model.activation, random, model.initial_weights, each)
            is_given = len(model.initial_weights or ()) == len(drawn)
            if not is_given and (biases := starting_biases(network.head, samples)) is not None:
                drawn[-1]["biases"] = biases
            start = TrainingState(drawn, progress=Progress(rate=model.learning_rate_init))
        else:
            start = replace(model._present_state(), stop=None)
            present = model._network(start.tensors)
            if (sizes := present.sizes) != network.sizes:
                raise InputError(
                    f"The model has layers of {sizes} units and cannot go on with {network.sizes}. "
                    f"Set hidden_layer_sizes={sizes[1:-1]}, or set warm_start=False and call fit."
                )
            for number, (has, wanted) in enumerate(zip(present.layers, each, strict=True)):
                if wanted is not None and not isinstance(has, Sparse):
                    raise InputError(
                        f"The model's layer {number} is dense, and cannot go on with connections. "
                        "Prune it with density, or set warm_start=False and call fit."
                    )
            progress = replace(start.progress, epochs=0)
            if start.solver != model.solver or not (self.incremental or self.solver.keeps_state):
                progress = replace(progress, steps=0, passes=0, rate=model.learning_rate_init)
                start = replace(start, slots=[], extras={})
            if (start.solver, start.watch) != (model.solver, rules.watch) or not has_same_loss:
                progress = replace(progress, best=math.inf, stale=0)  # its best is no measure
            start = replace(start, progress=progress)
        if model.density is not None:
            start = replace(start, tensors=pruning.pruned(start.tensors, model.density))
        return replace(start, solver=model.solver, watch=rules.watch)

    def _own_set(self, validation: Data, any_rank_has_one: bool) -> Samples | None:
        X_val, y_val, weights = validation
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        if X_val is None and weights is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        if not any_rank_has_one:
            return None
        with input_errors("In X_val and y_val: "):
            return distribute(self.ranks, validation, partial(self.model._checked, reset=False))

    def _split(self, samples: Samples, random: np.random.RandomState) -> tuple[Samples, Samples]:
        """Split off the rows to validate on, as scikit-learn does, without copying data."""
        model = self.model
        parts = train_test_split(
            np.arange(len(samples), dtype=np.int32),
            random_state=random,
            test_size=model.validation_fraction,
            stratify=samples.y if is_classifier(model) and model.n_outputs_ == 1 else None,
        )
        kept, held = (replace(samples, rows=rows) for rows in parts)
        if len(held) < 2 or not held.total_weight() or not kept.total_weight():
            raise InputError(
                "The validation set is too small, or one side of the split has no weight. "
                "Increase 'validation_fraction' or the size of your dataset."
            )
        return kept, held
