"""What a table's dates say about times that training did not see.

Within training's dates, a network can learn every day's own luck. Outside them only a cycle that
has repeated, or a lasting change of level, still holds. So such rows go to networks of their own,
which see nothing else of the dates, and are validated on whole stretches of time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from clnn.columns.embedding import Cells, Encoding

TIME, DAY_OF_YEAR, DAY_OF_MONTH, WEEKDAY, HOUR = range(5)  # a date's numbers

_DAY, _YEAR = 86400, 365.2425 * 86400
_BLOCKS, _FEWEST_BLOCKS = 32, 8  # of time
_MARGIN = 1 / 500  # of training's span, by which a row may lie outside it and count as within
_TIED = 0.8  # the rank correlation with the main date at which another moves with it
_MONTH, _FORTNIGHT = 30.5, 14  # days
_GAIN_ERRORS = 1.5  # standard errors, over the blocks, by which the seasons must help
_STEP_SPREADS, _LINE_SHARE = 5, 0.75  # that make a step, or a straight line, a change of level


@dataclass(frozen=True)
class Outlook:
    """A row is outside if its number `main[0]`, a time, is not within the `span`.

    Its networks see each number rounded down to its one of the `steps`, unless that is 0, and then
    kept between its `lows` and `highs`. A number is hidden if those two are equal.
    """

    main: np.ndarray
    span: np.ndarray
    steps: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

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
        first, last = dates[main].min(), dates[main].max()
        hidden = [TIME, DAY_OF_YEAR, DAY_OF_MONTH]
        hidden += [own for own, days in ((WEEKDAY, 20), (HOUR, 3)) if last - first < days * _DAY]
        tied = {main, *dates.columns[dates.corr("spearman")[main] > _TIED]}
        steps, lows, highs = np.array([[0], [-np.inf], [np.inf]]).repeat(numbers.shape[1], 1)
        places = np.add.outer(sorted(tied), hidden)
        lows[places] = highs[places] = encoding.ranking.median[places]
        margin = _MARGIN * (last - first)
        return cls(np.array([main]), np.array([first - margin, last + margin]), steps, lows, highs)

    def is_outside(self, cells: Cells) -> np.ndarray:
        times = cells.numbers[:, self.main[0]]
        return (times < self.span[0]) | (times > self.span[1])

    def shown(self, cells: Cells) -> Cells:
        """Return what the networks for the outside see of these rows."""
        numbers, rounded = cells.numbers.copy(), np.flatnonzero(self.steps)
        numbers[:, rounded] -= numbers[:, rounded] % self.steps[rounded]
        return Cells(np.minimum(np.maximum(numbers, self.lows), self.highs), cells.codes)

    def blocks(self, cells: Cells) -> np.ndarray:
        """Number stretches of time of about as many rows each. Rows without a time have 0."""
        times = np.nan_to_num(cells.numbers[:, self.main[0]], nan=self.span[0])
        edges = np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS, method="lower")
        return np.unique(edges.searchsorted(times), return_inverse=True)[1]

    def with_what_lasts(self, cells: Cells, residuals: np.ndarray) -> Self:
        """Show the cycles and the level that explain what a model without them has got wrong."""
        has_time = ~np.isnan(cells.numbers[:, main := self.main[0]])
        date, blocks = cells.numbers[has_time, main : main + 5].T, self.blocks(cells)[has_time]
        times, residuals = date[TIME], residuals[has_time] - residuals[has_time].mean(axis=0)
        level = _level(times, blocks, residuals)
        centred = (times - times.mean())[:, None]
        trend = centred * (centred.T @ residuals) / (np.sum(centred**2) or 1)
        rest = residuals - trend
        rest -= 0 if level is None else _means(times >= level, rest)
        years, months = times // _YEAR, (times - date[DAY_OF_MONTH] * _DAY) // _DAY
        seasons, shown = date[DAY_OF_YEAR] // _MONTH, dict[int, float]()
        if _repeats(seasons, years, rest) > 2.5:
            shown[DAY_OF_YEAR] = _FORTNIGHT
            level = level or _level(times, blocks, residuals - _means(seasons, rest))
        rest = rest - _means(months, rest)
        if _repeats(date[DAY_OF_MONTH], months, rest) > 3:
            shown[DAY_OF_MONTH] = 0
        rest = rest - _means(date[DAY_OF_MONTH], rest) - _means(date[WEEKDAY], rest)
        if _repeats(date[DAY_OF_YEAR], years, rest) > 4:  # as holidays do
            shown[DAY_OF_YEAR] = 0
        wider = self._showing(shown)
        if level is not None:
            wider.lows[main], wider.highs[main] = min(np.quantile(times, 2 / _BLOCKS), level), level
        return wider

    def with_seasons(self, cells: Cells, errors_of: Callable[[Cells, np.ndarray], Any]) -> Self:
        """Show the time of year, if a model of the odd years gains by it in the even, and back.

        That finds the seasons which change what other columns mean. `errors_of` takes what is
        shown and each row's half, and gives the errors of a model that has learned the other half.
        """
        at, times = self.main[0] + DAY_OF_YEAR, cells.numbers[:, self.main[0]]
        halves = np.nan_to_num((times - self.span[0]) // _YEAR % 2).astype(int)
        if self.lows[at] < self.highs[at] or not 0.25 < halves.mean() < 0.75:
            return self
        seasonal, blocks = self._showing({DAY_OF_YEAR: _FORTNIGHT}), self.blocks(cells)
        plain, other = (errors_of(own.shown(cells), halves) for own in (self, seasonal))
        gains = np.bincount(blocks, np.sum(plain**2 - other**2, axis=1))
        return seasonal if gains.sum() > _GAIN_ERRORS * np.sqrt(len(gains)) * gains.std() else self

    def _showing(self, rounding: dict[int, float]) -> Self:
        """Show these numbers of the main date, each in its steps."""
        steps, lows, highs = np.array([self.steps, self.lows, self.highs])
        at = self.main[0] + np.array([*rounding], int)
        steps[at], lows[at], highs[at] = [*rounding.values()], -np.inf, np.inf
        return replace(self, steps=steps, lows=lows, highs=highs)


def _means(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give each row the mean of the rows that have its key."""
    return np.asarray(pd.DataFrame(values).groupby(keys).transform("mean"))


