"""A stack of restricted Boltzmann machines, trained one at a time."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models import validation
from clnn.models.estimator import fallback
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.parameters import COUNT
from clnn.models.rbm import BaseRBM, BernoulliRBM, GaussianRBM
from clnn.models.rbm_base import BaseBoltzmann
from clnn.models.scaling import Scaler
from clnn.ops.rbm import Machine
from clnn.ops.tiles import ceil_div
from clnn.runtime.selection import DeviceSpec
from clnn.sklearn_private import StrOptions
from clnn.training import contrastive

_AUTO_EPOCHS, _AUTO_UPDATES = 10, 4000  # the least of each for n_iter="auto"
_HANDED_ON = (
    *("batch_size", "persistent", "gibbs_steps", "momentum", "weight_decay", "target_error"),
    *("shuffle", "verbose", "device", "dtype"),
)


class RBMStack(BaseBoltzmann):
    """Restricted Boltzmann machines, each trained on the hidden units of the one before.

    Parameters that are not listed here are those of `clnn.BernoulliRBM`, and hold for each layer.

    Parameters
    ----------
    layer_sizes : the number of hidden units of each machine, from the bottom. The data gives the
        number of visible units.
    visible : ``"bernoulli"``, or ``"gaussian"`` to make the first machine a `clnn.GaussianRBM`.
    learning_rate : a number, or ``"auto"`` for each machine's own default.
    n_iter : epochs for each machine. ``"auto"`` is 10, or as many as make 4000 updates.
    shuffle, persistent : True and False by default. Plain contrastive divergence reconstructs best.

    Attributes
    ----------
    rbms_ : the fitted machines.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseBoltzmann._parameter_constraints,
        **{
            name: [*BaseBoltzmann._parameter_constraints[name], StrOptions({"auto"})]
            for name in ("learning_rate", "n_iter")
        },
        "layer_sizes": ["array-like", COUNT],
        "visible": [StrOptions({"bernoulli", "gaussian"})],
    }

    def __init__(
        self,
        layer_sizes: Any = (256, 256),
        *,
        visible: str = "bernoulli",
        learning_rate: float | str = "auto",
        batch_size: int = 10,
        n_iter: int | str = "auto",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        shuffle: bool = True,
        persistent: bool = False,
        gibbs_steps: int = 1,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        target_error: float | None = None,
        device: DeviceSpec = None,
        dtype: Any = "float32",
    ) -> None:
        self._keep(locals())

    @property
    def _gaussian(self) -> bool:
        return self.rbms_[0]._gaussian if hasattr(self, "rbms_") else self.visible == "gaussian"

    @fallback
    def _x_scaler(self) -> Scaler | None:
        """For a stack whose `rbms_` were set by hand."""
        return self.rbms_[0]._x_scaler

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train each machine in turn. The layers' activations stay on the device."""
        with self._fitting():
            device = self._device("Training a Boltzmann machine")
            sizes = validation.hidden_sizes(self.layer_sizes, "layer_sizes")
            if not sizes:
                raise InputError("layer_sizes must name at least one layer.")
            self.__dict__.pop("rbms_", None)
            X, dtype = self._inputs(X, True, "standard" if self._gaussian else None)
            rbms = self._layers(sizes, X.shape[0])
            lessons = []
            for number, (rbm, inputs) in enumerate(zip(rbms, [X.shape[1], *sizes], strict=False)):
                rbm.n_features_in_, rbm._x_scaler = inputs, None if number else self._x_scaler
                name = f"{type(self).__name__} layer {number + 1}"
                lessons.append(rbm._lesson(rbm._fresh(device, inputs), rbm.n_iter, name))
            standings = contrastive.train(device, X, lessons)
            for rbm, standing in zip(rbms, standings, strict=True):
                rbm._adopt(standing, np.result_type(dtype, self._dtype))
            self.rbms_ = rbms
        if stopped := [n for n, standing in enumerate(standings, 1) if standing.interrupted]:
            where = f"in layer {stopped[0]}. Any layers above it are untrained"
            warnings.warn(f"Training interrupted by user, {where}.", stacklevel=2)
        return self

    def _layers(self, sizes: list[int], rows: int) -> list[BaseRBM]:
        shared = {name: getattr(self, name) for name in _HANDED_ON}
        if self.learning_rate != "auto":
            shared["learning_rate"] = self.learning_rate
        enough = max(_AUTO_EPOCHS, ceil_div(_AUTO_UPDATES, ceil_div(rows, int(self.batch_size))))
        shared["n_iter"] = enough if self.n_iter == "auto" else self.n_iter
        random = check_random_state(self.random_state)
        return [
            (GaussianRBM if self._gaussian and not number else BernoulliRBM)(
                size, random_state=int(random.randint(2**31 - 1)), **shared
            )
            for number, size in enumerate(sizes)
        ]

    def _machines(self) -> list[Machine]:
        machines = [machine for rbm in self.rbms_ for machine in rbm._machines()]
        shapes = [machine.weights.components.shape for machine in machines]
        if [inputs for _, inputs in shapes[1:]] != [units for units, _ in shapes[:-1]]:
            raise InputError(f"Machines with components_ of shapes {shapes} do not stack.")
        return machines

    @property
    def _n_features_out(self) -> int:
        return self.rbms_[-1]._n_features_out

    def to_classifier(self, **parameters: Any) -> MLPClassifier:
        """An MLPClassifier, not yet fitted, whose hidden layers start from the stack's weights.

        `parameters` go to its constructor.
        """
        check_is_fitted(self)
        layers = [(w.components.T.copy(), w.hidden.copy()) for w, _ in self._machines()]
        own: dict[str, Any] = {
            **{name: getattr(self, name) for name in ("random_state", "device", "dtype")},
            "hidden_layer_sizes": tuple(len(biases) for _, biases in layers),
            "activation": "logistic",
            "initial_weights": layers,
            "scaling": "standard" if self._gaussian else None,
        }
        return MLPClassifier(**own | parameters)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbms_")
