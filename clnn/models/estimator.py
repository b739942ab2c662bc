"""What every estimator has: parameters with constraints, a fit that can fail, and a saved form.

Other modules reach a model only through its public attributes and these methods:
``__clnn_fitted__`` gives its `FittedNetwork`, ``__clnn_saved__`` and ``__clnn_restore__`` its file,
``__clnn_job__`` what training is to be given, and ``__clnn_adopt__`` takes the result. A
perceptron's ``__clnn_trained__`` gives that result again, and an RBM has ``__clnn_machines__``.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_type_hints

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from clnn.coding.checks import input_errors
from clnn.formats.saved_values import Arrays, Description, Saved, plain_section, restored_section
from clnn.pickling import Pickled
from clnn.public import public
from clnn.sklearn_private import validate_parameter_constraints

T = TypeVar("T")

_CONSTRAINTS: dict[type, dict[str, list[Any]]] = {}  # of each public class's parameters


@dataclass_transform(eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Make a public estimator, whose fields are its parameters, annotated with their constraints.

    The defaults stay class attributes, for a subclass that sets only scikit-learn's parameters.
    """
    made: Any = dataclass(eq=False, repr=False)(cls)
    types = {own.name: own.type for own in fields(made)}
    names = inspect.signature(cls).parameters
    _CONSTRAINTS[cls] = {name: [*getattr(types[name], "__metadata__", [object])] for name in names}
    made._parameter_constraints = _CONSTRAINTS[cls]
    made.__init__.__annotations__ = get_type_hints(made.__init__)  # which has the bare types
    return public(cls)


def own_class(model: object) -> Any:
    """Return the class of clnn's that a model is of, or that its own class derives from."""
    return next(kind for kind in type(model).__mro__ if kind in _CONSTRAINTS)


def own_params(model: object) -> dict[str, Any]:
    """Give that class's parameters. A subclass may have others, which `get_params` would give."""
    names, values = _getter(own_class(model))
    return dict(zip(names, values(model), strict=True))


@cache
def _getter(kind: type) -> tuple[list[str], Any]:
    return list(_CONSTRAINTS[kind]), attrgetter(*_CONSTRAINTS[kind])


def checked_params(model: object) -> dict[str, Any]:
    """Check those that are not at their defaults. All would take as long as a small epoch."""
    kind, given = own_class(model), own_params(model)
    changed = {name: value for name, value in given.items() if value is not getattr(kind, name)}
    with input_errors():
        validate_parameter_constraints(_CONSTRAINTS[kind], changed, type(model).__name__)
    return given


class DeviceEstimator(Pickled, BaseEstimator):
    """Its file has its parameters, its `_saved_attributes`, and all that its pickle packs."""

    _saved_attributes: ClassVar[tuple[str, ...]] = ()

    def __sklearn_clone__(self) -> Self:
        if (comm := vars(self).get("comm")) is None:
            return super().__sklearn_clone__()
        (without_comm := copy(self)).comm = None  # A communicator cannot be copied.
        (cloned := without_comm.__sklearn_clone__()).comm = comm
        return cloned

    def _set_features(self, count: int, names: np.ndarray | None) -> None:
        """As in scikit-learn, a model of unnamed features has no `feature_names_in_`."""
        self.n_features_in_ = count
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = names

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the model as it was if a fit fails, although a callback may have seen it change."""
        self._restore()
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def __clnn_saved__(self) -> Saved:
        check_is_fitted(self)
        self._restore()
        fitted = {
            name: getattr(self, name) for name in self._saved_attributes if hasattr(self, name)
        }
        description = {"kind": own_class(self).__name__, "attributes": plain_section(fitted)}
        description["parameters"], form = (
            plain_section(own_params(self) | self._formulas()),
            self._pack(),
        )
        return description | form.get("description", {}), form.get("arrays", {})

    @classmethod
    def __clnn_restore__(cls, description: Description, arrays: Arrays) -> Self:
        checked_params(model := cls(**restored_section(description["parameters"])))
        for name, value in restored_section(description["attributes"]).items():
            if name in cls._saved_attributes:
                setattr(model, name, value)
        model._unpack({"description": description, "arrays": arrays})
        return model
