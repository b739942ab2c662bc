"""The options that say how a data file is read. Each is an argument of `read_dataset`."""

import argparse
from typing import Any

TABLES = ("csv", "xlsx", "parquet", "arff")
# These hold for every file of a command, where the others are about the first.
_FORM = ("header", "separator", "decimal", "quote", "escape", "encoding", "fill", "day_first")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading (by default, the contents decide)").add_argument
    add(
        "--fill",
        type=_fill,
        metavar="HOW",
        help="mean, median or a number, for missing features; categories get the commonest",
    )
    add("--missing", action="append", metavar="WORD", help="also stands for no value; may repeat")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table's first row has the names",
    )
    add(
        "--skip-lines",
        type=line_numbers,
        action="extend",
        metavar="1-3,9",
        help="pass over these lines; may repeat",
    )
    add("--separator", metavar="MARK", help="between a table's values; or tab, or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--quote", choices=['"', "'", "none"], metavar="MARK", help="around a value; or none")
    add("--escape", choices=["\\", "none"], metavar="MARK", help="a backslash, or none")
    add(
        "--day-first",
        action=argparse.BooleanOptionalAction,
        help="whether 01/02/2024 is in February",
    )
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--encoding", metavar="NAME", help="of the text, such as cp1250")
    add(
        "--format",
        metavar="NAME",
        help="csv, xlsx, parquet, arff, proben1, fann, idx, svmlight, npy or npz",
    )


def form(options: argparse.Namespace) -> dict[str, Any]:
    # Before Python 3.13, argparse turns the value of --missing=-- into an empty list.
    missing = ["--" if word == [] else word for word in options.missing or ()]
    return {name: getattr(options, name) for name in _FORM} | {"missing": missing}


def arguments(options: argparse.Namespace) -> dict[str, Any]:
    return form(options) | {
        name: getattr(options, name) for name in ("skip_lines", "sheet", "format")
    }


def target(options: argparse.Namespace) -> Any:
    """Return what --target names: nothing, a column or file, or several columns."""
    return options.target[0] if options.target and len(options.target) == 1 else options.target


def repairs(dataset: Any, path: str) -> list[str]:
    """Return a line that says how many cells were filled and rows left out, if any were."""
    filled, dropped = dataset.filled_cells, dataset.dropped_rows
    done = [f"filled {filled} missing cell{'s' * (filled > 1)}"] * bool(filled)
    done += [f"left out {dropped} row{'s' * (dropped > 1)} without a target"] * bool(dropped)
    return [f"{path}: {' and '.join(done)}"] * bool(done)


def _fill(text: str) -> str | float:
    try:
        return text if text in ("mean", "median") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected mean, median or a number, got {text!r}"
        ) from None


def line_numbers(text: str) -> list[int]:
    lines: list[int] = []
    for part in text.split(","):
        first, _, last = part.strip().partition("-")
        ends = [int(end) if end.isdecimal() else 0 for end in (first, last or first)]
        if not 0 < ends[0] <= ends[1] < ends[0] + 10**6:
            raise argparse.ArgumentTypeError(f"expected line numbers such as 1-3,9, got {text!r}")
        lines += range(ends[0], ends[1] + 1)
    return lines
