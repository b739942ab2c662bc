"""Choose the sparse kinds for dense layers, where the inputs or the weights are mostly zero."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from clnn.network.description import Network
from clnn.network.layers.dense import Dense
from clnn.network.layers.sparse import Sparse
from clnn.network.layers.sparse_input import SparseInput
from clnn.network.tensors import Tensors
from clnn.runtime.tiles import ceil_div

# The shares of stored inputs and of stored weights, up to which the sparse kernels are faster.
_INPUT_DENSITY, _WEIGHT_DENSITY = 0.1, 0.25
_FEWEST_INPUTS, _FEWEST_WEIGHTS = 256, 2**14  # of a layer that is worth it
_FEWEST_ROWS = 2000  # that must pass a layer to pay for compressing it


def is_mostly_zero(x: Any) -> bool:
    """Tell whether a first layer is faster on the entries of `x` than on its rows as dense ones."""
    if not scipy.sparse.issparse(x) or x.shape[1] < _FEWEST_INPUTS:
        return False
    return bool(x.nnz <= _INPUT_DENSITY * x.shape[0] * x.shape[1])


def with_sparse_input(network: Network, x: Any = None, is_lazy: bool = False) -> Network:
    """Let a dense first layer read the entries of a CSR matrix like `x`."""
    first, *others = network.layers
    if not isinstance(first, Dense):
        return network
    entries = 100 if x is None else ceil_div(x.nnz, max(x.shape[0], 1))
    usual = 1 << entries.bit_length()  # so that similar calls share a plan
    first = replace(SparseInput(**vars(first)), row_entries=usual, is_lazy=is_lazy)
    return replace(network, layers=(first, *others))


def for_inputs(network: Network, tensors: Tensors, x: Any) -> Network:
    """Choose the layer kinds that are fastest for predicting these inputs."""
    first, *others = network.layers
    if scipy.sparse.issparse(x) and (first.reads_entries or is_mostly_zero(x)):
        network = with_sparse_input(network, x)
    elif first.reads_entries:
        first = Dense(first.fan_in, first.fan_out, first.activation, first.dropout)
        network = replace(network, layers=(first, *others))
    return with_pruned_layers(network, tensors, x.shape[0]) if network.keeps_zeros else network


def with_pruned_layers(network: Network, tensors: Tensors, rows: int) -> Network:
    """Compress the dense layers that have few weights left, for a pass of so many rows."""
    layers = list(network.layers)
    for number, layer in enumerate(layers):
        size = layer.fan_in * layer.fan_out
        if type(layer) is Dense and size >= _FEWEST_WEIGHTS and rows >= _FEWEST_ROWS:
            entries = int(np.count_nonzero(tensors[number]["weights"]))
            if 0 < entries <= _WEIGHT_DENSITY * size:
                layers[number] = Sparse(**vars(layer), entries=entries, is_pruned=True)
    return replace(network, layers=tuple(layers))
