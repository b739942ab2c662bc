"""What the estimators have that scikit-learn's lack."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import clnn
from tests.helpers import blobs, flat

X, Y = blobs()
X_VAL, Y_VAL = blobs(60, seed=1)


def classifier(**parameters):
    return clnn.MLPClassifier(**{"hidden_layer_sizes": 20, "random_state": 0} | parameters)


@pytest.mark.parametrize("solver", ["adam", "rprop", "lbfgs"])
def test_own_validation_set_stops_and_restores(device, solver):
    model = classifier(
        solver=solver, learning_rate_init=0.05, tol=0, n_iter_no_change=4, device=device
    )
    curve = model.fit(X, Y, X_val=X_VAL, y_val=Y_VAL).validation_loss_curve_
    best = int(np.argmin(curve))
    assert len(curve) == len(model.loss_curve_) == model.n_iter_ == best + 1 + 4
    assert log_loss(Y_VAL, model.predict_proba(X_VAL)) == pytest.approx(curve[best], rel=1e-5)
    np.testing.assert_array_equal(
        flat(model), flat(clone(model).set_params(max_iter=best + 1).fit(X, Y))
    )


def test_a_warm_start_never_ends_worse_on_the_validation_set():
    model = classifier(warm_start=True).fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
    before = flat(model)
    model.fit(X, (Y + 1) % 3, X_val=X_VAL, y_val=Y_VAL)
    np.testing.assert_array_equal(flat(model), before)


def test_validation_loss_curve_with_early_stopping_and_partial_fit():
    assert classifier(max_iter=2).fit(X, Y).validation_loss_curve_ is None
    assert len(classifier(max_iter=4, early_stopping=True).fit(X, Y).validation_loss_curve_) == 4
    model, sparse = classifier(), scipy.sparse.csr_array(X_VAL)
    for _ in range(3):
        model.partial_fit(X, Y, classes=[0, 1, 2], X_val=sparse, y_val=Y_VAL)
    assert len(model.validation_loss_curve_) == 3
    assert model.validation_loss_curve_[-1] == pytest.approx(
        log_loss(Y_VAL, model.predict_proba(X_VAL))
    )


def test_class_weight_is_a_sample_weight():
    x, y = X[20:], np.where(Y[20:] == 0, "rare", "common")
    own = np.linspace(1, 2, len(y))
    balanced = np.where(y == "rare", 0.5 / np.mean(y == "rare"), 0.5 / np.mean(y != "rare"))
    for setting, each in (({"rare": 5}, np.where(y == "rare", 5, 1)), ("balanced", balanced)):
        weighted = classifier(max_iter=5, class_weight=setting).fit(x, y, own)
        np.testing.assert_allclose(
            flat(weighted), flat(classifier(max_iter=5).fit(x, y, own * each)), atol=1e-6
        )


def test_a_batch_without_weight_is_harmless():
    weights = np.arange(len(X)) >= 50
    model = classifier(batch_size=10, shuffle=False, max_iter=40).fit(X, Y, weights)
    assert model.score(X, Y) > 0.85


def test_dropout_acts_in_training_only(device):
    plain, dropped = (classifier(dropout=rate, device=device).fit(X, Y) for rate in (0, 0.5))
    assert dropped.loss_ > 1.2 * plain.loss_ and dropped.score(X_VAL, Y_VAL) > 0.8
    hidden = np.maximum(X @ dropped.coefs_[0] + dropped.intercepts_[0], 0)
    scores = np.exp(hidden @ dropped.coefs_[1] + dropped.intercepts_[1])
    np.testing.assert_allclose(dropped.predict_proba(X), scores / scores.sum(1)[:, None], atol=1e-5)


def test_dropout_draws_anew_for_each_partial_fit():
    model = classifier(dropout=0.5, learning_rate_init=1e-12)
    losses = [model.partial_fit(X, Y, classes=[0, 1, 2]).loss_ for _ in range(4)]
    assert np.abs(np.diff(losses)).min() > 1e-4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_target_loss(solver):
    curve = (
        classifier(solver=solver, target_loss=0.4, learning_rate_init=0.01).fit(X, Y).loss_curve_
    )
    assert curve[-1] <= 0.4 < curve[-2]


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_the_callback_sees_each_epoch_and_can_stop(solver, same_rounding):
    seen = []

    def callback(model):
        seen.append((model.n_iter_, model.loss_, model.predict_proba(X_VAL)))
        return model.n_iter_ == 4

    model = classifier(solver=solver, callback=callback).fit(X, Y)
    assert [(epoch, loss) for epoch, loss, _ in seen] == list(enumerate(model.loss_curve_, 1))
    for epochs in (2, 4):
        shorter = classifier(solver=solver, max_iter=epochs).fit(X, Y)
        np.testing.assert_array_equal(seen[epochs - 1][2], shorter.predict_proba(X_VAL))
    np.testing.assert_array_equal(flat(model), flat(shorter))


def test_squared_error_through_logistic_outputs():
    options = {"activation": "logistic", "solver": "rprop", "alpha": 0, "max_iter": 30}
    model = classifier(loss="squared_error", **options).fit(X, Y)
    twin = clnn.MLPRegressor(
        hidden_layer_sizes=20, output_activation="logistic", random_state=0, **options
    )
    outputs = twin.fit(X, np.eye(3)[Y]).predict(X)
    assert model.out_activation_ == twin.out_activation_ == "logistic" and model.score(X, Y) > 0.9
    np.testing.assert_allclose(model.predict_proba(X), outputs / outputs.sum(1)[:, None], atol=1e-4)


@pytest.mark.parametrize(
    ("method", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler())]
)
def test_scaling_equals_a_scaler_in_front(method, scaler):
    raw = np.column_stack([X * 10.0 ** np.arange(7) + 1e9, np.ones(len(X))])
    model = classifier(scaling=method, max_iter=9).fit(raw, Y)
    scaled = scaler.fit_transform(raw)
    expected = classifier(max_iter=9).fit(scaled, Y).predict_proba(scaled)
    for given in (raw, scipy.sparse.csr_array(raw)):
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-5)


def test_scaling_keeps_sparse_data_sparse_and_targets_in_their_units():
    x = scipy.sparse.csr_array(X * (X > 0) * 1e4)
    y = 1e6 + x @ np.arange(7)
    model = clnn.MLPRegressor(scaling="standard", learning_rate_init=0.01, random_state=0)
    assert model.fit(x, y).score(x, y) > 0.99
    assert not model.__clnn_fitted__().encoder.scaler.shift.any()
    assert model.fit(x.astype("f"), y + 1e14).score(x.astype("f"), y + 1e14) > 0.99


@pytest.mark.parametrize("variant", ["fused", "gemm"])
def test_a_seed_gives_one_model_and_leaves_numpy_alone(device, variant):
    x, y = blobs(900, 30)
    state = np.random.get_state()[1].copy()
    options = {"hidden_layer_sizes": 60, "max_iter": 3, "dropout": 0.1, "batch_size": 400}
    fits = [
        flat(classifier(**options, variant=variant, device=device, random_state=seed).fit(x, y))
        for seed in (0, 0, 1)
    ]
    assert (fits[0] == fits[1]).all() and (fits[0] != fits[2]).any()
    assert (np.random.get_state()[1] == state).all()


def test_verbose_and_warnings(capsys):
    with pytest.warns(UserWarning) as caught:
        classifier(verbose=True, max_iter=2, batch_size=999).fit(X, Y)
    assert "clipped" in str(caught[0].message) and "Maximum iterations (2)" in str(
        caught[1].message
    )
    assert "Iteration 2, loss = " in capsys.readouterr().out


def test_rprop_on_proben1(data_folder):
    thyroid = clnn.read_dataset(data_folder / "proben1/thyroid1.dt")
    train, held, test = (
        (thyroid.data[rows], thyroid.target[rows]) for rows in thyroid.split.values()
    )
    model = clnn.MLPClassifier(
        32, "tanh", solver="rprop", max_iter=2000, n_iter_no_change=50, random_state=0
    )
    assert model.fit(*train, X_val=held[0], y_val=held[1]).score(*test) > 0.97
