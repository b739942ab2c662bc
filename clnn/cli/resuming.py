"""`clnn train --checkpoint` and `--resume`: their files, and what a resumed run takes over."""

import argparse
from pathlib import Path
from typing import Any

import clnn
from clnn.cli import options as shared
from clnn.errors import InputError

# The options that may change on the way. They say where and how long, or what to show.
_FREE = {
    *("epochs", "patience", "target_loss", "variant", "checkpoint_every"),
    *("test", "test_target", "test_skip_lines"),
}
_OF_THIS_RUN = {
    *("run", "data", "output", "plot", "json", "quiet", "model", "members"),
    *("device", "mpi", "ranks", "checkpoint", "resume"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("checkpoints").add_argument
    add(
        "--checkpoint",
        nargs="?",
        const=True,
        type=shared.output_file,
        metavar="FILE",
        help="keep the state of training here (default: MODEL.checkpoint)",
    )
    add(
        "--checkpoint-every",
        type=shared.count,
        metavar="N",
        help="epochs (default: as often as costs 5%% of the time, and once a second at most)",
    )
    add(
        "--resume",
        nargs="?",
        const=True,
        metavar="FILE",
        help="go on from this checkpoint, with its options (default: --checkpoint's, if it exists)",
    )


def resolve_paths(options: argparse.Namespace) -> None:
    """Make `checkpoint` and `resume` paths or None. A resumed file is kept up to date."""
    is_needed = not options.checkpoint
    options.checkpoint = options.checkpoint or options.resume
    if options.checkpoint is True:
        if not options.output:
            raise InputError("Name the checkpoint's file, or give -o MODEL for MODEL.checkpoint.")
        options.checkpoint = f"{options.output}.checkpoint"
    if options.checkpoint_every and not options.checkpoint:
        raise InputError("--checkpoint-every needs --checkpoint.")
    if options.resume is True:  # so one command line serves a job's first start and every later one
        exists = Path(options.checkpoint).exists()
        options.resume = options.checkpoint if exists or is_needed else None


def load_checkpoint(path: str) -> Any:
    model = clnn.load(path)
    match getattr(model, "checkpoint_notes", None):
        case {"options": dict() as options, "data": _}:
            # Releases 1 and 2 held out single rows at random.
            model.checkpoint_notes["options"] = {"group": False, "time": False} | options
            return model
        case None:
            raise InputError(
                f"{path} is a finished model, not a checkpoint. Write one with --checkpoint."
            )
    raise InputError(f"{path} is not a checkpoint of `clnn train`. Resume it where it was made.")


def recorded(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(options).items() if name not in _OF_THIS_RUN}
    return {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}


def take_over(
    options: argparse.Namespace, earlier: dict[str, Any], in_effect: dict[str, Any]
) -> None:
    """Take the options that were left out from the checkpoint, and refuse those that contradict it.

    `in_effect` has the defaults that the earlier run took for some that it was not given.
    """
    sets_schedule = in_effect["schedule"] == "cosine" or in_effect["rewire"] == "rigl"
    free = _FREE - {"epochs"} if sets_schedule else _FREE
    for name, value in recorded(options).items():
        if value is None:
            before = earlier.get(name)
            setattr(options, name, tuple(before) if name == "hidden" and before else before)
        elif name not in free and value != (before := earlier.get(name)):
            if before is None and _shown(value) == _shown(before := in_effect.get(name)):
                continue
            flag = f"--{name.replace('_', '-')}"
            had = f"no {flag}" if before is None or before is False else f"{flag} {_shown(before)}"
            raise InputError(
                f"{options.resume} was made with {had}, and cannot go on with {flag} "
                f"{_shown(value)}. Leave the option out, or start anew without --resume."
            )


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
