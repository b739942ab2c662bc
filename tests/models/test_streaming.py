"""Data that a device cannot hold gives what it would if it could."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import clnn
from clnn.runtime.feed import Feed, window_rows
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from tests.helpers import assert_close, blobs, described, flat

X, Y = blobs(12011, 30)
X = X.astype(np.float32) * (np.abs(X) > 0.7)
WEIGHTS = np.random.default_rng(0).integers(3, size=len(X))
LIMITS = {"buffer": {"max_buffer": 2**19}, "memory": {"global_memory": 3 * 2**20}}


@pytest.fixture(params=LIMITS)
def small(request, device, monkeypatch):
    """A device too small for X. The test must have loaded windows, and never taken X whole."""
    limited, loads = replace(device, compute_units=2, **LIMITS[request.param]), []
    load, allocate = Feed.load, Queue._allocate

    def checked(queue, nbytes, *rest):
        assert queue.device != limited or nbytes < X.nbytes // 2
        return allocate(queue, nbytes, *rest)

    monkeypatch.setattr(Feed, "load", lambda *given: loads.append(load(*given)))
    monkeypatch.setattr(Queue, "_allocate", checked)
    yield limited
    assert len(loads) > 1


def both(model, device, small):
    return (clone(model).set_params(device=one, random_state=0) for one in (device, small))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 100, "dropout": 0.3},
        {"batch_size": 5000, "dropout": 0.3, "variant": "gemm"},
        {"batch_size": 5000, "variant": "fused"},
        {"solver": "sgd", "early_stopping": True, "validation_fraction": 0.6},
        {"solver": "rprop"},
        {"solver": "lbfgs"},
        {"solver": "pso", "swarm_size": 9},
    ],
    ids=str,
)
def test_training(device, small, options, form):
    model = clnn.MLPClassifier(5, "tanh", max_iter=3, **options)
    whole, streamed = (m.fit(form(X), Y, WEIGHTS) for m in both(model, device, small))
    assert_close(flat(streamed), flat(whole), "float32", 300)
    assert_close(streamed.loss_curve_, whole.loss_curve_, "float32", 30)
    assert streamed.validation_scores_ == pytest.approx(whole.validation_scores_)
    assert_close(streamed.predict_proba(form(X)), whole.predict_proba(form(X)), "float32", 300)


@pytest.mark.parametrize("variant", ["sample", "neuron"])
def test_the_papers_variants(device, variant):
    model = clnn.MLPClassifier(2, batch_size=70, max_iter=1, dropout=0.2, variant=variant)
    small = replace(device, global_memory=2**16)
    assert window_rows(small, Samples(X[:200])) < 70
    whole, streamed = (m.fit(X[:200], Y[:200]) for m in both(model, device, small))
    assert_close(flat(streamed), flat(whole), "float32", 100)


def test_outputs_larger_than_the_inputs(device, small, same_rounding):
    model = clnn.MLPRegressor(hidden_layer_sizes=4, max_iter=1, device=device).fit(X[:, :2], X)
    expected = model.predict(X[:, :2])
    np.testing.assert_array_equal(model.set_params(device=small).predict(X[:, :2]), expected)


@pytest.mark.parametrize("variant", ["vector", "gemm", "private", "local"])
def test_swarm_fitness(device, small, variant):
    options = {"sample_weight": WEIGHTS, "variant": variant}
    whole, streamed = (
        clnn.SwarmFitness((30, 4, 3), X, np.eye(3)[Y], device=one, **options)
        for one in (device, small)
    )
    positions = np.random.default_rng(0).normal(size=(7, whole.n_weights))
    assert_close(streamed(positions), whole(positions), "float32", 20)


def test_more_positions_than_a_buffer_holds(device):
    positions = np.random.default_rng(0).normal(size=(500, 129))
    whole, parted = (
        clnn.SwarmFitness((30, 4, 1), X[:50], Y[:50], device=one)(positions)
        for one in (device, replace(device, max_buffer=2**17))
    )
    assert_close(parted, whole, "float32", 20)


@pytest.mark.parametrize(
    "model",
    [
        clnn.BernoulliRBM(8, batch_size=77, n_iter=2, shuffle=True),
        clnn.GaussianRBM(8, batch_size=64, n_iter=1, persistent=False),
        clnn.RBMStack((4, 40, 3), batch_size=100, n_iter=1),
    ],
    ids=["bernoulli", "gaussian", "stack"],
)
def test_boltzmann_machines(device, small, model):
    bits = (X > 0).astype(np.float32)
    whole, streamed = (m.fit(bits).transform(bits) for m in both(model, device, small))
    assert_close(streamed, whole, "float32", 20)


@pytest.mark.parametrize(
    ("limits", "options", "message"),
    [
        ({"max_buffer": 2**15}, {}, "The network needs [0-9.]+ KiB; one buffer.* 32 KiB"),
        ({"global_memory": 2**16}, {}, "snapshots, needs [0-9.]+ KiB; .* has 64 KiB in all"),
        ({"max_buffer": 2**18}, {"solver": "pso"}, "The swarm needs [0-9.]+ MiB; .* 256 KiB"),
    ],
)
def test_what_cannot_be_split_is_refused_with_both_sizes(device, limits, options, message):
    with pytest.raises(ValueError, match=message):
        clnn.MLPClassifier(device=replace(device, **limits), **options).fit(X[:9], Y[:9])


def test_one_row_that_is_too_long():
    with pytest.raises(ValueError, match=r"One row of the data needs 120 bytes.* 100 bytes"):
        window_rows(described(max_buffer=100), Samples(X))


@given(st.integers(300, 10**5), st.integers(0, 99))
def test_any_window_of_sparse_rows_fits(most, seed):
    x = scipy.sparse.csr_array(X[:2000] * (np.random.default_rng(seed).random((2000, 1)) < 0.3))
    rows = window_rows(described(max_buffer=most), Samples(x)) or 2000
    assert 4 * np.sort(np.diff(x.indptr))[-rows:].sum() <= most and 8 * (rows + 1) <= most
