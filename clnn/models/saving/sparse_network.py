"""A sparse network in a model file."""

from typing import Any

import scipy.sparse

import clnn
from clnn.models.saving import mlp
from clnn.models.saving.values import Arrays, Description, plain_section, restored_section

KINDS = ("SparseNetwork",)

_PARTS = ("values", "indices", "pointers")


def describe(network: Any) -> tuple[Description, Arrays]:
    stack, head = network._stack, network._head
    parameters = {"cap": network.cap, "variant": network.variant, "dtype": network.dtype}
    description = {
        "kind": KINDS[0],
        "parameters": plain_section(parameters),
        "widths": stack.widths,
    }
    arrays: Arrays = {}
    layers = {f"layer{n}": stack.block(n).parts(n) for n in range(stack.depth)}
    if head is not None:
        description["mlp"], arrays = mlp.describe_coding(network._coder)
        layers["output"] = head.parts(stack.depth)
    for name, (matrix, bias) in layers.items():
        arrays |= {f"{name}.{part}": array for part, array in zip(_PARTS, matrix, strict=True)}
        arrays[f"{name}.bias"] = bias
    return description, arrays


def build(description: Description, arrays: Arrays) -> Any:
    def matrix(name: str, fan_in: int) -> Any:
        parts = tuple(arrays[f"{name}.{part}"] for part in _PARTS)
        return scipy.sparse.csc_array(parts, (fan_in, len(arrays[f"{name}.bias"])))

    *fan_ins, last = widths = description["widths"]
    network = clnn.SparseNetwork(
        [matrix(f"layer{n}", fan_in) for n, fan_in in enumerate(fan_ins)],
        [arrays[f"layer{n}.bias"] for n in range(len(fan_ins))],
        widths=widths,
        **restored_section(description["parameters"]),
    )
    if "mlp" in description:
        coder = mlp.build_coding(description["mlp"], arrays)
        network._attach(coder, matrix("output", last), arrays["output.bias"])
    return network
