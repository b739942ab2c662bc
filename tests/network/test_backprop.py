"""Every variant of both families against one float64 reference."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.network import backprop, workload
from clnn.network.backprop import Rates
from clnn.network.description import kernel_spec
from clnn.network.device_network import DeviceNetwork
from clnn.network.layout import layout_for
from clnn.network.optimizers import Settings
from clnn.network.prediction import Predictor
from clnn.runtime import device as devices
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from tests.helpers import assert_close, described, flat, needs, needs_lanes
from tests.network.cases import described_by, network_of, parameters_of
from tests.reference import mlp as reference
from tests.reference.mlp import Case

VARIANTS = list(backprop.VARIANTS)[1:]
SETTINGS = Settings(0.3, 0.0, 0.8, True, 0.1, 0.001, 1e-3)
RATES = Rates(0.01, 0.01)

#                        dtype, activation, output, loss, labels, solver, dropout, sparse
CASES = {
    "relu": Case("float32", "relu", "softmax", "log_loss", True, "adam", False, False),
    "tanh": Case("float32", "tanh", "logistic", "log_loss", False, "sgd", True, True),
    "logistic": Case("float32", "logistic", "logistic", "squared_error", True, "sgd", False, False),
    "softsign": Case(
        "float64", "softsign", "identity", "squared_error", False, "rprop", False, False
    ),
    "identity": Case("float64", "identity", "exp", "poisson", False, "adam", True, False),
    "gelu": Case("float32", "gelu", "softmax", "log_loss", True, "adamw", True, False),
    "silu": Case("float64", "silu", "identity", "squared_error", False, "sgd", False, True),
    "leaky_relu": Case("float32", "leaky_relu", "logistic", "log_loss", False, "adam", True),
}


def problem(case, sizes, rows, seed=0):
    """Parameters, x, y and weights in float64, with values that float32 holds exactly."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return (random.normal(size=shape) / np.sqrt(shape[0] if len(shape) == 2 else 9)).astype("f")

    coefs = [normal(a, b).astype(float) for a, b in pairwise(sizes)]
    parameters = coefs, [normal(b).astype(float) for b in sizes[1:]]
    x = random.integers(-16, 17, (rows, sizes[0])) / 16 * (random.random((rows, sizes[0])) < 0.6)
    if case.labels:
        y = random.integers(sizes[-1], size=(rows, 1))
    else:
        y = random.integers(2 if case.output == "logistic" else 4, size=(rows, sizes[-1]))
    return parameters, x, y.astype(float), random.integers(1, 9, rows) / 4


def samples_of(case, x, y, weights):
    x, y, weights = (array.astype(case.dtype) for array in (x, y, weights))
    return Samples(scipy.sparse.csr_array(x) if case.sparse else x, y, weights)


def run(device, variant, case, settings, parameters, samples, orders, batch):
    """The three arrays of the state after an epoch for each order, and each epoch's loss."""
    needs(case.dtype)
    with Queue(device) as queue:
        layers, tensors = described_by(case, parameters)
        network = DeviceNetwork(queue, layers, [tensors], 2)
        learning = backprop.Learning(network, samples, batch, settings, variant)
        results = [learning.enqueue(order, RATES, key) for key, order in enumerate(orders)]
        state = queue.read(network.state).reshape(3, -1)
    arrays = [network.layout.views(array) for array in state]
    np.testing.assert_array_equal(network.layout.pack(arrays[0]), state[0], "padding moved")
    return list(map(parameters_of, arrays)), [result.loss for result in results]


