"""The tabular estimators: what they learn, and that they behave as scikit-learn's do."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import clnn
from clnn.formats.frames import as_table
from clnn.formats.model_file import read_model, write_model
from clnn.runtime.device import with_family
from tests.helpers import assert_close, blobs, needs, press_ctrl_c_after
from tests.reference import embedding
from tests.reference.mlp import ACTIVATIONS
from tests.tabular.shop import QUICK, shop

X, Y = shop()
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [2, 3])]
SMALL = {"n_estimators": 2, "hidden_layer_sizes": (16,), "max_iter": 30}


@parametrize_with_checks([clnn.TabularClassifier(**SMALL), clnn.TabularRegressor(**SMALL)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_defaults_learn_from_every_kind_of_column():
    model, fresh = clnn.TabularRegressor(0).fit(*shop(1500)), shop(seed=1)
    assert model.score(*fresh) > 0.95  # any part that it missed would cost 0.08
    assert (model.best_epochs_ <= model.n_iter_).all() and len(model.best_epochs_) == 8


def test_a_gap_is_not_taken_for_a_usual_value():
    x = np.random.default_rng(0).choice([-1, 0, 1, np.nan], (400, 1))
    model = clnn.TabularClassifier(**QUICK | {"max_iter": 10}).fit(x, np.isnan(x[:, 0]))
    assert model.predict([[0], [None], [np.inf]]).tolist() == [False, True, False]


def test_thousands_of_categories_need_no_matrix_of_them():
    random = np.random.default_rng(0)
    codes, effects = np.arange(24000) % 3000, random.normal(size=3000)
    table = pd.DataFrame({"user": [f"u{code}" for code in codes]})
    model = clnn.TabularRegressor(**QUICK | {"max_iter": 8}).fit(table, effects[codes])
    assert (
        model.score(table, effects[codes]) > 0.9
        and model.__clnn_fitted__().network.layers[0].fan_in < 9
    )
    assert abs(model.predict({"user": "nobody"})[0]) < 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 17, 600])
def test_it_predicts_the_mean_and_spread_of_its_networks(any_memory, dtype, rows):
    needs(dtype)
    model = clnn.TabularRegressor(device=any_memory, dtype=dtype, **QUICK).fit(X, Y)
    encoding, ensemble = model.__clnn_fitted__().encoder.encoding, model.__clnn_fitted__()
    x = encoding.inputs(encoding.read(as_table(X), range(11), None), float)[:rows]
    each = []
    for table, hidden, last in ensemble.members:
        a = embedding.forward(ensemble.network.layers[0], table["weights"].astype(float), x)
        a = ACTIVATIONS["silu"][0](a @ hidden["weights"] + hidden["biases"])
        each.append((a @ last["weights"] + last["biases"])[:, 0] * Y.std(ddof=0) + Y.mean())
    mean, spread = model.predict(X[:rows], return_std=True)
    assert_close(mean, np.mean(each, axis=0), dtype, 100)
    assert_close(mean + spread, np.mean(each, axis=0) + np.std(each, axis=0), dtype, 100)


def test_both_families_and_a_pair_of_devices_train_alike():
    pair = [with_family(clnn.get_device(), family) for family in ("cpu", "gpu")]
    options = QUICK | {"n_estimators": 4, "max_iter": 1}
    first, *others = (
        clnn.TabularClassifier(device=device, **options).fit(X, LABELS).predict_proba(X)
        for device in (*pair, pair)
    )
    for other in others:
        np.testing.assert_allclose(other, first, atol=2e-3)


def test_the_order_of_rows_and_the_progress_bar_change_nothing(capsys):
    model, order = clnn.TabularRegressor(**QUICK), np.random.default_rng(0).permutation(len(X))
    wanted = model.fit(X, Y).predict(X)
    assert not capsys.readouterr().err
    model.set_params(verbose=True).fit(X.iloc[order], Y.iloc[order])
    assert (model.predict(X) == wanted).all() and "4/4" in capsys.readouterr().err


def test_weights_of_samples_and_classes():
    x, y = np.zeros((400, 1)), np.arange(400) % 2
    for model, weights in (
        (clnn.TabularClassifier(**QUICK | SMALL), 0.1 + 0.2 * y),
        (clnn.TabularClassifier(class_weight={1: 3}, **QUICK | SMALL), None),
    ):
        assert model.fit(x, y, weights).predict_proba(x)[0, 1] == pytest.approx(0.75, abs=0.05)
    x, y = np.random.default_rng(0).normal(size=(2000, 1)), np.arange(2000) < 40
    x[y] += 1.5
    plain, balanced = (clnn.TabularClassifier(class_weight=w, **QUICK) for w in (None, "balanced"))
    assert (
        recall_score(y, plain.fit(x, y).predict(x))
        < 0.3
        < recall_score(y, balanced.fit(x, y).predict(x))
    )


def test_stopping_keeps_noise_from_being_learned():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1200, 20)), random.integers(2, size=1200)
    stopped, run_on = (
        log_loss(
            y[600:],
            clnn.TabularClassifier(0, n_estimators=4, max_iter=20, early_stopping=stops)
            .fit(x[:600], y[:600])
            .predict_proba(x[600:]),
        )
        for stops in (True, False)
    )
    assert stopped < 0.8 < run_on


@pytest.mark.parametrize("rows", [1, 2, 17])
def test_tiny_tables(rows):
    model = clnn.TabularClassifier(**QUICK).fit(X[:rows], LABELS[:rows])
    chances = model.predict_proba(X)
    assert chances.shape == (len(X), len(set(LABELS[:rows]))) and np.allclose(chances.sum(1), 1)


def test_several_targets():
    both = pd.DataFrame({"a": Y, "b": 1e6 - 1e3 * Y})
    found = clnn.TabularRegressor(**QUICK).fit(X, both).predict(X)
    assert found.shape == (600, 2) and np.corrcoef(found.T)[0, 1] < -0.9 and found[:, 1].min() > 9e5


def test_cross_validation_with_processes():
    model = clnn.TabularClassifier(**QUICK)
    assert (
        cross_val_score(model, X, LABELS, cv=2, n_jobs=2) == cross_val_score(model, X, LABELS, cv=2)
    ).all()


@pytest.mark.parametrize(
    ("kind", "y"), [(clnn.TabularClassifier, LABELS), (clnn.TabularRegressor, Y)]
)
def test_a_file_a_pickle_and_a_copy_keep_everything(kind, y):
    model = kind(categorical_features=pd.Index(["age"]), **QUICK).fit(X, y)
    clnn.save(model, file := io.BytesIO())
    pickled, answer = pickle.dumps(model), "predict_proba" if y is LABELS else "predict"
    assert b"clnn.models" not in pickled
    for twin in (
        clnn.load(io.BytesIO(file.getvalue())),
        pickle.loads(pickled),
        copy.deepcopy(model),
    ):
        assert (getattr(twin, answer)(X) == getattr(model, answer)(X)).all()
        assert vars(twin).keys() == vars(model).keys() and twin.loss_curve_ == model.loss_curve_
        assert clone(twin).fit(X, y).column_kinds_ == model.column_kinds_


@pytest.mark.parametrize(
    "damage",
    [
        lambda d, a: a.update({"percentiles.of_knots": 9 * a["percentiles.of_knots"]}),
        lambda d, a: a.update({"weights.coefs.0": a["weights.coefs.0"][:, :-1]}),
        lambda d, a: d["schema"]["columns"][4]["words"].append("Rome"),
        lambda d, a: d["schema"]["columns"].pop(2),
        lambda d, a: d.update(bins=[0, 32]),
    ],
)
def test_a_file_that_would_lead_a_kernel_astray_is_refused(tmp_path, damage):
    clnn.save(clnn.TabularRegressor(**QUICK).fit(X, Y), path := tmp_path / "m")
    damage(*(parts := read_model(path)))
    write_model(path, *parts)
    with pytest.raises(clnn.ClnnError, match="does not describe a model"):
        clnn.load(path)


def test_ctrl_c_keeps_the_model_and_a_failed_fit_the_earlier_one(monkeypatch):
    press_ctrl_c_after(monkeypatch, 2)
    with pytest.warns(UserWarning, match="interrupted"):
        model = clnn.TabularRegressor(**QUICK).fit(X[["price", "town", "day"]], Y)
    assert (model.n_iter_, model.stop_reason_) == (2, "interrupt")
    before = model.predict(X)
    with pytest.warns(UserWarning, match="interrupted"), pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)  # which is still judging the text
    with pytest.raises(clnn.ClnnError, match="diverged"):
        model.set_params(learning_rate_init=1e30).fit(*blobs())
    assert (model.predict(X) == before).all()


def test_it_beats_boosting_on_a_public_table(data_folder):
    table = pd.read_csv(data_folder / "tables" / "telco_churn.csv.gz").sample(
        frac=1, random_state=0
    )
    x, y = table.iloc[:, :-1], table.iloc[:, -1]
    coded = pd.get_dummies(x.assign(TotalCharges=pd.to_numeric(x["TotalCharges"], errors="coerce")))
    ours, theirs = (
        log_loss(y[5000:], model.fit(data[:5000], y[:5000]).predict_proba(data[5000:]))
        for model, data in (
            (clnn.TabularClassifier(0), x),
            (HistGradientBoostingClassifier(), coded),
        )
    )
    assert ours < theirs
