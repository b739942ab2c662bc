"""A new kind of layer is one class and one template, and then trains, saves, loads and exports."""

from dataclasses import replace

import numpy as np
import pytest

from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Quantities
from clnn.formats.model_file import read_model, write_model
from clnn.formats.onnx_graph import Graph
from clnn.network import backprop, onnx_form, saved_form
from clnn.network.description import Network
from clnn.network.device_network import DeviceNetwork
from clnn.network.fitted import FittedNetwork
from clnn.network.layers.dense import Dense
from clnn.network.losses import Head
from clnn.network.optimizers import Settings
from clnn.network.prediction import Predictor
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.training import many
from clnn.training.gradient_descent import GradientDescent
from clnn.training.solver import Problem
from clnn.training.state import Rules, TrainingState
from tests.helpers import assert_close, needs
from tests.network.gain import Gain
from tests.reference.mlp import ACTIVATIONS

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


@pytest.mark.parametrize("members", [1, 2])
def test_it_trains_saves_loads_and_exports(device, members, tmp_path):
    needs("float64")
    random, solver = np.random.RandomState(0), GradientDescent(learning_rate_init=0.02)
    x = random.normal(size=(200, 3))
    samples, network = Samples(x, x[:, :1] * x[:, 1:2]), replace(NETWORK, optimizer="adam")
    starts = [TrainingState([layer.draw(random, 6) for layer in LAYERS]) for _ in range(members)]
    states = many.train(
        [Problem(solver, network, own, samples, Rules(200), [device], random) for own in starts]
    )
    assert all(own.curves["loss"][-1] < own.curves["loss"][0] / 5 for own in states)
    assert not np.allclose(states[0].tensors[2]["gains"], starts[0].tensors[2]["gains"], atol=0.01)

    fitted = FittedNetwork(
        network, [own.tensors for own in states], MatrixEncoder("Gains", 3), Quantities()
    )
    write_model(tmp_path / "model", *saved_form.saved(fitted))
    loaded = saved_form.restored(*read_model(tmp_path / "model"))
    expected = np.mean([forward(own.tensors, x).ravel() for own in states], axis=0)
    assert_close(loaded.predict(x, device), expected, "float64", 50)

    graph, onnxruntime = Graph(), pytest.importorskip("onnxruntime")
    graph.output(*onnx_form.of_inputs(loaded, graph, None, None)[0])
    session = onnxruntime.InferenceSession(graph.proto("gains", {}, "").SerializeToString())
    assert_close(session.run(None, {"X": x})[0], expected, "float32", 10)
