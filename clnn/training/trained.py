"""The result of a perceptron's fit, which the next may go on from, and its saved form."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.formats.saved_values import (
    Arrays,
    Description,
    Saved,
    plain_section,
    restored_section,
    under,
)
from clnn.network import saved_form
from clnn.network.fitted import FittedNetwork
from clnn.network.tensors import (
    Tensors,
    as_weights,
    restored_matrix,
    restored_tensors,
    saved_matrix,
    saved_tensors,
    shapes,
)
from clnn.training import connections
from clnn.training.state import Progress, Stop, TrainingState


@dataclass(frozen=True, eq=False)
class Trained:
    """A `fitted` network, and the rest of its `state`. `fitted_with` has what a later fit compares.

    `changes` are the parameters that a callback has changed. The caller is to raise any `warning`.
    `repeat` is a `RepeatedStep`, if the next call of ``partial_fit`` may take one.
    """

    fitted: FittedNetwork
    state: TrainingState
    fitted_with: dict[str, Any]
    changes: dict[str, Any] = field(default_factory=dict)
    checkpoint_error: OSError | None = None
    warning: Warning | None = None
    repeat: Callable[..., "Trained | None"] | None = None

    def present_state(self) -> TrainingState:
        """Give the state its weights. An optimiser starts anew on other shapes or patterns."""
        state = replace(self.state, tensors=self.fitted.members[0])
        if all(_are_alike(slot, state.tensors) for slot in state.slots):
            return state
        return replace(state, slots=[], progress=replace(state.progress, steps=0, passes=0))

    def saved(self, kind: str, parameters: dict[str, Any]) -> Saved:
        """Describe the file of a model of this `kind`."""
        description, arrays = saved_form.saved(self.fitted)
        of_state, more = saved_state(self.present_state())
        arrays |= more | saved_tensors("initial", given_tensors(parameters["initial_weights"]))
        if isinstance(given := connections.listed(parameters["connections"]), list):
            for number, item in enumerate(given):
                if scipy.sparse.issparse(item):  # a pattern's place in the list is left empty
                    arrays = arrays | saved_matrix(f"connections.{number}", item)
                    given[number] = None
        parameters = plain_section(parameters | {"initial_weights": None, "connections": given})
        own = {"kind": kind, "parameters": parameters, "fitted_with": self.fitted_with}
        return own | description | of_state, arrays

    @classmethod
    def restored(cls, description: Description, arrays: Arrays) -> tuple[Self, dict[str, Any]]:
        """Undo `saved`, and return the parameters too."""
        parameters = restored_section(description["parameters"])
        if first := restored_tensors("initial", arrays):
            parameters["initial_weights"] = [(own["weights"], own["biases"]) for own in first]
        for number in (name for name in under("connections.", arrays) if name.isdecimal()):
            parameters["connections"][int(number)] = restored_matrix(
                f"connections.{number}", arrays
            )
        fitted = saved_form.restored(description, arrays)
        state = restored_state(description, arrays)
        return cls(fitted, replace(state, tensors=[]), dict(description["fitted_with"])), parameters


def given_tensors(pairs: Any) -> Tensors:
    """Check and convert the parameter `initial_weights`."""
    found = []
    for number, pair in enumerate(pairs or ()):
        try:
            weights, biases = pair
            weights, biases = as_weights(weights, "weights"), np.asarray(biases)
            values = weights.data if scipy.sparse.issparse(weights) else weights
            finite = all(p.dtype.kind in "biuf" and np.isfinite(p).all() for p in (values, biases))
        except (TypeError, ValueError):
            finite = False
        if not finite:
            raise InputError(
                f"initial_weights[{number}] must be a pair (weights, biases) of finite arrays."
            )
        found.append({"weights": weights, "biases": biases})
    return found


def saved_state(state: TrainingState) -> Saved:
    """Describe all but its weights."""
    description: Description = {"solver": state.solver, "watch": state.watch}
    description |= {"progress": plain_section(asdict(state.progress))}
    description |= {"stop": state.stop and state.stop.name.lower()}
    arrays = {f"curve.{name}": np.array(curve) for name, curve in state.curves.items()}
    for number, slot in enumerate(state.slots):
        arrays |= saved_tensors(f"state{number}", slot)
    return description, arrays | state.extras


def restored_state(description: Description, arrays: Arrays) -> TrainingState:
    tensors, stop = restored_tensors("weights", arrays), description.get("stop")
    slots = list(takewhile(bool, (restored_tensors(f"state{n}", arrays) for n in count())))
    if tensors and any(shapes(slot) != shapes(tensors) for slot in slots):
        raise ValueError("the optimiser's state is not shaped as the weights are")
    return TrainingState(
        tensors,
        slots,
        {name: array for name, array in arrays.items() if name in ("swarm", "strategy")},
        Progress(**restored_section(description["progress"])),
        {name: np.asarray(curve).tolist() for name, curve in under("curve.", arrays).items()},
        description["solver"],
        description["watch"],
        stop and Stop[stop.upper()],
    )


def _are_alike(first: Tensors, second: Tensors) -> bool:
    """Tell whether two sets of tensors have the same shapes, and store the same weights."""
    return shapes(first) == shapes(second) and all(
        np.array_equal(getattr(ours["weights"], part, ()), getattr(theirs["weights"], part, ()))
        for ours, theirs in zip(first, second, strict=True)
        for part in ("indices", "indptr")
    )
