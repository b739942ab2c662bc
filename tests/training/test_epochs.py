"""What the loop promises of the host: few waits, no new builds, no copies, and Ctrl-C."""

import os
import signal
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neural_network import MLPClassifier as Theirs

import clnn
from clnn.runtime import program
from clnn.runtime.queue import Queue
from clnn.training.judge import Judge
from clnn.training.monitor import FitMonitor
from tests.helpers import blobs, flat, press_ctrl_c_at_call

X, Y = blobs(400)


def model_for(device=None, **parameters):
    return clnn.MLPClassifier(9, batch_size=20, random_state=0, device=device, **parameters)


def counting(monkeypatch, owner, *names):
    calls = []
    for name in names:
        original = getattr(owner, name)

        def counted(*arguments, original=original, **options):
            calls.append(arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)
    return calls


@pytest.mark.parametrize("variant", ["fused", "gemm"])
def test_a_callback_costs_one_wait_an_epoch_and_one_upload_of_the_data(
    device, variant, monkeypatch
):
    waits = counting(monkeypatch, Queue, "wait")
    uploads = counting(monkeypatch, Queue, "share", "upload")
    counts = []
    for epochs in (2, 7):
        del waits[:], uploads[:]
        model = model_for(device, max_iter=epochs, variant=variant, callback=lambda _: None)
        model.fit(X, Y, np.ones(len(X)), X_val=X[:50], y_val=Y[:50])
        counts.append((len(waits), len(uploads)))
    assert counts[1][0] - counts[0][0] == 5
    assert counts[1][1] == counts[0][1]


@pytest.mark.parametrize("variant", ["fused", "gemm", "sample", "neuron"])
def test_new_rows_and_rates_build_nothing(device, variant, monkeypatch):
    model_for(device, max_iter=1, variant=variant).fit(X[:60], Y[:60]).predict(X)
    builds = counting(monkeypatch, program, "render")
    model = model_for(device, max_iter=1, variant=variant, learning_rate_init=0.3, alpha=1)
    model.set_params(batch_size=7).fit(X[:33], Y[:33]).predict(X[:1])
    assert not builds


