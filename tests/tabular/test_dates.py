"""Past training's dates a model keeps what lasts, and loses nothing to what does not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import clnn

ROWS, KNOWN = 1500, 1100
DAYS = np.arange(ROWS)
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=ROWS), "x": RANDOM.normal(size=ROWS)})
PLAIN = X["x"].to_numpy() + 0.3 * RANDOM.normal(size=ROWS)
WANDER = lfilter([0.2], [1, -0.98], RANDOM.normal(size=ROWS))
SEASON = np.sin(2 * np.pi * DAYS / 365.25)


def fitted(y, columns=("when", "x"), rows=slice(KNOWN), **more):
    model = clnn.TabularRegressor(0, n_estimators=4, hidden_layer_sizes=(32, 32))
    return model.fit(X[list(columns)].iloc[rows], y[rows], **more)


def error(model, y, rows=slice(KNOWN, None)):
    return np.sqrt(np.mean((model.predict(X.iloc[rows]) - y[rows]) ** 2))


@pytest.mark.parametrize(
    ("learned", "tested"), [(slice(KNOWN), slice(KNOWN, None)), (slice(400, None), slice(400))]
)
def test_a_wander_does_no_harm_after_or_before(learned, tested):
    y = PLAIN + WANDER
    with_date, without = (fitted(y, columns, learned) for columns in (X, ["x"]))
    assert error(with_date, y, tested) < 1.04 * error(without, y, tested)


def test_a_wander_is_used_between_the_dates():
    model = fitted(y := PLAIN + WANDER, rows=DAYS % 3 > 0)
    assert error(model, y, DAYS % 3 == 0) < 0.6 * WANDER.std() + 0.1


@pytest.mark.parametrize(
    "lasting",
    [
        SEASON,
        X["x"].to_numpy() * SEASON * 1.5,
        2.0 * (DAYS > 800),
        3 * SEASON + 5.0 * (DAYS > 800),
        3 * SEASON + np.minimum(DAYS, KNOWN) / 100,
        1.5 * (X["when"].dt.day_of_week > 4).to_numpy() + 3 * (X["when"].dt.day == 1).to_numpy(),
    ],
    ids=[
        "season",
        "season's slope",
        "step",
        "season and step",
        "season and line",
        "weekend and payday",
    ],
)
def test_cycles_and_a_new_level_carry_on(lasting):
    model = fitted(y := PLAIN + lasting)
    assert error(model, y) < 0.45  # 0.3 is noise, and without the date it is over 0.7
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)).all()


def test_earlier_rows_do_not_get_the_latest_level():
    y = PLAIN + 4.0 * (DAYS > 800)
    assert error(fitted(y, rows=slice(100, KNOWN)), y, slice(100)) < 0.6


def test_a_classifier_takes_the_latest_level():
    y = PLAIN + 3.0 * (DAYS > 800) > 1.5
    model = clnn.TabularClassifier(0, n_estimators=2).fit(X[:KNOWN], y[:KNOWN])
    assert model.score(X[KNOWN:], y[KNOWN:]) > 0.93


def test_the_wait_between_two_dates_carries_on_and_a_stray_date_has_no_say():
    waits = np.random.default_rng(0).integers(30, size=ROWS)
    both, y = X.assign(sent=X["when"] + pd.to_timedelta(waits, "D")), PLAIN + waits / 5
    both.loc[7, ["when", "sent"]] = pd.Timestamp("2099-12-31")
    model = clnn.TabularRegressor(0, n_estimators=2).fit(both[:KNOWN], y[:KNOWN])
    assert np.std(model.predict(both[KNOWN:]) - y[KNOWN:]) < 0.6  # 1.8 without the wait


def test_intervals_hold_in_the_future_and_a_later_validation_set_serves_them():
    y = PLAIN + lfilter([0.4], [1, -0.7], np.random.default_rng(1).normal(size=ROWS))
    for more in ({}, {"X_val": X[900:KNOWN], "y_val": y[900:KNOWN]}):
        low, high = fitted(y, rows=slice(900), **more).predict_interval(X[KNOWN:])
        assert 0.8 < np.mean((low < y[KNOWN:]) & (y[KNOWN:] < high)) < 0.97


def test_rows_on_both_sides_get_the_answers_that_they_get_alone():
    model, rows = fitted(PLAIN + SEASON), X.iloc[[5, 1400, 700, 1300]].copy()
    rows.iloc[2, 0] = None
    alone = [model.predict(rows.iloc[[n]])[0] for n in range(4)]
    np.testing.assert_allclose(model.predict(rows), alone, atol=1e-5)
