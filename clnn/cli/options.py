"""Options that several commands have, and checks on their values."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, TypeAlias

import clnn

Perceptron: TypeAlias = "clnn.MLPClassifier | clnn.MLPRegressor"
Model: TypeAlias = "Perceptron | clnn.TabularClassifier | clnn.TabularRegressor"


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        help="cpu, gpu, an index from `clnn devices`, part of a name or driver; "
        "several between commas, or all",
    )


def add_mpi(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mpi", action="store_true", help="share the work among mpiexec's ranks")


def say(options: argparse.Namespace, line: str) -> None:
    """Print a line for people. With --json, standard output is kept for the result."""
    print(line, file=sys.stderr if options.json else sys.stdout, flush=True)


def describe_devices(ranks: Any, devices: list[Any]) -> str:
    """List all ranks' devices in one line. Every rank must call it."""
    counts = Counter(str(device) for own in ranks.gather(devices) for device in own)
    listed = "; ".join(f"{n} × {name}" if n > 1 else name for name, n in counts.items())
    return listed if ranks.size == 1 else f"{listed}, on {ranks.size} ranks"


def output_file(text: str) -> str:
    """Check a path to write to, before the work rather than after it."""
    path = Path(text)
    if os.path.isdir(text) or not text:
        raise argparse.ArgumentTypeError(f"{text} is a folder; name a file")
    if not os.path.isdir(path.parent):
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    is_replaced = os.path.isfile(text) or not os.path.exists(text)
    if is_replaced and not os.access(os.path.dirname(os.path.realpath(text)), os.W_OK):
        raise argparse.ArgumentTypeError(f"the folder of {text} cannot be written to")
    return text


def picture_file(text: str) -> str:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise argparse.ArgumentTypeError(f"{text} must end in .png, .svg, .pdf or .jpg")
    return output_file(text)


def counts(text: str) -> tuple[int, ...]:
    """Parse sizes such as ``256,128``."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise argparse.ArgumentTypeError(f"expected positive sizes such as 256,128, got {text!r}")
    return tuple(map(int, parts))


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"expected a whole number below 2^32, got {text!r}")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to below 1, got {text!r}")
    return float(text)


def is_same_file(first: str | None, second: str | None) -> bool:
    return bool(first and second and os.path.realpath(first) == os.path.realpath(second))


def shape(text: str) -> tuple[int, ...]:
    """Parse ``1024,60000`` or ``1024x60000``."""
    sides = text.lower().replace("x", ",").split(",")
    if len(sides) != 2 or not all(side.strip().isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f"expected rows and columns such as 30,20, got {text!r}")
    return tuple(map(int, sides))


def require_arithmetic(options: argparse.Namespace, dtype: Any, remedy: str) -> None:
    """Refuse a dtype that no device allowed by --device has, with the command's own remedy."""
    import numpy as np

    from clnn.runtime.device import require_dtype
    from clnn.runtime.selection import get_devices

    require_dtype(get_devices(options.device, dtype := np.dtype(dtype))[0], dtype, remedy)
