"""A regressor's held-out errors, and the intervals that they give."""

from dataclasses import dataclass

import numpy as np

LEVELS = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Errors:
    """Quantiles of the held-out errors, as (outputs, bins, levels).

    Errors often grow with the prediction, so that chooses the bin, by each output's `edges`.
    """

    edges: np.ndarray
    quantiles: np.ndarray

    def interval(self, predicted: np.ndarray, coverage: float) -> np.ndarray:
        """Return the lows and the highs."""
        ends, levels = [], [(1 - coverage) / 2, (1 + coverage) / 2]
        for edges, bins, own in zip(self.edges, self.quantiles, predicted.T, strict=True):
            offsets = np.array([np.interp(levels, LEVELS, quantiles) for quantiles in bins])
            ends.append(own + offsets[edges.searchsorted(own)].T)
        return np.stack(ends, axis=-1)
