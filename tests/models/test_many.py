"""`fit_many` gives each model the result of its own fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier as Theirs

import clnn
from clnn.runtime.device import with_family
from clnn.training import many
from tests.helpers import assert_close, blobs, flat, press_ctrl_c_after

X, Y = blobs(203)
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X))


def models(count=3, kind=clnn.MLPClassifier, **options):
    common = {"hidden_layer_sizes": (9, 5), "activation": "tanh", "batch_size": 32} | options
    own = (
        {"alpha": 0.1 * n, "learning_rate_init": 0.003 * (n + 1), "max_iter": 3 + n % 4}
        for n in range(count)
    )
    return [kind(random_state=n, **changes | common) for n, changes in enumerate(own)]


def assert_as_alone(fitted, *data, rows=None):
    for number, model in enumerate(fitted):
        alone = clone(model).fit(*(a if rows is None else a[rows[number]] for a in data))
        assert (model.n_iter_, model.stop_reason_) == (alone.n_iter_, alone.stop_reason_)
        assert_close(flat(model), flat(alone), "float32", 300)
        assert_close(model.loss_curve_, alone.loss_curve_, "float32", 100)
        assert model.validation_scores_ == pytest.approx(alone.validation_scores_, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dropout": 0.3, "scaling": "standard", "class_weight": "balanced"},
        {"early_stopping": True, "max_iter": 40, "n_iter_no_change": 2},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 0.1,
            "n_iter_no_change": 1,
            "max_iter": 30,
        },
        {"kind": clnn.MLPRegressor, "hidden_layer_sizes": (70, 3), "batch_size": 203},
    ],
)
def test_each_ends_as_it_would_alone(any_memory, options, monkeypatch):
    stacked, stack = [], many.Cohort
    monkeypatch.setattr(many, "Cohort", lambda q, p, *r: stacked.append(len(p)) or stack(q, p, *r))
    given = models(device=any_memory, **options)
    assert clnn.fit_many(given, X, Y, WEIGHTS) == given and stacked == [3]
    assert_as_alone(given, X, Y, WEIGHTS)


def test_they_match_scikit_learn():
    pairs = zip(clnn.fit_many(models(), X, Y), models(kind=Theirs), strict=True)
    for ours, theirs in pairs:
        assert_close(flat(ours), flat(theirs.fit(X, Y)), "float32", 300)


def test_more_models_take_no_more_launches(device, launches):
    counts = []
    for count in (2, 7):
        launches.clear()
        clnn.fit_many(models(count, device=device, max_iter=2), X, Y)
        counts.append(len(launches))
    assert 0 < counts[0] == counts[1]


@pytest.mark.parametrize("options", [{}, {"scaling": "minmax"}, {"early_stopping": True}])
def test_folds(device, options):
    rows = [train for train, _ in KFold(5, shuffle=True, random_state=0).split(X)]
    assert_as_alone(
        clnn.fit_many(models(5, device=device, **options), X, Y, rows=rows), X, Y, rows=rows
    )


@settings(max_examples=10)
@given(st.lists(st.lists(st.integers(0, 202), min_size=40, max_size=41), min_size=1, max_size=4))
def test_any_rows_with_repeats(rows):
    fitted = clnn.fit_many(models(len(rows), clnn.MLPRegressor), X, Y, rows=rows)
    assert_as_alone(fitted, X, Y, rows=rows)


def test_a_mixed_list_a_frame_and_a_mask():
    mixed = [
        *models(2),
        *models(1, solver="lbfgs"),
        *models(1, connections=3),
        *models(2, clnn.MLPRegressor),
    ]
    frame, masks = pd.DataFrame(X, columns=list("abcdefg"), index=-np.arange(len(X))), [Y < 2] * 6
    assert_as_alone(clnn.fit_many(mixed, frame, Y, rows=masks), frame, Y, rows=masks)
    assert all(model.feature_names_in_[0] == "a" for model in mixed)
    sparse = scipy.sparse.csr_array(X)
    assert_as_alone(clnn.fit_many(models(), sparse, Y), sparse, Y)
    assert clnn.fit_many([], X, Y) == []


def test_devices_share_the_models_out(monkeypatch):
    pair, used = [with_family(clnn.get_device(), family) for family in ("cpu", "gpu")], []
    train = many._train_cohort
    monkeypatch.setattr(many, "_train_cohort", lambda s, d, *r: used.append(d) or train(s, d, *r))
    fitted = clnn.fit_many(models(8, device=pair), X, Y)
    assert set(used) == set(pair)
    assert_as_alone([model.set_params(device=None) for model in fitted], X, Y)


def test_models_beyond_the_memory_go_in_several_cohorts(device):
    small = replace(device, global_memory=2**18, max_buffer=2**18)
    assert_as_alone(clnn.fit_many(models(9, device=small), X, Y), X, Y)


def test_one_that_diverges_spoils_no_other(device):
    given = models(5, clnn.MLPRegressor, solver="sgd", activation="relu", device=device)
    given[1].learning_rate_init = 1e9
    with pytest.raises(ValueError, match=r"Model 1: .*diverged"):
        clnn.fit_many(given, X, Y)
    assert not hasattr(given.pop(1), "coefs_")
    assert_as_alone(given, X, Y)


def test_an_error_in_one_models_own_fit_costs_no_other_model():
    given = [*models(1, callback=lambda _: 1 / 0), *models(2)]
    with pytest.raises(ZeroDivisionError):
        clnn.fit_many(given, X, Y)
    assert [hasattr(model, "coefs_") for model in given] == [False, True, True]


def test_ctrl_c_keeps_the_finished_epochs(monkeypatch):
    press_ctrl_c_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        clnn.fit_many(given := models(), X, Y)
    assert [(model.n_iter_, model.stop_reason_) for model in given] == [(2, "interrupt")] * 3


def test_one_warning_tells_of_all_that_did_not_converge():
    with pytest.warns(ConvergenceWarning, match="3 of the 3") as heard:
        clnn.fit_many(models(), X, Y)
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("given", "more", "message"),
    [
        (models(1)[0], {}, "must be a list"),
        ([Theirs()], {}, "Model 0 is a"),
        (models(1) * 2, {}, "twice"),
        ([*models(1), clnn.MLPClassifier(alpha=-1)], {}, "Model 1: .*alpha"),
        (models(2), {"rows": [[0, 1]]}, "1 sets of rows for 2"),
        (models(1), {"rows": [[0, 203]]}, r"rows\[0\]"),
        (models(1), {"rows": [[]]}, r"rows\[0\]"),
        (models(1), {"rows": [[0.5]]}, r"rows\[0\]"),
        (models(1), {"sample_weight": [1, 2]}, "inconsistent"),
    ],
)
def test_bad_input(given, more, message):
    with pytest.raises(clnn.ClnnError, match=message):
        clnn.fit_many(given, X, Y, **more)
    assert not any(hasattr(model, "coefs_") for model in (given if type(given) is list else []))


def test_models_without_a_seed_take_the_rows_in_orders_of_their_own(device):
    start = [(np.ones((7, 1)), np.zeros(1))]
    twin = clnn.MLPRegressor(hidden_layer_sizes=(), initial_weights=start, batch_size=9, max_iter=1)
    first, second = clnn.fit_many([clone(twin).set_params(device=device) for _ in "ab"], X, Y)
    assert first.loss_ != second.loss_
