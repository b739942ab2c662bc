"""What every solver of a network has: its problem, its abilities, and validation on the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from clnn.coding.targets import Targets
from clnn.errors import DivergenceError, InputError, warn
from clnn.network import backprop
from clnn.network.backprop import Evaluation, Result
from clnn.network.backprop_ranks import SharedEvaluation
from clnn.network.description import Network
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import OPTIMIZERS
from clnn.network.tensors import Tensors
from clnn.parallel.ranks import RankGroup
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.variants import Variants
from clnn.training import scores
from clnn.training.judge import CURVES
from clnn.training.learner import Learner, new_judge
from clnn.training.monitor import Callback, CheckpointStore, FitMonitor
from clnn.training.scores import Score
from clnn.training.settings import Settings
from clnn.training.state import Rules, TrainingState

STOPPING = frozenset({"max_iter", "tol", "n_iter_no_change", "target_loss"})
_RULING_PENALTY = 10  # an alpha from which a network hardly learns


@dataclass(frozen=True, eq=False)
class Problem:
    """A network for the `solver` to train from `start`, until the `rules` say to stop.

    `score` rates its outputs for the `validation` samples, or else `score_weights` its weights.
    The first of the `devices` holds the network.
    """

    solver: "Solver"
    network: Network
    start: TrainingState
    samples: Samples
    rules: Rules
    devices: Sequence[Device]
    random: np.random.RandomState
    validation: Samples | None = None
    score: Score | None = None
    score_weights: Callable[[Tensors], float] | None = None
    callback: Callback | None = None
    checkpoints: CheckpointStore | None = None
    ranks: RankGroup = field(default_factory=RankGroup)


@dataclass(eq=False, repr=False, kw_only=True)
class Solver(Settings, ABC):
    """A perceptron's settings, with the way to train by them."""

    hidden_layer_sizes: Any = ()
    activation: str = "relu"

    variants: ClassVar[Variants[Any]] = backprop.VARIANTS
    needs_exact_loss: ClassVar[bool] = False  # and so takes no dropout, and does not round
    runs_on_host: ClassVar[bool] = False  # and so has no partial_fit and no checkpoints
    follows_gradients: ClassVar[bool] = True
    shares_devices: ClassVar[bool] = False
    keeps_state: ClassVar[bool] = False  # over a warm start; every solver does for partial_fit

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(**{n: value for n, value in parameters.items() if n in cls.__dataclass_fields__})

    def __post_init__(self) -> None:
        if self.dropout and self.needs_exact_loss:
            raise InputError(
                f"dropout makes the loss random, which solver={self.solver!r} cannot follow. "
                "Use adam or sgd, or dropout=0."
            )
        if self.variant not in self.variants:
            raise InputError(
                f"solver={self.solver!r} has variants {', '.join(self.variants)}; "
                f"got {self.variant!r}."
            )
        if self.learning_rate == "cosine" and "cosine" not in self.schedules:
            raise InputError(
                f"solver={self.solver!r} has no learning rate for learning_rate='cosine' to "
                "lower. Use adam, adamw, sgd or es."
            )
        if self.rewire and self.connections is None:
            raise InputError("rewire needs connections, such as connections=32.")
        if self.density is not None and self.connections is not None:
            raise InputError(
                "density prunes a dense network and connections starts a sparse one. Set only one."
            )
        for name in ("rewire", "lazy_updates"):
            if getattr(self, name) and self.solver not in OPTIMIZERS:
                raise InputError(f"{name} needs adam, adamw, sgd or rprop, not {self.solver}.")
        if self.objective is not None and self.follows_gradients:
            raise InputError(
                f"objective needs solver='pso' or 'es'; {self.solver} follows the loss."
            )

    @property
    def schedules(self) -> tuple[str, ...]:
        """The values of `learning_rate` that it follows, besides ``"constant"``."""
        return ()

    @property
    @abstractmethod
    def adjustable(self) -> frozenset[str]:
        """The parameters that a callback can change during a fit."""

    @abstractmethod
    def train(self, problem: Problem) -> TrainingState:
        """Train until a rule or Ctrl-C ends it."""

    def for_targets(self, targets: Targets) -> "Solver":
        """Return the solver that trains on targets which are coded in this way."""
        return self

    def step_rows(self, count: int) -> int:
        """Count the rows that one step takes, of so many."""
        return count

    def cosine(self, passes: int, coming: np.ndarray) -> np.ndarray:
        """Rise to 1 in a line, then fall along half a cosine, over the `coming` epochs' steps."""
        step, total = passes * coming.shape[1] + coming, self.max_iter * coming.shape[1]
        if passes >= self.max_iter:
            raise InputError(
                f"learning_rate='cosine' has fallen to 0 after max_iter={self.max_iter} epochs. "
                "Set max_iter to the number of calls of partial_fit."
            )
        warmup = int(self.warmup_fraction * total)
        falling = 0.5 + 0.5 * np.cos(np.pi * (step - 1 - warmup) / (total - warmup))
        return np.where(step <= warmup, step / max(warmup, 1), falling)

    def penalty(self, problem: Problem) -> float:
        """Return `alpha` for the relative weights. As in scikit-learn, their sum divides it."""
        alpha, unit = float(self.alpha), problem.samples.weight_unit
        if unit < 1 and alpha / unit > _RULING_PENALTY > alpha:
            message = (
                f"The sample weights are below {2 * unit:.2g}, and alpha={alpha:g} is divided by "
                "them, so the penalty outweighs the data. Scale the weights to average 1, or "
                "lower alpha."
            )
            if alpha / unit > math.sqrt(np.finfo(problem.network.dtype).max):
                raise InputError(message)
            warn(message)
        return alpha / unit


