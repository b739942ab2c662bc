"""A sparse network's layers as arrays for a file, and as a `FittedNetwork` for export."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Quantities
from clnn.formats.saved_values import Arrays, prefixed
from clnn.formula.text import formula_of
from clnn.network.activations import ACTIVATIONS
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.sparse import Sparse
from clnn.network.losses import Head
from clnn.sparse_network.layers import Units
from clnn.sparse_network.store import LayerStore

_PARTS = ("values", "indices", "pointers")


def saved_layers(store: LayerStore) -> Arrays:
    arrays: Arrays = {}
    for number in range(store.depth):
        matrix, bias = store.block(number).parts(number)
        arrays |= prefixed(f"layer{number}.", dict(zip(_PARTS, matrix, strict=True), bias=bias))
    return arrays


def restored_layers(widths: list[int], arrays: Arrays) -> tuple[list[Any], list[Any]]:
    """Return the weights and the biases."""
    weights = [
        scipy.sparse.csc_array(tuple(arrays[f"layer{number}.{part}"] for part in _PARTS), shape)
        for number, shape in enumerate(pairwise(widths))
    ]
    return weights, [arrays[f"layer{number}.bias"] for number in range(len(weights))]


def as_fitted(store: LayerStore, units: Units, output: FittedNetwork | None) -> FittedNetwork:
    activation, cap = units
    if cap <= float(np.finfo(store.dtype).max):
        function: Any = ACTIVATIONS.get(activation, activation)
        activation = formula_of(lambda z: np.minimum(function(z), cap), 1)
    sizes = zip(store.widths, store.widths[1:], store.entries, strict=False)
    layers = [Sparse(a, b, activation, entries=entries) for a, b, entries in sizes]
    each = map(store.layer, range(store.depth))
    tensors = [{"weights": own.weights, "biases": own.bias} for own in each]
    if output:
        network = replace(output.network, layers=(*layers, *output.network.layers))
        return FittedNetwork(network, [tensors + output.members[0]], output.encoder, output.targets)
    network = Network(tuple(layers), Head("identity", "squared_error"), store.dtype)
    encoder = MatrixEncoder("SparseNetwork", store.widths[0])
    return FittedNetwork(network, [tensors], encoder, Quantities(name="activations"))
