"""Run the papers' experiments, save their results and draw their figures."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

import clnn
from clnn.runtime.device import Device
from experiments.data import Unavailable
from experiments.harness import hardware, results
from experiments.harness.agreement import WrongAnswer
from experiments.harness.results import Journal, Record
from experiments.harness.sweep import Point, Stage, Sweep
from experiments.papers import SWEEPS

_ROOT = Path(__file__).parents[1]
_RANGES = ("samples", "neurons", "layers", "size", "bits", "epochs")


def _numbers(text: str) -> list[int]:
    """``10,20,50``, where an item may also be ``first:last:step``."""
    values: list[int] = []
    for item in text.split(","):
        parts = item.strip().split(":")
        if len(parts) > 3 or not all(part.isdecimal() and int(part) > 0 for part in parts):
            raise argparse.ArgumentTypeError(f"{item!r} is not a count or first:last:step")
        first, last, step = [*map(int, parts), 1][:3] if len(parts) > 1 else (int(item),) * 3
        if first > last:
            raise argparse.ArgumentTypeError(f"{item!r} is an empty range")
        values += range(first, last + 1, step)
    return values


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    add, size = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", metavar="NAME", help="experiments or papers (default: all)")
    add("--list", action="store_true", help="name the experiments, with their ranges and figures")
    size("--quick", action="store_true", help="seconds each; the times mean little")
    size("--full", action="store_true", help="the papers' whole ranges, which take days")
    add("--out", type=Path, metavar="DIR", help="default: plots/, or build/quick/ with --quick")
    add("--draw", action="store_true", help="only redraw, from the saved results")
    add("--device", action="append", help="may be repeated (default: each GPU, and a CPU)")
    add("--machine", help="its name in the results (default: the processor's)")
    for name in _RANGES:
        add(
            f"--{name}",
            type=_numbers,
            dest=f"{name}_range",
            metavar="N,…",
            help="or FIRST:LAST:STEP",
        )
    return parser


def _devices(specs: Sequence[str] | None) -> list[Device]:
    if specs or os.environ.get("CLNN_DEVICE") or os.environ.get("PYOPENCL_CTX"):
        return list(dict.fromkeys(map(clnn.get_device, specs or ()))) or [clnn.get_device()]
    usable = [device for device in clnn.devices() if not device.problem]
    found = [device for device in usable if device.kind != "cpu"]
    # Two drivers for one processor are one device.
    return (
        [*found, clnn.get_device("cpu")]
        if len(found) < len(usable)
        else found or [clnn.get_device()]
    )


def _key(sweep: Sweep, point: Point) -> str:
    return f"{sweep.name}: " + ", ".join(f"{axis} {value}" for axis, value in point.items())


def _measure(sweep: Sweep, point: Point, stage: Stage, context: Record) -> list[Record]:
    return [
        point
        | {"method": method, "device": device.name if device else results.HOST}
        | {"driver": device.driver if device else "", "threads": threads}
        | values
        | context
        for method, device, threads, values in sweep.measure(stage, **point)
    ]


def _draw(sweep: Sweep, out: Path) -> None:
    rows = results.load(out, sweep.name)
    if rows is None:
        print(f"{sweep.name}: no results in {out}")
    for output in sweep.outputs if rows is not None else ():
        print(f"Wrote {output.write(rows, sweep.axes, out)}")


def _run(plan: dict[str, list[Point]], stage: Stage, machine: str | None, out: Path) -> None:
    versions = "; ".join(f"{name} {number}" for name, number in hardware.versions().items())
    context = {"machine": machine or hardware.machine(), "versions": versions}
    journal, finished = Journal(out, (context, stage.quick, [vars(d) for d in stage.devices])), []
    for name, points in plan.items():
        sweep, records = SWEEPS[name], []
        for point in tqdm(points, name, unit="point", file=sys.stderr):
            try:
                if (key := _key(sweep, point)) not in journal.points:
                    journal.add(key, _measure(sweep, point, stage, context))
            except Unavailable as reason:
                tqdm.write(f"{key}: not measured: {reason}", sys.stderr)
                continue
            records += journal.points[key]
            finished.append(key)
        if records:
            results.store(out, name, sweep.axes, records)
        _draw(sweep, out)
    journal.forget(finished)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    names = []
    for wanted in options.names or SWEEPS:
        matches = [name for name in SWEEPS if wanted in (name, name.partition("-")[0])]
        names += matches or parser.error(f"no experiment is named {wanted}; --list names them")
    chosen = {axis: values for axis in _RANGES if (values := getattr(options, f"{axis}_range"))}
    for axis in chosen.keys() - {axis for name in names for axis in SWEEPS[name].axes}:
        parser.error(f"--{axis} is not a range of {', '.join(names)}")
    size = "quick" if options.quick else "full" if options.full else "default"
    plan = {name: SWEEPS[name].points(size, chosen) for name in names}
    out = options.out or _ROOT / ("build/quick" if options.quick else "plots")
    try:
        if options.list:
            for name, points in plan.items():
                _describe(SWEEPS[name], points)
        elif options.draw:
            for name in plan:
                _draw(SWEEPS[name], out)
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                # A fit would keep its last epoch, and the cut-off time would count.
                warnings.filterwarnings("error", "Training interrupted")
                _run(plan, Stage(_devices(options.device), options.quick), options.machine, out)
    except (KeyboardInterrupt, UserWarning):
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    except (clnn.ClnnError, WrongAnswer, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _describe(sweep: Sweep, points: list[Point]) -> None:
    print(f"{sweep.name}\n    {(sweep.measure.__doc__ or '').splitlines()[0]}")
    for axis in sweep.axes:
        print(f"    {axis}: {', '.join(dict.fromkeys(str(point[axis]) for point in points))}")
    print(f"    draws {', '.join(output.name for output in sweep.outputs)}")


if __name__ == "__main__":
    sys.exit(main())
