"""A file that a release saved opens, whole, in every later one."""

import json
import shutil

import numpy as np
import pytest

import clnn
from clnn.cli import main, tasks
from clnn.formats.model_file import read_model
from clnn.models import saving
from tests.fixtures.saved import FIXTURES, LABELS, TRAIN, X, answer
from tests.helpers import flat

ANSWERS = json.loads((FIXTURES / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_as_it_did(name):
    model = clnn.load(FIXTURES / f"{name}.clnn")
    np.testing.assert_allclose(answer(model)[:4], ANSWERS[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"checkpoint"}))
def test_nothing_is_lost_on_the_way(name):
    description, arrays = read_model(FIXTURES / f"{name}.clnn")
    again, arrays_again = saving.describe(clnn.load(FIXTURES / f"{name}.clnn"))
    np.testing.assert_equal(arrays_again, arrays)
    assert contains(json.loads(json.dumps(again)), description)


def contains(new, old):
    """A later version may add keys."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_every_kind_has_one():
    assert {read_model(p)[0]["kind"] for p in FIXTURES.glob("*.clnn")} == set(saving._FAMILIES)


def test_training_goes_on_from_one():
    model = clnn.load(FIXTURES / "classifier.clnn").partial_fit(X, LABELS)
    unbroken = clnn.MLPClassifier(**model.get_params() | {"max_iter": 4}).fit(X, LABELS)
    np.testing.assert_allclose(flat(model), flat(unbroken), atol=1e-6)


def test_the_checkpoint_resumes(tmp_path, monkeypatch):
    state = shutil.copy(FIXTURES / "checkpoint.clnn", tmp_path)
    assert main([*TRAIN[:2], "--epochs", "5", "--resume", state]) == 0
    monkeypatch.setattr(tasks, "_scaler", tasks.fit_scaler)  # release 1 scaled every column
    assert main([*TRAIN, "--epochs", "5", "-o", str(tmp_path / "whole")]) == 0
    np.testing.assert_allclose(
        flat(clnn.load(state)), flat(clnn.load(tmp_path / "whole")), atol=1e-6
    )
