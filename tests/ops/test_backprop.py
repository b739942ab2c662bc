"""Every variant of both families against one float64 reference."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.ops import backprop, sweep
from clnn.ops.network import DeviceNetwork, Layout, Parameters, Recipe, Samples, Settings
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from tests.helpers import assert_close, described, flat, needs, needs_lanes
from tests.reference import mlp as reference

VARIANTS = list(backprop.VARIANTS)
SETTINGS = Settings(0.3, 0.0, 0.8, True, 0.1, 0.001, 1e-3)

#                        dtype, activation, output, loss, labels, solver, dropout, sparse
RECIPES = {
    "relu": Recipe("float32", "relu", "softmax", "log_loss", True, "adam", False, False),
    "tanh": Recipe("float32", "tanh", "logistic", "log_loss", False, "sgd", True, True),
    "logistic": Recipe(
        "float32", "logistic", "logistic", "squared_error", True, "sgd", False, False
    ),
    "softsign": Recipe(
        "float64", "softsign", "identity", "squared_error", False, "rprop", False, False
    ),
    "identity": Recipe("float64", "identity", "exp", "poisson", False, "adam", True, False),
}


def problem(recipe, sizes, rows, seed=0):
    """Parameters, x, y and weights in float64, with values that float32 holds exactly."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return (random.normal(size=shape) / np.sqrt(shape[0] if len(shape) == 2 else 9)).astype("f")

    coefs = [normal(a, b).astype(float) for a, b in pairwise(sizes)]
    parameters = Parameters(coefs, [normal(b).astype(float) for b in sizes[1:]])
    x = random.integers(-16, 17, (rows, sizes[0])) / 16 * (random.random((rows, sizes[0])) < 0.6)
    if recipe.labels:
        y = random.integers(sizes[-1], size=(rows, 1))
    else:
        y = random.integers(2 if recipe.output == "logistic" else 4, size=(rows, sizes[-1]))
    return parameters, x, y.astype(float), random.integers(1, 9, rows) / 4


def samples_of(recipe, x, y, weights):
    x, y, weights = (array.astype(recipe.dtype) for array in (x, y, weights))
    return Samples(scipy.sparse.csr_array(x) if recipe.sparse else x, y, weights)


def run(device, variant, recipe, settings, parameters, samples, orders, batch):
    """The three arrays of the state after an epoch for each order, and each epoch's loss."""
    needs(recipe.dtype)
    with Queue(device) as queue:
        network = DeviceNetwork(queue, recipe, [parameters], 2)
        learning = backprop.Learning(network, samples, batch, settings, variant)
        results = [learning.enqueue(order, 0.01, key) for key, order in enumerate(orders)]
        state = queue.read(network.state).reshape(3, -1)
    arrays = [network.layout.unpack(array) for array in state]
    np.testing.assert_array_equal(network.layout.pack(arrays[:1]), state[:1], "padding moved")
    return arrays, [result.loss for result in results]


def check_training(device, variant, recipe, sizes, rows, batch, settings=SETTINGS, seed=0):
    settings = settings._replace(dropout=0.25 * recipe.dropout)
    parameters, x, y, weights = problem(recipe, sizes, rows, seed)
    orders = [np.random.default_rng(e).permutation(rows).astype(np.int32) for e in range(2)]
    samples = samples_of(recipe, x, y, weights)
    arrays, losses = run(device, variant, recipe, settings, parameters, samples, orders, batch)
    expected, curve = reference.train(
        recipe, settings, parameters, x, y, weights, orders, batch, 0.01
    )
    assert_close(flat(arrays[0]), flat(expected), recipe.dtype, 200)
    assert_close(losses, curve, recipe.dtype, 200)
    assert np.abs(flat(expected) - flat(parameters)).max() > 1e-4


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", RECIPES)
def test_two_epochs_on_awkward_shapes(device, name, variant):
    for sizes, rows, batch in [
        ((1, 1, 3), 1, 1),
        ((5, 3), 23, 7),
        ((17, 33, 7, 4), 37, 16),
        ((3, 16, 1, 13, 5), 20, 1),
        ((9, 14, 3), 301, 301),
        ((8, 15, 3), 600, 290),
    ]:
        check_training(device, variant, RECIPES[name], sizes, rows, batch)


