"""What a table's dates say about times that training did not see.

Within training's dates, a network can learn every day's own luck. Outside them only a cycle that
has repeated, or a lasting change of level, still holds. So such rows go to networks of their own,
which see nothing else of the dates, and are validated on whole stretches of time.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from clnn.columns.embedding import Cells, Encoding
from clnn.columns.percentiles import Percentiles

TIME, DAY_OF_YEAR, DAY_OF_MONTH, WEEKDAY, HOUR = range(5)  # a date's numbers

DAY = 86400
_BLOCKS = 32  # of time
_MARGIN = 1 / 500  # of training's span, by which a row may lie outside it and count as within
_TIED = 0.8  # the rank correlation with the main date at which another moves with it


@dataclass(frozen=True)
class Outlook:
    """A row is outside if its number `main[0]`, a time, is not within the `span`.

    Its networks see each number rounded down to its one of the `steps`, unless that is 0, and then
    kept between its `lows` and `highs`. A number is hidden if those two are equal. Before that,
    each time that is `tied` to the main one becomes its distance from it, times a gain plus a
    shift. Those are the `stretches`, which spread it as widely as the time was.
    """

    main: np.ndarray
    span: np.ndarray
    steps: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    tied: np.ndarray
    stretches: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding, numbers: np.ndarray) -> Self | None:
        """Show only the hours and weekdays of the latest date, and of those that move with it."""
        firsts = [
            encoding.numbered.index(at) for at, c in enumerate(encoding.columns) if c.width > 1
        ]
        dates = pd.DataFrame(numbers[:, firsts], columns=firsts)
        if (dates := dates.loc[:, dates.notna().mean() > 0.5]).empty:
            return None
        main = dates.median().idxmax()
        low, high = dates[main].quantile([0.02, 0.98])  # so that 9999-12-31 has no say
        usual = dates[main][dates[main].between(low - (high - low) / 4, high + (high - low) / 4)]
        first, last = usual.min(), usual.max()
        hidden = [TIME, DAY_OF_YEAR, DAY_OF_MONTH]
        hidden += [own for own, days in ((WEEKDAY, 20), (HOUR, 3)) if last - first < days * DAY]
        tied = {main, *dates.columns[dates.corr("spearman")[main] > _TIED]}
        steps, lows, highs = np.array([[0], [-np.inf], [np.inf]]).repeat(numbers.shape[1], 1)
        places, percentiles = np.add.outer(sorted(tied), hidden), encoding.percentiles
        lows[places] = highs[places] = percentiles.median[places]
        others = np.array(sorted(tied - {main}), int)
        gaps = Percentiles.of(numbers[:, [main, *others]] - numbers[:, [main]])
        gains = np.nan_to_num(percentiles.scale[others] / gaps.scale[1:])
        stretches = np.array([gains, percentiles.median[others] - gains * gaps.median[1:]])
        lows[others], highs[others] = -np.inf, np.inf
        span = np.array([first, last]) + np.array([-_MARGIN, _MARGIN]) * (last - first)
        return cls(np.array([main]), span, steps, lows, highs, others, stretches)

    def is_outside(self, cells: Cells) -> np.ndarray:
        times = cells.numbers[:, self.main[0]]
        return (times < self.span[0]) | (times > self.span[1])

    def shown(self, cells: Cells) -> Cells:
        """Return what the networks for the outside see of these rows."""
        numbers, rounded = cells.numbers.copy(), np.flatnonzero(self.steps)
        gaps = numbers[:, self.tied] - numbers[:, self.main]
        numbers[:, self.tied] = gaps * self.stretches[0] + self.stretches[1]
        numbers[:, rounded] -= numbers[:, rounded] % self.steps[rounded]
        return Cells(np.minimum(np.maximum(numbers, self.lows), self.highs), cells.codes)

    def blocks(self, cells: Cells) -> np.ndarray:
        """Number stretches of time of about as many rows each. Rows without a time have 0."""
        times = np.nan_to_num(cells.numbers[:, self.main[0]], nan=self.span[0])
        edges = np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS, method="lower")
        return np.unique(edges.searchsorted(times), return_inverse=True)[1]

    def until(self, level: float) -> Self:
        """Show the main time itself, up to that one."""
        wider = self.showing({TIME: 0})
        wider.lows[self.main], wider.highs[self.main] = self.span[0], level
        return wider

    def showing(self, rounding: dict[int, float]) -> Self:
        """Show these numbers of the main date, each in its steps."""
        steps, lows, highs = np.array([self.steps, self.lows, self.highs])
        at = self.main[0] + np.array([*rounding], int)
        steps[at], lows[at], highs[at] = [*rounding.values()], -np.inf, np.inf
        return replace(self, steps=steps, lows=lows, highs=highs)
