"""A stack of restricted Boltzmann machines, trained one at a time."""

import warnings
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from clnn.errors import InputError
from clnn.models import validation
from clnn.models.estimator import estimator
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.parameters import COUNT
from clnn.models.pickling import fallback
from clnn.models.preprocessing import Preprocessing
from clnn.models.rbm import WEIGHTS, BaseRBM, BernoulliRBM, GaussianRBM
from clnn.models.rbm_base import BaseBoltzmann
from clnn.public import documented_like
from clnn.rbm import solver
from clnn.rbm.machine import Machine
from clnn.runtime.selection import DeviceSpec
from clnn.runtime.tiles import ceil_div
from clnn.sklearn_private import StrOptions
from clnn.training.state import Stop

_AUTO_EPOCHS, _AUTO_UPDATES = 10, 4000  # the least of each for n_iter="auto"
_HANDED_ON = (
    *("batch_size", "persistent", "gibbs_steps", "momentum", "weight_decay", "target_error"),
    *("shuffle", "verbose", "device", "dtype"),
)


@documented_like(BernoulliRBM, without=(*WEIGHTS, "h_samples_", "error_curve_", "n_iter_"))
@estimator
class RBMStack(BaseBoltzmann):
    """Restricted Boltzmann machines, each trained on the hidden units of the one before.

    The parameters that it shares with `clnn.BernoulliRBM` hold for each machine.

    Parameters
    ----------
    layer_sizes : int or sequence of int, default=(256, 256)
        The number of hidden units of each machine, from the bottom.
    visible : {"bernoulli", "gaussian"}, default="bernoulli"
        "gaussian" makes the first machine a `clnn.GaussianRBM`.
    learning_rate : float or "auto", default="auto"
        "auto" is each machine's own default.
    n_iter : int or "auto", default="auto"
        The epochs for each machine. "auto" is 10, or as many as make 4000 updates.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    persistent : bool, default=False
        Whether the Gibbs chains go on from batch to batch. Without that, reconstruction is best.

    Attributes
    ----------
    rbms_ : list of BernoulliRBM or GaussianRBM
        The fitted machines.

    Examples
    --------
    >>> import clnn
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> stack = clnn.RBMStack((48, 24), random_state=0).fit(X / 16)
    >>> stack.to_classifier(learning_rate_init=0.01).fit(X / 16, y).score(X / 16, y) > 0.95
    True
    """

    layer_sizes: Any = (256, 256)
    _: KW_ONLY
    visible: str = "bernoulli"
    learning_rate: float | str = "auto"
    batch_size: int = 10
    n_iter: int | str = "auto"
    verbose: int = 0
    random_state: int | np.random.RandomState | None = None
    shuffle: bool = True
    persistent: bool = False
    gibbs_steps: int = 1
    momentum: float = 0.0
    weight_decay: float = 0.0
    target_error: float | None = None
    device: DeviceSpec = None
    dtype: Any = "float32"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseBoltzmann._parameter_constraints,
        **{
            name: [*BaseBoltzmann._parameter_constraints[name], StrOptions({"auto"})]
            for name in ("learning_rate", "n_iter")
        },
        "layer_sizes": ["array-like", COUNT],
        "visible": [StrOptions({"bernoulli", "gaussian"})],
    }

    @property
    def _gaussian(self) -> bool:
        return self.rbms_[0]._gaussian if hasattr(self, "rbms_") else self.visible == "gaussian"

    @fallback
    def _preprocessing(self) -> Preprocessing:
        return self.rbms_[0]._preprocessing  # for a stack whose machines were set by hand

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train each machine in turn. The layers' activations stay on the device.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible units of the first machine.
        y : None
            It is ignored.

        Returns
        -------
        self
        """
        with self._fitting():
            device = self._device("Training a Boltzmann machine")
            sizes = validation.hidden_sizes(self.layer_sizes, "layer_sizes")
            if not sizes:
                raise InputError("layer_sizes must name at least one layer.")
            self.__dict__.pop("rbms_", None)
            X, dtype = self._inputs(X, True, "standard" if self._gaussian else None)
            rbms = self._layers(sizes, X.shape[0])
            configs = []
            for number, (rbm, inputs) in enumerate(zip(rbms, [X.shape[1], *sizes], strict=False)):
                rbm.n_features_in_ = inputs
                rbm._preprocessing = Preprocessing() if number else self._preprocessing
                name = f"{type(self).__name__} layer {number + 1}"
                configs.append(rbm._config(rbm._fresh(device, inputs), rbm.n_iter, name))
            states = solver.train(device, X, configs)
            for rbm, state in zip(rbms, states, strict=True):
                rbm._adopt(state, np.result_type(dtype, self._dtype))
            self.rbms_ = rbms
        if stopped := [n for n, state in enumerate(states, 1) if state.stop is Stop.INTERRUPT]:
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

    def _machines(self, by_entries: bool = False) -> list[Machine]:
        machines = [rbm._machines(by_entries and not n)[0] for n, rbm in enumerate(self.rbms_)]
        shapes = [machine.weights.components.shape for machine in machines]
        if [inputs for _, inputs in shapes[1:]] != [units for units, _ in shapes[:-1]]:
            raise InputError(f"Machines with components_ of shapes {shapes} do not stack.")
        return machines

    @property
    def _n_features_out(self) -> int:
        return self.rbms_[-1]._n_features_out

    def to_classifier(self, **parameters: Any) -> MLPClassifier:
        """Make a classifier whose hidden layers start from the stack's weights.

        Parameters
        ----------
        **parameters
            They go to the constructor of `clnn.MLPClassifier`.

        Returns
        -------
        MLPClassifier
            It is not yet fitted.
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
