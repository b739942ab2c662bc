"""An estimator's parameters: what each may be, and the training options that follow from them."""

import math
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from clnn.errors import InputError, warn
from clnn.models import scaling
from clnn.ops import backprop, fitness_plans
from clnn.ops.fitness import to_position
from clnn.ops.network import ACTIVATIONS, Parameters, Samples
from clnn.ops.swarm import Motion
from clnn.runtime.device import Device
from clnn.sklearn_private import Interval, Options, StrOptions
from clnn.training.backprop import Batching
from clnn.training.optimizers import SLOTS, Optimizer
from clnn.training.progress import Rules
from clnn.training.swarm import SwarmOptions

FROM_ZERO = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
_FULL_BATCH = ("lbfgs", "rprop")
_RULING_PENALTY = 10  # an alpha from which a network hardly learns

CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", COUNT],
    "activation": [StrOptions(set(ACTIVATIONS))],
    "solver": [StrOptions({*SLOTS, "pso"})],
    "alpha": [FROM_ZERO],
    "batch_size": [StrOptions({"auto"}), COUNT],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
    "learning_rate_init": [POSITIVE],
    "power_t": [FROM_ZERO],
    "max_iter": [COUNT],
    "shuffle": ["boolean"],
    "random_state": ["random_state"],
    "tol": [FROM_ZERO],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "nesterovs_momentum": ["boolean"],
    "early_stopping": ["boolean"],
    "validation_fraction": [FRACTION],
    "beta_1": [FRACTION],
    "beta_2": [FRACTION],
    "epsilon": [POSITIVE],
    "n_iter_no_change": [COUNT, Options(Real, {np.inf})],
    "max_fun": [COUNT],
    "dropout": [FRACTION],
    "density": [Interval(Real, 0, 1, closed="right"), None],
    "target_loss": [FROM_ZERO, None],
    "callback": [callable, None],
    "scaling": [StrOptions(set(scaling.METHODS)), None],
    "initial_weights": [list, tuple, None],
    "device": [str, Integral, Device, list, tuple, None],
    "comm": [object],
    "dtype": [StrOptions({"float32", "float64"}), type, np.dtype],
    "variant": [StrOptions({"auto", *backprop.VARIANTS, *fitness_plans.VARIANTS})],
    "swarm_size": [COUNT],
    "inertia": [FROM_ZERO],
    "cognitive": [FROM_ZERO],
    "social": [FROM_ZERO],
    "velocity_limit": [POSITIVE, Options(Real, {np.inf}), None],
    "weight_bounds": [POSITIVE, Options(Real, {np.inf}), "array-like", None],
    "neighborhood": [StrOptions({"global", "ring"})],
}


def check_together(model: Any, incremental: bool) -> None:
    """Refuse parameters that are each valid but do not go together."""
    if model.early_stopping and incremental:
        raise InputError("partial_fit does not support early_stopping=True")
    if model.dropout and model.solver in ("lbfgs", "pso"):
        raise InputError(
            f"dropout makes the loss random, which solver={model.solver!r} cannot follow. "
            "Use adam or sgd, or dropout=0."
        )
    variants = ["auto", *(fitness_plans if model.solver == "pso" else backprop).VARIANTS]
    if model.variant not in variants:
        raise InputError(
            f"solver={model.solver!r} has variants {', '.join(variants)}; got {model.variant!r}."
        )


def common_to_ranks(model: Any) -> dict[str, str]:
    """The parameters that must not differ. The seed and the first weights are rank 0's."""
    own = {"device", "comm", "variant", "callback", "verbose", "random_state", "initial_weights"}
    return {name: repr(value) for name, value in model._own_params().items() if name not in own}


def stops_early(model: Any) -> bool:
    return bool(model.early_stopping) and model.solver != "lbfgs"  # as in scikit-learn


def rules(model: Any, own_set: bool, incremental: bool) -> Rules:
    watch = "validation_loss" if own_set else "validation_score" if stops_early(model) else "loss"
    # On the training loss, lbfgs has its own test for convergence.
    patient = model.solver == "lbfgs" and not own_set
    return Rules(
        max_iter=1 if incremental else model.max_iter,
        tol=model.tol,
        patience=math.inf if patient else model.n_iter_no_change,
        target_loss=model.target_loss,
        watch=watch,
        restores_best=watch != "loss" and not incremental,
    )


def optimizer(model: Any, samples: Samples) -> Optimizer:
    given = {field.name: getattr(model, field.name) for field in fields(Optimizer)}
    return replace(Optimizer(**given), alpha=penalty(model, samples))


def penalty(model: Any, samples: Samples) -> float:
    """`alpha` for the samples' relative weights. As in scikit-learn, their sum divides it."""
    alpha, unit = float(model.alpha), samples.weight_unit
    if unit < 1 and alpha / unit > _RULING_PENALTY > alpha:
        message = (
            f"The sample weights are below {2 * unit:.2g}, and alpha={alpha:g} is divided by them, "
            "so the penalty outweighs the data. Scale the weights to average 1, or lower alpha."
        )
        if alpha / unit > math.sqrt(np.finfo(model._dtype).max):
            raise InputError(message)
        warn(message)
    return alpha / unit


def motion(model: Any) -> Motion:
    limit = model.velocity_limit or math.inf
    return Motion(model.inertia, model.cognitive, model.social, limit, model.neighborhood == "ring")


def batching(model: Any, count: int, random: np.random.RandomState) -> Batching:
    if model.solver in _FULL_BATCH:
        size = count
    elif model.batch_size == "auto":
        size = 200
    else:
        size = int(model.batch_size)
        if size > count:
            warn(
                f"Got `batch_size` {size}, larger than the sample size {count}. "
                "It is going to be clipped."
            )
    seed = int(random.randint(2**31)) if model.dropout else 0
    return Batching(size, random if model.shuffle else None, seed)


def swarm_options(
    model: Any, start: Parameters, samples: Samples, random: np.random.RandomState
) -> SwarmOptions:
    biases = [np.ones_like(intercept) for intercept in start.intercepts]
    free = to_position(Parameters(start.coefs, biases)) != 0
    bounds = _bounds(model.weight_bounds, len(free))
    if model.density is not None:
        bounds[:, ~free] = 0
    return SwarmOptions(
        int(model.swarm_size), bounds, penalty(model, samples), int(random.randint(2**31))
    )


def _bounds(given: Any, weights: int) -> np.ndarray:
    """The least and the greatest value of each weight."""
    if given is None or isinstance(given, Real):
        reach = math.inf if given is None else float(given)
        given = (-reach, reach)
    try:
        sides = (
            end if side is None else side
            for side, end in zip(given, (-np.inf, np.inf), strict=True)
        )
        low, high = (np.broadcast_to(np.asarray(side, np.float64), weights) for side in sides)
    except (TypeError, ValueError):
        raise InputError(
            "weight_bounds must be a number b, for -b..b, or (low, high), each a number or one for "
            f"each of the {weights} weights."
        ) from None
    if not (valid := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
        at = np.argmin(valid)
        raise InputError(f"weight_bounds leaves weight {at} no value: {low[at]}..{high[at]}.")
    return np.array([low, high])
