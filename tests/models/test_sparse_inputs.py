"""A sparse X costs its entries, and gives scikit-learn's model."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import neural_network

import clnn
from tests.helpers import assert_close, flat, needs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = sp.random(230, 1500, 0.01, "csr", random_state=0)
Y = (X @ np.random.default_rng(0).normal(size=(1500, 3))).argmax(axis=1)
SMALL = {"hidden_layer_sizes": (13,), "max_iter": 4, "batch_size": 16, "random_state": 0}


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.5},
        {"early_stopping": True},
        {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1},
        {"solver": "lbfgs"},
    ],
)
def test_the_model_is_scikit_learns(device, options):
    needs("float64")
    weights = 1 + np.arange(230) % 3
    ours = clnn.MLPClassifier(**SMALL | options, dtype="float64", device=device).fit(X, Y, weights)
    theirs = neural_network.MLPClassifier(**SMALL | options).fit(X, Y, sample_weight=weights)
    assert ours.__clnn_fitted__().network.reads_entries
    assert_close(flat(ours), flat(theirs), "float64", 1e6)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-9)
    for rows in (X, X[:1], X[:40].tocoo(), X[:3].toarray(), sp.csr_array((2, 1500))):
        assert_close(ours.predict_proba(rows), theirs.predict_proba(rows), "float64", 1e6)


def test_partial_fit_may_change_between_sparse_and_dense():
    ours, theirs = clnn.MLPClassifier(**SMALL), neural_network.MLPClassifier(**SMALL)
    for model in (ours, theirs):
        for rows in (X[:16], X[:16].toarray(), X[:16], X[:16]):
            model.partial_fit(rows, Y[:16], classes=[0, 1, 2])
    assert_close(flat(ours), flat(theirs), "float32", 100)


def test_validation_on_dense_rows_and_a_saved_copy(device, tmp_path):
    model = clnn.MLPClassifier(**SMALL, scaling="minmax", device=device)
    curve = model.fit(X, Y, X_val=X[:50], y_val=Y[:50]).validation_loss_curve_
    model.fit(X, Y, X_val=X[:50].toarray(), y_val=Y[:50])
    assert model.validation_loss_curve_ == pytest.approx(curve)
    clnn.save(model, tmp_path / "m")
    expected = model.predict_proba(X[:9].toarray())
    for twin in (clnn.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert twin.coefs_[0].flags.c_contiguous
        assert_close(twin.predict_proba(X[:9]), expected, "float32", 20)


def test_a_model_of_dense_rows_predicts_sparse_ones_and_sees_edits(device):
    for rows in (X.toarray(), X):
        model = clnn.MLPRegressor(**SMALL, device=device).fit(rows, Y)
        for _ in range(2):
            assert_close(model.predict(X), model.predict(X.toarray()), "float32", 20)
            model.coefs_[0] *= 2


def test_a_few_rows_are_checked():
    model = clnn.MLPClassifier(**SMALL, activation="tanh").fit(X, Y)
    twice = sp.csr_array(([1, 2, 3], np.int64([9, 4, 9]), [0, 3]), (1, 1500))
    assert_close(model.predict_proba(twice), model.predict_proba(twice.toarray()), "float32", 20)
    for name, value, message in (
        ("data", np.inf, "infinity"),
        ("indices", 1500, "< 1500"),
        ("indices", 2**32, "< 1500"),
        ("indptr", 9, "index pointer"),
    ):
        bad = twice.astype(float)
        bad.indices = bad.indices.astype(np.int64)
        getattr(bad, name)[0] = value
        with pytest.raises(ValueError, match=message):
            model.predict(bad)


def test_lazy_updates_leave_unseen_features_as_they_began(device):
    unseen, began = X.getnnz(axis=0) == 0, np.random.RandomState(0).uniform(-1, 1, (1500, 13))
    began = (began * np.sqrt(6 / 1513)).astype("f")
    for is_lazy in (True, False):
        model = clnn.MLPClassifier(**SMALL, lazy_updates=is_lazy, device=device).fit(X, Y)
        assert np.allclose(model.coefs_[0][unseen], began[unseen], atol=1e-7) == is_lazy


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X.toarray(), {}, "needs a sparse X"),
        (X, {"solver": "lbfgs"}, "needs adam"),
        (X, {"variant": "sample"}, "needs variant='auto'"),
        (X, {"connections": 5}, "without connections"),
    ],
)
def test_lazy_updates_are_refused_where_they_cannot_work(rows, options, message):
    with pytest.raises(ValueError, match=message):
        clnn.MLPClassifier(**SMALL | options, lazy_updates=True).fit(rows, Y)


@pytest.mark.parametrize("sizes", [(3,), (77,), (20, 5)])
def test_an_rbm_transforms_by_entries(device, sizes, launches, monkeypatch):
    machine = clnn.RBMStack(sizes, n_iter=1, random_state=0, device=device).fit(X)
    expected = machine.transform(X.toarray())
    assert_close(machine.transform(X), expected, "float32", 20)
    assert "transform" in launches
    monkeypatch.setattr("clnn.runtime.feed.window_rows", lambda *_: 100)
    assert_close(machine.transform(X), expected, "float32", 20)


def test_an_rbms_nan_is_reported_where_it_is_read():
    machine = clnn.BernoulliRBM(3, n_iter=0).fit(X)
    machine.components_[0, X.indices[0]] = np.nan
    with pytest.raises(ValueError, match="weights contain NaN"):
        machine.transform(X)
