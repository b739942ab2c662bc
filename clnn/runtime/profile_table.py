"""A profile as a table, with each kernel's speed beside the device's peak."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from clnn.errors import ClnnError, format_bytes
from clnn.runtime import peak
from clnn.runtime.profiling import Copy, Launch

_HEADING = "Kernel", "Count", "Time, ms", "Each, µs", "Grid", "Group", "Bytes"


def lines(launches: Sequence[Launch], copies: Sequence[Copy]) -> list[str]:
    by_name: dict[str, list[Any]] = defaultdict(list)
    for launch in launches:
        by_name[f"{launch.program}: {launch.kernel}" + " in bfloat16" * launch.bfloat16] += [launch]
    for copy in copies:
        by_name[f"copy: {copy.direction}"] += [copy]
    rows = [[*_HEADING, "GFLOP/s", "GB/s", "Of peak"]]
    for name, own in sorted(by_name.items(), key=lambda item: -seconds_of(item[1])):
        seconds = seconds_of(own)
        times = f"{seconds * 1e3:.3f}", f"{seconds * 1e6 / len(own):.1f}"
        sizes = (_span([getattr(c, field, 0) for c in own]) for field in ("grid", "group"))
        moved = format_bytes(sum(c.bytes for c in own))
        rows.append([name, str(len(own)), *times, *sizes, moved, *_speeds(own)])
        stages = defaultdict(list)
        for launch in own:
            for stage in getattr(launch, "stages", ()):
                counts = {"flops": stage.flops, "traffic": stage.traffic}
                stages[stage.name].append(launch._replace(seconds=stage.seconds, **counts))
        for label, parts in sorted(stages.items(), key=lambda item: -seconds_of(item[1])):
            rows.append(
                [f"  {label}", "", f"{seconds_of(parts) * 1e3:.3f}", *[""] * 4, *_speeds(parts)]
            )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([r[0].ljust(first), *map(str.rjust, r[1:], widths)]).rstrip() for r in rows]


def seconds_of(commands: Sequence[Any]) -> float:
    return math.fsum(c.seconds for c in commands if not math.isnan(c.seconds))


def _speeds(commands: list[Any]) -> list[str]:
    """Work the rates out from those launches whose counts are known."""
    known = [
        c for c in commands if isinstance(c, Launch) and (c.flops or c.traffic) and c.seconds > 0
    ]
    if not known:
        return [""] * 3
    seconds, share = seconds_of(known), ""
    counts = sum(c.flops or 0 for c in known), sum(c.traffic or 0 for c in known)
    with suppress(ClnnError):  # the peak is unknown, and cannot be measured now
        share = f"{sum(map(peak.floor_of, known)) / seconds:.0%}"
    return [*(f"{count / seconds / 1e9:.1f}" if count else "" for count in counts), share]


def _span(values: list[int]) -> str:
    least, most = min(values), max(values)
    return f"{least}-{most}" if least < most else str(most or "")