@pytest.mark.parametrize("name", ["relu", "tanh", "softsign"])
@pytest.mark.parametrize("batch", [33, 130, 700])
def test_wide_layers(device, name, batch):
    check_training(device, "gemm", RECIPES[name], (259, 256, 131, 3), 700, batch)


def test_momentum_without_nesterov(device):
    settings = SETTINGS._replace(nesterov=False)
    check_training(device, "gemm", RECIPES["logistic"], (4, 5, 3), 30, 8, settings)


@given(
    sizes=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    rows=st.integers(1, 70),
    batch=st.integers(1, 70),
    variant=st.sampled_from(VARIANTS),
    seed=st.integers(0, 9),
)
def test_any_small_network(device, sizes, rows, batch, variant, seed):
    recipe = RECIPES["logistic"]
    check_training(device, variant, recipe, (*sizes, 3), rows, min(batch, rows), seed=seed)


@pytest.mark.parametrize(
    "limits",
    [
        {"compute_units": 1},
        {"compute_units": 7},
        {"compute_units": 64},
        {"vector_width": 16, "vector_registers": 32},
        {"vector_width": 4, "vector_registers": 32},
        {"vector_width": 4, "vector_registers": 16},
        {"shares_memory": False},
    ],
    ids=str,
)
def test_other_cpus(limits):
    device = replace(with_family(clnn.get_device(), "cpu"), **limits)
    needs_lanes(device)
    for sizes, rows, batch in [
        ((530, 520, 70, 3), 90, 45),
        ((131, 300, 3), 1300, 1300),
        ((150, 70, 3), 50, 20),
        ((2, 3), 9, 2),
    ]:
        check_training(device, "gemm", RECIPES["relu"], sizes, rows, batch)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_group_limit_of_one(variant):
    device = replace(with_family(clnn.get_device(), "gpu"), max_group_size=1)
    check_training(device, variant, RECIPES["relu"], (9, 14, 3), 37, 16)


@pytest.mark.parametrize("variant", ["sample", "gemm", "fused"])
def test_batches_larger_than_the_scratch_or_a_slice_of_time(device, variant, monkeypatch):
    monkeypatch.setattr(sweep, "SCRATCH_BYTES", 20_000)
    monkeypatch.setattr(sweep, "rough_seconds", lambda device, flops: flops * 1e-6)
    check_training(device, variant, RECIPES["relu"], (19, 30, 3), 500, 210)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["relu", "tanh", "logistic"])
def test_gradient_by_finite_differences(device, name, variant):
    """The device's gradient against differences of the device's own loss."""
    recipe = replace(RECIPES[name], dtype="float64", solver="gradient")
    parameters, *data = problem(recipe, (3, 4, 2, 3), 11)
    squared = recipe.loss == "squared_error"  # its loss is a mean over outputs; its gradient, a sum
    settings = SETTINGS._replace(dropout=0.25 * recipe.dropout, alpha=0 if squared else 0.3)

    def evaluate():
        order = np.arange(11, dtype=np.int32)
        return run(
            device, variant, recipe, settings, parameters, samples_of(recipe, *data), [order], 11
        )

    differences = []
    for array in parameters.coefs + parameters.intercepts:
        for place in np.ndindex(array.shape):
            losses = []
            for move in (1e-6, -2e-6):
                array[place] += move
                losses += evaluate()[1]
            array[place] += 1e-6
            differences.append((losses[0] - losses[1]) / 2e-6 * (3 if squared else 1))
    np.testing.assert_allclose(flat(evaluate()[0][1]), differences, atol=1e-8)


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(("sizes", "rows"), [((1, 3), 1), ((33, 70, 19), 17), ((130, 200, 3), 999)])
def test_prediction_and_loss(device, name, sizes, rows):
    recipe = RECIPES[name]
    needs(recipe.dtype)
    parameters, x, y, weights = problem(recipe, sizes, rows)
    samples = samples_of(recipe, x, y, weights)
    outputs = backprop.predict(device, recipe, parameters, Samples(samples.x))
    assert_close(outputs, reference.predict(recipe, *parameters, x), recipe.dtype, 50)
    some = np.arange(rows, dtype=np.int32)[::-2].copy()
    with Queue(device) as queue:
        network = DeviceNetwork(queue, recipe, [parameters])
        result = backprop.Evaluation(network, replace(samples, rows=some)).enqueue()
    expected, _ = reference.loss_and_gradient(
        recipe, *parameters, x[some], y[some], weights[some], 0
    )
    assert_close(result.loss, expected, recipe.dtype, 50)


