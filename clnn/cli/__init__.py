"""The ``clnn`` command. Each module adds one subcommand and imports its work only when it runs."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import NoReturn

import clnn
from clnn.cli import (
    challenge,
    demo,
    devices,
    evaluate,
    export,
    generate,
    multiply,
    predict,
    streams,
    train,
    transpose,
    tune,
)
from clnn.errors import ClnnError
from clnn.formats.doubts import Doubt, flags
from clnn.runtime import signals
from clnn.shell import shell_command

INTERRUPTED = 130
_COMMANDS = (
    *(devices, tune, demo, train, predict, evaluate, export),
    *(transpose, multiply, generate, challenge),
)
_PROFILE_HELP = "print the kernels and copies that ran, with their times, on standard error"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {_one_line(message)} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="clnn", description="Neural networks and sparse matrices on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"clnn {clnn.__version__}")
    parser.add_argument("--profile", action="store_true", help=_PROFILE_HELP)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
        command.add_argument(
            "--profile", action="store_true", default=argparse.SUPPRESS, help=_PROFILE_HELP
        )
    arguments = sys.argv[1:] if arguments is None else arguments
    with ExitStack() as stack:
        stack.enter_context(streams.guarded())
        try:
            stack.enter_context(warnings.catch_warnings())
            warnings.showwarning = _show_warning
            stack.enter_context(signals.handled_by(signals.Interrupter(), _is_default))
            return _run(parser, arguments, stack)
        except KeyboardInterrupt:
            print("clnn: interrupted", file=sys.stderr)
            return INTERRUPTED
        except Doubt as doubt:
            print(f"clnn: error: {doubt.report(_remedy(doubt, arguments))}", file=sys.stderr)
            return 1
        except (ClnnError, OSError, MemoryError) as error:
            print(f"clnn: error: {_one_line(error)}", file=sys.stderr)
            return 1


def _run(parser: argparse.ArgumentParser, arguments: Sequence[str], stack: ExitStack) -> int:
    """Run the command. With --mpi, every rank does, and all but the first are silent."""
    options = None if "--mpi" in arguments else parser.parse_args(arguments)
    from clnn.parallel.channel import mpi
    from clnn.parallel.ranks import RankGroup

    has_mpi = options is None or getattr(options, "mpi", False)
    ranks = RankGroup.of(mpi().COMM_WORLD if has_mpi else None)
    if ranks.rank:
        nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        stack.enter_context(redirect_stdout(nowhere))
        stack.enter_context(redirect_stderr(nowhere))
    with ranks.together():
        options = options or parser.parse_args(arguments)
        options.ranks = ranks
        with _profiled() if vars(options).pop("profile") else nullcontext():
            status: int = options.run(options)
        streams.require_delivered()
    return status


@contextmanager
def _profiled() -> Iterator[None]:
    with clnn.profile() as recorded:
        yield
    print(recorded, file=sys.stderr)


def _remedy(doubt: Doubt, arguments: Sequence[str]) -> str:
    """Suggest the same command, with the options that settle the doubts."""
    added = [word for answer in doubt.answer.items() for word in flags(*answer)]
    as_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "clnn.__main__"
    command = shell_command([*["python", "-m"] * as_module, "clnn", *arguments, *added])
    lead = "One command that settles them all:\n  " if len(doubt.lines) > 1 else "To go on: "
    return lead + command if added else ""


def _is_default(handler: object) -> bool:
    """Tell whether a signal may be taken over. One that is ignored, as under nohup, stays so."""
    return handler in (signal.SIG_DFL, signal.default_int_handler)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"clnn: warning: {_one_line(message)}", file=sys.stderr)


def _one_line(error: Exception | str) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or "out of memory"
