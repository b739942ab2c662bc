"""The parameters that MLPClassifier and MLPRegressor share, and what each may be."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from clnn.formats.files import FilePath
from clnn.models.preprocessing import scaling
from clnn.network import rewiring
from clnn.network.activations import ACTIVATIONS
from clnn.network.gradient_descent import GradientDescent
from clnn.network.lbfgs import Lbfgs
from clnn.network.solver import Solver
from clnn.runtime.device import Device
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import Interval, Options, StrOptions
from clnn.swarm import objectives
from clnn.swarm.solver import ParticleSwarm

SOLVERS: dict[str, type[Solver]] = {
    **dict.fromkeys(("sgd", "adam", "adamw", "rprop"), GradientDescent),
    "lbfgs": Lbfgs,
    "pso": ParticleSwarm,
}
AIMS = ("objective", "scoring")  # the parameters that may be a name or a function
# The parameters that may differ between ranks. The seed and the first weights are rank 0's.
OF_ONE_RANK = {"device", "comm", "variant", "callback", "verbose", "checkpoint_notes"}
OF_ONE_RANK |= {"random_state", "initial_weights"}


def spelled(value: Any) -> str:
    """Write a parameter in a way that is the same in every process, even if it is a function."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


@dataclass(eq=False, repr=False, kw_only=True)
class MLPParameters:
    """MLPClassifier's docstring describes them."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    scoring: str | Callable[..., float] | None = None
    warmup_fraction: float = 0.05
    dropout: float = 0.0
    density: float | None = None
    connections: Any = None
    rewire: str | None = None
    rewire_fraction: float = 0.3
    rewire_every: int | None = None
    lazy_updates: bool = False
    target_loss: float | None = None
    callback: Callable[[Any], Any] | None = None
    scaling: str | None = None
    initial_weights: Any = None
    checkpoint: FilePath | None = None
    checkpoint_every: int | None = None
    checkpoint_notes: dict[str, Any] | None = None
    resume: bool | FilePath = True
    objective: str | Callable[..., Any] | None = None
    swarm_size: int = 64
    inertia: float = 0.729
    cognitive: float = 1.494
    social: float = 1.494
    velocity_limit: float | None = 0.2
    weight_bounds: Any = None
    neighborhood: str = "global"
    device: DeviceSpec = None
    comm: Any = None
    dtype: Any = "float32"
    variant: str = "auto"


FROM_ZERO = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")

CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", COUNT],
    "activation": [StrOptions(set(ACTIVATIONS))],
    "solver": [StrOptions(set(SOLVERS))],
    "alpha": [FROM_ZERO],
    "batch_size": [StrOptions({"auto"}), COUNT],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", "cosine"})],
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
    "scoring": [str, callable, None],
    "warmup_fraction": [FRACTION],
    "dropout": [FRACTION],
    "density": [Interval(Real, 0, 1, closed="right"), None],
    "connections": [COUNT, list, tuple, "sparse matrix", None],
    "rewire": [StrOptions(set(rewiring.RULES)), None],
    "rewire_fraction": [FRACTION],
    "rewire_every": [COUNT, None],
    "lazy_updates": ["boolean"],
    "target_loss": [FROM_ZERO, None],
    "callback": [callable, None],
    "scaling": [StrOptions(set(scaling.METHODS)), None],
    "initial_weights": [list, tuple, None],
    "checkpoint": [str, os.PathLike, None],
    "checkpoint_every": [COUNT, None],
    "checkpoint_notes": [dict, None],
    "resume": ["boolean", str, os.PathLike],
    "device": [str, Integral, Device, list, tuple, None],
    "comm": [object],
    "dtype": [StrOptions({"float32", "float64"}), type, np.dtype],
    "variant": [StrOptions({name for solver in SOLVERS.values() for name in solver.variants})],
    "objective": [StrOptions(set(objectives.NAMES)), callable, None],
    "swarm_size": [COUNT],
    "inertia": [FROM_ZERO],
    "cognitive": [FROM_ZERO],
    "social": [FROM_ZERO],
    "velocity_limit": [POSITIVE, Options(Real, {np.inf}), None],
    "weight_bounds": [POSITIVE, Options(Real, {np.inf}), "array-like", None],
    "neighborhood": [StrOptions({"global", "ring"})],
}