def _level(times: np.ndarray, blocks: np.ndarray, residuals: np.ndarray) -> float | None:
    """Return the time from which on the latest level holds, if the level has really changed.

    It has after a step that dwarfs the blocks' other differences, or along a straight line. A slow
    wander does neither, and would come back.
    """
    table = pd.DataFrame(residuals).groupby(blocks)
    means, starts = table.mean().to_numpy(), pd.Series(times).groupby(blocks).min().to_numpy()
    if (count := len(means)) < _FEWEST_BLOCKS:
        return None
    splits = [(means[:at], means[at:]) for at in range(1, count)]
    within = [sum(np.sum((own - own.mean(axis=0)) ** 2) for own in parts) for parts in splits]
    before, after = splits[at := int(np.argmin(within))]
    step = np.sum((after.mean(axis=0) - before.mean(axis=0)) ** 2)
    line = np.sum((np.linspace(-1, 1, count) @ means) ** 2) / np.sum(np.linspace(-1, 1, count) ** 2)
    whole = np.sum((means - means.mean(axis=0)) ** 2)
    if step > _STEP_SPREADS**2 * within[at] / count and within[at] < whole - line:
        return float(starts[min(at + 2, count - 1)])
    return float(starts[-2]) if line > _LINE_SHARE * whole else None


def _repeats(phases: np.ndarray, turns: np.ndarray, residuals: np.ndarray) -> float:
    """Say by how many standard errors a phase's mean in one turn of a cycle foretells another's."""
    means = pd.DataFrame(residuals).groupby([phases, turns]).mean()
    counts = means.groupby(level=0)[0].transform("size").to_numpy()[:, None]
    if not (is_repeated := counts[:, 0] > 1).any():
        return 0.0
    own, sums = means.to_numpy()[is_repeated], means.groupby(level=0).transform("sum").to_numpy()
    products = own * (sums[is_repeated] - own)
    pairs = np.sum(counts[is_repeated] - 1)
    return float(products.sum() / (np.sqrt(2 * pairs * np.sum(own.var(axis=0) ** 2)) + 1e-30))
