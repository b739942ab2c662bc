"""What the loop promises of the host: few waits, no new builds, no copies, and Ctrl-C."""

import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import clnn
from clnn.runtime import phases, program
from clnn.runtime.queue import Queue
from clnn.training.monitor import FitMonitor
from tests.helpers import blobs, flat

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
def test_one_wait_an_epoch_and_one_upload_of_the_data(device, variant, monkeypatch):
    waits = counting(monkeypatch, Queue, "wait", "wait_for")
    uploads = counting(monkeypatch, Queue, "share", "upload")
    counts = []
    for epochs in (2, 7):
        del waits[:], uploads[:]
        model = model_for(device, max_iter=epochs, variant=variant, callback=lambda _: None)
        model.fit(X, Y, np.ones(len(X)), X_val=X[:50], y_val=Y[:50])
        counts.append((len(waits), len(uploads)))
    assert counts[1][0] - counts[0][0] == 5
    assert counts[1][1] - counts[0][1] <= 1  # a snapshot's buffer, which the tests fill with NaN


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


@pytest.mark.parametrize(
    ("owner", "name", "count"),
    [
        (Queue, "launch", 103),
        (Queue, "wait_for", 4),
        (FitMonitor, "enqueue_snapshot", 4),
        (FitMonitor, "record", 1),
    ],
)
def test_ctrl_c_anywhere_keeps_the_last_finished_epoch(device, monkeypatch, owner, name, count):
    original, calls = getattr(owner, name), []
    if name == "launch" and device.family == "cpu" and phases.can_wait(device):
        count = 4  # an epoch is one launch

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == count:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        model = model_for(device, variant="gemm").fit(X, Y)
    assert len(model.loss_curve_) == model.n_iter_ < 5
    twin = model_for(device, variant="gemm", max_iter=max(model.n_iter_, 1))
    if not model.n_iter_:
        twin.set_params(learning_rate_init=1e-30)  # so that it stays at the start
    np.testing.assert_array_equal(flat(model), flat(twin.fit(X, Y)))


def test_a_real_signal_ends_a_fit_that_would_go_on_and_on():
    def arm(model):
        if model.n_iter_ == 2:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()

    endless = {"n_iter_no_change": np.inf, "max_iter": 10**6}
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted"):
            model = model_for(callback=arm, **endless).fit(X, Y)
    finally:
        signal.signal(signal.SIGINT, previous)
    twin = model_for(**endless | {"max_iter": model.n_iter_}).fit(X, Y)
    np.testing.assert_array_equal(flat(model), flat(twin))
    assert model.loss_curve_ == twin.loss_curve_
