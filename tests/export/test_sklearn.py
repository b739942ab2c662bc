"""Models on their way to and from scikit-learn."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network as theirs
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

import clnn
from tests.helpers import blobs, flat

X, Y = blobs()
RAW = pd.DataFrame(X * 50 + 1e4, columns=list("abcdefg"))
CASES = {
    "two": ("MLPClassifier", np.where(Y, "no", "yes"), {"solver": "sgd"}),
    "three": ("MLPClassifier", Y * 3, {"activation": "tanh"}),
    "multilabel": ("MLPClassifier", (X[:, :3] > 0).astype(int), {}),
    "values": ("MLPRegressor", 9 * X[:, :2] + 4, {"solver": "sgd", "learning_rate": "invscaling"}),
    "counts": ("MLPRegressor", Y * 2.0, {"loss": "poisson"}),
}
SMALL = {"hidden_layer_sizes": (8, 5), "max_iter": 5, "random_state": 0, "batch_size": 40}


def assert_alike(first, second, rows, tolerance):
    for method in ("predict", "predict_proba", "transform"):
        if hasattr(first, method):
            found, expected = (getattr(model, method)(rows) for model in (first, second))
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("case", CASES)
def test_an_imported_model_trains_on_step_for_step(case):
    kind, y, options = CASES[case]
    source = getattr(theirs, kind)(**SMALL, **options).fit(X, y)
    clnn.save(clnn.from_sklearn(source), file := io.BytesIO())
    model = clnn.load(io.BytesIO(file.getvalue()))
    assert_alike(model, source, X, 1e-12)
    for own in (model, source):
        own.partial_fit(X, y)
    np.testing.assert_allclose(flat(model), flat(source), atol=1e-9)
    for own in (model, source):
        own.set_params(warm_start=True).fit(X, y)
    np.testing.assert_allclose(model.loss_curve_, source.loss_curve_, rtol=1e-7)


@pytest.mark.parametrize("options", [{"solver": "lbfgs"}, {"early_stopping": True}])
def test_scalers_become_the_models_scaling(options):
    scalers = preprocessing.RobustScaler(), preprocessing.MinMaxScaler((-1, 1))
    scalers += preprocessing.MaxAbsScaler(), preprocessing.StandardScaler(with_mean=False)
    source = make_pipeline(*scalers, theirs.MLPClassifier(**SMALL, **options)).fit(RAW, Y)
    model = clnn.from_sklearn(source, dtype="float32", warm_start=True)
    assert_alike(model, source, RAW, 1e-5)
    assert model.fit(RAW, Y).loss_ < source[-1].loss_


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("more", [{}, {"early_stopping": True}])
def test_scaling_is_folded_into_the_weights(case, more):
    kind, y, options = CASES[case]
    model = getattr(clnn, kind)(scaling="standard", **SMALL, **options, **more).fit(RAW, y)
    pickled = pickle.dumps(clnn.to_sklearn(model))
    assert b"clnn" not in pickled
    assert_alike(model, pickle.loads(pickled), RAW, 1e-5)
    plain = clnn.to_sklearn(getattr(clnn, kind)(**SMALL, **options, **more).fit(X, y))
    assert len(plain.set_params(warm_start=True).fit(X, y).loss_curve_) == 10


def test_training_that_scikit_learn_lacks_gives_a_warning():
    options = {"loss": "huber", "solver": "adamw", "connections": 3, "dropout": 0.1}
    model = clnn.MLPRegressor(**SMALL, **options).fit(X, Y)
    with pytest.warns(
        UserWarning, match="solver='adamw', loss='huber', dropout=0.1, connections=3"
    ):
        assert_alike(model, clnn.to_sklearn(model), X, 1e-5)


def test_machines_go_both_ways():
    bits = (X > 0).astype(float)
    source = theirs.BernoulliRBM(6, random_state=0).fit(bits)
    assert_alike(model := clnn.from_sklearn(source), source, bits, 1e-12)
    assert_alike(back := clnn.to_sklearn(model.partial_fit(bits)), model, bits, 1e-12)
    assert not np.array_equal(back.components_, source.components_)
    back.partial_fit(bits[:10])
    assert back.gibbs(bits).shape == bits.shape
    assert len(back.get_feature_names_out()) == 6


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (clnn.MLPClassifier(activation="gelu", max_iter=1), "activation='gelu'"),
        (clnn.MLPClassifier(loss="squared_error", max_iter=1), "loss='squared_error'"),
        (clnn.MLPRegressor(output_activation="logistic", max_iter=1), "output_activation"),
        (clnn.GaussianRBM(2), "GaussianRBM"),
    ],
)
def test_what_scikit_learn_cannot_compute_is_named(model, name):
    with pytest.raises(ValueError, match=name):
        clnn.to_sklearn(model.fit(X, Y))


@pytest.mark.parametrize(
    "step", [preprocessing.Normalizer(), preprocessing.MinMaxScaler(clip=True)]
)
def test_what_clnn_cannot_hold_is_named(step):
    with pytest.raises(ValueError, match=type(step).__name__):
        clnn.from_sklearn(make_pipeline(step, theirs.MLPRegressor(max_iter=1)).fit(X, Y))
    with pytest.raises(ValueError, match="activation belongs to the fitted network"):
        clnn.from_sklearn(theirs.MLPRegressor(max_iter=1).fit(X, Y), activation="tanh")
    with pytest.raises(ValueError, match="not fitted"):
        clnn.from_sklearn(theirs.MLPRegressor())
