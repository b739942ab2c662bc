"""Formulas as activations and losses. The tests share a few, since each compiles a network."""

import io
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import clnn
from clnn.formats.model_file import read_model, write_model
from tests.helpers import assert_close, flat

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X[:, 2] ** 2])


def snake(x):
    return x + np.sin(x) ** 2 / 2 + 0.1


def log_cosh(target, output):
    return np.log(np.cosh(output - target))


def regressor(**options):
    usual = {"hidden_layer_sizes": (19, 5), "random_state": 0, "max_iter": 3, "alpha": 0}
    return clnn.MLPRegressor(**{"activation": snake, "loss": log_cosh} | usual | options)


def forward(coefs, intercepts, x, activation=snake):
    for weights, biases in zip(coefs, intercepts, strict=True):
        x = activation(z := x @ weights + biases)
    return z


def mean_loss(coefs, intercepts, y=Y):
    errors = forward(coefs, intercepts, X) - y
    return np.mean(np.logaddexp(errors, -errors) - np.log(2))


@pytest.mark.parametrize("scale", [1, 300])
def test_a_step_follows_finite_differences(device, scale):
    """Errors of 300 overflow float32's cosh. The slope is summed over the outputs."""
    sizes = zip((3, 19, 5), (19, 5, 2), strict=True)
    start = [(RANDOM.normal(size=own) / 3, RANDOM.normal(size=own[1])) for own in sizes]
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 1, "max_iter": 1}
    model = regressor(**options, initial_weights=start, device=device).fit(X, scale * Y)
    arrays, slopes = list(zip(*start, strict=True)), []
    assert model.loss_ == pytest.approx(mean_loss(*arrays, scale * Y), rel=1e-5)
    for array in (own for kind in arrays for own in kind):
        for at in np.ndindex(array.shape):
            losses, before = [], array[at]
            for array[at] in (before + 1e-6, before - 1e-6):
                losses.append(mean_loss(*arrays, scale * Y))
            array[at] = before
            slopes.append(2 * (losses[0] - losses[1]) / 2e-6)
    assert_close(flat(arrays) - flat(model), slopes, "float32", 100)


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "pso", "es"])
def test_every_kind_of_solver(solver):
    first, later = (regressor(solver=solver, max_iter=n).fit(X, Y) for n in (1, 60))
    assert_close(later.predict(X), forward(later.coefs_, later.intercepts_, X), "float32", 50)
    assert mean_loss(later.coefs_, later.intercepts_) < mean_loss(first.coefs_, first.intercepts_)


def test_the_built_in_ones_can_be_written_out():
    options = {"scaling": "standard", "max_iter": 5, "dropout": 0.1, "batch_size": 4}
    own = {"activation": lambda x: x / (1 + np.exp(-x)), "loss": lambda t, o: (o - t) ** 2 / 2}
    written = regressor(**own, **options).fit(X, 50 * Y + 9)
    named = regressor(activation="silu", loss="squared_error", **options).fit(X, 50 * Y + 9)
    assert_close(flat(written), flat(named), "float32", 200)
    assert written.loss_curve_ == pytest.approx(named.loss_curve_, rel=1e-5)


def relative_error(target, output):
    return abs(output - target) / target


@pytest.mark.parametrize(
    "model",
    [
        clnn.MLPRegressor(relative_error, 3, scaling="standard", learning_rate_init=0.01),
        clnn.TabularRegressor(loss=relative_error, n_estimators=2, hidden_layer_sizes=(8,)),
    ],
)
def test_a_loss_sees_the_users_own_units(model):
    """A relative error is least at the low values, though most are high."""
    y = np.where(np.arange(600) % 5 < 2, 1e5, 3e5)
    x = np.random.default_rng(1).integers(0, 2, (600, 1)).astype(float)
    np.testing.assert_allclose(
        clone(model).set_params(random_state=0).fit(x, y).predict(x), 1e5, 0.1
    )


