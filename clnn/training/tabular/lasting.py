"""Find what lasts beyond training's dates: cycles that have repeated, and a change of level."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clnn.columns.embedding import Cells
from clnn.columns.outlook import DAY, DAY_OF_MONTH, DAY_OF_YEAR, TIME, WEEKDAY, Outlook

_YEAR = 365.2425 * DAY
_FEWEST_BLOCKS = 8  # of time, that can show a level
_MONTH, _FORTNIGHT = 30.5, 14  # days
_GAIN_ERRORS = 1.5  # standard errors, over the blocks, by which the seasons must help
_STEP_SPREADS, _LINE_SHARE = 5, 0.75  # that make a step, or a straight line, a change of level


class Level(NamedTuple):
    """The time `since` which the latest level holds, and what `lifts` each row's targets to it."""

    since: float
    lifts: np.ndarray


class _Change(NamedTuple):
    """A level moves in proportion to each row's `course`, and is the latest `since` that time."""

    since: float
    course: np.ndarray


def with_what_lasts(
    outlook: Outlook, cells: Cells, residuals: np.ndarray
) -> tuple[Outlook, Level | None]:
    """Show the cycles that explain what a model without them gets wrong, and find any level."""
    main = outlook.main[0]
    is_dated = ~np.isnan(cells.numbers[:, main]) & ~outlook.is_outside(cells)
    date, blocks = cells.numbers[is_dated, main : main + 5].T, outlook.blocks(cells)[is_dated]
    times, residuals = date[TIME], residuals[is_dated] - residuals[is_dated].mean(axis=0)
    change = _change(times, blocks, residuals)
    rest = residuals - _explained(np.c_[times, change.course if change else times], residuals)
    years, months = times // _YEAR, (times - date[DAY_OF_MONTH] * DAY) // DAY
    seasons, shown = date[DAY_OF_YEAR] // _MONTH, dict[int, float]()
    if _repeats(seasons, years, rest) > 2.5:
        shown[DAY_OF_YEAR] = _FORTNIGHT
    else:
        seasons = 0 * seasons
    within = residuals - _means(seasons, residuals)
    for_line = (times - _means(seasons, times)[:, 0])[:, None]
    if shown:  # the seasons have taken the part of a line that lies within a year
        slopes = np.linalg.lstsq(for_line, within, rcond=None)[0]
        change = _change(times, blocks, within + (times[:, None] - for_line) * slopes) or change
    rest = rest - _means(months, rest)
    if _repeats(date[DAY_OF_MONTH], months, rest) > 3:
        shown[DAY_OF_MONTH] = 0
    rest = rest - _means(date[DAY_OF_MONTH], rest) - _means(date[WEEKDAY], rest)
    if _repeats(date[DAY_OF_YEAR], years, rest) > 4:  # as holidays do
        shown[DAY_OF_YEAR] = 0
    if not change:
        return outlook.showing(shown), None
    course, lifts = change.course[:, None], np.zeros((len(is_dated), residuals.shape[1]))
    slopes = np.linalg.lstsq(course - _means(seasons, course), within, rcond=None)[0]
    lifts[is_dated] = (course.max() - course) * slopes
    return outlook.showing(shown), Level(change.since, lifts)


def with_seasons(
    outlook: Outlook, cells: Cells, errors_of: Callable[[Cells, np.ndarray], Any]
) -> Outlook:
    """Show the time of year, if a model of the odd years gains by it in the even, and back.

    That finds the seasons which change what other columns mean. `errors_of` takes what is
    shown and each row's half, and gives the errors of a model that has learned the other half.
    """
    at, times = outlook.main[0] + DAY_OF_YEAR, cells.numbers[:, outlook.main[0]]
    halves = np.nan_to_num((times.clip(*outlook.span) - outlook.span[0]) // _YEAR % 2).astype(int)
    if outlook.lows[at] < outlook.highs[at] or not 0.25 < halves.mean() < 0.75:
        return outlook
    seasonal, blocks = outlook.showing({DAY_OF_YEAR: _FORTNIGHT}), outlook.blocks(cells)
    plain, other = (errors_of(own.shown(cells), halves) for own in (outlook, seasonal))
    gains = np.bincount(blocks, np.sum(plain**2 - other**2, axis=1))
    return seasonal if gains.sum() > _GAIN_ERRORS * np.sqrt(len(gains)) * gains.std() else outlook


def _means(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give each row the mean of the rows that have its key."""
    return np.asarray(pd.DataFrame(values).groupby(keys).transform("mean"))


def _explained(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give the part of `values`, whose mean is 0, that is linear in `x`."""
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-30)
    return np.asarray(x @ np.linalg.lstsq(x, values, rcond=None)[0])


def _change(times: np.ndarray, blocks: np.ndarray, residuals: np.ndarray) -> _Change | None:
    """Say how the level has changed, if it really has.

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
        # The step lies where the running sum turns.
        order = times.argsort(kind="stable")
        middle, way = (before.mean(axis=0) + after.mean(axis=0)) / 2, after.mean(0) - before.mean(0)
        last = times[order[np.argmin(((residuals[order] - middle) @ way).cumsum())]]
        return _Change(starts[min(at + 2, count - 1)], 1.0 * (times > last))
    return _Change(starts[-2], times) if line > _LINE_SHARE * whole else None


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
