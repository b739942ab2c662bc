"""Draw a figure from a sweep's saved rows, and from nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from clnn.formats.files import replacing
from experiments.harness import ticks, views

# The columns that the harness itself makes. A sweep labels its own.
_LABELS = {
    "threads": "Threads",
    "seconds": "Wall time (s)",
    "device_seconds": "Time on the device (s)",
}
# Okabe and Ito's, which colour-blind readers tell apart.
_FIXED = {views.BASELINE: "#000000", views.BEST: "#888888", "clnn": "#D55E00"}
_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v"))
_ACROSS = 4  # the most panels side by side
_LETTERS_AN_INCH = {"title": 11, "caption": 17, "legend": 16}


@dataclass(frozen=True)
class Panel:
    """`y` against `x`, for these `methods` or for all.

    `only` picks rows by a column's value, or by its (least, greatest). A run whose ranges miss
    that is drawn whole. If `y` is "speedup", `over` may name another method as its baseline.
    """

    x: str
    y: str
    only: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    log: str = "xy"
    methods: Sequence[str] = ()
    over: str = ""

    def __post_init__(self) -> None:
        if self.over and self.y != "speedup":
            raise ValueError(f'A panel with over={self.over!r} needs y="speedup", not {self.y!r}.')

    @property
    def baseline(self) -> str | None:
        """The method that `y` is a speed-up over, if it is one."""
        return self.over or views.SPEEDUPS.get(self.y)

    def select(self, rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
        """Return the rows to draw. A baseline has none, since it is the line at 1."""
        if self.baseline and "seconds" in rows:
            rows = rows.assign(**{self.y: views.speedups(rows, axes, self.baseline)})
        rows = views.latest(rows, axes)
        is_by_threads = self.baseline == views.ONE_THREAD
        rows = rows[rows.threads > 1 if is_by_threads else rows.method != self.baseline]
        for column, wanted in self.only.items():
            within = rows[column].between(*(wanted if isinstance(wanted, tuple) else [wanted] * 2))
            rows = rows[within] if within.any() else rows
        rows = rows[rows.method.isin(self.methods)] if self.methods else rows
        return rows[rows[self.y].notna()] if self.y in rows else rows[:0]


@dataclass(frozen=True)
class Chart:
    """A curve for each of `methods`, or for all, in each place where it ran.

    ``{axis}`` in the title stands for that axis's value or range. The panels are repeated for each
    value of any other axis that has several. Panels of the same quantity share their scale.
    """

    name: str
    title: str
    panels: Sequence[Panel]
    methods: Sequence[str] = ()

    def figure(self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str]) -> Figure:
        labels = _LABELS | dict(labels)
        rows = views.with_places(rows, but=[*axes, *(panel.x for panel in self.panels)])
        parts = self._parts(rows, labels, axes)
        shown = pd.concat([own for _, own in parts])
        others = [method for method in shown.method.unique() if method not in _FIXED]
        colours = _FIXED | dict(zip(others, cycle(_COLOURS)))
        across = len(self.panels) if len(self.panels) > 1 else min(_ACROSS, len(parts))
        longest = max((shown.method + shown.place).map(len), default=0)
        width = 0.8 + longest / _LETTERS_AN_INCH["legend"] + max(6, 4.2 * across)
        down = -(-len(parts) // across)
        figure = Figure((width, 1.2 + 3.2 * down), dpi=100, layout="constrained")
        legend: dict[str, Line2D] = {}
        styles: dict[str, dict[str, Any]] = {}
        scales: dict[tuple[str | None, ...], Any] = {}
        for number, (panel, own) in enumerate(parts, 1):
            scale = labels.get(panel.y, panel.y), panel.baseline, panel.log
            plot = figure.add_subplot(down, across, number, sharey=scales.get(scale))
            scales.setdefault(scale, plot)
            for (method, place), curve in own.groupby(["method", "place"], sort=False):
                known = styles.setdefault(method, {})
                style = known.setdefault(place, _STYLES[len(known) % len(_STYLES)])
                legend[method + place] = _draw(plot, panel, curve, colours[method], *style)
        for plot, (panel, _) in zip(figure.axes, parts, strict=True):
            _label(plot, panel, labels)

        shown = shown if len(shown) else rows
        title = self.title.format_map({axis: views.span(shown[axis]) for axis in axes})
        figure.suptitle(fill(title, int(width * _LETTERS_AN_INCH["title"])), fontsize=11)
        figure.legend(legend.values(), legend, loc="outside right center", fontsize=8)
        rounds = f"A line is the median of {views.rounds(shown, axes)}, and its band spans them."
        note = [rounds] * int(shown["round"].max() > 1)
        note += [f"{labels[a]}: {shown[a].iloc[0]}." for a in axes if shown[a].nunique() == 1]
        lines = " ".join(note), *views.hardware(rows)
        caption = "\n".join(fill(line, int(width * _LETTERS_AN_INCH["caption"])) for line in lines)
        figure.supxlabel(caption, fontsize=7.5, color="0.3")
        return figure

    def _parts(
        self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str]
    ) -> list[tuple[Panel, pd.DataFrame]]:
        """List the panels to draw, each with its rows."""
        panels = [replace(panel, methods=panel.methods or self.methods) for panel in self.panels]
        selected = [(panel, panel.select(rows, axes)) for panel in panels]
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
    """Draw the median of the rounds, in a band from the least of them to the greatest."""
    values = curve.groupby(panel.x)[panel.y]
    x, size = values.median().index, 4 * (len(values) < 20)
    plot.fill_between(x, values.min(), values.max(), color=colour, alpha=0.18, linewidth=0)
    if len(x) == 1:
        plot.vlines(x, values.min(), values.max(), color=colour, alpha=0.18, linewidth=8)
    return plot.plot(x, values.median(), color=colour, linestyle=line, marker=marker, ms=size)[0]


def _label(plot: Any, panel: Panel, labels: Mapping[str, str]) -> None:
    quantity, over = labels.get(panel.y, panel.y), (panel.baseline or "").rpartition(": ")[2]
    plot.set_xlabel(labels.get(panel.x, panel.x))
    plot.set_ylabel(f"Speed-up over {over} (×)" if over else quantity)
    plot.set_title(panel.title, fontsize=10)
    plot.grid(alpha=0.3)
    if not plot.lines:
        plot.text(0.5, 0.5, "not measured", ha="center", transform=plot.transAxes)
        return
    places = sorted({x for line in plot.lines for x in line.get_xdata()})
    if over:
        plot.axhline(1, color="black", linewidth=0.8)
    ticks.set_scales(plot, panel.log, places)
