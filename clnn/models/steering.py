"""The callback after each epoch, and the parameters that it changes while a fit goes on."""

from typing import Any

from clnn.errors import warn
from clnn.parallel.ranks import RankGroup
from clnn.training.learner import Callback
from clnn.training.state import TrainingState


def steering(model: Any, adjustable: frozenset[str], ranks: RankGroup) -> Callback | None:
    """Wrap the model's callback for the epoch loop, or return None if no rank has one.

    Its changes to the `adjustable` parameters are followed, on all ranks.
    """

    def after_epoch(state: TrainingState) -> tuple[bool, dict[str, Any]]:
        before = model._own_params()
        model._adopt(state)
        stops = bool(model.callback and model.callback(model))
        changes = {n: v for n, v in model._own_params().items() if v is not before[n]}
        if changes:
            model._check_params()
        for name in changes.keys() - adjustable - {"callback"}:
            if repr(changes[name]) != repr(before[name]):
                warn(
                    f"The callback changed {name}, which takes effect only in the next fit. "
                    f"This one follows {', '.join(sorted(adjustable))}."
                )
        replies = ranks.gather((stops, {n: changes[n] for n in changes.keys() & adjustable}))
        # The lowest rank has the last word.
        followed = {n: v for _, theirs in reversed(replies) for n, v in theirs.items()}
        vars(model).update(followed)
        return any(stop for stop, _ in replies), followed

    return after_epoch if any(ranks.gather(bool(model.callback))) else None
