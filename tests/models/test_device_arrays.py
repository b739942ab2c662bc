"""Models take arrays that are on a device, and answer as they do for NumPy's."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import clnn
from tests.helpers import assert_close, blobs, flat

X, Y = blobs(300, 20)
X = X.astype(np.float32)
pytestmark = pytest.mark.usefixtures("same_rounding")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scaling": "standard", "early_stopping": True},
        {"solver": "lbfgs"},
        {"solver": "pso", "swarm_size": 4},
        {"connections": 3, "rewire": "rigl"},
        {"connections": 3, "rewire": "set"},
    ],
)
@pytest.mark.parametrize("given", [X, np.asfortranarray(X), (4 * X).astype(np.int16)])
def test_a_perceptron(any_memory, options, given):
    def model():
        return clnn.MLPClassifier(6, max_iter=2, random_state=0, device=any_memory, **options)

    there, labels = (clnn.to_device(array, device=any_memory) for array in (given, Y))
    ours, usual = model().fit(there, labels), model().fit(given, Y)
    assert_close(flat(ours), flat(usual), "float32", 100)
    assert np.array_equal(ours.predict_proba(there), ours.predict_proba(given))
    assert ours.score(there, labels) == ours.score(given, Y)


def test_the_rows_are_not_copied(any_memory):
    there = clnn.to_device(np.abs(X) / np.abs(X).max(), device=any_memory)
    options = {"random_state": 0, "device": any_memory}
    fitness = clnn.SwarmFitness((20, 2, 1), there, Y, device=any_memory)
    positions = np.random.default_rng(0).normal(size=(200, fitness.n_weights)).astype("f")
    swarm = clnn.to_device(positions, device=any_memory)
    with clnn.profile() as recorded:
        clnn.MLPRegressor(hidden_layer_sizes=4, max_iter=1, **options).fit(
            there, Y, X_val=there, y_val=Y
        ).predict(there)
        hidden = clnn.BernoulliRBM(3, n_iter=1, **options).fit(there).transform(there)
        losses = fitness(swarm)
    assert not {X.nbytes, positions.nbytes} & {copy.bytes for copy in recorded.copies}
    assert np.array_equal(
        hidden, clnn.BernoulliRBM(3, n_iter=1, **options).fit_transform(there.get())
    )
    assert np.array_equal(losses, fitness(positions))


def test_rows_that_must_stream_or_be_cut(any_memory, monkeypatch):
    model = clnn.MLPClassifier(6, max_iter=2, random_state=0, device=any_memory)
    there = clnn.to_device(X, device=any_memory)
    expected = model.fit(X, Y).predict(X)
    monkeypatch.setattr("clnn.network.fitted._MOST_OUTPUTS", 1)
    assert np.array_equal(model.predict(there), expected)
    model.set_params(device=replace(any_memory, global_memory=2**16))
    assert np.array_equal(model.fit(there, Y).predict(there), expected)


def test_other_models_and_sparse_rows(any_memory, tmp_path):
    options, rows = {"random_state": 0, "device": any_memory}, scipy.sparse.csr_array(X * (X > 0))
    there, sparse = (clnn.to_device(x, device=any_memory) for x in (X, rows))
    machine = clnn.GaussianRBM(3, n_iter=1, **options).fit(there)
    assert np.array_equal(machine.reconstruct(there), machine.reconstruct(X))
    model = clnn.MLPClassifier(4, max_iter=1, checkpoint=tmp_path / "fit", **options).fit(there, Y)
    assert np.array_equal(model.predict(sparse), model.predict(rows))
    network = clnn.SparseNetwork.from_mlp(model, 0.5)
    assert np.array_equal(network.predict(there), network.predict(X))


def test_bad_rows_get_the_usual_messages(any_memory):
    model = clnn.MLPClassifier(4, max_iter=1, device=any_memory).fit(X, Y)
    flawed = X.copy()
    flawed[7, 3] = np.nan
    for bad, message in (
        (flawed, "NaN"),
        (X[:, :5], "5 features"),
        (X[0], "2D array"),
        (X[:0], "0 sample"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(clnn.to_device(bad, device=any_memory))
    with pytest.warns(UserWarning, match="Bernoulli units take values in 0..1"):
        clnn.BernoulliRBM(2, n_iter=1, device=any_memory).fit(clnn.to_device(X, device=any_memory))
