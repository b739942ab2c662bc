"""What a file leaves open, and the arguments that settle it."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from clnn.errors import InputError
from clnn.shell import shell_command

_MOST_SHOWN = 20
_PLAIN = re.compile(r"[\w-]+(,[\w-]+)*")  # in need of no quotes


class Doubt(InputError):
    """A line of the message for each thing that is open.

    `answer` has the arguments of `read_dataset` that most likely settle them.
    """

    def __init__(self, message: str, **answer: Any) -> None:
        super().__init__(message)
        self.lines, self.answer = message.split("\n"), answer

    def __str__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.answer.items())
        is_needed = given and len(self.lines) > 1  # a single line names its argument itself
        return self.report(f"The arguments {given} settle them all." if is_needed else "")

    def report(self, remedy: str) -> str:
        if len(self.lines) == 1:
            return f"{self.lines[0]} {remedy}".strip()
        unshown = len(self.lines) - _MOST_SHOWN
        shown = self.lines[:_MOST_SHOWN] + [f"There are {unshown} more."] * (unshown > 0)
        listed = "".join(f"\n  {line}" for line in shown)
        return f"The file leaves {len(self.lines)} things open.{listed}\n{remedy}".strip()


def together(doubts: Sequence[Doubt]) -> Doubt:
    answer: dict[str, Any] = {}
    for name, value in (item for doubt in doubts for item in doubt.answer.items()):
        if isinstance(value, list):
            answer.setdefault(name, []).extend(value)
        else:
            answer[name] = value
    lists = {name: list(dict.fromkeys(v)) for name, v in answer.items() if isinstance(v, list)}
    return Doubt("\n".join(line for doubt in doubts for line in doubt.lines), **answer | lists)


def each(read: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """Do as `map` does, but go on after a doubt, and raise all of them together."""
    results, doubts = [], []
    for own in zip(*arguments, strict=True):
        try:
            results.append(read(*own))
        except Doubt as doubt:
            doubts.append(doubt)
    if doubts:  # a line that is no data raises one in many columns, and the first is enough
        raise next((d for d in doubts if "skip_lines" in d.answer), None) or together(doubts)
    return results


def more(bad: Any) -> str:
    """Say how many rows are `bad` besides the first."""
    others = int(bad.sum()) - 1
    return f" The column has {others} more like it." if others else ""


def flags(name: str, value: Any) -> list[str]:
    """Write an argument of `read_dataset` as words of a command line."""
    flag = f"--{name.replace('_', '-')}"
    if name == "labels":
        return ["--task", "classification"]
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if name.endswith("skip_lines"):
        runs = groupby(enumerate(sorted(value)), lambda pair: pair[1] - pair[0])
        ends = [[str(line) for _, line in run] for _, run in runs]
        return [flag, ",".join("-".join(run[:: max(1, len(run) - 1)]) for run in ends)]
    words = map(str, value if isinstance(value, list) else [value])
    return [part for w in words for part in ([f"{flag}={w}"] if w[:1] == "-" else [flag, w])]


def _shown(word: str) -> str:
    """Quote a word. Python's way shows a tab, and suits every shell but those of Windows."""
    if _PLAIN.fullmatch(word):
        return word
    return shell_command([word]) if sys.platform == "win32" and word.isprintable() else repr(word)


def option(name: str, value: Any) -> str:
    """Write an option for a message, as the command line and Python each spell it."""
    return f"{' '.join(map(_shown, flags(name, value)))} ({name}={value!r})"
