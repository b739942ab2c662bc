"""One call into each part. `make test-oldest` runs them on the oldest dependencies allowed."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import clnn
from clnn.cli import main
from tests.helpers import blobs

X, Y = blobs()


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "pso"])
def test_a_classifier_learns_and_is_saved(tmp_path, solver):
    frame = pd.DataFrame(X).add_prefix("x")
    model = clnn.MLPClassifier(8, solver=solver, learning_rate_init=0.02, random_state=0)
    assert model.fit(frame, Y).score(frame, Y) > 0.8
    clnn.save(model, tmp_path / "model")
    for copy in (clnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))


def test_a_regressor_learns_from_sparse_rows():
    rows, y = scipy.sparse.csr_array(X), X[:, 0]
    model = clnn.MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", random_state=0)
    assert model.fit(rows, y).score(rows, y) > 0.9


def test_a_boltzmann_machine():
    model = clnn.BernoulliRBM(4, random_state=0).fit(X > 0)
    logits = (X > 0) @ model.components_.T + model.intercept_hidden_
    np.testing.assert_allclose(model.transform(X > 0), 1 / (1 + np.exp(-logits)), atol=1e-5)


def test_products():
    dense = np.where(X[:30] > 1, X[:30], 0)
    matrix, gram = scipy.sparse.csr_array(dense), dense @ dense.T
    product = clnn.sparse.matmul(matrix, clnn.sparse.transpose(matrix))
    np.testing.assert_allclose(product.toarray(), gram, rtol=1e-4)
    np.testing.assert_allclose(clnn.matmul(dense, dense.T), gram, rtol=1e-4)
    network = clnn.SparseNetwork([matrix.T], 0, cap=np.inf)
    np.testing.assert_allclose(network.forward(matrix).toarray(), gram, rtol=1e-4)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv("table.csv", index=False)
    assert main(["train", "table.csv", "--solver", "rprop", "-o", "m", "--plot", "m.png"]) == 0
    assert main(["predict", "m", "table.csv", "-o", "predicted.csv"]) == 0
    assert (pd.read_csv("predicted.csv")["y"] == Y).mean() > 0.8
