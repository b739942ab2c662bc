"""The kernels for batches of a few samples, against the float64 reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.network import backprop, backprop_fused_gpu, backprop_online_cpu
from clnn.runtime import phases
from clnn.runtime.device import with_family
from tests.helpers import assert_close, blobs, described, flat, needs_lanes
from tests.network.test_backprop import CASES, SETTINGS, check_training, workload_of


@pytest.fixture
def cpu(monkeypatch):
    """Even the smallest layer is shared, among all the threads that a device claims."""
    monkeypatch.setattr(backprop_online_cpu, "PART_WEIGHTS", 1)
    return with_family(clnn.get_device(), "cpu")


def test_auto_takes_them_up_to_eight_samples(cpu):
    plans = (backprop.plan(cpu, workload_of(cpu, (5, 4, 3), batch)) for batch in (1, 8, 9))
    assert ["online" in plan.template for plan in plans] == [True, True, False]


SHAPES = [
    ((1, 1, 3), 1, 1),
    ((5, 3), 23, 7),
    ((17, 33, 7, 4), 21, 8),
    ((3, 16, 1, 13, 19), 20, 1),
    ((70, 131, 65, 3), 9, 2),
]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_two_epochs(cpu, name, threads):
    for sizes, rows, batch in SHAPES:
        check_training(replace(cpu, compute_units=threads), "auto", CASES[name], sizes, rows, batch)


def test_a_gpu_takes_its_own_where_one_group_is_too_little():
    card, sizes = described(), (9, 400, 400, 1)
    plans = (backprop.plan(card, workload_of(card, sizes, batch)) for batch in (1, 8, 9))
    assert ["online" in plan.template for plan in plans] == [True, True, False]
    assert "fused" in backprop.plan(card, workload_of(card, (9, 10, 1), 1)).template


@pytest.mark.parametrize(("name", "items"), [*((name, 256) for name in CASES), ("relu", 4)])
def test_two_epochs_in_the_gpu_family(name, items, monkeypatch):
    monkeypatch.setattr(backprop_fused_gpu, "is_small", lambda *_: False)
    device = with_family(clnn.get_device(), "gpu")
    device = replace(device, max_group_size=min(device.max_group_size, items))
    for sizes, rows, batch in SHAPES:
        check_training(device, "auto", CASES[name], sizes, rows, batch)


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("name", ["relu", "silu"])
def test_other_vectors(cpu, width, name):
    needs_lanes(device := replace(cpu, vector_width=width, vector_registers=16))
    for batch in (1, 7):
        check_training(device, "auto", CASES[name], (21, 37, 5), 30, batch)


@given(
    sizes=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    rows=st.integers(8, 30),
    batch=st.integers(1, 8),
    momentum=st.sampled_from([0, 0.5]),
)
def test_any_network_by_plain_steps(sizes, rows, batch, momentum):
    device, settings = with_family(clnn.get_device(), "cpu"), SETTINGS._replace(alpha=0)
    settings = settings._replace(momentum=momentum)
    check_training(device, "auto", CASES["logistic"], (*sizes, 3), rows, batch, settings)


@pytest.mark.parametrize(
    "parameters", [{"dropout": 0.3}, {"density": 0.5, "solver": "sgd", "momentum": 0, "alpha": 0}]
)
def test_streamed_rows_in_short_launches(cpu, parameters, monkeypatch):
    X, y = blobs(1200)
    model = clnn.MLPClassifier(20, batch_size=3, max_iter=2, random_state=0, **parameters)
    expected = flat(model.set_params(device=cpu, variant="gemm").fit(X, y))
    monkeypatch.setattr(phases, "_SHARED_SECONDS", 1e-6)
    model.set_params(device=replace(cpu, max_buffer=2**15, compute_units=2), variant="auto")
    assert_close(flat(model.fit(X, y)), expected, "float32", 200)


def test_momentum_that_begins_later_finds_its_velocity(cpu):
    X, y = blobs(30)
    models = []
    for variant in ("auto", "gemm"):
        model = clnn.MLPClassifier(5, solver="sgd", momentum=0, alpha=0, batch_size=1)
        model.set_params(device=cpu, variant=variant, random_state=0, learning_rate_init=0.1)
        model.partial_fit(X, y, classes=y)
        models.append(model.set_params(momentum=0.9).partial_fit(X[:1], y[:1]))
    assert_close(*map(flat, models), "float32", 50)


def test_more_parts_than_cores_end_and_give_the_same_bits(cpu):
    X, y = blobs(200)
    model = clnn.MLPClassifier((90, 90), batch_size=1, max_iter=2, random_state=0)
    model.set_params(device=replace(cpu, compute_units=64))
    np.testing.assert_array_equal(flat(model.fit(X, y)), flat(model.fit(X, y)))
