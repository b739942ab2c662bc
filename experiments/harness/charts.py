"""Draw a figure from a sweep's saved rows, and from nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter

from clnn.formats.files import replacing
from experiments.harness import views

LABELS = {
    "samples": "Samples",
    "neurons": "Neurons in a layer",
    "layers": "Layers",
    "size": "Rows and columns",
    "bits": "Bits in a pattern",
    "threads": "Threads",
    "elapsed": "Time since the start (s)",
    "seconds": "Time (s)",
    "speedup": "Speed-up over sequential C (×)",
    "rate": "Inference rate (edges/s)",
    "process": "CPU use of the process (% of a core)",
    "caller": "CPU use of the calling thread (% of a core)",
}
_QUARTILES = {
    "seconds": ("low", "high"),
    "speedup": ("speedup_low", "speedup_high"),
    "rate": ("rate_low", "rate_high"),
}
# Okabe and Ito's, which colour-blind readers tell apart.
_FIXED = {views.BASELINE: "#000000", "clnn": "#D55E00"}
_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v"))


@dataclass(frozen=True)
class Panel:
    """`y` against `x`. `only` picks rows by a column's value, or by its (least, greatest)."""

    x: str
    y: str
    only: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    log: str = "xy"

    def select(self, rows: pd.DataFrame) -> pd.DataFrame:
        for column, wanted in self.only.items():
            ends = wanted if isinstance(wanted, tuple) else (wanted, wanted)
            rows = rows[rows[column].between(*ends)]
        return rows[rows[self.y].notna()]


@dataclass(frozen=True)
class Chart:
    """A curve for each of `methods`, or for all, in each place where it ran."""

    name: str
    title: str
    panels: Sequence[Panel]
    methods: Sequence[str] = ()
    columns: int = 3

    def figure(self, rows: pd.DataFrame, axes: Sequence[str]) -> Figure:
        others = [method for method in rows.method.unique() if method not in _FIXED]
        colours = _FIXED | dict(zip(others, cycle(_COLOURS)))
        rows = views.with_speedups(rows, axes)
        rows = rows[rows.method.isin(self.methods)] if self.methods else rows
        across = min(self.columns, len(self.panels))
        down = -(-len(self.panels) // across)
        figure = Figure((2.6 + 4.4 * across, 0.8 + 3.4 * down), dpi=90, layout="constrained")
        legend: dict[str, Line2D] = {}
        styles: dict[str, dict[str, Any]] = {}
        for number, panel in enumerate(self.panels, 1):
            plot = figure.add_subplot(down, across, number)
            for (method, place), curve in _curves(panel, rows, axes):
                own = styles.setdefault(method, {})
                style = own.setdefault(place, _STYLES[len(own) % len(_STYLES)])
                legend[method + place] = _draw(plot, panel, curve, colours[method], *style)
            _label(plot, panel)
        figure.suptitle(self.title, fontsize=11)
        figure.legend(legend.values(), legend, loc="outside right center", fontsize=8)
        note = ["Lines are medians, bands quartiles."] * (self.panels[0].y in _QUARTILES)
        note += [f"{a.capitalize()}: {rows[a].iloc[0]}." for a in axes if rows[a].nunique() == 1]
        lines = [" ".join(note), *views.hardware(rows)]
        figure.supxlabel("\n".join(lines), fontsize=7.5, color="0.3")
        return figure

    def write(self, rows: pd.DataFrame, axes: Sequence[str], out: Path) -> Path:
        path = out / f"{self.name}.png"
        with replacing(path) as stream:
            self.figure(rows, axes).savefig(stream, format="png", metadata={"Software": None})
        return path


def _curves(panel: Panel, rows: pd.DataFrame, axes: Sequence[str]) -> Any:
    """Rows that differ in anything but `x` lie on different curves."""
    shown = views.with_places(panel.select(rows), but=[panel.x])
    for axis in axes:
        if axis != panel.x and shown[axis].nunique() > 1:
            shown["place"] += ", " + shown[axis].astype(str) + f" {axis}"
    return shown.groupby(["method", "place"], sort=False)


def _draw(plot: Any, panel: Panel, curve: pd.DataFrame, colour: str, line: Any, marker: str) -> Any:
    curve = curve.sort_values(panel.x)
    x = curve[panel.x]
    if panel.y in _QUARTILES:
        low, high = _QUARTILES[panel.y]
        plot.fill_between(x, curve[low], curve[high], color=colour, alpha=0.2, linewidth=0)
    size = 4 * (len(curve) < 20)
    return plot.plot(x, curve[panel.y], color=colour, linestyle=line, marker=marker, ms=size)[0]


def _tick(value: float, _: object) -> str:
    return EngFormatter(sep="")(value) if value >= 1000 else f"{value:g}"


def _label(plot: Any, panel: Panel) -> None:
    plot.set(xlabel=LABELS[panel.x], ylabel=LABELS[panel.y])
    plot.set_title(panel.title, fontsize=10)
    plot.grid(alpha=0.3)
    if not plot.lines:
        plot.text(0.5, 0.5, "not measured", ha="center", transform=plot.transAxes)
        return
    for name, axis in (("x", plot.xaxis), ("y", plot.yaxis)):
        low, high = axis.get_data_interval()
        if name in panel.log:
            getattr(plot, f"set_{name}scale")("log")
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axis.set_major_formatter(FuncFormatter(_tick))
            axis.set_minor_formatter(NullFormatter())
    if "y" not in panel.log:
        plot.set_ylim(bottom=0)
    if panel.x == "threads":
        plot.set_xticks(sorted({x for line in plot.lines for x in line.get_xdata()}))