def check_training(device, variant, case, sizes, rows, batch, settings=SETTINGS, seed=0):
    decay = 0.7 * (case.solver == "adamw")
    settings = settings._replace(dropout=0.25 * case.dropout, weight_decay=decay)
    parameters, x, y, weights = problem(case, sizes, rows, seed)
    orders = [np.random.default_rng(e).permutation(rows).astype(np.int32) for e in range(2)]
    samples = samples_of(case, x, y, weights)
    arrays, losses = run(device, variant, case, settings, parameters, samples, orders, batch)
    expected, curve = reference.train(
        case, settings, parameters, x, y, weights, orders, batch, 0.01
    )
    assert_close(flat(arrays[0]), flat(expected), case.dtype, 200)
    assert_close(losses, curve, case.dtype, 200)
    assert np.abs(flat(expected) - flat(parameters)).max() > 1e-4


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CASES)
def test_two_epochs_on_awkward_shapes(device, name, variant):
    for sizes, rows, batch in [
        ((1, 1, 3), 1, 1),
        ((5, 3), 23, 7),
        ((17, 33, 7, 4), 37, 16),
        ((3, 16, 1, 13, 5), 20, 1),
        ((9, 14, 3), 301, 301),
        ((8, 15, 3), 600, 290),
    ]:
        check_training(device, variant, CASES[name], sizes, rows, batch)


@pytest.mark.parametrize("name", ["relu", "tanh", "softsign"])
@pytest.mark.parametrize("batch", [33, 130, 700])
def test_wide_layers(device, name, batch):
    check_training(device, "gemm", CASES[name], (259, 256, 131, 3), 700, batch)


def test_momentum_without_nesterov(device):
    settings = SETTINGS._replace(nesterov=False)
    check_training(device, "gemm", CASES["logistic"], (4, 5, 3), 30, 8, settings)


@given(
    sizes=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    rows=st.integers(1, 70),
    batch=st.integers(1, 70),
    variant=st.sampled_from(VARIANTS),
    seed=st.integers(0, 9),
)
def test_any_small_network(device, sizes, rows, batch, variant, seed):
    case = CASES["logistic"]
    check_training(device, variant, case, (*sizes, 3), rows, min(batch, rows), seed=seed)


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
        check_training(device, "gemm", CASES["relu"], sizes, rows, batch)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_group_limit_of_one(variant):
    device = replace(with_family(clnn.get_device(), "gpu"), max_group_size=1)
    check_training(device, variant, CASES["relu"], (9, 14, 3), 37, 16)


@pytest.mark.parametrize("variant", ["sample", "gemm", "fused"])
def test_batches_larger_than_the_scratch_or_a_slice_of_time(device, variant, monkeypatch):
    monkeypatch.setattr(devices, "SCRATCH_BYTES", 20_000)
    monkeypatch.setattr(workload, "rough_seconds", lambda device, flops: flops * 1e-6)
    check_training(device, variant, CASES["relu"], (19, 30, 3), 500, 210)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["relu", "tanh", "logistic", "gelu", "silu", "leaky_relu"])
def test_gradient_by_finite_differences(device, name, variant):
    case = replace(CASES[name], dtype="float64", solver="gradient")
    check_finite_differences(device, variant, case)


def check_finite_differences(device, variant, case):
    """The device's gradient against differences of the device's own loss."""
    parameters, *data = problem(case, (3, 4, 2, 3), 11)
    squared = case.loss == "squared_error"  # its loss is a mean over outputs; its gradient, a sum
    settings = SETTINGS._replace(dropout=0.25 * case.dropout, alpha=0 if squared else 0.3)

    def evaluate():
        order = np.arange(11, dtype=np.int32)
        return run(
            device, variant, case, settings, parameters, samples_of(case, *data), [order], 11
        )

    differences = []
    for array in parameters[0] + parameters[1]:
        for place in np.ndindex(array.shape):
            losses = []
            for move in (1e-6, -2e-6):
                array[place] += move
                losses += evaluate()[1]
            array[place] += 1e-6
            differences.append((losses[0] - losses[1]) / 2e-6 * (3 if squared else 1))
    np.testing.assert_allclose(flat(evaluate()[0][1]), differences, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("sizes", "rows"), [((1, 3), 1), ((33, 70, 19), 17), ((130, 200, 3), 999)])
