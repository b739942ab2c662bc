"""Write a saved model as an ONNX file, which runs without clnn or OpenCL."""

import argparse

import clnn
from clnn.cli import options as shared
from clnn.errors import InputError

_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `clnn train -o` or clnn.save")
    add("-o", "--output", type=shared.output_file, metavar="ONNX", required=True, help="write here")
    add(
        "--dtype",
        choices=["float32", "float64"],
        help="of the inputs and outputs (default: the model's, or float64 for a tabular model)",
    )
    add(
        "--columns",
        action=argparse.BooleanOptionalAction,
        help="an input for each column of the table, or one matrix (default: columns for a "
        "tabular model, or if any holds categories)",
    )


def run(options: argparse.Namespace) -> int:
    from clnn.formats.files import replacing

    if shared.is_same_file(options.output, options.model):
        raise InputError(f"-o {options.output} would overwrite the model.")
    proto = clnn.to_onnx(clnn.load(options.model), dtype=options.dtype, columns=options.columns)
    with replacing(options.output) as stream:
        stream.write(proto.SerializeToString())

    from onnx.helper import tensor_dtype_to_np_dtype

    print(f"Wrote {options.output}")
    for title, tensors in (("Input", proto.graph.input), ("Output", proto.graph.output)):
        for tensor in tensors[:_MOST_LISTED]:
            kind = tensor.type.tensor_type
            shape = ", ".join(str(side.dim_param or side.dim_value) for side in kind.shape.dim)
            dtype = tensor_dtype_to_np_dtype(kind.elem_type).name.replace("object", "text")
            print(f"{title} {tensor.name!r}: {dtype} ({shape}). {tensor.doc_string}".strip())
        if len(tensors) > _MOST_LISTED:
            print(f"... and {len(tensors) - _MOST_LISTED} more inputs")
    return 0