def test_it_is_kept_as_data(tmp_path):
    shift = 0.1
    model = regressor(activation=lambda x: x + np.sin(x) ** 2 / 2 + shift).fit(X, Y)
    answers, shift = model.predict(X), 7
    model.coefs_ = [own.copy() for own in model.coefs_]
    clnn.save(model, tmp_path / "model")
    twins = clnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for twin in (model, *twins):
        assert_close(twin.predict(X), answers, "float32", 10)
    assert_close(
        model.hidden_outputs(X, 0), snake(X @ model.coefs_[0] + model.intercepts_[0]), "float32", 10
    )
    assert np.array_equal(twins[0].activation(X), snake(X)) and twins[0].loss(1, 1) == 0
    assert np.array_equal(flat(clone(twins[0]).fit(X, Y)), flat(model))
    assert np.array_equal(*(flat(twin.partial_fit(X, Y)) for twin in twins))
    assert callable(pickle.loads(pickle.dumps(regressor(activation=lambda x: x))).activation)
    with pytest.raises(ValueError, match="scikit-learn has no activation"):
        clnn.to_sklearn(model)


def test_it_is_exported():
    runtime, model = pytest.importorskip("onnxruntime"), regressor().fit(X, Y)
    session = runtime.InferenceSession(clnn.to_onnx(model).SerializeToString())
    assert_close(session.run(None, {"X": X.astype("f")})[0], model.predict(X), "float32", 50)


@pytest.mark.parametrize(
    "text", ["f(x0): v0 = system(x0)", "f(x0, x1): v0 = add(x0, x1)", "sin", 5]
)
def test_a_file_with_a_damaged_formula_is_refused(text):
    clnn.save(regressor().fit(X, Y), sound := io.BytesIO())
    description, arrays = read_model(io.BytesIO(sound.getvalue()))
    description["layers"][0]["activation"] = text
    write_model(damaged := io.BytesIO(), description, arrays)
    with pytest.raises(ValueError, match=r"formula|activation must be"):
        clnn.load(io.BytesIO(damaged.getvalue()))


def test_a_checkpoint_is_of_one_formula(tmp_path):
    regressor(checkpoint=tmp_path / "fit").fit(X, Y)
    again = regressor(checkpoint=tmp_path / "fit", activation=lambda z: snake(z), max_iter=5)
    assert np.array_equal(flat(again.fit(X, Y)), flat(regressor(max_iter=5).fit(X, Y)))
    with pytest.raises(ValueError, match="was made with activation="):
        regressor(checkpoint=tmp_path / "fit", activation=np.sin).fit(X, Y)


@pytest.mark.parametrize("variant", ["auto", "private"])
def test_swarm_fitness(device, variant):
    options = {"activation": snake, "output_activation": "identity", "loss": log_cosh}
    fitness = clnn.SwarmFitness((3, 4, 2), X, Y, **options, device=device, variant=variant)
    positions = np.random.default_rng(0).normal(size=(5, fitness.n_weights))
    wanted = [mean_loss(*fitness.unpack(own)) for own in positions]
    assert_close(pickle.loads(pickle.dumps(fitness))(positions), wanted, "float32", 20)


def test_a_sparse_network_keeps_rows_of_zeros_and_negative_values(device, tmp_path):
    layers = [scipy.sparse.random(30, 30, 0.2, "csr", random_state=n) for n in range(3)]
    x = scipy.sparse.random(200, 30, 0.003, "csr", random_state=0)
    network = clnn.SparseNetwork(
        layers, -0.5, cap=0.2, activation=lambda z: snake(z), device=device
    )
    wanted = x.toarray()
    for layer in layers:
        wanted = np.minimum(snake(wanted @ layer - 0.5), 0.2)
    clnn.save(network, tmp_path / "network")
    for twin in (network, clnn.load(tmp_path / "network"), pickle.loads(pickle.dumps(network))):
        assert_close(twin.forward(x).toarray(), wanted, "float32", 20)
    assert len(network.categories(x)) == 200
    model = regressor().fit(X, Y)
    assert_close(clnn.SparseNetwork.from_mlp(model).predict(X), model.predict(X), "float32", 50)
    with pytest.raises(ValueError, match='"csc" needs activation="relu"'):
        clnn.SparseNetwork(layers, 0, activation=snake, variant="csc")
