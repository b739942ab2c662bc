"""Train a network on a CSV, Proben1 or idx file."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

from clnn.cli import options as shared
from clnn.errors import InputError

# Option: the estimator's parameter. One that is not given keeps the estimator's default.
_PARAMETERS = {
    "hidden": "hidden_layer_sizes",
    "activation": "activation",
    "solver": "solver",
    "epochs": "max_iter",
    "batch_size": "batch_size",
    "learning_rate": "learning_rate_init",
    "alpha": "alpha",
    "dropout": "dropout",
    "patience": "n_iter_no_change",
    "target_loss": "target_loss",
    "swarm_size": "swarm_size",
    "inertia": "inertia",
    "cognitive": "cognitive",
    "social": "social",
    "velocity_limit": "velocity_limit",
    "weight_bounds": "weight_bounds",
    "neighborhood": "neighborhood",
    "loss": "loss",
    "seed": "random_state",
    "dtype": "dtype",
    "variant": "variant",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="the samples; may be compressed")
    add("-o", "--output", type=shared.output_file, metavar="MODEL", help="save the model here")
    add("--plot", type=shared.picture_file, metavar="PNG", help="draw the loss curves here")
    add("--json", action="store_true", help="print the result as JSON")
    add("--quiet", action="store_true", help="show no progress")
    shared.add_device(parser)

    add = parser.add_argument_group("data").add_argument
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="by name or number from 1; repeat for several (default: the last). For idx images, "
        "the labels file (default: the one beside them)",
    )
    add(
        "--task", choices=["classification", "regression"], help="default: from the target's values"
    )
    add(
        "--scale",
        choices=["standard", "minmax", "none"],
        help="default: minmax for bytes, as in images; none for Proben1; else standard",
    )
    add("--test", metavar="FILE", help="score on this file")
    add(
        "--test-fraction",
        type=shared.fraction,
        default=0.2,
        metavar="F",
        help="or hold out this share of a file that has no split of its own (default: %(default)s)",
    )
    add(
        "--validation-fraction",
        type=shared.fraction,
        default=0.0,
        metavar="F",
        help="hold out this share of the rest, and stop on its loss (default: none)",
    )
    shared.add_header(parser)

    add = parser.add_argument_group("network and training").add_argument
    add("--hidden", type=shared.counts, metavar="256,128", help="layer sizes (default: 100)")
    add("--activation", help="relu (default), tanh, logistic, softsign or identity")
    add("--solver", help="adam (default), sgd, rprop, lbfgs or pso")
    add("--loss", help="log_loss (default for classes), squared_error, or poisson for counts")
    add("--epochs", type=shared.count, metavar="N", help="at most this many (default: 200)")
    add("--batch-size", type=shared.count, metavar="N", help="default: 200")
    add("--learning-rate", type=float, metavar="R", help="default: 0.001")
    add("--alpha", type=float, metavar="A", help="L2 penalty (default: 0.0001)")
    add("--dropout", type=shared.fraction, metavar="F", help="default: 0")
    add("--patience", type=shared.count, metavar="N", help="epochs without progress (default: 10)")
    add("--target-loss", type=float, metavar="L", help="stop at this training loss")
    add("--balanced", action="store_true", help="weight the classes equally")
    add("--seed", type=shared.seed, default=0, metavar="N", help="default: %(default)s")
    add("--dtype", choices=["float32", "float64"], help="default: float32")
    add(
        "--variant",
        help="auto (default), gemm, fused, sample, neuron; for pso, gemm, vector, private, local",
    )

    add = parser.add_argument_group("particle swarm (--solver pso)").add_argument
    add("--swarm-size", type=shared.count, metavar="N", help="default: 64")
    add("--inertia", type=float, metavar="W", help="default: 0.729")
    add("--cognitive", type=float, metavar="C", help="pull to its own best (default: 1.494)")
    add("--social", type=float, metavar="C", help="pull to its neighbours' best (default: 1.494)")
    add("--velocity-limit", type=float, metavar="V", help="default: 0.2; inf for none")
    add(
        "--weight-bounds",
        type=float,
        metavar="B",
        help="keep weights in -B..B (default: no bounds)",
    )
    add("--neighborhood", choices=["global", "ring"], help="default: global")


def run(options: argparse.Namespace) -> int:
    from clnn.cli import INTERRUPTED, tasks
    from clnn.cli.display import plot_losses, progress_bar
    from clnn.models.saving import save
    from clnn.runtime.selection import get_device
    from clnn.training.progress import Stop

    def say(line: str) -> None:
        print(line, file=sys.stderr if options.json else sys.stdout, flush=True)

    if any(shared.is_same_file(options.output, source) for source in (options.data, options.test)):
        raise InputError(f"-o {options.output} would overwrite the data.")
    device = get_device(options.device)
    task = tasks.read_task(options)
    parameters = {p: v for o, p in _PARAMETERS.items() if (v := getattr(options, o)) is not None}
    model = task.model(options.scale, options.balanced, device=device, **parameters)
    say(f"Device: {device}")
    say(f"Data: {task.summary()}")

    start = time.perf_counter()
    with progress_bar(model, hidden=options.quiet):
        task.fit(model)
    seconds = time.perf_counter() - start
    stop = model._standing.stop
    say(f"Trained {model.n_iter_} epochs in {seconds:.2f} s ({stop.value}); loss {model.loss_:.4g}")
    if options.output:
        save(model, options.output)
        say(f"Saved {options.output}")

    scores = task.scores(model)
    for name, value in scores.items():
        shown = f"{value:.2%}" if name.endswith("accuracy") else f"{value:.4g}"
        part, _, score = name.partition("_")
        say(f"{part.capitalize()} {score if score == 'accuracy' else score.upper()}: {shown}")
    if options.plot:
        curves = {"training": model.loss_curve_, "validation": model.validation_loss_curve_}
        plot_losses(options.plot, Path(options.data).name, curves)
        say(f"Wrote {options.plot}")
    if options.json:
        result: dict[str, Any] = {
            "task": task.kind,
            "device": device.name,
            "samples": {part: len(rows[1]) for part, rows in task.parts.items()},
            "epochs": model.n_iter_,
            "stopped": stop.name.lower(),
            "seconds": seconds,
            "loss": model.loss_ if model.n_iter_ else None,
            "model": options.output,
        }
        print(json.dumps(result | scores, indent=2))
    return INTERRUPTED if stop is Stop.INTERRUPT else 0
