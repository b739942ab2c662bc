"""What the regressors learn under each loss."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, r2_score

import clnn

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (9000, 2))
LINE = 3 * X[:, 0] - X[:, 1]
Y = LINE + (1.2 + X[:, 1]) * RANDOM.normal(size=len(X))
TRAIN, TEST = slice(0, 4000), slice(4000, None)
SOLVERS = {
    "adam": {"learning_rate_init": 0.01},
    "adamw": {"learning_rate_init": 0.01},
    "sgd": {"learning_rate_init": 0.02},
    "rprop": {},
    "lbfgs": {},
    "pso": {"n_iter_no_change": 30},
}


def model(solver="adam", **options):
    return clnn.MLPRegressor(
        hidden_layer_sizes=6, solver=solver, random_state=0, **SOLVERS[solver] | options
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_quantile_covers_its_share_of_new_rows(solver):
    fitted = model(solver, loss="quantile", quantile=0.9, alpha=0).fit(X[TRAIN], Y[TRAIN])
    assert 0.88 <= np.mean(Y[TEST] <= fitted.predict(X[TEST])) <= 0.92
    loss = mean_pinball_loss(Y[TRAIN], fitted.predict(X[TRAIN]), alpha=0.9)
    assert fitted.loss_ == pytest.approx(loss, rel=0.02)
    assert loss < 0.75 * mean_pinball_loss(Y, np.full_like(Y, np.quantile(Y, 0.9)), alpha=0.9)


@pytest.mark.parametrize("options", [{"scaling": "standard"}, {"scaling": "minmax"}])
def test_early_stopping_and_scaling_keep_the_quantile(options):
    y = 1e6 + 500 * Y
    fitted = model(loss="quantile", quantile=0.9, early_stopping=True, **options)
    fitted.fit(X[TRAIN], y[TRAIN])
    assert 0.88 <= np.mean(y[TEST] <= fitted.predict(X[TEST])) <= 0.92


def test_the_tabular_quantile_covers_its_share():
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitted = clnn.TabularRegressor(0, loss="quantile", quantile=0.9, n_estimators=4)
    fitted.fit(frame[TRAIN], 100 * Y[TRAIN])
    assert 0.88 <= np.mean(100 * Y[TEST] <= fitted.predict(frame[TEST])) <= 0.92


def spoiled():
    y = LINE[:1500].copy()
    y[::15] = 1e6
    return X[:1500], y


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_outliers_do_not_move_a_robust_loss(solver, loss):
    fitted = model(solver, loss=loss, scaling="standard", dtype="float64").fit(*spoiled())
    assert mean_absolute_error(LINE[TEST], fitted.predict(X[TEST])) < 0.3


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_nor_a_tabular_model(loss):
    fitted = clnn.TabularRegressor(0, loss=loss, n_estimators=2).fit(*spoiled())
    assert mean_absolute_error(LINE[TEST], fitted.predict(X[TEST])) < 0.3


@pytest.mark.parametrize("solver", SOLVERS)
def test_large_counts_need_no_rescaling(solver):
    counts = np.random.default_rng(0).poisson(np.exp(8 + LINE / 3))
    fitted = model(solver, loss="poisson").fit(X[TRAIN], counts[TRAIN])
    assert r2_score(counts[TEST], fitted.predict(X[TEST])) > 0.99


def test_tabular_counts_keep_their_outputs_in_a_pickle():
    counts = np.random.default_rng(0).poisson(np.exp(8 + LINE / 3))
    fitted = clnn.TabularRegressor(0, loss="poisson", n_estimators=2).fit(X[:1000], counts[:1000])
    twin = pickle.loads(pickle.dumps(fitted.set_params(loss="huber")))
    assert r2_score(counts[TEST], twin.predict(X[TEST])) > 0.99
    with pytest.raises(ValueError, match="y >= 0"):
        clnn.TabularRegressor(loss="poisson").fit(X, Y)


def test_many_quantiles_at_once_are_those_of_single_fits():
    options = [{"loss": "quantile", "quantile": q, "max_iter": 5} for q in (0.1, 0.1, 0.9)]
    for fitted, own in zip(
        clnn.fit_many([model(**o) for o in options], X, Y), options, strict=True
    ):
        np.testing.assert_allclose(fitted.loss_, model(**own).fit(X, Y).loss_, rtol=1e-3)


@pytest.mark.parametrize("bad", [{"quantile": 1.0}, {"quantile": 90}, {"huber_delta": 0}])
@pytest.mark.parametrize("kind", [clnn.MLPRegressor, clnn.TabularRegressor])
def test_bad_parameters_are_named(kind, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        kind(**bad).fit(X, Y)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_large_counts_stop_about_when_rescaled_ones_do(solver):
    counts = np.random.default_rng(0).poisson(np.exp(8 + LINE / 3))
    fits = [
        model(solver, loss="poisson", max_iter=999).fit(X, counts / k) for k in (1, counts.mean())
    ]
    assert 0.5 < fits[0].n_iter_ / fits[1].n_iter_ < 2


@pytest.mark.parametrize("kind", [clnn.MLPRegressor, clnn.TabularRegressor])
def test_diamond_prices(data_folder, kind):
    """They have little noise, so any that training adds would show in a quantile."""
    table = pd.read_csv(data_folder / "tables" / "diamonds.csv.gz").sample(frac=1, random_state=0)
    price, rows = table.pop("price"), pd.get_dummies(table)
    options = {"scaling": "standard"} if kind is clnn.MLPRegressor else {"n_estimators": 2}
    known, new = slice(0, 40_000), slice(40_000, None)
    for seed in range(5 if kind is clnn.MLPRegressor else 1):
        fitted = kind(loss="quantile", quantile=0.9, random_state=seed, **options)
        fitted.fit(rows[known], price[known])
        assert 0.88 <= np.mean(price[new] <= fitted.predict(rows[new])) <= 0.92
    fitted.set_params(loss="poisson", quantile=0.5).fit(rows[known], price[known])
    assert fitted.score(rows[new], price[new]) > 0.96


def test_a_quantile_without_its_loss_warns():
    with pytest.warns(UserWarning, match="no effect without loss='quantile'"):
        model(quantile=0.9, max_iter=1).fit(X, Y)
