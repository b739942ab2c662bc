"""The callback after each epoch, and the parameters that it changes while a fit goes on."""

from collections.abc import Callable
from typing import Any

from clnn.errors import warn
from clnn.runtime.team import Team
from clnn.training.progress import Standing

_STOPPING = {"max_iter", "tol", "n_iter_no_change", "target_loss"}
_STEP = {"learning_rate_init", "alpha", "dropout"}
# Solver: the parameters that it reads again after each epoch.
_ADJUSTABLE = {
    "sgd": _STOPPING | _STEP | {"momentum", "nesterovs_momentum", "power_t"},
    "adam": _STOPPING | _STEP | {"beta_1", "beta_2", "epsilon"},
    "rprop": _STOPPING | {"alpha", "dropout"},
    "lbfgs": {"n_iter_no_change", "target_loss"},
    "pso": _STOPPING | {"inertia", "cognitive", "social", "velocity_limit", "neighborhood"},
}


class Steering:
    """Runs a model's callback. `settings` is a copy of the model for training to read from.

    The copy takes only the changes that the running solver can follow, and takes them on all ranks.
    """

    def __init__(self, model: Any, settings: Any, team: Team) -> None:
        self._model, self._settings, self._team = model, settings, team
        # Kernels that were built without dropout cannot begin it.
        self._adjustable = _ADJUSTABLE[model.solver] - (set() if model.dropout else {"dropout"})

    def after_epoch(self) -> Callable[[Standing], bool] | None:
        """What training calls, and stops for if it gives True. None if no rank has a callback."""
        return self._call if any(self._team.gather(bool(self._model.callback))) else None

    def _call(self, standing: Standing) -> bool:
        model, before = self._model, self._model._own_params()
        model._adopt(standing)
        stops = bool(model.callback and model.callback(model))
        changes = {n: v for n, v in model._own_params().items() if v is not before[n]}
        if changes:
            model._check_params()
        for name in changes.keys() - self._adjustable - {"callback"}:
            if repr(changes[name]) != repr(before[name]):
                warn(
                    f"The callback changed {name}, which takes effect only in the next fit. "
                    f"This one follows {', '.join(sorted(self._adjustable))}."
                )
        followed = {name: changes[name] for name in changes.keys() & self._adjustable}
        replies = self._team.gather((stops, followed))
        for _, theirs in reversed(replies):  # the lowest rank has the last word
            vars(model).update(theirs)
            vars(self._settings).update(theirs)
        return any(stop for stop, _ in replies)
