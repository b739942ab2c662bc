"""The optimisers. Their rules are in cl_kernels/network/optimizers.mako."""

from typing import NamedTuple


class Optimizer(NamedTuple):
    """It keeps `slots` arrays of state, reads these `parameters`, and follows these `schedules`.

    With `corrects_bias`, its rate is scaled as Adam's is. With `decays_weights`, `alpha` shrinks
    the weights directly and is no penalty in the loss. If it `averages`, its last slot is a moving
    average of the weights, which a cohort validates and returns in their place.
    """

    slots: int
    parameters: tuple[str, ...] = ()
    schedules: tuple[str, ...] = ()
    corrects_bias: bool = False
    decays_weights: bool = False
    takes_whole_set: bool = False
    averages: bool = False


_SGD = ("learning_rate_init", "momentum", "nesterovs_momentum", "power_t")
_ADAM = ("learning_rate_init", "beta_1", "beta_2", "epsilon")

OPTIMIZERS = {
    "sgd": Optimizer(1, _SGD, ("invscaling", "adaptive", "cosine")),
    "adam": Optimizer(2, _ADAM, ("cosine",), corrects_bias=True),
    "adamw": Optimizer(2, _ADAM, ("cosine",), corrects_bias=True, decays_weights=True),
    "rprop": Optimizer(2, takes_whole_set=True),
    # No solver has these two.
    "averaged_adamw": Optimizer(3, _ADAM, ("cosine",), True, True, averages=True),
    "gradient": Optimizer(1),  # moves nothing, and leaves the gradient in its slot for the host
}


class Settings(NamedTuple):
    """The kernels' ``Settings``, up to the head's parameter, which a pass adds.

    The decays are 1 − beta, which float32 holds more exactly.
    """

    alpha: float = 0.0
    dropout: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    decay_1: float = 0.0
    decay_2: float = 0.0
    epsilon: float = 0.0
    weight_decay: float = 0.0
