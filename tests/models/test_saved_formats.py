"""A file that a release saved opens, whole, in every later one."""

import io
import json
import pickle
import shutil

import numpy as np
import pytest

import clnn
from clnn.cli import main, tasks
from clnn.formats.model_file import FORMAT_VERSION, read_model
from clnn.formats.saved_values import plain, restored_section
from clnn.models import saving
from tests.fixtures import raw_tables
from tests.fixtures.saved import FIXTURES, LABELS, TRAIN, X, answer
from tests.helpers import flat

ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
TABLES = FIXTURES.with_name("tables2")
FILES = sorted(FIXTURES.parent.glob("format*/*.clnn"))


def label(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", FILES, ids=label)
def test_it_answers_as_it_did(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    np.testing.assert_allclose(answer(clnn.load(path))[:4], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("path", [p for p in FILES if p.stem != "checkpoint"], ids=label)
def test_nothing_is_lost_on_the_way(path):
    description, arrays = read_model(path)
    clnn.save(model := clnn.load(path), again := io.BytesIO())
    new, new_arrays = read_model(io.BytesIO(again.getvalue()))
    assert {a.tobytes() for a in arrays.values()} <= {a.tobytes() for a in new_arrays.values()}
    for name, value in restored_section(description.pop("attributes", {})).items():
        assert plain(getattr(model, name), name) == plain(value, name)
    if path.parent.name == f"format{FORMAT_VERSION}":
        np.testing.assert_equal(new_arrays, arrays)
    else:  # The answers test these, which have another form now.
        description.get("schema", {}).pop("columns", None)
        for name in ("columns", "hidden", "layers", "mlp", "state_arrays"):
            description.pop(name, None)
    assert contains(new, description)


def contains(new, old):
    """A later version may add keys."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["frame", "file", "found", "command"])
@pytest.mark.parametrize("release", [2, 3])
def test_a_releases_models_answer_raw_rows_as_they_did(name, release):
    folder = TABLES.with_name(f"tables{release}")
    expected = json.loads((folder / "answers.json").read_text())[name]
    models = [clnn.load(folder / f"{name}.clnn")]
    pickled = pickle.loads((folder / "models.pickle").read_bytes())
    models += [pickle.loads(pickle.dumps(models[0])), pickled.get(name, models[0])]
    for model in models:
        np.testing.assert_allclose(raw_tables.answers(model), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_release_2s_raw_dataset_still_trains_a_model():
    raw = pickle.loads((TABLES / "models.pickle").read_bytes())["dataset"]
    model = clnn.TabularRegressor(n_estimators=1, max_iter=1).fit(raw.data, raw.target, like=raw)
    assert model.column_kinds_["day"] == "date"
    assert clnn.read_dataset(raw_tables.as_file(raw_tables.LATER), like=raw).data.shape == (8, 13)


def test_a_checkpoint_of_release_2_resumes_with_its_row_numbers(tmp_path):
    raw_tables.FLAT.to_csv(data := tmp_path / "flat.csv", index=False)
    state = shutil.copy(TABLES / "command.clnn", tmp_path)
    assert main(["train", str(data), "--epochs", "3", "--resume", state]) == 0
    assert clnn.load(state).feature_names_in_[0] == "No" and clnn.load(state).n_iter_ == 3


def test_every_kind_has_one():
    latest = FIXTURES.with_name(f"format{FORMAT_VERSION}").glob("*.clnn")
    assert {read_model(path)[0]["kind"] for path in latest} == set(saving.KINDS)


def test_training_goes_on_from_one():
    model = clnn.load(FIXTURES / "classifier.clnn").partial_fit(X, LABELS)
    unbroken = clnn.MLPClassifier(**model.get_params() | {"max_iter": 4}).fit(X, LABELS)
    np.testing.assert_allclose(flat(model), flat(unbroken), atol=1e-6)


@pytest.mark.parametrize(("version", "scaling"), [(1, "standard"), (2, "standard_nonbinary")])
def test_the_checkpoint_resumes_with_its_own_scaling(version, scaling, tmp_path, monkeypatch):
    state = shutil.copy(FIXTURES.with_name(f"format{version}") / "checkpoint.clnn", tmp_path)
    assert main([*TRAIN[:2], "--epochs", "5", "--resume", state]) == 0
    build = tasks.Task.model
    monkeypatch.setattr(tasks.Task, "model", lambda *a, **k: build(*a, **k, scaling=scaling))
    assert main([*TRAIN, "--epochs", "5", "-o", str(tmp_path / "whole")]) == 0
    np.testing.assert_allclose(
        flat(clnn.load(state)), flat(clnn.load(tmp_path / "whole")), atol=1e-6
    )


def test_pythons_resume_refuses_a_format_1_checkpoint_whose_data_it_cannot_check(tmp_path):
    state = shutil.copy(FIXTURES / "checkpoint.clnn", tmp_path)
    model = clnn.load(state).set_params(checkpoint=state, checkpoint_notes=None)
    with pytest.raises(ValueError, match="on other data"):
        model.fit(X, LABELS)
