"""What every estimator that computes on a device has."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from clnn.models import validation
from clnn.models.pickling import Pickled
from clnn.public import public
from clnn.runtime.device import Device
from clnn.runtime.direct import in_thread_if_small
from clnn.runtime.selection import model_devices, only_device
from clnn.sklearn_private import validate_parameter_constraints

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Make a public estimator, whose fields are its parameters.

    The defaults stay class attributes, for a subclass that sets only scikit-learn's parameters.
    """
    made: Any = dataclass(eq=False, repr=False)(cls)
    made._own_class, made._own_names = cls, tuple(inspect.signature(cls).parameters)
    return public(cls)


class DeviceEstimator(Pickled, BaseEstimator):
    """An estimator with the parameters `device` and `dtype`.

    A user's subclass may have other parameters, which are then all that `get_params` gives. So
    clnn's code asks `_own_params`, for those of the `_own_class` that it derives from.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _own_class: ClassVar[type[Any]]
    _own_names: ClassVar[tuple[str, ...]]

    def _own_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._own_names}

    def _check_params(self) -> None:
        """Check those that are not at their defaults. All would take as long as a small epoch."""
        own = self._own_class
        changed = {
            name: value
            for name, value in self._own_params().items()
            if not (hasattr(own, name) and value is getattr(own, name))
        }
        with validation.input_errors():
            validate_parameter_constraints(
                self._parameter_constraints, changed, type(self).__name__
            )

    @property
    def _dtype(self) -> np.dtype:
        return validation.float_dtype(self.dtype)

    def _devices(self, flops: float = math.inf) -> list[Device]:
        """Return the devices for work of so many operations."""
        small = in_thread_if_small(self.device, flops)
        return [small] if small else model_devices(self.device, self._dtype)

    def _device(self, work: str, flops: float = math.inf) -> Device:
        return only_device(self._devices(flops), work)

    def __sklearn_clone__(self) -> Self:
        without_comm = copy(self)
        own = {"comm": vars(self)["comm"]} if "comm" in vars(self) else {}
        without_comm.__dict__.update(dict.fromkeys(own))  # which cannot be copied
        twin: Self = BaseEstimator.__sklearn_clone__(without_comm)
        twin.__dict__.update(own)
        return twin

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters. A fit that fails leaves the model as it was."""
        self._restore()
        before = dict(self.__dict__)
        try:
            self._check_params()
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
