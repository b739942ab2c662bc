"""The short ways of small calls give what the long ways do, and refuse what they do."""

import copy
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import clnn
from clnn.network import fitted, prediction_rows_cpu
from clnn.rbm.repeating import RepeatedEpoch
from clnn.runtime import costs
from clnn.training import fitting
from clnn.training.judge import Judge
from tests.helpers import assert_close, blobs, flat, press_ctrl_c_at_call
from tests.reference import mlp as reference
from tests.reference.rbm import up

X, Y = blobs(160, 19, 4)


@pytest.fixture(autouse=True)
def cpu():
    if not (found := costs.host_cpu(None)) or not found.in_thread:
        pytest.skip("needs an in-thread device, with the CPU's kernels")
    return found


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("activation", "dtype", "given"),
    [("relu", "float32", "f"), ("gelu", "float32", "d"), ("tanh", "float64", "f")],
)
def test_rows_against_the_reference(cpu, activation, dtype, given, threads, launches, monkeypatch):
    where = (replace(cpu.threaded, compute_units=3), 3) if threads > 1 else (cpu.in_thread, 1)
    monkeypatch.setattr(costs.HostCpu, "for_work", lambda *_: where)
    case = reference.Case(dtype, activation, "softmax", "log_loss", True)
    for hidden in ((), (1,), (33, 70)):
        model = clnn.MLPClassifier(hidden, activation, dtype=dtype, max_iter=1, scaling="standard")
        model.fit(X, Y)
        del launches[:]
        for count in (1, 2, 5, 17, 47, 160):
            x = X[:count].astype(given)
            scaled = (x - X.mean(axis=0)) / X.std(axis=0)
            expected = reference.predict(case, model.coefs_, model.intercepts_, scaled)
            assert_close(model.predict_proba(x), expected, "float32", 50)
            np.testing.assert_array_equal(model.predict(x), expected.argmax(axis=1))
        assert not launches


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (clnn.MLPClassifier, np.array(["no", "yes"])[Y % 2]),
        (clnn.MLPClassifier, np.full(len(Y), 7)),
        (clnn.MLPClassifier, X[:, :3] > 0),
        (clnn.MLPRegressor, 1000 + X[:, :2]),
    ],
    ids=["binary", "one class", "multilabel", "regression"],
)
def test_every_head_and_every_form_of_input(kind, y, monkeypatch):
    model = kind(max_iter=3, scaling="minmax", random_state=0).fit(X, y)
    whole = np.round(3 * X).astype(int)
    forms = [X, np.asfortranarray(X), X[::-3], X.tolist(), whole, whole > 0, X.astype(">f8")]
    short = [model.predict(form) for form in forms]
    monkeypatch.setattr(prediction_rows_cpu.RowPredictor, "__call__", lambda *_: None)
    for form, found in zip(forms, short, strict=True):
        expected = model.predict(form)
        assert found.dtype == expected.dtype
        if kind is clnn.MLPRegressor:
            np.testing.assert_allclose(found, expected, rtol=1e-6)
        else:
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (np.r_[X[0, 1:], np.nan][None], "NaN"),
        (np.r_[-np.inf, X[0, 1:]][None], "infinity"),
        (np.full((1, 19), 1e300), "too large"),
        (np.full((1, 19), 3e38) * np.sign(X[:1]), "overflow"),
        (X[:1, 1:], "18 features"),
        (X[0], "2D array"),
        (X[:0], "0 sample"),
    ],
)
def test_a_bad_row_is_refused_and_harms_no_later_call(row, message):
    model = clnn.MLPClassifier(max_iter=1, random_state=0).fit(X, Y)
    model.coefs_[0] *= 100
    before = model.predict_proba(X[:3])
    with pytest.raises(ValueError, match=message):
        model.predict(row)
    np.testing.assert_array_equal(model.predict_proba(X[:3]), before)


def test_changed_parameters_and_names_are_seen():
    model = clnn.MLPRegressor(max_iter=1).fit(X, Y)
    assert model.predict(X[:1]) != model.set_params(activation="tanh").predict(X[:1])
    with pytest.raises(ValueError, match="matches no device"):
        model.set_params(device="nothing").predict(X[:1])
    named = clnn.MLPRegressor(max_iter=1).fit(pd.DataFrame(X).add_prefix("x"), Y)
    with pytest.warns(UserWarning, match="feature names"):
        named.predict(X[:1])


def test_labels_need_only_a_batch_of_outputs(monkeypatch):
    monkeypatch.setattr(fitted, "_MOST_OUTPUTS", 2**16)
    x, y = blobs(40_000, 2, 500)
    model = clnn.MLPClassifier(2, max_iter=1).fit(x[:2000], y[:2000])
    expected = model.predict_log_proba(x).argmax(axis=1)
    tracemalloc.start()
    labels = model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 4 * 500 * len(x) and (labels == expected).mean() > 0.999


def stream(model, y, between=lambda model, step: model):
    for step in range(10):
        rows = slice(16 * step, 16 * step + (16 if step != 7 else 5))
        classes = {"classes": np.unique(y)} if isinstance(model, clnn.MLPClassifier) else {}
        model = between(model.partial_fit(X[rows], y[rows], **classes), step)
    return model