def test_prediction_and_loss(device, name, sizes, rows):
    case = CASES[name]
    needs(case.dtype)
    parameters, x, y, weights = problem(case, sizes, rows)
    samples = samples_of(case, x, y, weights)
    outputs = Predictor()(device, *described_by(case, parameters), samples.x)
    assert_close(outputs, reference.predict(case, *parameters, x), case.dtype, 50)
    some = np.arange(rows, dtype=np.int32)[::-2].copy()
    with Queue(device) as queue:
        layers, tensors = described_by(case, parameters)
        network = DeviceNetwork(queue, layers, [tensors])
        result = backprop.Evaluation(network, replace(samples, rows=some)).enqueue()
    expected, _ = reference.loss_and_gradient(case, *parameters, x[some], y[some], weights[some], 0)
    assert_close(result.loss, expected, case.dtype, 50)


@pytest.mark.parametrize("activation", ["logistic", "tanh", "softsign", "silu", "gelu"])
def test_activations_are_accurate_from_tiny_to_saturated(device, activation):
    case = replace(CASES["relu"], activation=activation, output="identity", labels=False)
    x = np.geomspace(1e-20, 1e30, 2000)
    x = np.concatenate([x, -x, np.linspace(-90, 90, 3601)]).astype(np.float32)[:, None]
    through = [np.ones((1, 1))] * 2, [np.zeros(1)] * 2
    outputs = Predictor()(device, *described_by(replace(case, loss="squared_error"), through), x)
    expected = reference.ACTIVATIONS[activation][0](x.astype(float))
    # The far tail of gelu is exp(−z²/2), which magnifies the rounding of z².
    np.testing.assert_allclose(
        outputs, expected, rtol=1e-6, atol=1e-7 if activation == "gelu" else 1e-35
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["relu", "tanh", "logistic", "gelu"])
def test_saturated_units_stay_finite(device, name, variant):
    case = CASES[name]
    parameters, *data = problem(case, (4, 6, 3), 20)
    huge = [1e4 * coef for coef in parameters[0]], parameters[1]
    order = np.arange(20, dtype=np.int32)
    arrays, losses = run(device, variant, case, SETTINGS, huge, samples_of(case, *data), [order], 8)
    assert np.isfinite([*losses, *flat(arrays[0])]).all()


@pytest.mark.parametrize(("variant", "count"), [("neuron", 12 * (2 * (4 - 1) + 1)), ("fused", 1)])
def test_launches_in_an_epoch(device, variant, count, launches):
    case = CASES["relu"]
    parameters, *data = problem(case, (5, 6, 4, 3), 12)
    order = np.arange(12, dtype=np.int32)
    run(device, variant, case, SETTINGS, parameters, samples_of(case, *data), [order], 1)
    assert len(launches) == count


def workload_of(device, sizes, batch):
    layout = layout_for(device, network_of(CASES["relu"], sizes))
    return workload.Workload(layout, False, 60000, batch, True)


@pytest.mark.parametrize("device", [described(), described("Chip", "cpu", vector_width=8)], ids=str)
def test_auto_fuses_small_networks_only(device):
    assert backprop.choose_variant(device, workload_of(device, (21, 16, 8, 3), 32)) == "fused"
    assert backprop.choose_variant(device, workload_of(device, (21, 16, 8, 3), 60000)) == "gemm"
    assert backprop.choose_variant(device, workload_of(device, (784, 256, 10), 128)) == "gemm"


def test_fused_on_a_gpu_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match=r'needs 8\d\d.* KiB of local memory.* 32 KiB.*"auto"'):
        backprop.plan(described(), workload_of(described(), (784, 256, 10), 128), "fused")


def test_no_unknown_text_reaches_a_kernel():
    with pytest.raises(ValueError, match="activation must be one of"):
        kernel_spec(network_of(replace(CASES["relu"], activation="relu(z); evil"), (2, 2, 3)))
