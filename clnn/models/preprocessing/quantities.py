"""Between a regressor's targets and its network's targets and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.metrics import r2_score

from clnn.errors import InputError
from clnn.models.preprocessing.scaling import Scaler


@dataclass(frozen=True)
class Quantities:
    """Real targets, which the network sees through the `scaler` if there is one."""

    scaler: Scaler | None = None

    def decode(self, outputs: np.ndarray, dtype: type) -> np.ndarray:
        if self.scaler is not None:
            outputs, dtype = self.scaler.restore(outputs), np.float64  # the shift may be large
        return (outputs.ravel() if outputs.shape[1] == 1 else outputs).astype(dtype, copy=False)

    def score(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        """Return R² on scaled targets."""
        return float(r2_score(targets, outputs.astype(np.float64), sample_weight=weights))


def as_matrix(y: Any) -> np.ndarray:
    y = y.toarray() if scipy.sparse.issparse(y) else y
    if y.dtype.kind not in "biuf":
        raise InputError(f"y must hold numbers, not {y.dtype}. Labels need a classifier.")
    return y.reshape(len(y), -1)
