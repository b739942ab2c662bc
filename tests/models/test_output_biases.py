"""A fit for a quantile ends with exactly its share of the training targets below the outputs."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss

import clnn
from clnn.errors import DivergenceError
from clnn.network.losses import Head, quantile_of
from tests.helpers import assert_close, flat

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (1001, 3))
Y = X[:, :2] * [3, -1] + 0.05 * RANDOM.normal(size=(len(X), 2))
WEIGHTS = RANDOM.integers(3, size=len(X)) * (1 + 9 * (Y[:, 0] > 3 * X[:, 0]))


def model(**options):
    """Its rate is high enough for the outputs to jump from one batch to the next."""
    usual = {"loss": "quantile", "quantile": 0.9, "learning_rate_init": 0.05, "max_iter": 8}
    return clnn.MLPRegressor(hidden_layer_sizes=6, random_state=0, **usual | options)


def assert_covers(fitted, rows=slice(None), weights=None):
    shares = np.average(Y[rows] <= fitted.predict(X[rows]), axis=0, weights=weights)
    np.testing.assert_allclose(shares, fitted.quantile, atol=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd", "scaling": "standard"},
        {"solver": "rprop", "quantile": 0.2},
        {"dropout": 0.3},
        {"loss": "absolute_error", "quantile": 0.5},
    ],
)
def test_each_output_covers_its_share(options):
    assert_covers(model(**options).fit(X, Y))


def test_weights_and_sparse_rows():
    assert_covers(model().fit(scipy.sparse.csr_array(X), Y, WEIGHTS), weights=WEIGHTS)


def test_the_validation_loss_is_never_above_the_best_epochs():
    """The training targets are first as the validation set's, and then far too low."""
    fitted, losses = model(warm_start=True, dropout=0.3), []
    for targets in Y[:700], Y[:700] - 3:
        fitted.fit(X[:700], targets, X_val=X[700:], y_val=Y[700:])
        losses.append(mean_pinball_loss(Y[700:], fitted.predict(X[700:]), alpha=0.9))
    assert losses[1] <= losses[0] + 1e-6
    assert losses[0] < min(fitted.validation_loss_curve_[:8])


def test_an_overflow_in_the_last_update_is_a_divergence_of_that_model_alone():
    models = [model(learning_rate_init=r, max_iter=1, batch_size=len(X)) for r in (1e25, 0.01)]
    with pytest.raises(DivergenceError, match=r"Model 0: .* lower learning_rate_init"):
        clnn.fit_many(models, X, Y)
    assert not hasattr(models[0], "coefs_")
    assert_covers(models[1])


def test_rows_on_a_device_with_early_stopping(any_memory):
    rows, options = X.astype(np.float32), {"early_stopping": True, "device": any_memory}
    fitted = model(**options).fit(clnn.to_device(rows, device=any_memory), Y)
    assert_close(flat(fitted), flat(model(**options).fit(rows, Y)), "float32", 100)
    np.testing.assert_allclose(np.mean(fitted.predict(X) >= Y, axis=0), 0.9, atol=0.02)


def test_each_of_many_models_goes_by_its_own_rows():
    subsets, gaps = [slice(1, 600), slice(402, None)], np.vstack([np.full(3, np.nan), X[1:]])
    models = clnn.fit_many([model(), model(quantile=0.1)], gaps, Y, rows=subsets)
    for fitted, rows in zip(models, subsets, strict=True):
        assert_covers(fitted, rows)


def test_a_scorers_epoch_is_kept_as_it_was_scored():
    fitted = model(scoring="r2").fit(X, Y, X_val=X[:99], y_val=Y[:99])
    assert fitted.best_validation_score_ == pytest.approx(fitted.score(X[:99], Y[:99]), rel=1e-5)


def test_a_checkpoint_resumes_and_a_warm_start_goes_on(tmp_path):
    options = {"checkpoint": tmp_path / "fit.clnn", "resume": True}
    model(max_iter=3, **options).fit(X, Y)
    resumed = model(**options).fit(X, Y)
    np.testing.assert_array_equal(flat(resumed), flat(model().fit(X, Y)))
    assert len(resumed.set_params(warm_start=True, max_iter=2).fit(X, Y).loss_curve_) == 10


def test_ctrl_c_in_the_last_step_keeps_the_model(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("clnn.training.output_biases.quantile_of", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        fitted = model().fit(X, Y)
    assert (fitted.stop_reason_, fitted.n_iter_) == ("interrupt", 8)


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 3)), max_size=9), st.floats(0.01, 0.99)
)
def test_no_constant_has_a_lower_loss_than_the_quantile(pairs, level):
    values, weights = np.array([(0, 1), *pairs], float).T

    def loss(constant):
        return weights @ np.maximum(level * (values - constant), (level - 1) * (values - constant))

    head = Head("identity", "quantile", parameter=level)
    repeated = values.repeat(weights.astype(int))
    for found in quantile_of(head, values[:, None], weights), quantile_of(head, repeated, None):
        assert loss(found) <= min(map(loss, values)) + 1e-9
