"""Bring columns of numbers to the embedding's two inputs: a value, and a percentile in 0..1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

NO_PERCENTILE = -1  # marks a missing number for the embedding's template
_KNOTS = 257  # of a column's map from values to percentiles
LARGEST = 1e150  # whose square is finite
SPACING = 1024  # between the columns on their common axis; asinh(LARGEST) is 346


@dataclass(frozen=True)
class Percentiles:
    """What training has shown of each column.

    A value is first measured from the `median` in units of `scale`. All columns' `knots` lie on one
    axis, at the asinh of that, so that one interpolation gives all percentiles. `ends` has each
    column's first knots and then its last. The rest are the percentiles `of_knots` and `of_gaps`.
    """

    median: np.ndarray
    scale: np.ndarray
    knots: np.ndarray
    of_knots: np.ndarray
    ends: np.ndarray
    of_gaps: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Percentiles":
        each = [_learned(column, SPACING * at) for at, column in enumerate(values.T)]
        median, scale, knots, percentiles, of_gaps = zip(*each, strict=True)
        ends = np.array([(own[0], own[-1]) for own in knots]).T
        joined = np.concatenate(knots), np.concatenate(percentiles)
        return cls(np.array(median), np.array(scale), *joined, ends, np.array(of_gaps))

    def write(self, values: np.ndarray, inputs: np.ndarray) -> None:
        """Begin `inputs` with the values, squeezed into ±3, and then their percentiles."""
        count, gaps = len(self.median), np.isnan(values)
        scaled = _scaled(values, self.median, self.scale)
        scaled[gaps] = 0
        inputs[:, :count] = scaled / np.sqrt(1 + scaled * scaled / 9)
        places = np.arcsinh(scaled) + np.arange(0, count * SPACING, SPACING)
        places = np.minimum(np.maximum(places, self.ends[0]), self.ends[1])
        percentiles = np.interp(places.T, self.knots, self.of_knots).T
        inputs[:, count : 2 * count] = np.where(gaps, self.of_gaps, percentiles)


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, -LARGEST), LARGEST)


def _scaled(values: np.ndarray, median: Any, scale: Any) -> np.ndarray:
    return _bounded((_bounded(values) - median) / scale)


def _learned(column: np.ndarray, offset: int) -> tuple[float, float, np.ndarray, np.ndarray, float]:
    """Return one column's part of the `Percentiles`.

    A percentile is half by rows and half by different values, so that a value which most rows have
    does not take most bins. If training had no gaps, a gap counts as the median.
    """
    present = column[~np.isnan(column)]
    finite = _bounded(present[np.isfinite(present)])
    least, low, median, high, most = np.quantile(finite if len(finite) else 0, np.arange(5) / 4)
    scale = max(high - low or (most - least) / 2 or np.inf, 1 / LARGEST)
    places = np.arcsinh(_scaled(present if len(present) else np.zeros(1), median, scale)) + offset
    knots, counts = np.unique(places, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / counts.sum() + np.arange(len(knots)) / len(knots)
    shares = (shares - shares[0]) / (shares[-1] - shares[0] or 1)
    kept = np.unique(shares.searchsorted(np.linspace(0, 1, _KNOTS)).clip(max=len(knots) - 1))
    kept = np.union1d(kept, np.maximum(kept - 1, 0))  # both sides of a jump
    gap = NO_PERCENTILE if len(present) < len(column) else np.interp(offset, knots, shares)
    return median, scale, knots[kept], shares[kept], float(gap)
