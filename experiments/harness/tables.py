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
    """A line for each point, with each method's time and its speed-ups over the baselines.

    A row whose `comparable` is 0 did other work than the baselines, and gets no speed-up here.
    `extras` gives a heading for any other columns of the rows. `published` has the paper's own
    seconds: under each heading, by the values of the `published_by` axes.
    """

    name: str
    title: str
    extras: Mapping[str, str] = field(default_factory=dict)
    published: Mapping[str, Mapping[Any, float]] = field(default_factory=dict)
    published_by: Sequence[str] = ()
    note: str = ""

    def write(
        self, rows: pd.DataFrame, labels: Mapping[str, str], axes: Sequence[str], out: Path
    ) -> Path:
        rows = views.with_places(views.latest(views.with_speedups(rows, axes), axes), but=axes)
        numbers = [c for c in ("seconds", "comparable", *views.SPEEDUPS, *self.extras) if c in rows]
        medians = rows.groupby([*axes, "method", "place"], sort=False)[numbers].median()
        over = {c: method for c, method in views.SPEEDUPS.items() if rows[c].notna().any()}
        lines: dict[tuple[Any, ...], dict[str, str]] = {}
        for row in medians.reset_index().sort_values(list(axes), kind="stable").to_dict("records"):
            cells = lines.setdefault(tuple(row[axis] for axis in axes), {})
            cells |= {labels[axis]: str(row[axis]) for axis in axes}
            cells[row["method"] + row["place"]] = duration(row["seconds"])
            ratios = [f"{rounded(row[column])}×" for column in over if pd.notna(row[column])]
            if ratios and row["method"] not in over.values() and row.get("comparable", 1) != 0:
                cells[row["method"] + row["place"]] += f" ({' / '.join(ratios)})"
            for column, heading in self.extras.items():
                if pd.notna(row.get(column)):
                    cells[heading + row["place"]] = f"{row[column]:.4g}"
        for point, cells in lines.items():
            key = tuple(point[axes.index(axis)] for axis in self.published_by)
            for heading, seconds in self.published.items():
                cells |= {heading: duration(seconds[key])} if key in seconds else {}
        seen = dict.fromkeys(heading for cells in lines.values() for heading in cells)
        headings = sorted(seen, key=lambda heading: heading in self.published)
        body = [[cells.get(heading, "") for heading in headings] for cells in lines.values()]
        brackets = f"In brackets is the speed-up over {' / over '.join(over.values())}. "
        notes = brackets * bool(over) + self.note
        text = [
            f"# {self.title.format_map({axis: views.span(rows[axis]) for axis in axes})}\n",
            *(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *body)),
            f"\nEach figure is the median of {views.rounds(rows, axes)}. {notes}".rstrip(),
            "\nMeasured on:\n",
            *(f"- {line}" for line in views.hardware(rows)),
        ]
        path = out / f"{self.name}.md"
        with replacing(path) as stream:
            stream.write(("\n".join(text) + "\n").encode())
        return path
