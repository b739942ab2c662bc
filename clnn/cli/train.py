"""Train on a CSV, .xlsx, Parquet, ARFF, Proben1, FANN, idx, svmlight, .npy or .npz file."""

import argparse
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from runpy import run_path
from typing import Any

import clnn
from clnn.cli import options as shared
from clnn.cli import reading, resuming
from clnn.errors import InputError
from clnn.runtime import signals

# Option: the estimator's parameter. One that is not given keeps the estimator's default.
_PARAMETERS = {
    "hidden": "hidden_layer_sizes",
    "epochs": "max_iter",
    "learning_rate": "learning_rate_init",
    "schedule": "learning_rate",
    "warmup": "warmup_fraction",
    "patience": "n_iter_no_change",
    "seed": "random_state",
}
_SAME_NAMES = (
    *("activation", "solver", "batch_size", "alpha", "dropout", "dtype", "precision", "variant"),
    *("connections", "rewire", "rewire_fraction", "rewire_every", "lazy_updates"),
    *("target_loss", "tol", "scoring", "loss", "quantile", "huber_delta", "objective"),
    *("swarm_size", "inertia", "cognitive", "social", "velocity_limit", "weight_bounds"),
    *("neighborhood", "pairs", "noise"),
)
_PARAMETERS |= {name: name for name in _SAME_NAMES}
# Those of them that the tabular model has.
_TABULAR = (
    *("hidden", "epochs", "batch_size", "learning_rate", "alpha", "dropout", "seed", "dtype"),
    "precision",
    *("loss", "quantile", "huber_delta", "scoring"),
)
# Set once a checkpoint has had its say.
_DEFAULTS = {"test_fraction": 0.2, "seed": 0, "balanced": False}
_STOPS = {
    "max_iter": "reached the most epochs allowed",
    "max_fun": "reached the most evaluations allowed",
    "no_change": "stopped improving",
    "target": "reached the target loss",
    "interrupt": "interrupted",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="the samples; may be compressed")
    add("-o", "--output", type=shared.output_file, metavar="MODEL", help="save the model here")
    add(
        "--model",
        choices=["mlp", "tabular"],
        help="mlp (default), or tabular: an ensemble that takes gaps, text and dates as they are",
    )
    add("--plot", type=shared.picture_file, metavar="PNG", help="draw the loss curves here")
    add("--json", action="store_true", help="print the result as JSON")
    add("--quiet", action="store_true", help="show no progress")
    shared.add_device(parser)
    shared.add_mpi(parser)

    add = (data := parser.add_argument_group("data")).add_argument
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="by name or number from 1; repeat for several (default: the last). For idx and .npy, "
        "also the labels file; for .npz, an array",
    )
    add("--categorical", action="append", metavar="COLUMN", help="take as categories; may repeat")
    add(
        "--numeric",
        action="append",
        metavar="COLUMN",
        help="take as numbers, even if it looks like codes or row numbers; may repeat",
    )
    add(
        "--sample-weight",
        metavar="COLUMN",
        help="each row's weight in training and validation; the column is then no feature",
    )
    add("--ignore", action="append", metavar="COLUMN", help="leave out; may repeat")
    add(
        "--drop-unlabelled",
        action="store_true",
        default=None,
        help="leave out the rows that have no target",
    )
    add(
        "--task", choices=["classification", "regression"], help="default: from the target's values"
    )
    add(
        "--scale",
        choices=["standard", "minmax", "none"],
        help="default: minmax for bytes and sparse files; none for Proben1; else standard, "
        "which leaves columns of 0 and 1 as they are",
    )
    add("--test", metavar="FILE", help="score on this file")
    add("--test-target", metavar="FILE", help="its labels, if another file has them")
    add(
        "--test-skip-lines",
        type=reading.line_numbers,
        action="extend",
        metavar="1-3,9",
        help="pass over these lines of it; may repeat",
    )
    add(
        "--test-fraction",
        type=shared.fraction,
        metavar="F",
        help="or hold out this share of a file that has no split of its own (default: 0.2)",
    )
    add(
        "--validation-fraction",
        type=shared.fraction,
        metavar="F",
        help="stop on the loss of this share of the rest (default: 0.1, from 200 rows on)",
    )
    add("--group", metavar="COLUMN", help="hold out its groups whole; it is then no feature")
    add = data.add_mutually_exclusive_group().add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="hold out the latest rows by it (default: the dates that the file is sorted by)",
    )
    add("--no-time", dest="time", action="store_const", const=False, help="hold out at random")
    reading.add_arguments(parser)
    resuming.add_arguments(parser)

    add = parser.add_argument_group("network and training").add_argument
    add("--hidden", type=shared.counts, metavar="256,128", help="layer sizes (default: 100)")
    add(
        "--activation",
        help="relu (default), leaky_relu, gelu, silu, tanh, logistic, softsign or identity",
    )
    add("--solver", help="adam (default), adamw, sgd, rprop, lbfgs, pso or es")
    add(
        "--loss",
        help="for classes, log_loss (default) or squared_error; for values, squared_error "
        "(default), absolute_error, huber, quantile, or poisson for counts",
    )
    add("--quantile", type=float, metavar="Q", help="for --loss quantile (default: 0.5)")
    add("--huber-delta", type=float, metavar="D", help="for --loss huber (default: 1)")
    add("--epochs", type=shared.count, metavar="N", help="at most this many (default: 200)")
    add("--batch-size", type=shared.count, metavar="N", help="default: 200")
    add("--learning-rate", type=float, metavar="R", help="default: 0.001")
    add("--schedule", help="of the rate: constant (default), cosine; for sgd, invscaling, adaptive")
    add("--warmup", type=shared.fraction, metavar="F", help="cosine's rising share (default: 0.05)")
    add("--alpha", type=float, metavar="A", help="L2 penalty, or adamw's decay (default: 0.0001)")
    add("--dropout", type=shared.fraction, metavar="F", help="default: 0")
    add("--patience", type=shared.count, metavar="N", help="epochs without progress (default: 10)")
    add("--tol", type=float, metavar="T", help="the least gain that is progress (default: 0.0001)")
    add(
        "--scoring",
        metavar="NAME",
        help="stop on this scorer of scikit-learn's, such as roc_auc, on the validation rows",
    )
    add("--target-loss", type=float, metavar="L", help="stop at this training loss")
    add("--balanced", action="store_true", default=None, help="weight the classes equally")
    add("--seed", type=shared.seed, metavar="N", help="default: 0")
    add("--dtype", choices=["float32", "float64"], help="default: float32")
    add("--precision", choices=["float32", "bfloat16"], help="what large products may round to")
    add(
        "--variant",
        help="auto (default), gemm, fused, sample, neuron; for pso, gemm, vector, private, local",
    )

    about = f"It sets its own defaults, and of the training options takes {_flags(_TABULAR)}."
    add = parser.add_argument_group("tabular model (--model tabular)", about).add_argument
    add("--members", type=shared.count, metavar="N", help="networks in the ensemble (default: 8)")

    add = parser.add_argument_group("sparse training").add_argument
    add(
        "--connections",
        type=_connections,
        metavar="N",
        help="inputs for each hidden unit; or for each hidden layer, as in none,32",
    )
    add("--rewire", choices=["set", "rigl"], help="drop and regrow connections by this rule")
    add("--rewire-fraction", type=shared.fraction, metavar="F", help="default: 0.3")
    add("--rewire-every", type=shared.count, metavar="N", help="steps (default: about an epoch)")
    add(
        "--lazy-updates",
        action="store_true",
        default=None,
        help="for sparse files, move only the weights of the features in each batch",
    )

    add = parser.add_argument_group("without gradients (--solver pso or es)").add_argument
    add(
        "--objective",
        metavar="NAME",
        help="minimise error_rate, balanced_error_rate, f1 (as 1 - F1), or FILE.py:FUNCTION",
    )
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
    add("--pairs", type=shared.count, metavar="N", help="of es's members (default: by the weights)")
    add("--noise", type=float, metavar="S", help="the size of es's changes (default: 0.25)")


