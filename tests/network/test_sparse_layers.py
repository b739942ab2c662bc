"""The two sparse kinds of layer, against the float64 reference and finite differences."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from clnn.network import backprop, compression
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import Settings
from clnn.network.prediction import Predictor
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.training.connections import connected
from tests.helpers import assert_close, needs, needs_lanes
from tests.network.cases import network_of, parameters_of, tensors_of
from tests.reference import mlp as reference
from tests.reference.mlp import Case

SETTINGS = Settings(0.3, 0.0, 0.8, True, 0.1, 0.01, 1e-3, 0.0)
ADAM = Case("float32", "tanh", "softmax", "log_loss", True, "adam")
SGD = Case("float64", "silu", "identity", "squared_error", solver="sgd", dropout=True)


def problem(case, sizes, rows, densities, seed=0):
    """Inputs with empty rows and columns, and masks with empty and full ones."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, sizes[0])) * (random.random((rows, sizes[0])) < 0.06)
    x[:, ::5], x[1::7], x[rows // 2] = 0, 0, 0.1
    y = (
        random.integers(sizes[-1], size=(rows, 1))
        if case.labels
        else random.random((rows, sizes[-1]))
    )
    masks = [
        None if density is None else random.random(shape) < density
        for density, shape in zip(densities, pairwise(sizes), strict=True)
    ]
    for mask in (mask for mask in masks if mask is not None):
        mask[-1], mask[:, 1::9], mask[:, 0] = False, False, True
    coefs = [
        random.normal(0, 0.4, shape) * (1 if mask is None else mask)
        for mask, shape in zip(masks, pairwise(sizes), strict=True)
    ]
    return x, y, random.random(rows), (coefs, [random.normal(0, 0.1, n) for n in sizes[1:]]), masks


def on_device(case, parameters, masks, x, is_lazy=False):
    coefs = [w if m is None else sp.csc_array(w) for w, m in zip(parameters[0], masks, strict=True)]
    network = connected(
        network_of(case, [len(w) for w in parameters[0]] + [len(parameters[1][-1])]), coefs
    )
    if sp.issparse(x):
        network = compression.with_sparse_input(network, x, is_lazy)
    return network, tensors_of((coefs, parameters[1]))


def dense(tensors):
    coefs, intercepts = parameters_of(tensors)
    return [w.toarray() if sp.issparse(w) else w for w in coefs] + intercepts


def expected(case, given, parameters, masks, data, orders, batch, is_lazy=False):
    """The dense model, whose gradient is masked. Lazy rows move only with a batch that has them."""
    (x, y, weights), depth = data, len(masks)
    sizes = [x.shape[1], *map(len, parameters[1])]
    state, losses = [(a, 0 * a, 0 * a) for arrays in parameters for a in arrays], []
    for key, order in enumerate(orders):
        losses.append(0.0)
        for start in range(0, len(order), batch):
            rows, values = order[start : start + batch], [own[0] for own in state]
            dropped = reference.dropout_masks(
                key, given.dropout, start + np.arange(len(rows)), sizes
            )
            loss, gradients = reference.loss_and_gradient(
                case,
                values[:depth],
                values[depth:],
                x[rows],
                y[rows],
                weights[rows],
                given.alpha,
                dropped,
            )
            idle = is_lazy & ~x[rows].any(axis=0)
            loss -= given.alpha / 2 * (values[0][idle] ** 2).sum() / weights[rows].sum()
            losses[-1] += loss * len(rows) / len(order)
            for n, mask in enumerate(masks):
                gradients[n] *= 1 if mask is None else mask
            before, state = (
                state[0],
                [
                    reference.step(case.solver, given, 0.02, value, gradient, first, second)
                    for (value, first, second), gradient in zip(state, gradients, strict=True)
                ],
            )
            state[0] = tuple(
                np.where(idle[:, None], *pair) for pair in zip(before, state[0], strict=True)
            )
    return [own[0] for own in state], losses


def check(
    device, case, sizes, densities, rows, batch, sparse_x, variant="auto", is_lazy=False, **more
):
    needs(case.dtype)
    x, y, weights, parameters, masks = problem(case, sizes, rows, densities)
    given = SETTINGS._replace(dropout=0.25 * case.dropout, **more)
    inputs = (sp.csr_array if sparse_x else np.array)(x.astype(case.dtype))
    layers, tensors = on_device(case, parameters, masks, inputs, is_lazy)
    outputs = Predictor()(device, layers, tensors, inputs)
    assert_close(outputs, reference.predict(case, *parameters, x), case.dtype, 300)

    orders = [np.random.default_rng(e).permutation(rows).astype(np.int32) for e in range(2)]
    with Queue(device) as queue:
        network = DeviceNetwork(queue, layers, [tensors], 2)
        samples = Samples(inputs, y.astype(case.dtype), weights.astype(case.dtype))
        learning = backprop.Learning(network, samples, batch, given, variant)
        results = [learning.enqueue(o, backprop.Rates(0.02, 0.02), e) for e, o in enumerate(orders)]
        found, flat = network.read_state()[0], queue.read(network.state)[: network.layout.size]
    np.testing.assert_array_equal(network.pack(found), flat, "padding moved")
    values, losses = expected(
        case, given, parameters, masks, (x, y, weights), orders, batch, is_lazy
    )
    for ours, theirs in zip(dense(found), values, strict=True):
        assert_close(ours, theirs, case.dtype, 2000)
    assert_close([result.loss for result in results], losses, case.dtype, 500)
    return learning


@pytest.mark.parametrize("case", [ADAM, SGD], ids=["adam", "sgd"])
@pytest.mark.parametrize("units", [1, 3])
@pytest.mark.parametrize(
    ("sizes", "densities", "rows", "batch", "sparse_x"),
    [
        ((700, 37, 3), (None, None), 90, 17, True),
        ((70, 3), (None,), 150, 1, True),  # no hidden layer, and more steps than one round
        ((900, 150, 5, 3), (None, None, None), 610, 300, True),  # a batch of several chunks
        ((300, 70, 33, 3), (None, 0.2, None), 50, 50, True),
        ((37, 131, 70, 3), (0.3, 0.1, None), 150, 113, False),
        ((37, 9, 600, 3), (None, 0.5, 0.4), 900, 700, False),
        ((200, 19, 3), (0.2, None), 20, 3, True),
    ],
)
def test_training_equals_the_dense_models(
    device, case, units, sizes, densities, rows, batch, sparse_x
):
    check(replace(device, compute_units=units), case, sizes, densities, rows, batch, sparse_x)


@pytest.mark.parametrize("solver", ["adamw", "rprop"])
def test_other_optimisers_replay_too(device, solver):
    case = replace(SGD, solver=solver, dropout=False)
    check(
        device, case, (90, 7, 3), (None, None), 40, 9, True, weight_decay=0.5 * (solver == "adamw")
    )


@pytest.mark.parametrize("batch", [5, 300])
def test_lazy_rows_move_only_with_their_batches(device, batch):
    check(
        replace(device, compute_units=3),
        ADAM,
        (900, 37, 3),
        (None, None),
        410,
        batch,
        True,
        is_lazy=True,
    )


@pytest.mark.parametrize("batch", [7, 400])
def test_rows_catch_up_across_windows_of_data(device, batch, monkeypatch):
    monkeypatch.setattr("clnn.runtime.feed.window_rows", lambda *_: 100)
    assert check(device, SGD, (300, 9, 3), (None, None), 450, batch, True).feed.streams


@pytest.mark.parametrize(("width", "registers"), [(4, 32), (16, 32)])
def test_other_vector_widths(device, width, registers):
    if device.family == "gpu":
        pytest.skip("the GPU family has no vectors")
    needs_lanes(other := replace(device, vector_width=width, vector_registers=registers))
    check(other, ADAM, (300, 70, 133, 3), (None, 0.2, None), 300, 150, True, "fused")


@settings(max_examples=12)
@given(st.lists(st.integers(2, 80), min_size=3, max_size=3), st.integers(1, 70), st.booleans())
def test_any_shape(device, widths, batch, sparse_x):
    check(device, ADAM, (*widths, 3), (None if sparse_x else 0.3, 0.3, None), 70, batch, sparse_x)


def test_gradients_by_finite_differences(device):
    needs("float64")
    case = replace(SGD, solver="gradient", dropout=False)
    x, y, _, parameters, masks = problem(case, (21, 6, 11, 2), 19, (None, 0.5, 0.5))
    layers, tensors = on_device(case, parameters, masks, inputs := sp.csr_array(x))
    with Queue(device) as queue:
        network = DeviceNetwork(queue, layers, [tensors], 1)
        learning = backprop.Learning(network, Samples(inputs, y), 19, Settings())
        learning.enqueue(np.arange(19, dtype=np.int32), backprop.Rates(0, 0))
        gradients = dense(network.read_state()[1])
    for array, found, mask in zip(chain(*parameters), gradients, masks + [None] * 3, strict=True):
        for place in zip(*np.nonzero(array if mask is None else mask), strict=True):
            losses = []
            for move in (1e-6, -2e-6, 1e-6):
                array[place] += move
                losses.append(0.5 * ((reference.predict(case, *parameters, x) - y) ** 2).sum() / 19)
            assert found[place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-7)
