"""Samples, in the form that kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from clnn.runtime.strided import Dense


@dataclass(frozen=True)
class Samples:
    """Inputs, with targets and sample weights if there are any.

    `x` is a C-ordered matrix, which may be on a device, or a canonical CSR one. `rows` picks and
    orders those to use. If the set is spread over ranks, `x` has only this rank's rows, which begin
    at row `offset`; the other arrays are whole. The caller's sample weights were `weight_unit`
    times the `weights`.
    """

    x: Any
    y: np.ndarray | None = None
    weights: np.ndarray | None = None
    rows: np.ndarray | None = None
    offset: int | None = None
    weight_unit: float = 1.0

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, Dense)

    @property
    def is_spread(self) -> bool:
        return self.offset is not None

    def __len__(self) -> int:
        if self.rows is not None:
            return len(self.rows)
        return self.x.shape[0] if self.y is None else self.y.shape[0]

    def own(self) -> tuple["Samples", np.ndarray]:
        """Return this rank's samples, and the position of each among those in use."""
        offset = self.offset or 0
        here = slice(offset, offset + self.x.shape[0])
        y, weights = (None if a is None else a[here] for a in (self.y, self.weights))
        if self.rows is None:
            return Samples(self.x, y, weights), np.arange(here.start, here.stop)
        positions = np.flatnonzero((self.rows >= here.start) & (self.rows < here.stop))
        return Samples(self.x, y, weights, self.rows[positions] - offset), positions

    def total_weight(self) -> float:
        if self.weights is None:
            return len(self)
        used = self.weights if self.rows is None else self.weights[self.rows]
        return float(used.sum(dtype=np.float64))

    def taken(self, rows: np.ndarray | slice) -> "Samples":
        """Return samples that hold only these rows of the arrays."""
        y, weights = (None if a is None else a[rows] for a in (self.y, self.weights))
        return Samples(self.x[rows], y, weights)


def rows_of(x: Any, start: int, end: int) -> Any:
    """Return a view of some rows. SciPy's own slicing would copy them, and trust their indices."""
    if isinstance(x, Dense):
        return x[start:end]
    if not start and end >= x.shape[0]:
        return x
    pointers = x.indptr[start : end + 1]
    entries = slice(pointers[0], pointers[-1])
    part = scipy.sparse.csr_array((len(pointers) - 1, x.shape[1]))
    part.data, part.indices = x.data[entries], x.indices[entries]
    part.indptr = pointers - pointers[0]
    return part
