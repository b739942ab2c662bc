"""The command line of a set of sweeps. Each of their axes gets an option."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from experiments.harness.sweep import Sweep, Value


def parser_for(sweeps: Mapping[str, Sweep]) -> argparse.ArgumentParser:
    about = "Run the experiments, save their results and draw their figures."
    main = getattr(sys.modules["__main__"].__spec__, "name", "").removesuffix(".__main__")
    parser = argparse.ArgumentParser(f"python -m {main}" if main else None, description=about)
    add, size = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", metavar="NAME", help="papers, experiments or figures (default: all)")
    add("--list", action="store_true", help="name the experiments, with their ranges and figures")
    size("--quick", action="store_true", help="seconds each; the times mean little")
    size("--full", action="store_true", help="the papers' whole ranges; Mofrad's take days")
    add("--out", type=Path, metavar="DIR", help="default: build/figures/, or build/quick/")
    add("--rounds", type=_count, help="the visits to each point (default: 7 for most experiments)")
    add("--draw", action="store_true", help="only redraw, from the saved results")
    add("--device", action="append", help="may be repeated (default: each GPU, and a CPU)")
    add("--every-driver", action="store_true", help="take the CPU once for each of its drivers")
    add("--machine", help="its name in the results (default: the processor's)")

    about = "Other values for an axis, between commas. A whole number may be FIRST:LAST:STEP."
    add = parser.add_argument_group("ranges", about).add_argument
    declared: dict[str, tuple[str, list[Value]]] = {"threads": ("Threads of a CPU", [1])}
    for sweep in sweeps.values():
        for axis in sweep.axes:
            declared.setdefault(axis, (sweep.all_labels[axis], []))[1].extend(sweep.values(axis))
    for axis, (label, values) in declared.items():
        flag, parse = f"--{axis.replace('_', '-')}", partial(_values, values)
        add(
            flag, type=parse, dest=f"{axis}_range", metavar="VALUE,…", help=label.replace("%", "%%")
        )
    return parser


def chosen_ranges(options: argparse.Namespace) -> dict[str, list[Value]]:
    given = {name: values for name, values in vars(options).items() if name.endswith("_range")}
    return {name.removesuffix("_range"): values for name, values in given.items() if values}


def _values(declared: Sequence[Value], text: str) -> list[Value]:
    """Parse values of the type of the `declared` ones. Words must be among them."""
    items = [item.strip() for item in text.split(",")]
    if all(isinstance(value, int) for value in declared):
        return [number for item in items for number in _counts(item, 0 not in declared)]
    if words := dict.fromkeys(value for value in declared if isinstance(value, str)):
        if unknown := [item for item in items if item not in words]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(words)}")
        return [*items]
    try:
        return [float(item) for item in items]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _counts(item: str, least: int) -> range:
    parts = item.split(":")
    if len(parts) > 3 or not all(part.isdecimal() and int(part) >= least for part in parts):
        raise argparse.ArgumentTypeError(f"{item!r} is not a count or first:last:step")
    first, last, step = [*map(int, parts), 1][:3] if len(parts) > 1 else (int(item), int(item), 1)
    if first > last or not step:
        raise argparse.ArgumentTypeError(f"{item!r} is an empty range")
    return range(first, last + 1, step)
