"""Transpose a sparse matrix."""

import argparse

from clnn.cli import matrices
from clnn.cli import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("matrix", metavar="A", help=matrices.FORMATS)
    parser.add_argument("--shape", type=shared.shape, metavar="R,C", help="of triplets")
    matrices.add_options(parser, "scatter, gather, blocked or radix")


def run(options: argparse.Namespace) -> int:
    from clnn.sparse import transpose

    matrix = matrices.read(options.matrix, options.shape, options)
    matrices.write(
        options.output, transpose(matrix, device=options.device, variant=options.variant)
    )
    return 0
