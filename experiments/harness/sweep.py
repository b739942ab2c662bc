"""How an experiment is declared: its axes, its points, and what is drawn from them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from experiments.harness.charts import Chart
from experiments.harness.stage import Measurement
from experiments.harness.tables import Table

Value = int | float | str
Point = dict[str, Value]
Grid = Mapping[str, Sequence[Value]]  # every combination of these values is a point

# The harness's own columns and options, which no axis can be named after.
_TAKEN = {
    *(
        "method",
        "device",
        "driver",
        "machine",
        "run",
        "versions",
        "place",
        "stage",
        "base",
        "round",
    ),
    *("seconds", "low", "high", "calls", "device_seconds", "speedup", "speedup_best"),
    *("names", "list", "quick", "full", "out", "draw", "help", "rounds", "every_driver"),
}


@dataclass(frozen=True)
class Sweep:
    """`measure` takes a `Stage` and one point's values. Its docstring describes the sweep.

    The keys of the grids are its axes, and each gets an option on the command line. `labels` words
    an axis or a measured column in the figures; by default that is its name. With an axis named
    ``threads``, the stage's CPUs have that many.

    Each point is measured once in each of the `rounds`, or until it has taken `most_seconds`.
    """

    name: str
    measure: Callable[..., Iterable[Measurement]]
    quick: Sequence[Grid]
    default: Sequence[Grid]
    full: Sequence[Grid]
    outputs: Sequence[Chart | Table]
    labels: Mapping[str, str] = field(default_factory=dict)
    rounds: int = 7
    most_seconds: float = math.inf

    def __post_init__(self) -> None:
        """Refuse now what would otherwise fail after all the measuring."""
        if any(set(grid) != set(self.axes) for grid in (*self.quick, *self.default, *self.full)):
            raise ValueError(f"Every grid of {self.name} must have the axes {self.axes}.")
        for grid in (*self.quick, *self.default, *self.full):
            for axis, values in grid.items():
                if isinstance(values, str) or not isinstance(values, Sequence):
                    raise ValueError(f"The axis {axis} needs a list of values, not {values!r}.")
        if taken := _TAKEN.intersection(self.axes):
            raise ValueError(f"{self.name} cannot have an axis named {min(taken)}. Rename it.")
        for output in self.outputs:
            for panel in getattr(output, "panels", ()):
                if panel.x not in {*self.axes, *self.labels, "threads"}:
                    raise ValueError(f"{output.name} has x={panel.x!r}, which is no axis or label.")
            try:
                output.title.format_map(dict.fromkeys(self.axes, ""))
            except KeyError as name:
                raise ValueError(
                    f"The title of {output.name} has {name}, which is no axis."
                ) from None

    @property
    def names(self) -> set[str]:
        """The names that run it: its own, its paper's and its figures'."""
        return {self.name, self.name.partition("-")[0], *(output.name for output in self.outputs)}

    @property
    def axes(self) -> list[str]:
        return list(self.default[0])

    @property
    def all_labels(self) -> dict[str, str]:
        return {axis: axis.replace("_", " ").capitalize() for axis in self.axes} | dict(self.labels)

    def values(self, axis: str) -> list[Value]:
        """List every value that the grids give an axis."""
        grids = *self.quick, *self.default, *self.full
        return list(dict.fromkeys(value for grid in grids for value in grid[axis]))

    def points(self, size: str, chosen: Grid) -> list[Point]:
        """List the points of the grids named by `size`, with `chosen` values for some axes."""
        found: dict[tuple[Value, ...], None] = {}
        for grid in getattr(self, size):
            found |= dict.fromkeys(product(*(chosen.get(a) or grid[a] for a in self.axes)))
        return [dict(zip(self.axes, values, strict=True)) for values in found]
