"""One line of the benchmark's table."""

import operator
from dataclasses import dataclass, field

from experiments.harness.timing import Timing, duration


@dataclass(frozen=True)
class Row:
    """A measured `value` against the `bar` it must meet and the `aim` it should.

    `form` writes all three. `timings` are the calls behind a ratio of speeds.
    """

    work: str
    value: float
    form: str
    bar: float | None = None
    aim: float | None = None
    lower_is_better: bool = False
    detail: str = ""
    timings: dict[str, Timing] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        meets = operator.le if self.lower_is_better else operator.ge
        if self.aim is not None and meets(self.value, self.aim):
            return "aim met"
        if self.bar is None:
            return ""
        return "bar met" if meets(self.value, self.bar) else "SHORT"

    def cells(self) -> list[str]:
        shown = ["" if v is None else self.form.format(v) for v in (self.value, self.bar, self.aim)]
        return [self.work, *shown, self.verdict, self.detail]


def speed_ratio(
    work: str, timings: dict[str, Timing], bar: float | None, aim: float | None, note: str = ""
) -> Row:
    """The median of the fastest peer over that of ``"clnn"``. The detail has every peer's."""
    ours = timings["clnn"].median
    peers = sorted((timing.median, name) for name, timing in timings.items() if name != "clnn")
    times = ", ".join(f"{name} {duration(seconds)}" for seconds, name in peers)
    theirs, detail = peers[0][0], f"{duration(ours)}; {times}{note and '; ' + note}"
    return Row(work, theirs / ours, "{:.2f}×", bar, aim, detail=detail, timings=timings)