def _flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def _connections(text: str) -> int | list[int | None]:
    if "," not in text:
        return shared.count(text)
    return [None if part == "none" else shared.count(part) for part in text.lower().split(",")]


def _function(text: str) -> Any:
    """Find the function that FILE.py:FUNCTION or MODULE:FUNCTION names."""
    source, _, name = text.rpartition(":")
    try:
        found = run_path(source)[name] if source.endswith(".py") else resolve_name(text)
    except (ImportError, AttributeError, KeyError, ValueError, SyntaxError) as error:
        cause = f"{source} has no {name}" if isinstance(error, KeyError) else error
        raise InputError(f"--objective {text} names no function: {cause}.") from error
    return found


def run(options: argparse.Namespace) -> int:
    from clnn.cli import INTERRUPTED, summary
    from clnn.cli.display import progress_bar

    ranks, say = options.ranks, partial(shared.say, options)
    earlier = None if ranks.rank else _complete_options(options)
    dtype = ranks.from_first(options.dtype) or "float32"
    if ranks.size == 1:  # several must open OpenCL together
        shared.require_arithmetic(options, dtype, "Start a new run with --dtype float32")
    devices = ranks.devices(options.device, dtype)
    task, parameters = _own_share(options, earlier, shared.describe_devices(ranks, devices))
    parameters |= {p: v for o, p in _PARAMETERS.items() if (v := getattr(options, o)) is not None}
    if options.objective and ":" in options.objective:
        parameters["objective"] = _function(options.objective)
    if task.is_tabular:
        own = {"n_estimators": options.members, "validation_fraction": options.validation_fraction}
        parameters |= {name: value for name, value in own.items() if value}
        parameters["early_stopping"] = options.validation_fraction != 0
    model = task.model(options.balanced, device=devices, comm=ranks.comm, **parameters)

    start = time.perf_counter()
    with progress_bar(model, hidden=options.quiet or ranks.rank > 0):
        task.fit(model)
        with signals.noted() as heard, ranks.uninterrupted():
            seconds = time.perf_counter() - start
            if not model.n_iter_:  # nothing is learned, so an earlier model stays
                raise KeyboardInterrupt
            if options.output and not ranks.rank:
                clnn.save(model, options.output)
    stop, unwritten = _STOPS[model.stop_reason_], getattr(model, "checkpoint_error_", None)
    say(f"Trained {model.n_iter_} epochs in {seconds:.2f} s ({stop}); loss {model.loss_:.4g}")
    for line in summary.of_fit(model):
        say(line)
    for saved in filter(None, (not unwritten and options.checkpoint, options.output)):
        say(f"Saved {saved}")
    scored = task.scores(model, ranks)
    if not ranks.rank:
        summary.report(options, task, model, seconds, *scored)
    if unwritten:
        raise unwritten
    return INTERRUPTED if heard or model.stop_reason_ == "interrupt" else 0