@pytest.mark.parametrize(("dtype", "scaling", "copies"), [("f", None, 0), ("d", "standard", 1)])
def test_the_host_makes_at_most_one_copy(dtype, scaling, copies):
    x = np.random.default_rng(0).random((500, 60_000), dtype).T
    x = x if copies else x.copy()
    model = clnn.MLPClassifier(2, max_iter=1, early_stopping=True, scaling=scaling)
    model.fit(x[:99], np.arange(99) % 3)
    tracemalloc.start()
    model.fit(x, np.arange(len(x)) % 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (copies + 0.3) * 4 * x.size


@pytest.mark.parametrize("kind", ["fit", "fit_many", "rbm"])
@pytest.mark.parametrize(
    "more", [{}, {"batch_size": 50, "dropout": 0.1, "learning_rate": "cosine"}]
)
def test_the_host_waits_a_few_times_in_200_short_epochs(any_memory, kind, more):
    options = {"device": any_memory, "early_stopping": True, "n_iter_no_change": 200, **more}
    models = [clnn.MLPClassifier(9, random_state=seed, **options) for seed in (0, 1)]
    with clnn.profile() as profile:
        if kind == "rbm":
            models[0] = clnn.BernoulliRBM(4, batch_size=20, n_iter=200, device=any_memory).fit(
                X[:40] > 0
            )
        elif kind == "fit":
            models[0].fit(X[:150], Y[:150])
        else:
            clnn.fit_many(models, X[:150], Y[:150])
    assert models[0].n_iter_ == 200 and 0 < profile._waits <= 6


def test_short_epochs_on_a_cpu_are_one_launch(launches):
    if clnn.get_device().family != "cpu":
        pytest.skip("needs the CPU family")
    for more in ({"early_stopping": True}, {"batch_size": 1}):
        model = model_for(max_iter=20, n_iter_no_change=20).set_params(**more).fit(X[:60], Y[:60])
        assert (model.n_iter_, launches.pop(), launches) == (20, "run", [])


STOPS = [
    {"early_stopping": True},
    {"early_stopping": True, "scoring": "loss", "dropout": 0.2},
    {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.01},
    {"solver": "sgd", "learning_rate": "invscaling", "batch_size": 3, "tol": 0.01},
    {"learning_rate": "cosine", "warmup_fraction": 0.3, "tol": 0.1},
    {"target_loss": 0.05, "variant": "gemm"},
]


@pytest.mark.parametrize("more", STOPS)
def test_a_fit_is_the_same_wherever_its_rounds_end(device, more, monkeypatch):
    """A callback ends one at every epoch. Without the loop, epochs are queued past the stop."""
    weights = np.arange(100) % 3

    def fitted(**own):
        model = model_for(device, n_iter_no_change=3, max_iter=90, learning_rate_init=0.02)
        return model.set_params(**more, **own).fit(X[:100], Y[:100], weights)

    usual, watched = fitted(), fitted(callback=lambda _: None)
    monkeypatch.setattr("clnn.training.gradient_descent.SHORT_EPOCH", 0)
    assert 3 < usual.n_iter_ < 90
    for other in (watched, fitted(), fitted(device=replace(device, fp64=False))):
        np.testing.assert_array_equal(flat(other), flat(usual))
        assert (other.n_iter_, other.stop_reason_) == (usual.n_iter_, usual.stop_reason_)
        for name in ("loss_curve_", "validation_loss_curve_", "validation_scores_"):
            np.testing.assert_allclose(getattr(other, name) or 0, getattr(usual, name) or 0, 1e-5)


@given(st.integers(2, 700), st.integers(0, 2**32 - 1))
def test_the_device_shuffles_as_scikit_learn_and_leaves_its_generator_alike(rows, seed):
    x, y = np.resize(X, (rows, 7)), np.resize(Y[:2], rows)
    options = {"batch_size": rows // 2, "max_iter": 50, "tol": 1, "n_iter_no_change": 2}
    ours, theirs = (
        kind((3,), random_state=np.random.RandomState(seed), **options).fit(x, y)
        for kind in (clnn.MLPClassifier, Theirs)
    )
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, 1e-4)
    assert ours.random_state.rand() == theirs.random_state.rand()


def test_a_generator_that_a_callback_draws_on_is_not_set_back():
    random, drawn = np.random.RandomState(0), []
    model = model_for(max_iter=2, callback=lambda _: drawn.extend(random.rand(2000)))
    model.set_params(random_state=random).fit(X, Y)
    assert not set(drawn) & set(random.rand(4000)) and len(drawn) == 4000


@pytest.mark.parametrize("more", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
@pytest.mark.parametrize(
    ("owner", "name"), [(Queue, "launch"), (Judge, "read"), (FitMonitor, "record")]
)
def test_ctrl_c_anywhere_keeps_the_last_finished_epoch(device, monkeypatch, owner, name, more):
    monkeypatch.setattr("clnn.training.gradient_descent.SHORT_EPOCH", 0)
    monkeypatch.setattr("clnn.training.learner._LONGEST_ROUND", 2)
    options, reached = {"batch_size": 50, "learning_rate_init": 0.3, **more}, set()
    for count in range(1, 30 if name == "launch" else 3):
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
            press_ctrl_c_at_call(patch, owner, name, count)
            model = model_for(device).set_params(**options).fit(X[:100], Y[:100])
        twin = model_for(device, max_iter=max(model.n_iter_, 1)).set_params(**options)
        if not model.n_iter_:  # so that it stays at the start
            twin.set_params(solver="sgd", learning_rate_init=1e-30)
        np.testing.assert_array_equal(flat(model), flat(twin.fit(X[:100], Y[:100])))
        assert model.loss_curve_ == twin.loss_curve_[: model.n_iter_]
        reached.add(len(model.loss_curve_))
    assert max(reached) >= 3


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_real_signal_ends_a_fit_that_would_go_on_and_on(is_watched, monkeypatch):
    announce = FitMonitor.announce

    def arm(monitor, before, arrays):
        announce(monitor, before, arrays)
        if not before.epochs:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()

    endless = {"n_iter_no_change": np.inf, "max_iter": 10**6}
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
            patch.setattr(FitMonitor, "announce", arm)
            model = model_for(callback=(lambda _: None) if is_watched else None, **endless).fit(
                X, Y
            )
    finally:
        signal.signal(signal.SIGINT, previous)
    twin = model_for(**endless | {"max_iter": model.n_iter_}).fit(X, Y)
    np.testing.assert_array_equal(flat(model), flat(twin))
    assert model.loss_curve_ == twin.loss_curve_
