"""What `transpose` and `multiply` share."""

import argparse
import sys
from typing import Any

from clnn.cli import options as shared

FORMATS = "Matrix Market, SciPy's .npz or triplets from 1; compressed or not"


def add_options(parser: argparse.ArgumentParser, variants: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=shared.output_file,
        metavar="FILE",
        help="ending in .mtx, .npz or .tsv, and perhaps .gz, .bz2 or .xz",
    )
    parser.add_argument("--variant", default="auto", help=f"auto, {variants}")
    parser.add_argument(
        "--float32", action="store_true", help="round real values to float32 as they are read"
    )
    shared.add_device(parser)


def read(path: str, shape: Any, options: argparse.Namespace) -> Any:
    from clnn.formats.matrices import read_matrix, written_format

    written_format(options.output)  # a bad name should not have to wait for the work
    matrix = read_matrix(path, shape)
    if options.float32:
        return matrix.astype("complex64" if matrix.dtype.kind == "c" else "float32")
    return matrix


def write(path: str, matrix: Any) -> None:
    from clnn.formats.matrices import write_matrix, written_format

    write_matrix(path, matrix)
    rows, columns = matrix.shape
    print(f"Wrote {path}: {rows} × {columns}, {matrix.nnz} entries")
    if written_format(path)[0] == ".tsv" and not (
        matrix.nnz and matrix.indptr[-2] < matrix.nnz and matrix.indices.max() == columns - 1
    ):
        print(
            "clnn: triplets have no shape, and the last row or column is empty. "
            f"Give the shape {rows},{columns} when you read them.",
            file=sys.stderr,
        )
