"""A pickle that a release made opens, whole, in every later one."""

import io
import json
import pickle

import numpy as np
import pytest

import clnn
from tests.fixtures.pickled import MATRIX, PICKLES, fitness
from tests.fixtures.saved import FIXTURES, LABELS, TABLE, X, answer
from tests.helpers import flat, python
from tests.models.test_saved_formats import ANSWERS

LATER = {
    release: json.loads(FIXTURES.with_name(f"format{release}").joinpath("answers.json").read_text())
    for release in (2, 3)
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name, release=1):
    return pickle.loads((PICKLES.with_name(f"pickles{release}") / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(
    ("release", "name"),
    [(n, name) for n, own in LATER.items() for name in own if name not in ("checkpoint", "table")],
)
def test_a_model_of_a_later_release_answers_as_it_did(release, name):
    found = answer(unpickled(name, release))[:4]
    np.testing.assert_allclose(found, LATER[release][name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"checkpoint"}))
def test_a_model_answers_as_it_did_and_can_be_saved(name, tmp_path):
    model = unpickled(name)
    clnn.save(model, tmp_path / "model")
    for copy in (model, clnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(answer(copy)[:4], ANSWERS[name], rtol=1e-4, atol=1e-5)


def test_a_pruned_regressor_of_release_2_that_has_no_scaling():
    found = unpickled("pruned-values", 2).predict(X[:3])
    np.testing.assert_allclose(found, [1.360241, 1.766849, 0.757924], atol=1e-5)


def test_training_goes_on_from_one():
    saved = clnn.load(FIXTURES / "classifier.clnn")
    np.testing.assert_allclose(flat(unpickled("unfitted").fit(X, LABELS)), flat(saved), atol=1e-6)
    model = unpickled("classifier").partial_fit(X, LABELS)
    np.testing.assert_allclose(flat(model), flat(saved.partial_fit(X, LABELS)), atol=1e-6)


@pytest.mark.parametrize("release", [1, 2, 3])
def test_an_objective_a_matrix_and_a_dataset(release):
    positions = np.random.default_rng(0).normal(size=(3, fitness().n_weights))
    np.testing.assert_array_equal(unpickled("fitness", release)(positions), fitness()(positions))
    np.testing.assert_allclose(unpickled("matrix", release) @ X[0], MATRIX @ X[0])
    dataset = unpickled("dataset", release)
    np.testing.assert_array_equal(clnn.read_dataset(TABLE, like=dataset).data, dataset.data)


def test_a_fresh_process_finds_the_modules_of_release_1():
    code = "import pickle; print(pickle.loads(b'cclnn.ops.matmul\\nmatmul\\n.').__name__)"
    assert python("-c", code).stdout == "matmul\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in PICKLES.iterdir()))
def test_a_new_pickle_names_only_public_classes(name):
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(module)
            return super().find_class(module, name)

    thing = unpickled(name)
    if name in ANSWERS:
        answer(thing)  # which gives it state on the device
    Noting(io.BytesIO(pickle.dumps(thing))).load()
    assert {m for m in found if m.startswith(("clnn", "pyopencl"))} in ({"clnn"}, {"clnn.sparse"})


def test_a_pickle_from_a_later_release_says_so():
    state = unpickled("regressor").__getstate__()
    state["_saved_form"]["version"] += 1
    with pytest.raises(ValueError, match="Upgrade clnn"):
        clnn.MLPRegressor().__setstate__(state)


@pytest.mark.parametrize("name", ["regressor", "classifier", "gaussian", "stack", "pruned"])
def test_a_subclass_with_its_own_setstate(name, monkeypatch):
    new = pickle.dumps(model := unpickled(name))
    monkeypatch.setattr(type(model), "__setstate__", lambda self, state: vars(self).update(state))
    for copy in (unpickled(name), pickle.loads(new)):
        np.testing.assert_array_equal(answer(copy), answer(model))
