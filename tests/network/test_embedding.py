"""The embedding layer's outputs and gradient, against the float64 reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clnn.network import backprop
from clnn.network.description import Network
from clnn.network.device_network import DeviceNetwork
from clnn.network.layers.dense import Dense
from clnn.network.layers.embedding import Embedding
from clnn.network.losses import Head
from clnn.network.optimizers import Settings
from clnn.network.prediction import Predictor
from clnn.runtime.costs import host_cpu
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from tests.helpers import assert_close, needs
from tests.reference import embedding as reference


def case(rows, numbers, sizes, bins, dtype):
    """A network, its weights and inputs. `sizes` counts each lookup's categories."""
    random = np.random.RandomState(rows)
    first = Embedding.of(numbers, len(sizes), sum(sizes), bins)
    network = Network(
        (first, Dense(first.fan_out, 2)), Head("identity", "squared_error"), np.dtype(dtype)
    )
    tensors = [{"weights": random.normal(size=(first.rows, 4))}, network.layers[1].draw(random, 6)]
    ranks = random.choice([-1, 0, 1, 0.5, *random.random(8)], (rows, numbers))
    codes = [sum(sizes[:n]) + random.randint(size, size=(rows, 1)) for n, size in enumerate(sizes)]
    x = np.hstack([random.normal(size=(rows, numbers)), ranks, *codes]).astype(dtype)
    return network, tensors, x


def outputs_of(network, tensors, x):
    embedded = reference.forward(network.layers[0], tensors[0]["weights"], x.astype(float))
    return embedded @ tensors[1]["weights"] + tensors[1]["biases"]


def check(device, variant, rows, *shape):
    network, tensors, x = case(rows, *shape)
    dtype, outputs = network.dtype, outputs_of(network, tensors, x)
    assert_close(Predictor()(device, network, tensors, x), outputs, dtype, 100)

    with Queue(device) as queue:
        there = DeviceNetwork(queue, network, [tensors], 1)
        samples = Samples(x, np.zeros((rows, 2), dtype))
        learning = backprop.Learning(there, samples, rows, Settings(alpha=0.5), variant)
        result = learning.enqueue(
            np.arange(rows, dtype=np.int32)[::-1].copy(), backprop.Rates(0, 0)
        )
        found = there.read_state()[1][0]["weights"]
    deltas = outputs @ tensors[1]["weights"].T
    wanted = (
        reference.gradient(network.layers[0], x.astype(float), deltas) + 0.5 * tensors[0]["weights"]
    )
    assert_close(found, wanted / rows, dtype, 200)
    penalty = 0.25 * sum(np.square(own["weights"]).sum() for own in tensors) / rows
    assert_close(result.loss, 0.5 * np.mean(outputs**2) + penalty, dtype, 200)


@given(
    st.integers(1, 140),
    st.integers(1, 20),
    st.lists(st.sampled_from([1, 2, 3, 70]), max_size=4),
    st.tuples(st.integers(1, 16), st.integers(1, 40)),
)
def test_any_shape(device, rows, numbers, sizes, bins):
    check(device, "auto", rows, numbers, sizes, bins, "float32")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [200, 2100])
def test_a_batch_that_is_shared_or_cut(device, dtype, rows):
    needs(dtype)
    check(replace(device, compute_units=3), "gemm", rows, 33, [5, 900, 1], (4, 9), dtype)


@pytest.mark.parametrize("rows", [1, 5, 37])
def test_a_few_rows_by_the_direct_call(rows):
    if not (cpu := host_cpu(None)):
        pytest.skip("the device takes no direct calls")
    network, tensors, x = case(rows, 5, [3, 8], (3, 7), "float32")
    predictor, views = Predictor().packed(network, tensors)
    found = predictor.for_rows(cpu, network, views, None)(x)
    assert_close(found, outputs_of(network, tensors, x), "float32", 100)
