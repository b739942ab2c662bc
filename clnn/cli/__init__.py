"""The ``clnn`` command. Each module adds one subcommand and imports its work only when it runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import clnn
from clnn.cli import challenge, demo, devices, generate, multiply, predict, train, transpose
from clnn.errors import ClnnError

INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="clnn", description="Neural networks and sparse matrices on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"clnn {clnn.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (devices, demo, train, predict, transpose, multiply, generate, challenge):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names from a file may not suit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all it wants, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        print("clnn: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (ClnnError, OSError, MemoryError) as error:
        print(f"clnn: error: {_one_line(error)}", file=sys.stderr)
        return 1
    return status


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or "out of memory"
