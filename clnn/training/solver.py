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
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.runtime.variants import Variants
from clnn.training.learner import Learner, Measures, Snapshot
from clnn.training.monitor import Callback, CheckpointStore, FitMonitor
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
    score: Callable[[np.ndarray], float] | None = None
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
    needs_exact_loss: ClassVar[bool] = False  # and so takes no dropout
    runs_on_host: ClassVar[bool] = False  # and so has no partial_fit and no checkpoints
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
                "lower. Use adam, adamw or sgd."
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
        if self.objective is not None and self.solver != "pso":
            raise InputError(f"objective needs solver='pso'; {self.solver} follows the loss.")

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

    If it `rewires`, the network's links are part of its state.
    """

    def __init__(
        self, network: DeviceNetwork, problem: Problem, data: dict[str, Any], rewires: bool = False
    ) -> None:
        super().__init__()
        self._links, self.samples = network.links if rewires else None, len(problem.samples)
        self.queue, self.buffers = network.queue, list(filter(None, (network.state, self._links)))
        self.network, self.problem, self.weights_size = network, problem, network.layout.size
        self._validation: Validation | None = None
        held_out, scores = problem.validation, problem.score is not None
        if held_out is not None and held_out.is_spread:
            self._validation = SharedEvaluation(network, held_out, scores, problem.ranks)
        elif held_out is not None:
            is_same = held_out.x is problem.samples.x and held_out.y is problem.samples.y
            self._validation = Evaluation(network, held_out, scores, data if is_same else None)

    def monitor(self) -> FitMonitor:
        """Begin to record. A validation set may be new, so its best is measured afresh."""
        problem, start, rules = self.problem, self.problem.start, self.problem.rules
        is_new = rules.watch == "validation_loss" or problem.score_weights
        is_resumed = problem.checkpoints and problem.checkpoints.earlier
        if is_new and rules.restores_best and not is_resumed:
            progress = replace(start.progress, best=math.inf)
            if progress.samples_seen:  # trained weights set the mark
                measures = self.validated(Result(np.zeros(1)))
                self.queue.wait()
                if math.isfinite((values := measures())["validation_loss"]):
                    progress = rules.judged(progress, values)[0]
            start = replace(start, progress=replace(progress, stale=0))
        verbose = bool(problem.solver.verbose) and not problem.ranks.rank
        return FitMonitor(self, start, rules, verbose, problem.callback, problem.checkpoints)

    def validated(self, epoch: Result) -> Measures:
        """Queue the validation that follows an epoch."""
        validation, problem = self._validation.enqueue() if self._validation else None, self.problem
        weights = self.weights_later(list(self.buffers)) if problem.score_weights else list

        def measures() -> dict[str, float]:
            values = {"loss": epoch.loss}
            if validation:
                values["validation_loss"] = loss = validation.loss
                if problem.score and math.isfinite(loss):
                    values["validation_score"] = problem.score(validation.outputs)
                elif problem.score_weights and math.isfinite(loss):
                    values["validation_score"] = problem.score_weights(weights())
            return values

        return measures

    @property
    def waits_within_epochs(self) -> bool:
        """Whether the host has work in each epoch, so that the next cannot be queued early."""
        return self.problem.score_weights is not None

    def weights_later(self, snapshot: Snapshot) -> Callable[[], Tensors]:
        arrays = [np.empty(self.weights_size, self.network.dtype)]
        arrays += [np.empty(links.size, links.dtype) for links in snapshot[1:]]
        for buffer, array in zip(snapshot, arrays, strict=True):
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
