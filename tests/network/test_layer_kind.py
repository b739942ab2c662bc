"""A new kind of layer is one class and one template, and then trains in every variant."""

from pathlib import Path

import numpy as np
import pytest

from clnn.network import backprop
from clnn.network.description import Network
from clnn.network.device_network import DeviceNetwork
from clnn.network.layers.base import Action, Layer, Tensor
from clnn.network.layers.dense import Dense
from clnn.network.losses import Head
from clnn.network.optimizers import Settings
from clnn.network.prediction import Predictor
from clnn.runtime import templates
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.tiles import ceil_div, round_up
from tests.helpers import assert_close, needs
from tests.reference.mlp import ACTIVATIONS


class Gain(Layer):
    kind = "gain"

    def tensors(self, padding, itemsize):
        return {"gains": Tensor((self.fan_out,), (round_up(self.fan_out, padding.columns),))}

    def draw(self, random, glorot):
        return {"gains": random.uniform(0.5, 2, self.fan_out)}

    @property
    def flops(self):
        return self.fan_out

    def gpu_groups(self, action, items, samples):
        return ceil_div(self.fan_out * (1 if action is Action.GRADIENT else samples), items)


LAYERS = Gain(3, 3), Dense(3, 19, "tanh"), Gain(19, 19, "silu"), Dense(19, 1)
NETWORK = Network(LAYERS, Head("identity", "squared_error"), np.dtype("float64"))


def forward(tensors, x):
    for layer, own in zip(LAYERS, tensors, strict=True):
        z = x * own["gains"] if "gains" in own else x @ own["weights"] + own["biases"]
        x = ACTIVATIONS[layer.activation][0](z)
    return x


@pytest.mark.parametrize("variant", ["fused", "gemm", "sample", "auto"])
def test_outputs_and_gradients(device, variant):
    needs("float64")
    template = Path(__file__).with_name("gain.mako").read_text()
    templates._lookup().put_string("/network/layers/gain.mako", template)
    random = np.random.RandomState(0)
    tensors = [layer.draw(random, 6) for layer in LAYERS]
    x, y = random.normal(size=(37, 3)), random.normal(size=(37, 1))
    assert_close(Predictor()(device, NETWORK, tensors, x), forward(tensors, x), "float64", 50)

    with Queue(device) as queue:
        network = DeviceNetwork(queue, NETWORK, [tensors], 1)
        learning = backprop.Learning(network, Samples(x, y), 37, Settings(), variant)
        learning.enqueue(np.arange(37, dtype=np.int32), backprop.Rates(0, 0))
        gradients = network.layout.views(queue.read(network.state)[network.layout.size :])
    for own, found in zip(tensors, gradients, strict=True):
        for name, array in own.items():
            for place in np.ndindex(array.shape):
                losses = []
                for move in (1e-6, -2e-6, 1e-6):
                    array[place] += move
                    losses.append(0.5 * np.mean((forward(tensors, x) - y) ** 2))
                assert found[name][place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)