def meddle(model, step):
    if step == 2:
        model.coefs_[0][0] = 1
        model.intercepts_[1] = 2 * model.intercepts_[1]
    if step == 4:
        copy.copy(model).partial_fit(X[:16], getattr(model, "classes_", Y)[Y[:16]])
        model.predict(X[:1])
    return pickle.loads(pickle.dumps(model)) if step == 8 else model


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (clnn.MLPClassifier, {"scaling": "standard"}),
        (clnn.MLPClassifier, {"class_weight": {0: 5}}),
        (clnn.MLPClassifier, {"solver": "sgd", "learning_rate": "invscaling"}),
        (clnn.MLPClassifier, {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1}),
        (clnn.MLPRegressor, {"solver": "rprop", "scaling": "minmax"}),
    ],
)
def test_repeated_steps_are_the_ordinary_ones(kind, parameters, monkeypatch):
    full, run = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *a, **k: full.append(1) or run(*a, **k))
    short = stream(kind(random_state=0, **parameters), Y, meddle)
    assert len(full) < 7 or "class_weight" in parameters
    monkeypatch.setattr(fitting, "can_repeat", lambda *_: False)
    long = stream(kind(random_state=0, **parameters), Y, meddle)
    np.testing.assert_array_equal(flat(short), flat(long))
    for name in ("loss_curve_", "t_", "n_iter_", "best_loss_", "stop_reason_"):
        assert getattr(short, name) == getattr(long, name)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:16] * np.nan, Y[:16], "NaN"),
        (X[:16], Y[:16] + 9, "classes not in"),
        (X[:16], Y[:16] + 0.5, "Unknown label type"),
        (X[:16] * 1e37, Y[:16], "diverged"),
    ],
)
def test_a_bad_batch_leaves_the_model_as_it_was(x, y, message):
    def spoil(model, step):
        if step == 3:
            model.coefs_[0] *= 1000
            with pytest.raises(ValueError, match=message):
                model.partial_fit(x, y)
        return model

    def only_scale(model, step):
        model.coefs_[0] *= 1000 if step == 3 else 1
        return model

    spoiled, clean = (stream(clnn.MLPClassifier(random_state=0), Y, f) for f in (spoil, only_scale))
    np.testing.assert_array_equal(flat(spoiled), flat(clean))


def test_ctrl_c_in_a_repeated_step_loses_only_that_step(monkeypatch):
    def interrupt(model, step):
        if step == 3:
            with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
                press_ctrl_c_at_call(patch, Judge, "read", 1)
                model.partial_fit(X[:16], Y[:16])
        return model

    interrupted = stream(clnn.MLPClassifier(random_state=0), Y, interrupt)
    clean = stream(clnn.MLPClassifier(random_state=0), Y)
    np.testing.assert_array_equal(flat(interrupted), flat(clean))
    assert interrupted.loss_curve_ == clean.loss_curve_


@pytest.mark.parametrize(("dtype", "given"), [("float32", "f"), ("float32", "d"), ("float64", "d")])
def test_an_rbm_transforms_rows_as_the_reference_does(dtype, given, launches):
    x = np.random.default_rng(0).random((7, 19)).astype(given)
    for units in (16, 37, 100):
        model = clnn.BernoulliRBM(units, n_iter=1, dtype=dtype, random_state=0).fit(x)
        model.components_ *= 50
        model.intercept_hidden_ += np.linspace(-1, 1, units)
        del launches[:]
        for count in (1, 7):
            hidden = model.transform(x[:count])
            assert hidden.dtype == x.dtype
            expected = up((model.components_, model.intercept_hidden_), x[:count].astype(float))
            assert_close(hidden, expected, dtype, 20)
        assert not launches


@pytest.mark.parametrize(
    ("model", "name", "more"),
    [
        (clnn.MLPRegressor(hidden_layer_sizes=3), "loss_curve_", {}),
        (clnn.MLPRegressor(hidden_layer_sizes=3), "loss_curve_", {"sample_weight": np.ones(16)}),
        (clnn.GaussianRBM(3), "error_curve_", {}),
    ],
)
def test_partial_fit_does_not_copy_its_history_and_a_copy_has_its_own(model, name, more):
    def step(own):
        return getattr(own.partial_fit(X[:16], Y[:16], **more), name)

    for _ in range(3):
        curve = step(model)
    curve += [1.0] * 10**6
    tracemalloc.start()
    length = len(step(model))
    step(model)
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    step(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 10**6 + 4 and peak - before < 10**6
    other = copy.copy(model)
    assert [len(step(own)) - length for own in (other, other, model)] == [3, 4, 3]


@pytest.mark.parametrize(
    "model",
    [
        clnn.BernoulliRBM(70, batch_size=4, momentum=0.5, shuffle=True, random_state=0),
        clnn.GaussianRBM(5, persistent=False, dtype="float64", random_state=0),
    ],
    ids=["bernoulli", "gaussian"],
)
def test_an_rbm_repeats_its_epoch_as_the_full_call_would(model, monkeypatch):
    rows = np.random.default_rng(0).random((12, 10, 9))

    def streamed():
        own = clone(model)
        for step, x in enumerate(rows):
            own.partial_fit(x[:7] if step == 8 else x)
            if step == 3:
                own.components_ *= 2
                with pytest.raises(ValueError, match="NaN"):
                    own.partial_fit(x * np.nan)
            elif step == 5:
                copy.copy(own).partial_fit(x)
                own = pickle.loads(pickle.dumps(own)).set_params(weight_decay=0.1)
        return own.components_, own.intercept_visible_, own.h_samples_, own.error_curve_

    served, call = [], RepeatedEpoch.__call__
    monkeypatch.setattr(
        RepeatedEpoch, "__call__", lambda *own: served.append(call(*own)) or served[-1]
    )
    quick = streamed()
    if not any(served):
        pytest.skip("needs a CPU that runs kernels in the calling thread")
    monkeypatch.setattr(RepeatedEpoch, "__call__", lambda *_: None)
    np.testing.assert_equal(quick, streamed())
    assert sum(map(bool, served)) >= 6
