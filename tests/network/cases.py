"""From the reference's way of describing a network to the toolkit's."""

import numpy as np

from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.losses import Head


def network_of(case, sizes):
    layers = perceptron(sizes, case.activation, case.dropout)
    head = Head(case.output, case.loss, case.labels, parameter=case.parameter)
    return Network(layers, head, np.dtype(case.dtype), case.solver)


def tensors_of(parameters):
    return [{"weights": w, "biases": b} for w, b in zip(*parameters, strict=True)]


def parameters_of(tensors):
    return [[layer[name] for layer in tensors] for name in ("weights", "biases")]


def described_by(case, parameters):
    """The network and the tensors of a pair (coefs, intercepts)."""
    sizes = [len(parameters[0][0]), *map(len, parameters[1])]
    return network_of(case, sizes), tensors_of(parameters)