def _own_share(
    options: argparse.Namespace, earlier: Any, devices: str
) -> tuple[Any, dict[str, Any]]:
    """Return this rank's share of the task, and the model's parameters for checkpoints.

    Only rank 0 opens files.
    """
    from clnn.cli.tasks import read_task

    ranks, shares, parameters = options.ranks, [], {}
    if not ranks.rank:
        task = read_task(options, earlier or None)
        if options.checkpoint:
            notes = {"options": resuming.recorded(options), "data": task.fingerprint()}
            parameters = {
                name: getattr(options, name) for name in ("checkpoint", "checkpoint_every")
            }
            parameters |= {"checkpoint_notes": notes, "resume": options.resume or False}
        if earlier and notes["data"] != earlier.checkpoint_notes["data"]:
            raise InputError(f"{options.resume} was made on other data than {options.data} has.")
        for line in (f"Device: {devices}", *task.summary()):
            shared.say(options, line)
        if earlier:
            parameters["scaling"] = earlier.scaling  # release 1 standardised every column
            shared.say(options, f"Resuming {options.resume} after epoch {earlier.n_iter_}")
        shares = task.shares(ranks)
    completed = {name: value for name, value in vars(options).items() if name != "ranks"}
    completed, parameters = ranks.from_first((completed, parameters))
    vars(options).update(completed)
    return ranks.scatter(shares), parameters


def _complete_options(options: argparse.Namespace) -> Any:
    """Complete and check the options. Return the model in a checkpoint to resume, if any."""
    if options.model == "tabular":
        others = [*(name for name in _PARAMETERS if name not in _TABULAR), "scale"]
        others += ["checkpoint", "checkpoint_every", "resume"]
        if given := [name for name in others if getattr(options, name) is not None]:
            raise InputError(f"--model tabular has no {_flags(given)}.")
    elif options.members:
        raise InputError("--members needs --model tabular.")
    resuming.resolve_paths(options)
    earlier = options.resume and resuming.load_checkpoint(options.resume)
    if earlier:
        in_effect = {option: getattr(earlier, name, None) for option, name in _PARAMETERS.items()}
        resuming.take_over(options, earlier.checkpoint_notes["options"], in_effect)
    vars(options).update({n: v for n, v in _DEFAULTS.items() if getattr(options, n) is None})
    if options.checkpoint and options.solver == "lbfgs":
        raise InputError("lbfgs keeps its state inside SciPy, so it has no --checkpoint.")
    if options.rewire and not options.connections:
        raise InputError("--rewire needs --connections.")
    if (options.rewire_every or options.rewire_fraction is not None) and not options.rewire:
        raise InputError("--rewire-fraction and --rewire-every need --rewire.")
    for name, loss in (("quantile", "quantile"), ("huber_delta", "huber")):
        if getattr(options, name) is not None and options.loss != loss:
            raise InputError(f"{_flags([name])} needs --loss {loss}.")
    if options.objective and options.solver not in ("pso", "es"):
        raise InputError("--objective needs --solver pso or --solver es.")
    if options.objective and options.objective.endswith(".py"):
        raise InputError("--objective needs the function's name too, as in FILE.py:FUNCTION.")
    if options.warmup is not None and options.schedule != "cosine":
        raise InputError("--warmup needs --schedule cosine.")
    if options.schedule in ("invscaling", "adaptive") and options.solver != "sgd":
        raise InputError(f"--schedule {options.schedule} needs --solver sgd.")
    taken = dict.fromkeys(
        [options.data, options.test, options.test_target, *(options.target or ())], "the data"
    )
    written = {"--checkpoint": options.checkpoint, "-o": options.output, "--plot": options.plot}
    for flag, path in written.items():
        for other, what in taken.items():
            if shared.is_same_file(path, other) and (what != "the data" or Path(path).exists()):
                raise InputError(f"{flag} {path} would overwrite {what}.")
        taken[path] = f"the file of {flag}"
    return earlier
