"""What is held out, and what a tabular model learns from it: odds, intervals and importances."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate

import clnn
from clnn.datasets.splits import copies, held_out
from clnn.training.tabular.held_out import calibration
from tests.tabular.shop import QUICK, shop

SMALL = {"random_state": 0, "n_estimators": 4, "hidden_layer_sizes": (32, 32)}


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 9), st.integers(1, 2))
def test_no_group_is_parted_and_every_class_is_learned(groups, count, overlap):
    groups = np.array(groups)
    classes = (groups == 0) * 1
    for held in held_out(groups, classes, 0.125, count, np.random.RandomState(0), overlap):
        assert not set(groups[held]) & set(groups[~held])
        assert set(classes[~held]) == set(classes)


def test_held_out_rows_are_stratified_and_shared_by_pairs():
    classes = (np.arange(1600) < 80) * 1
    marks = np.array(held_out(np.arange(1600), classes, 0.125, 8, np.random.RandomState(0), 2))
    assert set(marks.sum(axis=0)) == {0, 2} and set(marks.sum(axis=1)) == {200}
    assert set(marks @ classes) <= {9, 10, 11}


def test_copies_are_one_group_and_rows_that_are_equal_by_chance_are_not():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(300, 3)).repeat(3, axis=0), random.normal(size=300).repeat(3)
    assert (pd.factorize(copies(list(x.T), y))[0] == np.arange(300).repeat(3)).all()
    x = random.integers(3, size=(900, 2))
    assert len(set(copies(list(x.T), x.sum(axis=1)))) == 900


@pytest.mark.parametrize("how", ["groups", "copies", "X_val"])
def test_what_holds_for_no_new_patient_is_not_believed(how):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 8)), random.integers(2, size=600)
    patients = np.arange(150).repeat(10)
    visits = x[patients] + (how != "copies") * 0.05 * random.normal(size=(1500, 8))
    more = {"groups": {"groups": patients}, "X_val": {"X_val": x[150:300], "y_val": y[150:300]}}
    model = clnn.TabularClassifier(**SMALL).fit(visits, y[patients], **more.get(how, {}))
    assert log_loss(y[300:], model.predict_proba(x[300:])) < 0.73  # over 2 if they are parted


def test_scikit_learn_routes_the_groups():
    X, y = shop(200)
    with sklearn.config_context(enable_metadata_routing=True):
        model = clnn.TabularRegressor(**QUICK).set_fit_request(groups=True)
        given = {"groups": np.arange(200) // 10}
        found = cross_validate(
            model, X, y, cv=GroupKFold(2), params=given, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    model.fit(X.iloc[rows], y[rows], groups=rows // 10)
    assert found["estimator"][0].validation_loss_curve_ == model.validation_loss_curve_


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"groups": [1, 2]}, "a label for each of 40 rows"),
        ({"groups": [None, *range(39)]}, "no label in 1 of"),
        ({"X_val": [[0]]}, "given together"),
        ({"X_val": [[0, 1]], "y_val": [0]}, "In X_val and y_val: X has 2 features"),
        ({"X_val": [[0]], "y_val": [7]}, "In X_val and y_val"),
    ],
)
def test_bad_groups_and_validation_sets(more, message):
    with pytest.raises(clnn.ClnnError, match=message):
        clnn.TabularClassifier(**QUICK).fit(np.arange(40.0)[:, None], np.arange(40) % 2, **more)


@pytest.mark.parametrize("width", [1, 3])
def test_calibration_undoes_a_scale_and_a_bias(width):
    random = np.random.default_rng(0)
    z = random.normal(size=(20000, width))
    truth = random.random(z.shape) < expit(z)
    if width > 1:
        truth = np.eye(width)[np.argmax(z + random.gumbel(size=z.shape), axis=1)]
    pairs = np.stack([3 * z + np.arange(1, width + 1)] * 2)
    calibrated = calibration(pairs, truth * 1.0, np.ones(len(z)), width > 1, 8)
    (last,) = calibrated([{"weights": np.array(3.0), "biases": np.arange(1.0, width + 1)}])
    assert last["weights"] == pytest.approx(1, abs=0.05)
    assert abs(last["biases"] - (width > 1) * last["biases"].mean()).max() < 0.06


def test_a_rare_class_gets_its_rate():
    random = np.random.default_rng(2)
    x = random.normal(size=(22000, 10))
    y = random.random(22000) < expit(x[:, 0] + 0.7 * x[:, 1] - 4.6)
    chances = clnn.TabularClassifier(0).fit(x[:2000], y[:2000]).predict_proba(x[2000:])[:, 1]
    assert 0.75 < chances.mean() / y[:2000].mean() < 1.33
    assert log_loss(y[2000:], chances) < log_loss(y[2000:], np.full(20000, y[:2000].mean()))


@pytest.mark.parametrize("scoring", [None, "roc_auc_ovr", "neg_log_loss"])
def test_classes_of_a_row_or_two(scoring):
    y = np.array([0] * 40 + [1] * 37 + [2, 2, 3])
    x = np.eye(4)[y] + np.random.default_rng(0).normal(0, 0.01, (80, 4))
    model = clnn.TabularClassifier(scoring=scoring, **SMALL).fit(x, y)
    assert model.score(x[:77], y[:77]) == 1 and model.predict_proba(x).shape == (80, 4)
    assert (
        clnn.TabularClassifier(**SMALL).fit(np.eye(24), range(24)).score(np.eye(24), range(24)) == 1
    )


def test_a_scorer_gets_both_values_of_a_rare_label():
    x = np.random.default_rng(0).normal(size=(240, 2))
    y = np.c_[x[:, 0] > 0, np.arange(240) < 2]
    model = clnn.TabularClassifier(scoring="roc_auc", **QUICK).fit(x, y)
    assert np.mean(model.predict(x)[:, 0] == y[:, 0]) > 0.8


def test_one_group_cannot_be_held_out():
    with pytest.warns(UserWarning, match="one group"):
        model = clnn.TabularRegressor(**QUICK).fit(np.eye(40), range(40), groups=[0] * 40)
    assert model.validation_loss_curve_ is None


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_and_follow_the_noise(coverage):
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, (12000, 1))
    y = np.c_[x[:, 0] * (10 + random.exponential(size=12000)), random.normal(size=12000)]
    model = clnn.TabularRegressor(**SMALL).fit(x[:6000], y[:6000])
    low, high = model.predict_interval(x[6000:], coverage)
    inside = (low <= y[6000:]) & (y[6000:] <= high)
    assert abs(inside.mean(axis=0) - coverage).max() < 0.04
    low, high = model.predict_interval([[1.2], [4.8]], coverage)
    assert (high - low)[1, 0] > 2 * (high - low)[0, 0]


def test_intervals_need_held_out_rows_and_a_coverage():
    model = clnn.TabularRegressor(early_stopping=False, **QUICK).fit(*(data := shop(100)))
    for coverage, message in ((0.9, "no held-out errors"), (90, "between 0 and 1")):
        with pytest.raises(clnn.ClnnError, match=message):
            model.predict_interval(data[0], coverage)


def test_importances_are_the_columns_shares():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"same": 1, "noise": random.normal(size=2000), "a": random.normal(size=2000)})
    X["b"] = random.choice(["up", "down"], 2000)
    model = clnn.TabularRegressor(**SMALL).fit(X, 2 * X["a"] + np.where(X["b"] == "up", 1, -1))
    np.testing.assert_allclose(model.feature_importances_, [0, 0, 0.8, 0.2], atol=0.04)


def test_predicting_takes_memory_for_a_block_of_rows():
    x = np.random.default_rng(0).normal(size=(40000, 2))
    model = clnn.TabularClassifier(**QUICK | {"n_estimators": 8}).fit(x[:600], np.arange(600) % 200)
    tracemalloc.start()
    model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40000 * 200 * 8 * 4 / 2  # half of all the members' logits
