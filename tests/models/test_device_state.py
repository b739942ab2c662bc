"""A fitted model keeps its weights and kernels on the device, and still sees every edit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import clnn
from clnn.runtime.queue import Queue
from tests.helpers import assert_close, blobs
from tests.reference import mlp as reference
from tests.training.test_epochs import counting

X, Y = blobs(60)
CASE = reference.Case("float32", "relu", "identity", "squared_error")


@pytest.fixture(params=[True, False], ids=["shared memory", "own memory"])
def model(request, device):
    device = replace(device, shares_memory=request.param and device.shares_memory)
    return clnn.MLPRegressor(hidden_layer_sizes=(9, 5), max_iter=2, device=device).fit(X, Y)


def check(model):
    expected = reference.predict(CASE, model.coefs_, model.intercepts_, X).ravel()
    assert_close(model.predict(X), expected, "float32", 50)


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_every_kind_of_edit_is_seen(model, twin):
    check(model)
    for edited in (twin(model), model):
        edited.coefs_[1][3, 2] += 4
        check(edited)
        edited.intercepts_[2] -= 1
        check(edited)
        edited.coefs_[0] = edited.coefs_[0] * 2.0
        check(edited)
        edited.coefs_[0][0] = 0
        check(edited)
        edited.coefs_ = [np.ones((7, 2)), np.ones((2, 1))]
        edited.intercepts_ = [np.zeros(2), np.ones(1)]
        check(edited)


def test_weights_that_were_handed_out_outlast_more_training(model):
    held, values = model.coefs_, copy.deepcopy(model.coefs_)
    check(model.partial_fit(X, Y))
    np.testing.assert_equal(held, values)
    model.coefs_ = held
    check(model)


def test_a_second_call_plans_binds_and_uploads_nothing(model, monkeypatch):
    model.predict(X)
    calls = counting(monkeypatch, Queue, "bind", "plan_and_build")
    uploads = counting(monkeypatch, Queue, "upload")
    model.predict(X[::-1])
    assert not calls and all(np.isnan(array).all() for _, array in uploads)  # the tests' own NaN


def test_threads_predict_at_once(model):
    parts = [X[start:][:33] for start in range(24)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            list(pool.map(model.predict, parts)), list(map(model.predict, parts))
        )


def test_a_machine_sees_edits_too(device):
    bits = X > 0
    rbm = clnn.BernoulliRBM(4, n_iter=1, device=device).fit(bits)
    for _ in range(2):
        expected = expit(bits @ rbm.components_.T + rbm.intercept_hidden_)
        assert_close(rbm.transform(bits), expected, "float32", 50)
        rbm.components_[1] += 1
