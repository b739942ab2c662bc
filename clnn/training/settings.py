"""A perceptron's settings. Each is declared once, with its default and the values it may have."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np

from clnn.coding import scaling
from clnn.coding.checks import float_dtype
from clnn.formats.files import FilePath
from clnn.network import rewiring
from clnn.network.activations import ACTIVATIONS
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.losses import Head
from clnn.network.optimizers import OPTIMIZERS
from clnn.runtime.bfloat16 import PRECISIONS
from clnn.runtime.device import Device
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import Interval, Options, StrOptions

AIMS = ("objective", "scoring")  # the parameters that may be a name or a function
# These may differ between ranks. The seed and the first weights are rank 0's.
_OF_ONE_RANK = {"device", "comm", "variant", "callback", "verbose", "checkpoint_notes"}
_OF_ONE_RANK |= {"random_state", "initial_weights"}

FROM_ZERO = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
AUTO, _INFINITE = StrOptions({"auto"}), Options(Real, {np.inf})
_SCHEDULES = StrOptions({"constant", "invscaling", "adaptive", "cosine"})

# The annotations are scikit-learn's constraints. A value must meet one of them.
FromZero = Annotated[float, FROM_ZERO]
Positive = Annotated[float, POSITIVE]
Fraction = Annotated[float, FRACTION]
Count = Annotated[int, COUNT]
CountOrAuto = Annotated[int | str, AUTO, COUNT]
Flag = Annotated[bool, "boolean"]
Verbose = Annotated[bool, "verbose"]
Seed = Annotated[int | np.random.RandomState | None, "random_state"]
Sizes = Annotated[Any, "array-like", COUNT]
Activation = Annotated[Any, StrOptions(set(ACTIVATIONS)), callable]
Scoring = Annotated[Any, str, callable, None]
Scaling = Annotated[str | None, StrOptions(set(scaling.METHODS)), None]
Devices = Annotated[DeviceSpec, str, Integral, Device, list, tuple, None]
Dtype = Annotated[Any, StrOptions({"float32", "float64"}), type, np.dtype]


@dataclass(eq=False, repr=False, kw_only=True)
class Settings:
    """MLPClassifier's docstring describes them."""

    solver: str = "adam"
    alpha: FromZero = 0.0001
    batch_size: CountOrAuto = "auto"
    learning_rate: Annotated[str, _SCHEDULES] = "constant"
    learning_rate_init: Positive = 0.001
    power_t: FromZero = 0.5
    max_iter: Count = 200
    shuffle: Flag = True
    random_state: Seed = None
    tol: FromZero = 1e-4
    verbose: Verbose = False
    warm_start: Flag = False
    momentum: Annotated[float, Interval(Real, 0, 1, closed="both")] = 0.9
    nesterovs_momentum: Flag = True
    early_stopping: Flag = False
    validation_fraction: Fraction = 0.1
    beta_1: Fraction = 0.9
    beta_2: Fraction = 0.999
    epsilon: Positive = 1e-8
    n_iter_no_change: Annotated[float, COUNT, _INFINITE] = 10
    max_fun: Count = 15000
    scoring: Scoring = None
    warmup_fraction: Fraction = 0.05
    dropout: Fraction = 0.0
    density: Annotated[float | None, Interval(Real, 0, 1, closed="right"), None] = None
    connections: Annotated[Any, COUNT, list, tuple, "sparse matrix", None] = None
    rewire: Annotated[str | None, StrOptions(set(rewiring.RULES)), None] = None
    rewire_fraction: Fraction = 0.3
    rewire_every: Annotated[int | None, COUNT, None] = None
    lazy_updates: Flag = False
    target_loss: Annotated[float | None, FROM_ZERO, None] = None
    callback: Annotated[Callable[[Any], Any] | None, callable, None] = None
    scaling: Scaling = None
    initial_weights: Annotated[Any, list, tuple, None] = None
    checkpoint: Annotated[FilePath | None, str, os.PathLike, None] = None
    checkpoint_every: Annotated[int | None, COUNT, None] = None
    checkpoint_notes: Annotated[dict[str, Any] | None, dict, None] = None
    resume: Annotated[bool | FilePath, "boolean", str, os.PathLike] = True
    objective: Any = None
    swarm_size: Count = 64
    inertia: FromZero = 0.729
    cognitive: FromZero = 1.494
    social: FromZero = 1.494
    velocity_limit: Annotated[float | None, POSITIVE, _INFINITE, None] = 0.2
    weight_bounds: Annotated[Any, POSITIVE, _INFINITE, "array-like", None] = None
    neighborhood: Annotated[str, StrOptions({"global", "ring"})] = "global"
    pairs: CountOrAuto = "auto"
    noise: Annotated[float, Interval(Real, 1e-4, 100, closed="both")] = 0.25
    device: Devices = None
    comm: Any = None
    dtype: Dtype = "float32"
    precision: Annotated[str, StrOptions(set(PRECISIONS))] = "float32"
    variant: str = "auto"


def spelled(value: Any) -> str:
    """Write a parameter in a way that is the same in every process, even if it is a function."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def of_all_ranks(parameters: dict[str, Any]) -> dict[str, str]:
    """Spell those parameters that every rank must have alike."""
    return {name: spelled(value) for name, value in parameters.items() if name not in _OF_ONE_RANK}


def dense_network(sizes: Sequence[int], head: Head, parameters: dict[str, Any]) -> Network:
    """Describe a perceptron of these sizes by its parameters, before any layer is made sparse."""
    layers = perceptron(sizes, parameters["activation"], bool(parameters["dropout"]))
    optimizer = parameters["solver"] if parameters["solver"] in OPTIMIZERS else "gradient"
    dtype, keeps_zeros = float_dtype(parameters["dtype"]), parameters["density"] is not None
    return Network(layers, head, dtype, optimizer, keeps_zeros, parameters["precision"])
