"""A change of import is all that it takes."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import neural_network
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import clnn
from tests.helpers import blobs, flat, needs

X, Y = blobs()
TASKS = {
    "multiclass": ("MLPClassifier", Y, {}),
    "binary": ("MLPClassifier", np.array(["no", "yes"])[Y % 2], {}),
    "multilabel": ("MLPClassifier", (X[:, :4] > 0).astype(int), {}),
    "regression": ("MLPRegressor", X[:, 0] * X[:, 1], {}),
    "multioutput": ("MLPRegressor", X[:, :3] ** 2, {}),
    "poisson": ("MLPRegressor", Y, {"loss": "poisson"}),
}
CURVES = ("loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_")
COUNTS = ("n_iter_", "t_", "n_layers_", "n_outputs_", "n_features_in_", "out_activation_")


def pair(task, device=None, dtype="float64", **parameters):
    needs(dtype)
    name, y, fixed = TASKS[task]
    parameters = (
        {"hidden_layer_sizes": (9, 5), "max_iter": 8, "random_state": 3} | fixed | parameters
    )
    if parameters.get("solver") != "lbfgs":
        parameters.setdefault("batch_size", 32)
    ours = getattr(clnn, name)(**parameters, dtype=dtype, device=device)
    return ours, getattr(neural_network, name)(**parameters), y


def assert_same(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(flat(ours), flat(theirs), atol=tolerance, rtol=0)
    for name in COUNTS:
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in CURVES:
        curve = getattr(theirs, name)
        assert getattr(ours, name) == (curve and pytest.approx(curve, rel=tolerance)), name
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    mine, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
    np.testing.assert_allclose(mine, expected, atol=10 * tolerance, rtol=0, strict=True)
    if hasattr(ours, "classes_"):
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@parametrize_with_checks([clnn.MLPClassifier(), clnn.MLPRegressor()])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in getattr(check, "func", check).__name__:
        needs("float64")  # it allows a difference of 1e-7, which is float32's rounding
        estimator = clone(estimator).set_params(dtype="float64")
    check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_same_parameters_and_defaults(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (clnn, neural_network))
    assert [(p.name, p.default, p.kind) for p in theirs.values()] == [
        (p.name, p.default, p.kind) for p in list(ours.values())[: len(theirs)]
    ]


@pytest.mark.parametrize("task", TASKS)
def test_step_for_step_in_float32(device, task):
    ours, theirs, y = pair(task, device, "float32", shuffle=False)
    assert_same(ours.fit(X, y), theirs.fit(X, y), 1e-5)
    assert ours.coefs_[0].dtype == np.float32
    assert {name for name in vars(theirs) if name.endswith("_")} <= set(vars(ours))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": 4, "batch_size": "auto", "alpha": 2},
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"tol": 0.02, "n_iter_no_change": 2, "max_iter": 99},
        {"early_stopping": True, "n_iter_no_change": 3, "max_iter": 99, "learning_rate_init": 0.03},
        {"solver": "sgd", "activation": "logistic"},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 0.01,
            "n_iter_no_change": 1,
            "max_iter": 99,
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["binary", "multioutput"])
def test_step_for_step_with_shuffling_and_weights(task, parameters):
    ours, theirs, y = pair(task, **parameters)
    weights = np.random.default_rng(1).random(len(X)) + 0.1
    assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights))


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_lbfgs(task):
    ours, theirs, y = pair(task, solver="lbfgs", activation="tanh")
    np.testing.assert_allclose(flat(ours.fit(X, y)), flat(theirs.fit(X, y)), atol=1e-8)
    assert (ours.n_iter_, ours.loss_) == (theirs.n_iter_, pytest.approx(theirs.loss_))
    assert not hasattr(ours, "partial_fit")


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_partial_fit_keeps_the_optimiser_through_pickling(task):
    ours, theirs, y = pair(task)
    classes = {"multiclass": {"classes": [0, 1, 2]}, "multilabel": {"classes": range(4)}}.get(
        task, {}
    )
    for rows in (Y < 2, Y == 2, Y >= 0):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(X[rows], y[rows], **classes)))
        theirs.partial_fit(X[rows], y[rows], **classes)
    assert_same(ours, theirs)


def test_warm_start():
    ours, theirs, y = pair("multiclass", warm_start=True)
    for model in (ours, theirs):
        model.fit(X, y).coefs_[0][0] = 0  # edits to the weights count
        model.set_params(max_iter=3).fit(X, y)
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.coo_array]
)
def test_sparse_input(device, kind, same_rounding):
    dense = X * (X > 0.5)
    ours, _, y = pair("multiclass", device, "float32")
    expected = clone(ours).fit(dense, y).predict_proba(dense)
    np.testing.assert_array_equal(ours.fit(kind(dense), y).predict_proba(kind(dense)), expected)


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy(device, same_rounding):
    model = clnn.MLPClassifier(3, max_iter=1, device=device).fit(X, Y)
    ragged = scipy.sparse.csr_array(([1.0, 2.0, 4.0], [5, 0, 5], [0, 3, 3]), (2, 7))
    np.testing.assert_array_equal(
        model.predict_proba(ragged), model.predict_proba(ragged.toarray())
    )
    assert ragged.indices.tolist() == [5, 0, 5]


def test_data_frames_and_string_labels():
    frame = pd.DataFrame(X, columns=list("abcdefg")).assign(g=X[:, 6] > 0)
    labels = pd.Series(["ant", "bee", "cat"], dtype="category")[Y]
    model = clnn.MLPClassifier(random_state=0).fit(frame, labels)
    assert model.feature_names_in_.tolist() == list("abcdefg")
    assert (model.predict(frame) == labels.to_numpy()).mean() > 0.9
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("gfedcba")])


@pytest.mark.filterwarnings("error:.*sum to one")
def test_probabilities_suit_the_metrics():
    model = clnn.MLPClassifier(max_iter=5).fit(X, Y)
    assert log_loss(Y, model.predict_proba(X)) < 2
    assert model.predict_proba(X.astype("f")).dtype == np.float32
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), clnn.MLPClassifier(10, max_iter=60, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [1e-6, 0.02]}
    parallel, serial = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n).fit(X, Y) for n in (2, 1))
    assert parallel.best_index_ == 1 and parallel.best_score_ > 0.85
    assert parallel.best_score_ == serial.best_score_
