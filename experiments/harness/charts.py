"""Draw a figure from a sweep's saved rows, and from nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter

from clnn.formats.files import replacing
from experiments.harness import views

# The columns that the harness itself makes. A sweep labels its own.
_LABELS = {
    "threads": "Threads",
    "seconds": "Wall time (s)",
    "device_seconds": "Time on the device (s)",
    **{column: f"Speed-up over {method} (×)" for column, method in views.SPEEDUPS.items()},
}
# Okabe and Ito's, which colour-blind readers tell apart.
_FIXED = {views.BASELINE: "#000000", views.BEST: "#888888", "clnn": "#D55E00"}
_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v"))
_MOST_TICKS = 5  # an axis with no more values than this has a tick at each, if they fit
_ACROSS = 4  # the most panels side by side
_LETTERS_AN_INCH = {"title": 11, "caption": 17}


@dataclass(frozen=True)
class Panel:
    """`y` against `x`, for these `methods` or for all.

    `only` picks rows by a column's value, or by its (least, greatest). A run whose ranges miss
    that is drawn whole.
    """

    x: str
    y: str
    only: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    log: str = "xy"
    methods: Sequence[str] = ()

    def select(self, rows: pd.DataFrame) -> pd.DataFrame:
        for column, wanted in self.only.items():
            within = rows[column].between(*(wanted if isinstance(wanted, tuple) else [wanted] * 2))
            rows = rows[within] if within.any() else rows
        rows = rows[rows.method.isin(self.methods)] if self.methods else rows
        return rows[rows[self.y].notna()] if self.y in rows else rows[:0]


@dataclass(frozen=True)
class Chart:
    """A curve for each of `methods`, or for all, in each place where it ran.

    ``{axis}`` in the title stands for that axis's value or range. The panels are repeated for each
    value of any other axis that has several.
    """

    name: str
    title: str
    panels: Sequence[Panel]
    methods: Sequence[str] = ()

    def figure(self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str]) -> Figure:
        others = [method for method in rows.method.unique() if method not in _FIXED]
        colours, labels = _FIXED | dict(zip(others, cycle(_COLOURS))), _LABELS | dict(labels)
        rows = views.latest(rows, axes)
        rows = rows[rows.method.isin(self.methods)] if self.methods else rows
        rows = views.with_places(rows, but=[*axes, *(panel.x for panel in self.panels)])
        parts = self._parts(rows, labels, axes)
        across = len(self.panels) if len(self.panels) > 1 else min(_ACROSS, len(parts))
        down, width = -(-len(parts) // across), 2.6 + 3.9 * across
        figure = Figure((width, 1.1 + 3.2 * down), dpi=90, layout="constrained")
        legend: dict[str, Line2D] = {}
        styles: dict[str, dict[str, Any]] = {}
        for number, (panel, own) in enumerate(parts, 1):
            plot = figure.add_subplot(down, across, number)
            for (method, place), curve in own.groupby(["method", "place"], sort=False):
                known = styles.setdefault(method, {})
                style = known.setdefault(place, _STYLES[len(known) % len(_STYLES)])
                legend[method + place] = _draw(plot, panel, curve, colours[method], *style)
            _label(plot, panel, labels)

        shown = pd.concat([own for _, own in parts])
        title = self.title.format_map({axis: views.span(shown[axis]) for axis in axes})
        figure.suptitle(fill(title, int(width * _LETTERS_AN_INCH["title"])), fontsize=11)
        figure.legend(legend.values(), legend, loc="outside right center", fontsize=8)
        note = ["Lines are medians, and bands quartiles."] * ("low" in shown)
        note += [f"{labels[a]}: {shown[a].iloc[0]}." for a in axes if shown[a].nunique() == 1]
        lines = " ".join(note), *views.hardware(rows)
        caption = "\n".join(fill(line, int(width * _LETTERS_AN_INCH["caption"])) for line in lines)
        figure.supxlabel(caption, fontsize=7.5, color="0.3")
        return figure

    def _parts(
        self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str]
    ) -> list[tuple[Panel, pd.DataFrame]]:
        """List the panels to draw, each with its rows."""
        selected = [(panel, panel.select(rows)) for panel in self.panels]
        shown, along = pd.concat([own for _, own in selected]), {panel.x for panel in self.panels}
        if not (varied := [a for a in axes if a not in along and shown[a].nunique() > 1]):
            return selected
        parts = []
        for values, _ in shown.groupby(varied, sort=False):
            names = [f"{labels[axis]}: {value}" for axis, value in zip(varied, values, strict=True)]
            for panel, own in selected:
                titled = replace(panel, title="\n".join(filter(None, [panel.title, *names])))
                parts.append((titled, own[(own[varied] == list(values)).all(axis=1)]))
        return parts

    def write(
        self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str], out: Path
    ) -> Path:
        path = out / f"{self.name}.png"
        with replacing(path) as stream:
            self.figure(rows, labels, axes).savefig(
                stream, format="png", metadata={"Software": None}
            )
        return path


def _draw(plot: Any, panel: Panel, curve: pd.DataFrame, colour: str, line: Any, marker: str) -> Any:
    curve = curve.sort_values(panel.x, kind="stable")
    x, prefix = curve[panel.x], "" if panel.y == "seconds" else f"{panel.y}_"
    if f"{prefix}low" in curve:
        low, high = curve[f"{prefix}low"], curve[f"{prefix}high"]
        plot.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    size = 4 * (len(curve) < 20)
    return plot.plot(x, curve[panel.y], color=colour, linestyle=line, marker=marker, ms=size)[0]


def _tick(value: float, _: object) -> str:
    return EngFormatter(sep="")(value) if value >= 1000 else f"{value:g}"


def _label(plot: Any, panel: Panel, labels: Mapping[str, str]) -> None:
    plot.set(xlabel=labels.get(panel.x, panel.x), ylabel=labels.get(panel.y, panel.y))
    plot.set_title(panel.title, fontsize=10)
    plot.grid(alpha=0.3)
    if not plot.lines:
        plot.text(0.5, 0.5, "not measured", ha="center", transform=plot.transAxes)
        return
    for name, axis in (("x", plot.xaxis), ("y", plot.yaxis)):
        low, high = axis.get_data_interval()
        if name in panel.log and low > 0:  # words lie at places from 0
            getattr(plot, f"set_{name}scale")("log")
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axis.set_major_formatter(FuncFormatter(_tick))
            axis.set_minor_formatter(NullFormatter())
    if "y" not in panel.log:
        plot.set_ylim(bottom=0)
    places = sorted({x for line in plot.lines for x in line.get_xdata()})
    if len(places) <= _MOST_TICKS and not _are_crowded(places, plot.get_xscale() == "log"):
        plot.set_xticks(places)


def _are_crowded(places: list[Any], is_log: bool) -> bool:
    """Tell whether labels at these places would run together. Words are spaced evenly."""
    if isinstance(places[0], str):
        return False
    gaps = np.diff(np.log(places) if is_log else places)
    return bool((gaps < gaps.sum() / 8).any())
