"""What charts and tables both make of a sweep's rows: speed-ups, names and the hardware."""

from collections.abc import Sequence

import pandas as pd

from experiments.harness.results import HOST

BASELINE = "sequential C"  # the program that a paper compares with
BEST = "best plain C"  # the same work on one core, written and compiled for speed
SPEEDUPS = {"speedup": BASELINE, "speedup_best": BEST}  # a column, and the method that it is over


def latest(rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """Add the speed-ups, and then keep only the latest run of each method at each point and place.

    A speed-up is over the baseline of the row's own run and point. Its quartiles are the row's.
    """
    keys = ["machine", "run", *axes]
    for column, method in SPEEDUPS.items() if "seconds" in rows else ():
        seconds = rows[rows.method == method].groupby(keys).seconds.last().rename("base")
        base = rows.join(seconds, on=keys).base
        ratios = {"": "seconds", "_low": "high", "_high": "low"}
        rows = rows.assign(**{column + end: base / rows[own] for end, own in ratios.items()})
    who = list(dict.fromkeys(["machine", *axes, "method", "device", "driver", "threads"]))
    return rows[rows.run == rows.groupby(who).run.transform("max")]


def with_places(rows: pd.DataFrame, but: Sequence[str] = ()) -> pd.DataFrame:
    """Add `place`: as much as is needed to tell apart the rows of one method.

    Threads are left out if they are among `but`.
    """
    place = pd.Series("", rows.index)
    on_device = rows.device != HOST
    if rows.machine.nunique() > 1:
        place += ", " + rows.machine
    for column, within in (("device", ["machine"]), ("driver", ["machine", "device"])):
        several = rows[on_device].groupby(within)[column].transform("nunique") > 1
        place += (", " + rows[column]).where(several.reindex(rows.index, fill_value=False), "")
    if "threads" not in but:
        within = ["machine", "device", "driver", "method"]
        several = rows.groupby(within).threads.transform("nunique") > 1
        counts = rows.threads.map(lambda n: f", {n} thread{'s' * (n > 1)}")
        place += counts.where(several, "")
    return rows.assign(place=place)


def span(values: pd.Series) -> str:
    """Write an axis's one value, or its range, for a title."""
    distinct = values.drop_duplicates().tolist()
    if len(distinct) > 2 and not isinstance(distinct[0], str):
        return f"{min(distinct)} to {max(distinct)}"
    return " and ".join(map(str, distinct))


def hardware(rows: pd.DataFrame) -> list[str]:
    """A line for each machine."""
    lines = []
    for machine, own in rows.groupby("machine", sort=False):
        devices = own[own.device != HOST].groupby(["device", "driver"], sort=False).threads.max()
        named = [f"{name} ({n} compute units, {driver})" for (name, driver), n in devices.items()]
        lines.append("; ".join([str(machine), *named]))
    return lines + ["A quick run: the times mean little."] * bool(rows.quick.any())
