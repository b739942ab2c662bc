"""One call of a perceptron's `fit` or `partial_fit`, from the user's arrays to its result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from clnn.coding.checks import float_dtype, generator, hidden_sizes, input_errors
from clnn.errors import InputError, warn
from clnn.network import compression
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.base import COMPACT
from clnn.network.layout import layout_for
from clnn.network.losses import ROBUST, large_counts
from clnn.network.tensors import Tensors
from clnn.parallel.ranks import RankGroup
from clnn.runtime import costs, forks
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.selection import only_device
from clnn.runtime.strided import Strided
from clnn.training import connections, output_biases, starting
from clnn.training.checkpoints import checkpoint_file
from clnn.training.data import TrainingData
from clnn.training.job import NO_DATA, Data, Job
from clnn.training.repeating import RepeatedStep, can_repeat
from clnn.training.settings import AIMS, dense_network, of_all_ranks, spelled
from clnn.training.solver import Problem
from clnn.training.state import Rules, Stop, TrainingState, updated
from clnn.training.trained import Trained


def fit(comm: Any, job_of: Callable[[], Job], data: Data, validation: Data) -> Trained:
    """Train on `data`, and validate on any `validation` set.

    The job is made here, so that one rank's bad parameter is an error on all ranks.
    """
    with (ranks := RankGroup.of(comm)).together():
        problem = (one := Fit(job_of(), ranks, data, validation)).problem
        with ranks.uninterrupted():
            return one.finish(ranks.from_first(problem.solver.train(problem)))


class Fit:
    """Makes a `problem` of a job and its data, and a result of the state that training reaches.

    With `devices` it is one of many, and keeps them all, since they share the models out.
    """

    def __init__(
        self,
        job: Job,
        ranks: RankGroup,
        data: Data,
        validation: Data = NO_DATA,
        devices: list[Device] | None = None,
    ) -> None:
        self._job, self._ranks, solver = job, ranks, job.solver
        self._changes: dict[str, Any] = {}
        if solver.early_stopping and job.incremental:
            raise InputError("partial_fit does not support early_stopping=True")
        if ranks.size > 1:
            if solver.lazy_updates:
                raise InputError(
                    "lazy_updates saves nothing on several ranks, which exchange the whole "
                    "gradient in every step. Leave it out, or leave comm out."
                )
            ranks.require_same(of_all_ranks(job.parameters) | {"fresh start": not job.earlier})
        with input_errors():
            self.problem = self._problem(data, validation, devices)

    def _problem(self, data: Data, validation: Data, devices: list[Device] | None) -> Problem:
        job, ranks, solver = self._job, self._ranks, self._job.solver
        dtype, is_alone = float_dtype(solver.dtype), devices is None or forks.is_forked
        devices = devices or ranks.devices(solver.device, dtype)
        self._file = file = checkpoint_file(job, ranks, self._trained)
        # Only scikit-learn's solvers draw on NumPy's global generator.
        is_apart = solver.random_state is None and not solver.follows_gradients
        random = np.random.RandomState() if is_apart else generator(solver.random_state)
        random = ranks.from_first(file.generator(random) if file else random)
        coded = TrainingData(job, ranks, data, validation)
        samples, held_out, head = coded.samples, coded.validation, job.task.head(coded.targets)
        is_passed_over = solver.solver == "lbfgs" and solver.scoring is None  # as in scikit-learn
        stops_early = solver.early_stopping and not is_passed_over
        rules = self._rules(held_out is not None, stops_early)
        if solver.objective is None and (means := large_counts(head, samples)) is not None:
            rules = replace(rules, loss_unit=float(means.mean()))

        sizes = coded.encoder.width, *hidden_sizes(solver.hidden_layer_sizes), coded.outputs
        dense = dense_network(sizes, head, job.parameters)
        each = connections.for_layers(solver.connections, dense)
        network = connections.connected(dense, each)
        devices = self._used(devices, network, samples, rules.epochs) if is_alone else devices
        layout_for(devices[0], network, COMPACT)  # which refuses one that is too large
        self._fitted_with = self._comparable(head.parameter)
        start = starting.state(job, network, each, samples, random, rules.watch, self._fitted_with)
        if stops_early and held_out is None:
            samples, held_out = coded.split(solver.validation_fraction, random)
        if file:
            start = file.begin(start, coded.encoder.names, coded.given, coded.given_validation)
            self._changes = dict(file.changes)
        start, solver = ranks.from_first(start), updated(solver, self._changes)
        network = connections.connected(dense, [layer["weights"] for layer in start.tensors])
        self.fitted = FittedNetwork(network, [start.tensors], coded.encoder, coded.targets)
        problem = Problem(
            solver.for_targets(coded.targets),
            network,
            start,
            samples,
            rules,
            devices,
            random,
            held_out,
            callback=self._after_epoch if any(ranks.gather(bool(solver.callback))) else None,
            checkpoints=file,
            ranks=ranks,
        )
        problem = replace(problem, network=starting.fastest_kinds(problem))
        if held_out is not None and job.scorer:
            return replace(problem, score_weights=self._scorer(coded.as_given(held_out)))
        return replace(problem, score=coded.score(held_out)) if stops_early else problem

    def _rules(self, has_own_set: bool, stops_early: bool) -> Rules:
        job, solver = self._job, self._job.solver
        # R² is best near the mean and accuracy is blind to rare classes, whatever is being learned.
        has_own_aim = (
            job.task.loss in ROBUST or callable(job.task.loss) or solver.objective is not None
        )
        by_loss = solver.scoring == "loss" or (not job.scorer and (has_own_set or has_own_aim))
        watch = "validation_loss" if by_loss else "validation_score"
        if not (has_own_set or stops_early):
            watch = "loss"
            if job.scorer and not job.incremental:
                warn("scoring has no validation set to score. Set early_stopping, or pass X_val.")
        limits = solver.max_iter, solver.target_loss, solver.tol, solver.n_iter_no_change
        # On the training loss, SciPy has its own test for convergence.
        return Rules(*limits, watch, job.incremental, watch != "loss" or not solver.runs_on_host)

    def _used(
        self, devices: list[Device], network: Network, samples: Samples, epochs: int
    ) -> list[Device]:
        """Choose among the devices named, or take the CPU for work that is too small for them."""
        solver, flops = self._job.solver, 3 * sum(layer.flops for layer in network.layers)
        if solver.shares_devices:
            return devices
        is_free = solver.variant == "auto" and self._ranks.size == 1
        if is_free and not isinstance(samples.x, Strided):
            work = flops * len(samples) * epochs, flops * solver.step_rows(len(samples))
            if small := costs.small_work_device(solver.device, *work):
                return [small]
        return [only_device(devices, "Backprop")]

    def _comparable(self, loss_parameter: float) -> dict[str, Any]:
        """List the settings that a later fit needs to know, and refuse other connections."""
        job, solver = self._job, self._job.solver
        wanted = connections.summary(solver.connections)
        earlier = job.earlier.fitted_with.get("connections", wanted) if job.earlier else wanted
        if earlier != wanted:
            raise InputError(
                f"The model was trained with connections={earlier} and cannot go on with {wanted}. "
                "Set warm_start=False and call fit."
            )
        more = {"connections": wanted, "loss_parameter": loss_parameter or None}
        more |= {name: job.parameters[name] and spelled(job.parameters[name]) for name in AIMS}
        usual = {"loss": job.task.loss, "scaling": solver.scaling, "density": solver.density}
        return usual | {name: value for name, value in more.items() if value is not None}

    def _scorer(self, given: Data) -> Callable[[Tensors], float]:
        def score(tensors: Tensors) -> float:
            assert self._job.scorer
            trained = self._trained(replace(self.problem.start, tensors=tensors))
            return self._ranks.from_first(self._job.scorer(trained, *given))

        return score

    def _after_epoch(self, state: TrainingState) -> tuple[bool, dict[str, Any]]:
        """Call back, and follow the changes to the adjustable parameters on all ranks."""
        stops, changes = self._job.after_epoch(self._trained(state))
        adjustable = self.problem.solver.adjustable
        for name in changes.keys() - adjustable - {"callback"}:
            warn(
                f"The callback changed {name}, which takes effect only in the next fit. "
                f"This one follows {', '.join(sorted(adjustable))}."
            )
        replies = self._ranks.gather((stops, {n: changes[n] for n in changes.keys() & adjustable}))
        # The lowest rank has the last word.
        followed = {n: value for _, theirs in reversed(replies) for n, value in theirs.items()}
        self._changes |= followed
        return any(stop for stop, _ in replies), followed

    def _trained(self, state: TrainingState) -> Trained:
        network = self.fitted.network
        if self.problem.network.reads_entries:  # as the next inputs likely will be
            network = compression.with_sparse_input(network)
        fitted = replace(self.fitted, network=network, members=[state.tensors])
        return Trained(fitted, replace(state, tensors=[]), self._fitted_with, dict(self._changes))

    def finish(self, state: TrainingState) -> Trained:
        """Make the result of the state that training has reached."""
        job, problem, trained = self._job, self.problem, self._trained(state)
        fitted, is_first = trained.fitted.with_tensors(state.tensors), not self._ranks.rank
        warning: Warning | None = None
        if state.stop is Stop.INTERRUPT:
            warning = UserWarning("Training interrupted by user.")
        elif not job.incremental and output_biases.needs_refit(problem):
            try:
                output_biases.refit(fitted, problem, state.progress.epochs)
            except KeyboardInterrupt:  # which must not cost the model
                return self.finish(replace(state, stop=Stop.INTERRUPT))
        if state.stop is Stop.MAX_ITER and not job.incremental:
            most = self._changes.get("max_iter", job.solver.max_iter)
            warning = ConvergenceWarning(
                f"Maximum iterations ({most}) reached and the optimization hasn't converged yet."
            )
        if job.solver.verbose and state.stop and is_first:
            print(f"Training {state.stop.value}.")
        error, warning = self._file.failure if self._file else None, warning if is_first else None
        trained = replace(trained, fitted=fitted, checkpoint_error=error, warning=warning)
        repeats = job.incremental and can_repeat(problem)
        return replace(trained, repeat=RepeatedStep(job, problem, trained)) if repeats else trained
