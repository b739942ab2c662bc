"""`checkpoint=` and `stop_reason_`, from Python."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import clnn
from tests.helpers import blobs, flat

X, Y = blobs(90)


def model_for(**parameters):
    usual = {"hidden_layer_sizes": 5, "batch_size": 16, "max_iter": 6, "random_state": 0}
    return clnn.MLPClassifier(**usual | parameters)


class Killed(BaseException):
    pass


def killed_at(epoch, then=lambda model: None):
    def callback(model):
        if model.n_iter_ == epoch:
            raise Killed
        then(model)

    return callback


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state"


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"solver": "sgd", "learning_rate": "cosine", "dropout": 0.2, "scaling": "standard"},
        {"solver": "adamw", "early_stopping": True, "alpha": 0.5},
        {"solver": "pso", "swarm_size": 5, "density": 0.5},
        {"random_state": None, "early_stopping": True},
    ],
    ids=str,
)
def test_a_killed_fit_ends_as_an_unbroken_one(parameters, path):
    np.random.seed(1)
    whole = model_for(**parameters).fit(X, Y)
    np.random.seed(1)
    with pytest.raises(Killed):
        model_for(checkpoint=path, checkpoint_every=1, callback=killed_at(4), **parameters).fit(
            X, Y
        )
    assert clnn.load(path).n_iter_ == 3
    epochs = []
    resumed = model_for(checkpoint=path, callback=lambda m: epochs.append(m.n_iter_), **parameters)
    np.testing.assert_array_equal(flat(resumed.fit(X, Y)), flat(whole))
    assert epochs == [4, 5, 6] and resumed.loss_curve_ == whole.loss_curve_


def test_what_a_callback_has_changed_stays_changed(path):
    def halve(model):
        model.learning_rate_init /= 2

    whole = model_for(callback=halve).fit(X, Y)
    for epoch in (3, 5):
        with pytest.raises(Killed):
            model_for(checkpoint=path, checkpoint_every=1, callback=killed_at(epoch, halve)).fit(
                X, Y
            )
    np.testing.assert_array_equal(
        flat(model_for(checkpoint=path, callback=halve).fit(X, Y)), flat(whole)
    )


def test_it_may_go_on_for_longer_and_be_spelled_otherwise(path):
    model_for(checkpoint=path, max_iter=2).fit(X, Y)
    longer = model_for(checkpoint=str(path), hidden_layer_sizes=[5], dtype=np.float32).fit(X, Y)
    np.testing.assert_array_equal(flat(longer), flat(model_for().fit(X, Y)))


@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"alpha": 0.5}, {}, r"alpha=0\.0001, not 0\.5"),
        ({"hidden_layer_sizes": 6}, {}, r"hidden_layer_sizes=\(5,\), not \(6,\)"),
        ({"random_state": None}, {}, "random_state=0, not None"),
        ({"initial_weights": [(np.ones((7, 5)), np.ones(5))]}, {}, "other first weights"),
        ({}, {"X": X + 1e-12}, "other data"),
        ({}, {"X": pd.DataFrame(X, columns=list("abcdefg"))}, "other data"),
        ({}, {"X": scipy.sparse.csr_array(X[::-1])}, "other data"),
        ({}, {"y": Y[::-1]}, "other data"),
        ({}, {"sample_weight": 1 + Y}, "other data"),
        ({}, {"X_val": X, "y_val": Y}, "other data"),
    ],
)
def test_other_data_or_settings_are_refused(parameters, data, message, path):
    model_for(checkpoint=path, max_iter=2).fit(X, Y)
    before, model = path.read_bytes(), model_for(checkpoint=path, **parameters)
    with pytest.raises(ValueError, match=f"{message}.*resume=False"):
        model.fit(**{"X": X, "y": Y} | data)
    assert path.read_bytes() == before and not hasattr(model, "coefs_")
    assert model.set_params(resume=False).fit(**{"X": X, "y": Y} | data).n_iter_ == 6


def test_a_cosine_cannot_be_stretched(path):
    model_for(checkpoint=path, learning_rate="cosine", max_iter=2).fit(X, Y)
    with pytest.raises(ValueError, match="max_iter=2, not 6"):
        model_for(checkpoint=path, learning_rate="cosine").fit(X, Y)


def test_a_file_that_is_no_checkpoint_stays(path):
    clnn.save(model_for().fit(X, Y), path)
    for content, message in ((path.read_bytes(), "finished model"), (b"a,b", "not a clnn model")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            model_for(checkpoint=path).fit(X, Y)
        assert path.read_bytes() == content


def test_warm_starts_follow_each_other_in_one_file(path):
    plain, kept = model_for(warm_start=True), model_for(warm_start=True, checkpoint=path)
    np.testing.assert_array_equal(flat(kept.fit(X, Y).fit(X, Y)), flat(plain.fit(X, Y).fit(X, Y)))
    np.testing.assert_array_equal(flat(clnn.load(path)), flat(kept))


def test_a_saved_model_names_no_checkpoint_and_a_checkpoint_has_its_notes(path, tmp_path):
    model = model_for(checkpoint=path, checkpoint_notes={"run": 3}).fit(X, Y)
    clnn.save(model, tmp_path / "model")
    assert clnn.load(path).checkpoint_notes == {"run": 3}
    assert clnn.load(path).checkpoint is None is clnn.load(tmp_path / "model").checkpoint


def test_a_checkpoint_that_cannot_be_written_costs_no_model(path):
    with pytest.warns(UserWarning, match="cannot be written"):
        model = model_for(checkpoint=path / "state").fit(X, Y)
    assert model.n_iter_ == 6 and isinstance(model.checkpoint_error_, FileNotFoundError)


def test_what_has_no_checkpoint(path):
    with pytest.raises(ValueError, match="inside SciPy"):
        model_for(checkpoint=path, solver="lbfgs").fit(X, Y)
    with pytest.raises(ValueError, match=r"use clnn\.save"):
        model_for(checkpoint=path).partial_fit(X, Y, classes=Y)


def interrupt(model):
    raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore:Training interrupted")
@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({}, "max_iter"),
        ({"solver": "lbfgs"}, "max_iter"),
        ({"solver": "lbfgs", "max_fun": 2}, "max_fun"),
        ({"tol": 10, "n_iter_no_change": 1}, "no_change"),
        ({"target_loss": 10}, "target"),
        ({"callback": lambda model: model.stop_reason_ is None}, "callback"),
        ({"callback": interrupt}, "interrupt"),
    ],
)
def test_stop_reason(parameters, reason, path):
    clnn.save(model := model_for(**parameters).fit(X, Y), path)
    assert model.stop_reason_ == clnn.load(path).stop_reason_ == reason


def test_an_empty_path_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="empty path"):
        model_for(checkpoint="").fit(X, Y)
    with pytest.raises(ValueError, match="path is empty"):
        clnn.save(model_for().fit(X, Y), "")
    assert not list(tmp_path.iterdir())
