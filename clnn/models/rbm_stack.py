"""A stack of restricted Boltzmann machines, trained one at a time."""

import warnings
from dataclasses import KW_ONLY
from typing import Annotated, Any, Self

from sklearn.utils.validation import check_is_fitted

from clnn.coding.checks import generator, hidden_sizes
from clnn.errors import InputError
from clnn.formats.saved_values import Arrays, Description, Saved, prefixed, under
from clnn.models.estimator import checked_params, estimator
from clnn.models.mlp_classifier import MLPClassifier
from clnn.models.rbm import BaseRBM, BernoulliRBM, GaussianRBM
from clnn.models.rbm_base import EPOCHS, BaseBoltzmann
from clnn.public import documented_like
from clnn.rbm import solver
from clnn.rbm.inference import WEIGHTS
from clnn.rbm.machine import Machine
from clnn.runtime.tiles import ceil_div
from clnn.sklearn_private import StrOptions
from clnn.training.settings import AUTO, POSITIVE, Flag, Sizes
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

    layer_sizes: Sizes = (256, 256)
    _: KW_ONLY
    visible: Annotated[str, StrOptions({"bernoulli", "gaussian"})] = "bernoulli"
    learning_rate: Annotated[float | str, POSITIVE, AUTO] = "auto"
    n_iter: Annotated[int | str, EPOCHS, AUTO] = "auto"
    shuffle: Flag = True
    persistent: Flag = False

    _private = ("_kept",)
    _saved_attributes = ("n_features_in_", "feature_names_in_")

    @property
    def _gaussian(self) -> bool:
        is_fitted = hasattr(self, "rbms_")
        return isinstance(self.rbms_[0], GaussianRBM) if is_fitted else self.visible == "gaussian"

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
            if not (sizes := hidden_sizes(checked_params(self)["layer_sizes"], "layer_sizes")):
                raise InputError("layer_sizes must name at least one layer.")
            self.__dict__.pop("rbms_", None)
            x, dtype, scaler = self._first_inputs(X, "standard" if self._gaussian else None)
            rbms, widths = self._layers(sizes, x.shape[0]), [x.shape[1], *sizes]
            jobs = [
                rbm.__clnn_job__(widths[n], rbm.n_iter, f"{type(self).__name__} layer {n + 1}")
                for n, rbm in enumerate(rbms)
            ]
            for number, state in enumerate(states := solver.train(self.device, x, jobs)):
                rbms[number].__clnn_adopt__(state, dtype, None if number else scaler)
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
        random = generator(self.random_state)
        return [
            (GaussianRBM if self._gaussian and not number else BernoulliRBM)(
                size, random_state=int(random.randint(2**31 - 1)), **shared
            )
            for number, size in enumerate(sizes)
        ]

    def __clnn_machines__(self) -> list[Machine]:
        if "rbms_" not in vars(self):
            check_is_fitted(self)
        machines = [rbm.__clnn_machines__()[0] for rbm in self.rbms_]
        shapes = [machine.weights.components.shape for machine in machines]
        if not shapes or [own[1] for own in shapes[1:]] != [own[0] for own in shapes[:-1]]:
            raise InputError(f"Machines with components_ of shapes {shapes} do not stack.")
        return machines

    def __clnn_saved__(self) -> Saved:
        description, arrays = super().__clnn_saved__()
        self.__clnn_machines__()  # which checks that they fit together
        each = [rbm.__clnn_saved__() for rbm in self.rbms_]
        for number, (_, own) in enumerate(each):
            arrays |= prefixed(f"machine{number}.", own)
        return description | {"machines": [own for own, _ in each]}, arrays

    @classmethod
    def __clnn_restore__(cls, description: Description, arrays: Arrays) -> Self:
        kinds: dict[str, type[BaseRBM]] = {"BernoulliRBM": BernoulliRBM, "GaussianRBM": GaussianRBM}
        (model := super().__clnn_restore__(description, arrays)).rbms_ = [
            kinds[own["kind"]].__clnn_restore__(own, under(f"machine{number}.", arrays))
            for number, own in enumerate(description["machines"])
        ]
        model.__clnn_machines__()
        return model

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
        layers = [(w.components.T.copy(), w.hidden.copy()) for w, *_ in self.__clnn_machines__()]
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
