"""All that a perceptron's fit is given, apart from its data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clnn.training.solver import Solver
from clnn.training.tasks import Task
from clnn.training.trained import Trained

Data = tuple[Any, Any, Any]  # X, y and the sample weights
NO_DATA = None, None, None


@dataclass(frozen=True)
class Job:
    """Files call the model by its `kind`, and messages by its `owner`.

    Its `parameters` make its `solver` and its `task`. It goes on from the `earlier` result if there
    is one, and is one epoch if it is `incremental`. `like` is the dataset that the rows come from.
    `after_epoch` says whether to stop, and which parameters have changed. `scorer` rates a result
    on X, y and weights.
    """

    kind: str
    owner: str
    parameters: dict[str, Any]
    solver: Solver
    task: Task
    earlier: Trained | None
    incremental: bool
    like: Any
    after_epoch: Callable[[Trained], tuple[bool, dict[str, Any]]]
    scorer: Callable[[Trained, Any, Any, Any], float] | None
