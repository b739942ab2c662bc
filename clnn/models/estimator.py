"""What every estimator that computes on a device has."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from clnn.models import validation
from clnn.runtime.device import Device, capable
from clnn.runtime.selection import get_devices, only_device
from clnn.sklearn_private import validate_parameter_constraints

T = TypeVar("T")


class fallback(Generic[T]):
    """An attribute that is worked out on each use, for as long as the instance has none."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, _: object = None) -> T:
        return self if instance is None else self._compute(instance)  # type: ignore[return-value]

    if TYPE_CHECKING:  # at run time, it would take precedence over the instance's own

        def __set__(self, instance: Any, value: T) -> None: ...


class DeviceEstimator(BaseEstimator):
    """An estimator with the parameters `device` and `dtype`.

    A user's subclass may have other parameters, which are then all that `get_params` gives. So
    clnn's code asks `_own_params`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _own_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        """Defaults are class attributes too, for a subclass that sets only scikit-learn's names."""
        super().__init_subclass__(**options)
        if cls.__module__.startswith("clnn.") and "__init__" in vars(cls):
            _, *parameters = inspect.signature(cls.__init__).parameters.values()
            cls._own_names = tuple(parameter.name for parameter in parameters)
            for parameter in parameters:
                setattr(cls, parameter.name, parameter.default)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn requires."""
        for name in self._own_names:
            setattr(self, name, arguments[name])

    def _own_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._own_names}

    def _check_params(self) -> None:
        with validation.input_errors():
            validate_parameter_constraints(
                self._parameter_constraints, self._own_params(), type(self).__name__
            )

    @property
    def _dtype(self) -> np.dtype:
        return validation.float_dtype(self.dtype)

    def _devices(self) -> list[Device]:
        return capable(get_devices(self.device), self._dtype)

    def _device(self, work: str) -> Device:
        return only_device(self._devices(), work)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters. A fit that fails leaves the model as it was."""
        before = dict(self.__dict__)
        try:
            self._check_params()
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
