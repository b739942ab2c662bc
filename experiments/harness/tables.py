"""Write a Markdown table from a sweep's saved rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from clnn.formats.files import replacing
from experiments.harness import views
from experiments.harness.timing import duration, rounded


@dataclass(frozen=True)
class Table:
    """A line for each point, with each method's time and its speed-up over the baseline.

    A row whose `comparable` is 0 did other work than the baseline, and gets no speed-up here.
    `extras` gives a heading for any other columns of the rows. `published` has the paper's own
    seconds: under each heading, by the values of the `published_by` axes.
    """

    name: str
    title: str
    extras: Mapping[str, str] = field(default_factory=dict)
    published: Mapping[str, Mapping[Any, float]] = field(default_factory=dict)
    published_by: Sequence[str] = ()

    def write(self, rows: pd.DataFrame, axes: Sequence[str], out: Path) -> Path:
        rows = views.with_places(views.with_speedups(rows, axes))
        lines: dict[tuple[Any, ...], dict[str, str]] = {}
        for row in rows.sort_values(list(axes), kind="stable").to_dict("records"):
            cells = lines.setdefault(tuple(row[axis] for axis in axes), {})
            cells |= {axis.capitalize(): str(row[axis]) for axis in axes}
            cells[row["method"] + row["place"]] = duration(row["seconds"])
            if row["method"] != views.BASELINE and row.get("comparable", 1) != 0:
                cells[row["method"] + row["place"]] += f" ({rounded(row['speedup'])}×)"
            for column, heading in self.extras.items():
                if pd.notna(row.get(column)):
                    cells[heading + row["place"]] = f"{row[column]:.2f}"
        for point, cells in lines.items():
            key = tuple(point[axes.index(axis)] for axis in self.published_by)
            for heading, seconds in self.published.items():
                cells |= {heading: duration(seconds[key])} if key in seconds else {}
        seen = dict.fromkeys(heading for cells in lines.values() for heading in cells)
        headings = sorted(seen, key=lambda heading: heading in self.published)
        body = [[cells.get(heading, "") for heading in headings] for cells in lines.values()]
        text = [
            f"# {self.title}\n",
            *(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *body)),
            "\nTimes are medians, with the speed-up over sequential C in brackets. Measured on:\n",
            *(f"- {line}" for line in views.hardware(rows)),
        ]
        path = out / f"{self.name}.md"
        with replacing(path) as stream:
            stream.write(("\n".join(text) + "\n").encode())
        return path
