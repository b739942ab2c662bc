import json
import pickle
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import clnn
from clnn.formats import model_file
from tests.fixtures.saved import FIXTURES
from tests.formats.test_arrays import Bomb
from tests.helpers import NO_DRIVER, blobs, flat, python

X, Y = blobs()
FRAME = pd.DataFrame(100 * X + 5, columns=list("abcdefé"))
CASES = {
    "text": (clnn.MLPClassifier(class_weight={"é": 2.0}), np.array(["é", "b", "c"])[Y]),
    "objects": (
        clnn.MLPClassifier(random_state=np.random.RandomState(1)),
        pd.Series(list("xyz"))[Y],
    ),
    "dates": (clnn.MLPClassifier(), np.datetime64("2020-01-01") + Y.astype("m8[D]")),
    "truth": (clnn.MLPClassifier(np.array([3, 2]), n_iter_no_change=np.inf), Y == 1),
    "numbers": (clnn.MLPClassifier(class_weight={10: 2}, early_stopping=True), 10 * Y),
    "multilabel": (clnn.MLPClassifier([4], dtype=np.float32), X[:, :3] > 0),
    "regression": (clnn.MLPRegressor(solver="lbfgs"), 1000 * X[:, :2]),
}


@pytest.fixture
def saved(tmp_path):
    clnn.save(clnn.MLPClassifier(5, max_iter=2).fit(X, Y), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", CASES)
def test_round_trip(tmp_path, name):
    model, y = CASES[name]
    model.set_params(scaling="standard", max_iter=4).fit(FRAME, y)
    clnn.save(model, tmp_path / "model")
    loaded = clnn.load(str(tmp_path / "model"))
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.predict(FRAME), model.predict(FRAME), strict=True)
    for attribute, value in vars(model).items():
        if not attribute.startswith("_") and attribute not in ("random_state", "dtype"):
            np.testing.assert_equal(getattr(loaded, attribute), value, attribute)


def test_training_goes_on_as_if_never_saved(tmp_path):
    model = clnn.MLPClassifier(dropout=0.2, batch_size=16, random_state=np.random.RandomState(0))
    clnn.save(model.partial_fit(X, Y, classes=Y), tmp_path / "model")
    loaded = clnn.load(tmp_path / "model")
    np.testing.assert_array_equal(flat(loaded.partial_fit(X, Y)), flat(model.partial_fit(X, Y)))


def test_a_model_loads_on_any_device(tmp_path, device):
    model = clnn.MLPClassifier(max_iter=3, device=device, callback=lambda _: None).fit(X, Y)
    clnn.save(model, tmp_path / "model")
    loaded = clnn.load(tmp_path / "model")
    assert loaded.device is None and loaded.callback is None
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_the_file_is_plain_safetensors_and_needs_no_driver(saved):
    assert safetensors.numpy.load_file(saved)["weights.coefs.0"].shape == (7, 5)
    with safetensors.safe_open(saved, "np") as file:
        assert file.metadata()["format_version"] == "3"
        assert json.loads(file.metadata()["model"])["kind"] == "MLPClassifier"
    assert (
        python("-c", f"import clnn; print(clnn.load({str(saved)!r}).n_iter_)", **NO_DRIVER).stdout
        == "2\n"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "cut off"),
        (lambda content: b"", "not a clnn model"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"relu", b"tanh"), "checksum"),
        (lambda content: content.replace(b'version":"3', b'version":"4'), "version 4.*Upgrade"),
        (lambda content: safetensors.numpy.save({"a": np.ones(1)}), "not a model that clnn saved"),
    ],
)
def test_damaged_files_are_refused(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match=f"{saved}.*{message}"):
        clnn.load(saved)


def test_an_unknown_kind_is_refused(saved):
    description, arrays = model_file.read_model(saved)
    model_file.write_model(saved, description | {"kind": "os.system"}, arrays)
    with pytest.raises(ValueError, match="does not describe a model"):
        clnn.load(saved)


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(NotFittedError):
        clnn.save(clnn.MLPClassifier(), tmp_path / "model")
    with pytest.raises(ValueError, match="not a Pipeline"):
        clnn.save(make_pipeline(clnn.MLPClassifier()), tmp_path / "model")
    assert not list(tmp_path.iterdir())


ODD_VALUES = [None, -1, 10**30, 0.5, "x", [], {}, [[1]], {"array": [0], "dtype": "U2000000000"}]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.clnn")), ids=lambda path: path.stem)
@settings(max_examples=60)
@given(data=st.data())
def test_any_description_loads_or_is_refused_by_name(tmp_path_factory, fixture, data):
    """The checksum is made to fit, as no accident would."""
    description, arrays = model_file.read_model(fixture)
    *parents, key = data.draw(st.sampled_from(list(places(description))[1:]))
    reduce(getitem, parents, description)[key] = data.draw(st.sampled_from(ODD_VALUES))
    model_file.write_model(path := tmp_path_factory.getbasetemp() / "odd", description, arrays)
    try:
        assert type(clnn.load(path)).__name__ == description["kind"]
    except clnn.ClnnError as error:
        assert str(path) in str(error)


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(Bomb()))
    with pytest.raises(ValueError, match="model is not a clnn model"):
        clnn.load(tmp_path / "model")


@pytest.mark.parametrize("solver", ["adam", "pso"])
def test_weights_of_another_width_are_saved_and_train_on(solver, tmp_path):
    X, y = blobs(30)
    model = clnn.MLPClassifier(8, solver=solver, max_iter=2, random_state=0).fit(X, y)
    model.coefs_ = [model.coefs_[0][:, :4], model.coefs_[1][:4]]
    model.intercepts_[0] = model.intercepts_[0][:4]
    clnn.save(model.set_params(hidden_layer_sizes=4), tmp_path / "narrow")
    loaded = clnn.load(tmp_path / "narrow")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)
    assert loaded.partial_fit(X, y).coefs_[1].shape[0] == 4


def test_weights_that_are_not_finite_are_blamed():
    X, y = blobs(30)
    model = clnn.MLPClassifier(8, "tanh", max_iter=1).fit(X, y)
    model.coefs_[0][0, 0] = np.nan
    with pytest.raises(ValueError, match="weights contain NaN"):
        model.predict(X)
