"""The scales and ticks of one panel."""

from typing import Any

import numpy as np
from matplotlib.ticker import AutoLocator, EngFormatter, FuncFormatter, LogLocator, NullFormatter

_MOST_TICKS = 5  # An axis with no more values than this has a tick at each, if they fit.


def set_scales(plot: Any, log: str, places: list[Any]) -> None:
    """Make the sides in `log` logarithmic. The curves have points at the `places` along x."""
    for name, axis in (("x", plot.xaxis), ("y", plot.yaxis)):
        if name in log and axis.get_data_interval()[0] > 0:  # words lie at places from 0
            getattr(plot, f"set_{name}scale")("log")
            low, high = axis.get_view_interval()
            steps = (
                (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 5, 7)
            )
            axis.set_major_locator(LogLocator(subs=steps) if high > 3 * low else AutoLocator())
            axis.set_major_formatter(FuncFormatter(_tick))
            axis.set_minor_formatter(NullFormatter())
    if "y" not in log:
        plot.set_ylim(bottom=0)
    if len(places) <= _MOST_TICKS and not _are_crowded(places, plot.get_xscale() == "log"):
        plot.set_xticks(places)


def _tick(value: float, _: object) -> str:
    return EngFormatter(sep="")(value) if value >= 10**5 else f"{value:g}"


def _are_crowded(places: list[Any], is_log: bool) -> bool:
    """Tell whether labels at these places would run together. Words are spaced evenly."""
    if isinstance(places[0], str):
        return False
    gaps = np.diff(np.log(places) if is_log else places)
    return bool((gaps < gaps.sum() / 8).any())
