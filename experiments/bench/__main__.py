"""Run the benchmarks, print their table, and save it with the hardware."""

import argparse
import json
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

import clnn
from clnn.formats.files import replacing
from experiments.bench import (
    boltzmann,
    card,
    compiled_peers,
    drivers,
    everyday,
    floors,
    footprint,
    loops,
    matmul,
    networks,
    own_code,
    reading,
    real_sparse,
    scaling,
    selective,
    sparse,
    sparse_training,
    strategy,
    swarm,
    tables,
    training,
    weak,
)
from experiments.bench.row import Row
from experiments.data import Unavailable
from experiments.harness import hardware
from experiments.harness.results import slug
from experiments.peers import torch_device

BENCHMARKS: dict[str, Callable[[], Iterator[Row]]] = {
    "matmul": matmul.products,
    "fashion": training.fashion,
    "thyroid": training.thyroid,
    "proben1": training.proben1,
    "variants": training.variants,
    "jax": compiled_peers.jax,
    "proben1-c": compiled_peers.proben1_in_c,
    "bfloat16": compiled_peers.bfloat16,
    "stack-c": compiled_peers.stack_in_c,
    "tables": tables.accuracy,
    "table-bfloat16": tables.bfloat16,
    "forecast": tables.forecast,
    "table-fit": tables.fit_time,
    "table-rows": tables.prediction,
    "many": tables.many,
    "fitness": swarm.fitness,
    "shapes": swarm.shapes,
    "pyswarms": swarm.whole_fit,
    "objectives": swarm.objectives,
    "cancer": swarm.cancer,
    "paper-kernels": strategy.paper_kernels,
    "stuck": strategy.stuck,
    "es": strategy.mnist,
    "es-digits": strategy.evaluations,
    "true-objective": strategy.true_objective,
    "transpose": sparse.transposes,
    "products": sparse.products,
    "dense": sparse.dense,
    "growth": sparse.growth,
    "challenge": networks.official,
    "random": networks.random_network,
    "sizes": networks.sizes,
    "largest": networks.largest,
    "pruned": networks.pruned,
    "text": sparse_training.text,
    "densities": sparse_training.densities,
    "rewiring": sparse_training.rewiring,
    "huge": sparse_training.huge,
    "nearest": selective.nearest,
    "all-pairs": selective.all_pairs,
    "solvers": loops.solvers,
    "paths": loops.shortest_paths,
    "triangles": selective.triangles,
    "rbm": boltzmann.speed,
    "likelihood": boltzmann.likelihood,
    "stack": boltzmann.stack,
    "real-sparse": real_sparse.operations,
    "mkl-vector": real_sparse.beside_mkl,
    "fits": everyday.fits,
    "iris": everyday.iris,
    "prediction": everyday.prediction,
    "partial-fit": everyday.partial_fit,
    "online": everyday.online,
    "formula": own_code.activation,
    "fused": own_code.fused,
    "kernel-call": own_code.kernel_call,
    "floors": floors.shares,
    "small-products": weak.products,
    "small-networks": weak.networks,
    "first-call": weak.first_call,
    "card-steps": card.steps,
    "card-fitness": card.fitness,
    "card-products": card.products,
    "card-sparse": card.sparse,
    "ranks": scaling.ranks,
    "devices": scaling.all_devices,
    "slow-device": scaling.slow_device,
    "drivers": drivers.shares,
    "reading": reading.csv,
    "compiling": footprint.compiling,
    "memory": footprint.memory,
}
BY_NAME_ONLY = ("largest",)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these, of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--out", type=Path, help="default: build/bench-DEVICE.json")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore", ConvergenceWarning)
    device, torch = clnn.get_device(), "nothing: it is not installed"
    with suppress(Unavailable):
        torch = str(torch_device())
    print(f"clnn runs on {device}, and PyTorch on {torch}.\n")
    print("| Work | Measured | Bar | Aim | Verdict | Detail |\n|---|---|---|---|---|---|")
    names = options.names or [name for name in BENCHMARKS if name not in BY_NAME_ONLY]
    rows, skipped, failed = _measure(names)

    # A part of the table never replaces a whole one unasked.
    name = slug(hardware.machine() if device.kind == "cpu" else device.name)
    partial = "-partial" if options.names or skipped or failed else ""
    path = options.out or Path(__file__).parents[2] / "build" / f"bench-{name}{partial}.json"
    machine = hardware.describe() | {"torch_device": torch}
    results = {"hardware": machine, "rows": rows, "skipped": skipped, "failed": failed}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write((json.dumps(results, indent=1, ensure_ascii=False) + "\n").encode())
    print(f"\nSaved {path}")
    return int(bool(failed))


def _measure(names: list[str]) -> tuple[list[object], dict[str, str], dict[str, str]]:
    """The rows, and why any are missing. A failure or Ctrl-C does not lose those that are done."""
    rows: list[object] = []
    skipped, failed = {}, {}
    for place, name in enumerate(names):
        try:
            for row in BENCHMARKS[name]():
                print(f"| {' | '.join(row.cells())} |", flush=True)
                rows.append(_record(row))
        except Unavailable as reason:
            skipped[name] = str(reason)
            print(f"| {name} | not measured | | | | {reason} |", flush=True)
        except Exception as error:
            traceback.print_exc()
            failed[name] = f"{type(error).__name__}: {error}"
            print(f"| {name} | FAILED | | | | {type(error).__name__} |", flush=True)
        except KeyboardInterrupt:
            failed |= dict.fromkeys(names[place:], "interrupted")
            break
    return rows, skipped, failed


def _record(row: Row) -> dict[str, object]:
    seconds = {
        name: {
            "median": t.median,
            "least": min(t.seconds),
            "most": max(t.seconds),
            "calls": len(t.seconds),
        }
        for name, t in row.timings.items()
    }
    names = ("work", "value", "bar", "aim", "verdict", "detail")
    return {name: getattr(row, name) for name in names} | ({"seconds": seconds} if seconds else {})


if __name__ == "__main__":
    sys.exit(main())
