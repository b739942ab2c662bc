"""Run sweeps from a command line: measure each point, save the rows, and draw."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

import clnn
from clnn.runtime.device import Device
from experiments.data import Unavailable
from experiments.harness import hardware, results, views
from experiments.harness.agreement import WrongAnswer
from experiments.harness.options import chosen_ranges, parser_for
from experiments.harness.results import Journal
from experiments.harness.rounds import Run
from experiments.harness.stage import Stage
from experiments.harness.sweep import Point, Sweep

_ROOT = Path(__file__).parents[2]
_GALLERY = _ROOT / "plots"

Plan = list[tuple[Sweep, list[Point]]]


def run(sweeps: Iterable[Sweep], arguments: Sequence[str] | None = None) -> int:
    """Do what the command line asks, and return the exit status."""
    known = {sweep.name: sweep for sweep in sweeps}
    options = (parser := parser_for(known)).parse_args(arguments)
    names: dict[str, None] = {}
    for wanted in options.names or known:
        if not (matches := [name for name, sweep in known.items() if wanted in sweep.names]):
            parser.error(f"no paper, experiment or figure is named {wanted}; --list names them")
        names |= dict.fromkeys(matches)
    chosen = chosen_ranges(options)
    for axis in chosen.keys() - {"threads", *(axis for name in names for axis in known[name].axes)}:
        parser.error(f"--{axis} is not a range of {', '.join(names)}")
    if (chosen or options.rounds) and options.draw:
        parser.error("--draw draws all the saved results, so it takes no ranges or rounds")
    size = "quick" if options.quick else "full" if options.full else "default"
    plan = [(known[name], known[name].points(size, chosen)) for name in names]
    out = options.out or _ROOT / "build" / ("quick" if options.quick else "figures")
    if options.quick and out.resolve() == _GALLERY.resolve():
        parser.error("a quick run's times mean little, so it cannot write to the gallery")
    try:
        if options.list:
            for sweep, points in plan:
                _describe(sweep, points)
        elif options.draw:
            if not sum(_draw(sweep, out) for sweep, _ in plan):
                raise Unavailable(f"no finished run has results in {out}. --out names the folder.")
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                # A fit would keep its last epoch, and the cut-off time would count.
                warnings.filterwarnings("error", "Training interrupted")
                stage = Stage(_devices(options.device, options.every_driver), options.quick)
                _run(plan, stage, options, out)
    except (KeyboardInterrupt, UserWarning):
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    except (clnn.ClnnError, WrongAnswer, Unavailable, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _devices(specs: Sequence[str] | None, every_driver: bool) -> list[Device]:
    if specs or os.environ.get("CLNN_DEVICE") or os.environ.get("PYOPENCL_CTX"):
        return list(dict.fromkeys(map(clnn.get_device, specs or ()))) or [clnn.get_device()]
    usable = [device for device in clnn.devices() if not device.problem]
    found = [device for device in usable if device.kind != "cpu"]
    if every_driver or len(found) == len(usable):
        return usable or [clnn.get_device()]
    return [*found, clnn.get_device("cpu")]


def _draw(sweep: Sweep, out: Path) -> bool:
    """Write its figures and tables, and tell whether it has any results."""
    if (rows := results.load(out, sweep.name)) is None:
        print(f"{sweep.name}: no results in {out}")
        return False
    for axis in set(sweep.axes) - set(rows.dropna(axis=1)):  # rows from before it was an axis
        usual = sweep.default[0][axis][0]
        rows[axis] = rows[axis].fillna(usual).astype(type(usual)) if axis in rows else usual
    if "seconds" in rows:
        who = ["run", "round", *sweep.axes, "method", "device", "driver", "threads"]
        if len(twins := rows.run[rows.duplicated(who)].unique()):
            print(f"{sweep.name}: left out the runs {', '.join(twins)}, which had another axis")
            if (rows := rows[~rows.run.isin(twins)]).empty:
                return False
    for output in sweep.outputs:
        for panel in getattr(output, "panels", ()):
            if panel.y not in {*rows, *views.SPEEDUPS}:
                print(f"{output.name}: no column is named {panel.y}. There are {', '.join(rows)}")
            elif panel.select(rows, sweep.axes).empty:
                needs = f" It needs the times of {panel.baseline}." * bool(panel.baseline)
                methods = "; ".join((rows.method + views.with_places(rows).place).unique())
                print(f"{output.name}: a panel is empty.{needs} The rows are of {methods}")
        print(f"Wrote {output.write(rows, sweep.all_labels, sweep.axes, out)}")
    return True


def _run(plan: Plan, stage: Stage, options: Namespace, out: Path) -> None:
    versions = "; ".join(f"{name} {number}" for name, number in hardware.versions().items())
    machine, chosen = options.machine or hardware.machine(), (options.threads_range, options.rounds)
    context = {"machine": machine, "quick": stage.quick, "versions": versions}
    asked = [(sweep.name, points) for sweep, points in plan], chosen
    journal = Journal(out, (context, asked, [vars(device) for device in stage.devices]))
    measuring = Run(stage, journal, context | {"run": journal.run}, *chosen)
    for sweep, points in plan:
        if records := measuring.rows(sweep, points):
            results.store(out, sweep.name, sweep.axes, records)
        _draw(sweep, out)
    journal.finish()
    if not journal.visits:
        raise Unavailable("no point could be measured")


def _describe(sweep: Sweep, points: list[Point]) -> None:
    print(f"{sweep.name}\n    {(sweep.measure.__doc__ or ' ').splitlines()[0]}")
    for axis in sweep.axes:
        print(f"    {axis}: {', '.join(dict.fromkeys(str(point[axis]) for point in points))}")
    print(f"    draws {', '.join(output.name for output in sweep.outputs)}")
