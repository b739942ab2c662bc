"""Measure a sweep's points in shuffled rounds, so that a machine's drift cannot shape a curve."""

import random
import sys
import time
from dataclasses import dataclass, replace

from tqdm import tqdm

from experiments.data import Unavailable
from experiments.harness.results import HOST, Journal, Record
from experiments.harness.stage import Stage
from experiments.harness.sweep import Point, Sweep


@dataclass(frozen=True)
class Run:
    """What one command measures on. Each row gets the `context`.

    `threads` and `rounds` are the user's choices, in place of the sweep's.
    """

    stage: Stage
    journal: Journal
    context: Record
    threads: list[int] | None
    rounds: int | None

    def rows(self, sweep: Sweep, points: list[Point]) -> list[Record]:
        """Return a row for each point, round, method and place, in that order."""
        rounds = range(1, 1 + (self.rounds or (1 if self.stage.quick else sweep.rounds)))
        named = {_name(sweep, point): point for point in points}
        visits = [(name, n) for n in rounds for name in random.sample([*named], len(named))]
        spent, refused = dict[str, float](), set()
        for name, number in tqdm(visits, sweep.name, unit="visit", file=sys.stderr):
            key, is_over = f"{name}, round {number}", spent.get(name, 0) > sweep.most_seconds
            if key in self.journal.visits or name in refused or (is_over and not self.rounds):
                continue
            began, stage = time.perf_counter(), replace(self.stage, is_revisit=name in spent)
            try:
                self.journal.add(key, self._visit(sweep, named[name], stage, number))
            except Unavailable as reason:
                tqdm.write(f"{name}: not measured: {reason}", sys.stderr)
                refused.add(name)
            spent[name] = spent.get(name, 0) + time.perf_counter() - began
        keys = (f"{name}, round {number}" for name in named for number in rounds)
        return [row for key in keys for row in self.journal.visits.get(key, ())]

    def _visit(self, sweep: Sweep, point: Point, stage: Stage, number: int) -> list[Record]:
        if counts := [int(point["threads"])] if "threads" in point else self.threads:
            if any(d.kind == "cpu" and d.compute_units < max(counts) for d in stage.devices):
                raise Unavailable(f"the CPU has fewer cores than {max(counts)}")
            stage = stage.on_threads(counts)
        return [
            {**point, "round": number, "method": method, "device": device.name if device else HOST}
            | {"driver": device.driver if device else "", "threads": point.get("threads", threads)}
            | values
            | self.context
            for method, device, threads, values in sweep.measure(stage, **point)
        ]


def _name(sweep: Sweep, point: Point) -> str:
    return f"{sweep.name}: " + ", ".join(f"{axis} {value}" for axis, value in point.items())
