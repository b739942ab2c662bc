"""Multiply two sparse matrices."""

import argparse

from clnn.cli import matrices
from clnn.cli import options as shared
from clnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in "ab":
        parser.add_argument(name, metavar=name.upper(), help=matrices.FORMATS)
        parser.add_argument(f"--shape-{name}", type=shared.shape, metavar="R,C", help="of triplets")
    matrices.add_options(parser, "dense or hash")


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from clnn.sparse import matmul

    a = matrices.read(options.a, options.shape_a, options)
    b = matrices.read(options.b, options.shape_b, options)
    if a.shape[1] != b.shape[0]:
        raise InputError(
            f"{options.a} has {a.shape[1]} columns and {options.b} has {b.shape[0]} rows. "
            "Triplets end at their highest indices unless --shape-a or --shape-b says otherwise."
        )
    shared.require_arithmetic(options, np.result_type(a.dtype, b.dtype), "Add --float32")
    matrices.write(options.output, matmul(a, b, device=options.device, variant=options.variant))
    return 0