class Validation(Protocol):
    def enqueue(self) -> Result:
        """Queue a measurement of the network as it stands."""


class NetworkLearner(Learner):
    """A learner whose state is a `DeviceNetwork`. `data` is the training samples on the device.

    An epoch takes roughly `seconds`. `losses` names the judge's buffer for its loss, unless the
    host has that. If it `rewires`, the network's links are part of its state.
    """

    starts_from_host = True

    def __init__(
        self,
        network: DeviceNetwork,
        problem: Problem,
        data: dict[str, Any],
        losses: dict[str, Buffer],
        seconds: float,
        rewires: bool = False,
    ) -> None:
        self._links, self.samples = network.links if rewires else None, len(problem.samples)
        self.queue, self._buffers = network.queue, list(filter(None, (network.state, self._links)))
        self.network, self.problem, self.weights_size = network, problem, network.layout.size
        held_out, score, ranks = problem.validation, problem.score, problem.ranks
        self.validation = None if held_out is None else self._validation_on(held_out, data)
        self.curves = CURVES[: 1 + (held_out is not None) + bool(score or problem.score_weights)]
        self.measures: dict[str, Any] = dict(losses)
        self.needs_host = ranks.size > 1
        self._host_validates = self.validation is not None
        is_known = not problem.score_weights and (not score or score.kind)
        if isinstance(own := self.validation, Evaluation) and is_known and not own.feed.streams:
            self.measures |= scores.measures(
                self.queue, own, score, [own.feed.samples], network.layout.network.sizes[-1]
            )
            self.score_divisor, self._host_validates = own.feed.samples.total_weight(), False
        self.needs_host |= self._host_validates
        given = self.queue, self._buffers, self.measures, seconds, [problem.rules]
        fp64 = all(ranks.gather(self.queue.device.fp64))
        self.judge = new_judge(*given, problem.checkpoints is not None, fp64)

    def _validation_on(self, held_out: Samples, data: dict[str, Any]) -> Validation:
        network, problem, has_outputs = self.network, self.problem, self.problem.score is not None
        if held_out.is_spread:
            return SharedEvaluation(network, held_out, has_outputs, problem.ranks)
        is_same = held_out.x is problem.samples.x and held_out.y is problem.samples.y
        return Evaluation(network, held_out, has_outputs, data if is_same else None)

    def monitor(self) -> FitMonitor:
        """Begin to record. A validation set may be new, so its best is measured afresh."""
        problem, rules = self.problem, self.problem.rules
        verbose = bool(problem.solver.verbose) and not problem.ranks.rank
        given = problem.start, rules, verbose, problem.callback, problem.checkpoints
        monitor = FitMonitor(self, *given)
        is_new = rules.watch == "validation_loss" or problem.score_weights
        if is_new and rules.restores_best and not monitor.resumed:
            monitor.progress = replace(monitor.progress, best=math.inf, stale=0)
            if monitor.progress.samples_seen:  # trained weights set the mark
                self.judge.open({0: monitor.standing()})
                self.judge.end_epoch({0: self.validate()})
                ((standing, values, _),) = self.judge.read([0])
                if math.isfinite(values["validation_loss"][0]):
                    monitor.progress = replace(monitor.progress, best=standing.best)
        return monitor

    def validate(self) -> dict[str, float]:
        """Queue the validation that follows an epoch. Return the values that the host measures."""
        problem, validation = self.problem, self.validation
        if validation is None:
            return {}
        if isinstance(validation, Evaluation) and not self._host_validates:
            validation.launch(self.queue, len(validation.feed.samples), True)
            return {}
        result, weights = (
            validation.enqueue(),
            self.weights_later() if problem.score_weights else list,
        )
        self.queue.wait()
        values = {"validation_loss": (loss := result.loss)}
        if problem.score and math.isfinite(loss):
            values["validation_score"] = problem.score.of_outputs(result.outputs)
        elif problem.score_weights and math.isfinite(loss):
            values["validation_score"] = problem.score_weights(weights())
        return values

    def first_arrays(self, start: TrainingState) -> list[np.ndarray]:
        return self.network.host_arrays([start.tensors, *start.slots])

    def weights_later(self) -> Callable[[], Tensors]:
        """Queue a copy of the present weights, and return what gives them after a wait."""
        arrays = [np.empty(self.weights_size, self.network.dtype)]
        arrays += [np.empty(links.size, links.dtype) for links in self._buffers[1:]]
        for buffer, array in zip(self._buffers, arrays, strict=True):
            self.queue.read_later(buffer, array)
        return lambda: self.network.unpack(*arrays)

    def restored(self, state: TrainingState, arrays: list[np.ndarray]) -> TrainingState:
        flat = arrays[0][: self.network.arrays * self.weights_size]
        if not np.isfinite(flat).all():
            raise self.diverged(state.progress.epochs)
        links, rows = arrays[1] if self._links else None, flat.reshape(self.network.arrays, -1)
        tensors, *slots = (self.network.unpack(row, links) for row in rows)
        return replace(state, tensors=tensors, slots=slots)

    def diverged(self, epoch: int, curve: str = "loss") -> DivergenceError:
        return divergence(self.network.dtype, epoch, curve)


def divergence(dtype: np.dtype, epoch: int, curve: str = "loss") -> DivergenceError:
    if curve == "validation_loss":
        return DivergenceError(
            f"The validation loss is not finite in epoch {epoch}: training diverged, or the "
            "validation data is far larger than the training data. Scale the inputs and "
            "targets, or lower learning_rate_init."
        )
    return DivergenceError(
        f"Training diverged in epoch {epoch}: the {dtype} loss or weights became "
        'non-finite. Scale the inputs and targets (scaling="standard" does), or lower '
        "learning_rate_init."
    )
