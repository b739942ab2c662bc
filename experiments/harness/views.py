"""What charts and tables both make of a sweep's rows: speed-ups, names and the hardware."""

from collections.abc import Sequence

import pandas as pd

from experiments.harness.results import HOST

BASELINE = "sequential C"


def with_speedups(rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """Add each row's speed-up over the baseline of its own machine and point, and its quartiles."""
    if "seconds" not in rows:
        return rows
    keys = ["machine", *axes]
    base = rows[rows.method == BASELINE].groupby(keys).seconds.last().rename("base")
    rows = rows.join(base, on=keys)
    return rows.assign(
        speedup=rows.base / rows.seconds,
        speedup_low=rows.base / rows.high,
        speedup_high=rows.base / rows.low,
    )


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


def hardware(rows: pd.DataFrame) -> list[str]:
    """A line for each machine."""
    lines = []
    for machine, own in rows.groupby("machine", sort=False):
        devices = own[own.device != HOST].groupby(["device", "driver"], sort=False).threads.max()
        named = [f"{name} ({n} compute units, {driver})" for (name, driver), n in devices.items()]
        lines.append("; ".join([str(machine), *named]))
    return lines