@pytest.mark.parametrize("activation", ["logistic", "tanh", "softsign"])
def test_activations_are_accurate_from_tiny_to_saturated(device, activation):
    recipe = replace(RECIPES["relu"], activation=activation, output="identity", labels=False)
    x = np.geomspace(1e-20, 1e30, 2000)
    x = np.concatenate([x, -x, np.linspace(-90, 90, 3601)]).astype(np.float32)[:, None]
    through = Parameters([np.ones((1, 1))] * 2, [np.zeros(1)] * 2)
    outputs = backprop.predict(device, replace(recipe, loss="squared_error"), through, Samples(x))
    expected = reference.ACTIVATIONS[activation][0](x.astype(float))
    np.testing.assert_allclose(outputs, expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["relu", "tanh", "logistic"])
def test_saturated_units_stay_finite(device, name, variant):
    recipe = RECIPES[name]
    parameters, *data = problem(recipe, (4, 6, 3), 20)
    huge = Parameters([1e4 * coef for coef in parameters.coefs], parameters.intercepts)
    order = np.arange(20, dtype=np.int32)
    arrays, losses = run(
        device, variant, recipe, SETTINGS, huge, samples_of(recipe, *data), [order], 8
    )
    assert np.isfinite([*losses, *flat(arrays[0])]).all()


@pytest.mark.parametrize(("variant", "count"), [("neuron", 12 * (2 * (4 - 1) + 1)), ("fused", 1)])
def test_launches_in_an_epoch(device, variant, count, launches):
    recipe = RECIPES["relu"]
    parameters, *data = problem(recipe, (5, 6, 4, 3), 12)
    order = np.arange(12, dtype=np.int32)
    run(device, variant, recipe, SETTINGS, parameters, samples_of(recipe, *data), [order], 1)
    assert len(launches) == count


def sweep_of(device, sizes, batch):
    return sweep.Sweep(RECIPES["relu"], Layout(device, sizes, np.dtype("f")), 60000, batch, True)


@pytest.mark.parametrize("device", [described(), described("Chip", "cpu", vector_width=8)], ids=str)
def test_auto_fuses_small_networks_only(device):
    assert backprop.choose_variant(device, sweep_of(device, (21, 16, 8, 3), 32)) == "fused"
    assert backprop.choose_variant(device, sweep_of(device, (21, 16, 8, 3), 60000)) == "gemm"
    assert backprop.choose_variant(device, sweep_of(device, (784, 256, 10), 128)) == "gemm"


def test_fused_on_a_gpu_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match=r'needs 8\d\d.* KiB of local memory.* 32 KiB.*"auto"'):
        backprop.plan(described(), sweep_of(described(), (784, 256, 10), 128), "fused")


def test_no_unknown_text_reaches_a_kernel():
    with pytest.raises(ValueError, match="activation must be one of"):
        replace(RECIPES["relu"], activation="relu(z); evil")
