"""Early stopping by a scorer, validation weights, and the outputs of inner layers."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit, softmax
from sklearn import metrics

import clnn
from tests.helpers import blobs
from tests.reference import mlp as reference

X, Y = blobs(400)
NAMES = np.array(["ant", "bee", "cat"])[Y]
WEIGHTS = np.random.default_rng(0).uniform(0, 5, 150)
SET = {"X_val": X[250:], "y_val": NAMES[250:]}


def model(**options):
    return clnn.MLPClassifier(8, **{"max_iter": 12, "random_state": 0} | options)


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "pso"])
@pytest.mark.parametrize("name", ["f1_macro", "roc_auc_ovr", "neg_log_loss"])
def test_the_best_epoch_by_the_scorer_is_kept(solver, name):
    fitted = model(scoring=name, solver=solver)
    fitted.fit(X[:250], NAMES[:250], **SET, sample_weight_val=WEIGHTS)
    score = metrics.get_scorer(name)(fitted, *SET.values(), sample_weight=WEIGHTS)
    assert score == pytest.approx(max(fitted.validation_scores_), abs=1e-6)
    assert fitted.best_validation_score_ == max(fitted.validation_scores_)
    assert len(fitted.validation_scores_) == fitted.n_iter_


def test_a_function_sees_a_whole_model_and_the_callers_rows():
    frame, seen = pd.DataFrame(X, columns=list("abcdefg")), []

    def third_is_best(fitted, rows, labels):
        assert list(rows.columns) == list("abcdefg") and set(labels) == set(NAMES)
        seen.append((fitted.coefs_[0].copy(), fitted.predict(frame[:2])))
        return -abs(len(seen) - 3)

    fitted = model(scoring=third_is_best, early_stopping=True, n_iter_no_change=2).fit(frame, NAMES)
    assert (fitted.n_iter_, fitted.stop_reason_) == (6, "no_change")
    np.testing.assert_array_equal(fitted.coefs_[0], seen[2][0])
    clnn.save(fitted, file := io.BytesIO())
    assert clnn.load(io.BytesIO(file.getvalue())).scoring is None


def test_a_regressors_scorer_sees_unscaled_values():
    y = 1000 * X[:, 0] + 5000
    fitted = clnn.MLPRegressor(scoring="neg_mean_absolute_error", scaling="standard", max_iter=9)
    fitted.fit(X[:250], y[:250], X_val=X[250:], y_val=y[250:])
    error = metrics.mean_absolute_error(y[250:], fitted.predict(X[250:]))
    assert fitted.best_validation_score_ == pytest.approx(-error, rel=1e-5)


def test_a_warm_start_that_only_gets_worse_keeps_its_weights():
    fitted = model(scoring="neg_log_loss", learning_rate_init=0.05).fit(X[:250], NAMES[:250], **SET)
    before = fitted.coefs_[0].copy()
    fitted.set_params(warm_start=True).fit(X[:250], np.roll(NAMES[:250], 1), **SET)
    np.testing.assert_array_equal(fitted.coefs_[0], before)


def test_validation_weights_weigh_the_loss():
    fitted = model().fit(X[:250], NAMES[:250], **SET, sample_weight_val=WEIGHTS)
    loss = metrics.log_loss(NAMES[250:], fitted.predict_proba(X[250:]), sample_weight=WEIGHTS)
    assert min(fitted.validation_loss_curve_) == pytest.approx(loss, rel=1e-5)
    with pytest.raises(ValueError, match="sample_weight_val needs X_val"):
        model().fit(X, Y, sample_weight_val=WEIGHTS)
    with pytest.raises(ValueError, match=r"X_val.*shape \(3,\)"):
        model().fit(X, NAMES, **SET, sample_weight_val=[1, 2, 3])


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("f1macro", "Did you mean 'f1_macro'"),
        ("f1", "scoring='f1' failed on the validation set"),
        (metrics.f1_score, "make_scorer"),
        (lambda *_: np.nan, "gave nan"),
    ],
)
@pytest.mark.parametrize("kind", [clnn.MLPClassifier, clnn.TabularClassifier])
def test_bad_scorers(kind, scoring, message):
    with pytest.raises(ValueError, match=message):
        kind(scoring=scoring, early_stopping=True, max_iter=2).fit(X, Y)


def test_a_scorer_without_a_validation_set_warns():
    with pytest.warns(UserWarning, match="no validation set"):
        model(scoring="accuracy").fit(X, Y)


def test_a_checkpoint_knows_its_scorer(tmp_path):
    def own(fitted, rows, labels):
        return fitted.score(rows, labels)

    options = {"checkpoint": tmp_path / "c", "early_stopping": True}
    model(scoring=own, max_iter=3, **options).fit(X, Y)
    resumed = model(scoring=own, **options).fit(X, Y)
    assert resumed.loss_curve_ == model(scoring=own, early_stopping=True).fit(X, Y).loss_curve_
    with pytest.raises(ValueError, match=r"scoring=.*own"):
        model(**options).fit(X, Y)


def test_each_tabular_network_keeps_its_best_epoch_by_the_scorer():
    calls = []

    def second_is_best(fitted, rows, labels):
        assert fitted.predict_proba(rows).shape == (len(labels), 3) and labels[0] in NAMES
        calls.append(1)
        return float(len(calls) in (3, 4))

    fitted = clnn.TabularClassifier(0, n_estimators=2, max_iter=4, scoring=second_is_best)
    assert fitted.fit(X, NAMES).best_epochs_.tolist() == [2, 2]


@pytest.mark.parametrize(
    "options", [{}, {"connections": 4}, {"dropout": 0.2, "activation": "gelu"}]
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_hidden_outputs_and_decision_function(device, options, form):
    fitted = clnn.MLPClassifier((9, 70), max_iter=2, scaling="standard", device=device, **options)
    fitted.fit(X, Y)
    case = reference.Case("float32", fitted.activation, "softmax", "log_loss")
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    inputs, sums = reference.forward(case, fitted.coefs_, fitted.intercepts_, scaled)
    for layer, expected in ((0, inputs[1]), (1, inputs[2]), (-1, inputs[2]), (-2, inputs[1])):
        np.testing.assert_allclose(fitted.hidden_outputs(form(X), layer), expected, atol=1e-5)
    np.testing.assert_allclose(fitted.decision_function(form(X)), sums[-1], atol=1e-5)
    with pytest.raises(ValueError, match="from -2 to 1"):
        fitted.hidden_outputs(X, 2)


def test_hidden_outputs_of_text():
    words = scipy.sparse.random_array((60, 900), density=0.01, format="csr", random_state=0)
    fitted = clnn.MLPRegressor(hidden_layer_sizes=5, max_iter=2).fit(words, X[:60, 0])
    expected = np.maximum(words @ fitted.coefs_[0] + fitted.intercepts_[0], 0)
    np.testing.assert_allclose(fitted.hidden_outputs(words), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [clnn.MLPClassifier, clnn.TabularClassifier])
def test_decisions_give_the_probabilities(kind):
    two, three, several = (kind(max_iter=2).fit(X, y) for y in (Y == 1, Y, X[:, :3] > 0))
    for found, expected in (
        (expit(two.decision_function(X)), two.predict_proba(X)[:, 1]),
        (softmax(three.decision_function(X), axis=1), three.predict_proba(X)),
        (expit(several.decision_function(X)), several.predict_proba(X)),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["f1", "average_precision"])
def test_the_second_of_two_named_classes_is_the_positive_one(name):
    named, numbered = (
        model(scoring=name, early_stopping=True).fit(X, y)
        for y in (np.where(Y, "yes", "no"), Y > 0)
    )
    assert named.validation_scores_ == pytest.approx(numbered.validation_scores_)
