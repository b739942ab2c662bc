import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

import clnn
from clnn import MLPClassifier, MLPRegressor, SparseNetwork
from clnn.cli import main
from clnn.network.backprop import VARIANTS
from tests.helpers import assert_close, blobs, flat
from tests.reference import sparse_network as reference

X, y = blobs(rows=150, features=11)
CASES = {
    "classes": (MLPClassifier, {}, np.array(["a", "b", "c"])[y]),
    "binary": (MLPClassifier, {"scaling": "standard"}, y == 1),
    "multilabel": (MLPClassifier, {}, (X[:, :3] > 0).astype(int)),
    "squared error": (MLPClassifier, {"loss": "squared_error"}, y),
    "regression": (MLPRegressor, {"scaling": "minmax"}, X[:, :2] * 100),
    "poisson": (MLPRegressor, {"loss": "poisson"}, y),
}


def fitted(case="classes", **parameters):
    kind, own, targets = CASES[case]
    model = kind(hidden_layer_sizes=(20, 13), max_iter=5, random_state=0, **own | parameters)
    return model.fit(X, targets)


def test_each_hidden_layer_keeps_its_largest_weights():
    model = fitted()
    before = flat(model)
    network = SparseNetwork.from_mlp(model, 0.25)
    assert [w.nnz for w in network.weights] == [55, 65] and network.widths == (11, 20, 13)
    for kept, coef in zip(network.weights, model.coefs_, strict=False):
        mask = kept.toarray() != 0
        np.testing.assert_array_equal(kept.toarray(), coef * mask)
        assert np.abs(coef[mask]).min() >= np.abs(coef[~mask]).max()
    np.testing.assert_array_equal(flat(model), before)
    expected = reference.forward(network.weights, model.intercepts_[:2], None, X)
    assert_close(network.forward(X).toarray(), expected, np.float32, 20)


@pytest.mark.parametrize("variant", ["csc", "tiled"])
@pytest.mark.parametrize("case", CASES)
def test_it_predicts_as_the_mlp_does_with_the_same_weights(device, case, variant):
    model = fitted(case)
    network = SparseNetwork.from_mlp(model, 0.4, device=device, variant=variant)
    model.coefs_[:2] = [w.toarray() for w in network.weights]
    for samples in (X, sp.csr_array(X * (X > 1))):
        if isinstance(model, MLPRegressor):
            assert_close(network.predict(samples), model.predict(samples), np.float32, 50)
        else:
            assert_close(network.predict_proba(samples), model.predict_proba(samples), "f4", 50)
            np.testing.assert_array_equal(network.predict(samples), model.predict(samples))
    assert hasattr(network, "predict_proba") == hasattr(model, "predict_proba")
    assert network.score(X, CASES[case][2]) == pytest.approx(model.score(X, CASES[case][2]), 1e-5)


def test_a_row_whose_hidden_units_all_die_still_gets_its_output():
    model = fitted()
    model.intercepts_[0][:] = model.intercepts_[1][:] = -1
    samples = np.vstack([np.zeros((200, 11)), X * 9])
    network = SparseNetwork.from_mlp(model)
    assert_close(network.predict_proba(samples), model.predict_proba(samples), "f4", 100)


@pytest.mark.parametrize(
    ("solver", "variant"),
    [("adam", name) for name in VARIANTS] + [(s, "auto") for s in ("sgd", "rprop", "lbfgs", "pso")],
)
def test_fine_tuning_holds_the_mask(device, solver, variant):
    model = fitted()
    model.intercepts_[0][:] = 0
    before = [w.toarray() for w in SparseNetwork.from_mlp(model, 0.3).weights]
    model.set_params(density=0.3, warm_start=True, solver=solver, variant=variant, device=device)
    model.set_params(max_iter=30).fit(X, CASES["classes"][2])
    for old, new in zip(before, model.coefs_, strict=False):
        np.testing.assert_array_equal(old != 0, new != 0)
        assert (old != new).any()
    assert model.coefs_[-1].all() and model.intercepts_[0].any()


def test_momentum_from_before_the_pruning_revives_nothing():
    model = fitted().set_params(density=0.1)
    model.partial_fit(X, CASES["classes"][2])
    assert [np.count_nonzero(coef) for coef in model.coefs_] == [22, 26, 39]


def test_fine_tuning_wins_the_accuracy_back():
    X, y = load_digits(return_X_y=True)
    train, test = (X[::2] / 16, y[::2]), (X[1::2] / 16, y[1::2])
    model = MLPClassifier((128, 128), max_iter=40, batch_size=32, random_state=0).fit(*train)
    dense, cut = model.score(*test), SparseNetwork.from_mlp(model, 0.1).score(*test)
    model.set_params(density=0.1, warm_start=True, max_iter=80).fit(*train)
    assert cut + 0.05 < dense < SparseNetwork.from_mlp(model).score(*test) + 0.02


@pytest.mark.parametrize("case", CASES)
def test_it_saves_and_pickles_without_the_dense_weights(tmp_path, case):
    kind, own, targets = CASES[case]
    frame = pd.DataFrame(X, columns=list("abcdefghijk"))
    model = kind(hidden_layer_sizes=(200, 200), max_iter=1, **own).fit(frame, targets)
    network = SparseNetwork.from_mlp(model, 0.02)
    clnn.save(network, tmp_path / "a.clnn")
    assert max((tmp_path / "a.clnn").stat().st_size, len(pickle.dumps(network))) < 25_000
    for copy in (clnn.load(tmp_path / "a.clnn"), pickle.loads(pickle.dumps(network))):
        np.testing.assert_array_equal(copy.predict(frame), network.predict(frame))
        with pytest.raises(ValueError, match="feature names"):
            copy.predict(frame.iloc[:, ::-1])


def test_the_predict_command_takes_it(tmp_path, capsys):
    network = SparseNetwork.from_mlp(fitted(), 0.5)
    clnn.save(network, tmp_path / "a.clnn")
    np.savetxt(tmp_path / "a.csv", X, delimiter=",")
    command = ["predict", str(tmp_path / "a.clnn"), str(tmp_path / "a.csv")]
    assert main(command) == 0
    assert capsys.readouterr().out.split()[1:] == network.predict(X).tolist()
    clnn.save(SparseNetwork([np.eye(11)], 0), tmp_path / "a.clnn")
    assert main(command) == 1 and "does not predict" in capsys.readouterr().err


def test_what_cannot_be_pruned_is_named():
    with pytest.raises(NotFittedError):
        SparseNetwork.from_mlp(MLPClassifier(), 0.1)
    for model, density, message in [
        (fitted(), 0, "density must be above 0"),
        (fitted(), 5, "at most 1"),
        (neural_network.MLPClassifier(), 0.1, "clnn's MLPClassifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            SparseNetwork.from_mlp(model, density)
