"""What every estimator that computes on a device has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from clnn.models import validation
from clnn.runtime.device import Device, capable
from clnn.runtime.selection import get_devices, only_device


class DeviceEstimator(BaseEstimator):
    """An estimator with the parameters `device` and `dtype`."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in self._get_param_names()})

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
            with validation.input_errors():
                self._validate_params()
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
