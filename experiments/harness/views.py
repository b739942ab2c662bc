"""What charts and tables both make of a sweep's rows: speed-ups, names and the hardware."""

from collections.abc import Sequence

import pandas as pd

from experiments.harness.results import HOST

BASELINE = "sequential C"  # the program that a paper compares with
BEST = "best plain C"  # the same work on one core, written and compiled for speed
ONE_THREAD = "one thread"  # stands for each method's own time on one thread
SPEEDUPS = {"speedup": BASELINE, "speedup_best": BEST}  # a column, and the method that it is over


def speedups(rows: pd.DataFrame, axes: Sequence[str], over: str) -> pd.Series:
    """Divide the time of the method `over` by each row's, within the same visit to a point.

    A method on a device is the baseline only of rows with its device and threads.
    """
    keys, base = ["machine", "run", "round", *axes], rows[rows.method == over]
    if over == ONE_THREAD:
        keys, base = [*keys, "method", "device", "driver"], rows[rows.threads == 1]
    elif (base.device != HOST).any():
        keys += ["device", "driver", "threads"]
    seconds = base.groupby(keys := [*dict.fromkeys(keys)]).seconds.last().rename("base")
    return rows.join(seconds, on=keys).base / rows.seconds


def with_speedups(rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """Add the columns of `SPEEDUPS`, if the rows have times."""
    timed = SPEEDUPS.items() if "seconds" in rows else ()
    return rows.assign(**{column: speedups(rows, axes, over) for column, over in timed})


def latest(rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """Keep only the latest run of each method at each point and place."""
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
    # Intel's driver has a version of seven parts.
    names = rows.assign(driver=rows.driver.str.replace(r"(\d+\.\d+)\S*", r"\1", regex=True))
    names = names if names.driver.nunique() == rows.driver.nunique() else rows
    for column, within in (("driver", ["machine"]), ("device", ["machine", "driver"])):
        several = rows[on_device].groupby(within)[column].transform("nunique") > 1
        place += (", " + names[column]).where(several.reindex(rows.index, fill_value=False), "")
    if "threads" not in but:
        within = ["machine", "device", "driver", "method"]
        several = rows.groupby(within).threads.transform("nunique") > 1
        counts = rows.threads.map(lambda n: f", {n} thread{'s' * (n > 1)}")
        place += counts.where(several, "")
    return rows.assign(place=place)


def rounds(rows: pd.DataFrame, axes: Sequence[str]) -> str:
    """Say how many rounds the points had."""
    counts = rows.groupby(["machine", "run", *axes])["round"].nunique()
    least, most = counts.min(), counts.max()
    return f"{least} to {most} rounds" if least < most else f"{most} round{'s' * int(most > 1)}"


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
