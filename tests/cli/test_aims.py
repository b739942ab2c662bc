"""Losses, scorers, objectives and weights from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clnn


@pytest.fixture
def rows(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=3000), "w": random.integers(0, 2, 3000)})
    frame["value"] = 50 * frame["a"] + 10 * random.normal(size=3000)
    frame["kind"] = np.where((frame["a"] > 0) == (frame["w"] == 1), "up", "down")
    frame.drop(columns="kind").to_csv("values.csv", index=False)
    frame.drop(columns="value").to_csv("kinds.csv", index=False)
    frame.drop(columns="value").assign(w=frame["w"][1:]).to_csv("gaps.csv", index=False)
    return frame


@pytest.mark.parametrize("model", ["mlp", "tabular --members 2"])
def test_a_quantile_reports_its_coverage(run, rows, model):
    line = f"train values.csv --model {model} --loss quantile --quantile 0.9 --json -o m"
    assert json.loads(run(line).out)["test_coverage"] == pytest.approx(0.9, abs=0.04)
    assert "the aim is 90.00%" in run("evaluate m values.csv").out


def test_options_reach_the_model(run, rows):
    run("train values.csv --loss huber --huber-delta 0.5 --tol 0.1 -o m")
    model = clnn.load("m")
    assert (model.huber_delta, model.tol, model.stop_reason_) == (0.5, 0.1, "no_change")
    result = json.loads(run("train kinds.csv --scoring roc_auc --epochs 4 --json -o m").out)
    scores = clnn.load("m").validation_scores_
    assert (result["validation_score"], result["best_epoch"]) == (
        max(scores),
        np.argmax(scores) + 1,
    )
    run("train kinds.csv --solver pso --objective f1 --epochs 2 -o m")
    assert clnn.load("m").objective == "f1"


def test_an_objective_in_a_file_resumes(run, rows):
    Path("own.py").write_text("def cost(y, outputs):\n    return outputs.mean(axis=(1, 2)) - 7\n")
    line = "train kinds.csv --solver pso --objective own.py:cost --epochs 2 --checkpoint c"
    assert -7 <= json.loads(run(f"{line} --json").out)["loss"] < -6
    assert json.loads(run("train kinds.csv --resume c --epochs 4 --json").out)["epochs"] == 4


@pytest.mark.parametrize("more", ["--validation-fraction 0.2", "--model tabular --members 2"])
def test_a_column_of_weights_is_no_feature(run, rows, more):
    run(f"train kinds.csv --sample-weight w --epochs 20 -o m {more}")
    model = clnn.load("m")
    assert model.feature_names_in_.tolist() == ["a"] and min(model.validation_loss_curve_) < 0.4
    run("predict m kinds.csv -o out.csv")
    assert np.mean((pd.read_csv("out.csv")["kind"] == "up") == (rows["a"] > 0)) > 0.97


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("values.csv --quantile 0.9", "--quantile needs --loss quantile"),
        ("kinds.csv --loss quantile --quantile 0.9", "--task regression"),
        ("kinds.csv --objective f1", "--objective needs --solver pso"),
        ("kinds.csv --solver pso --objective math:cost", "names no function"),
        ("kinds.csv --sample-weight a", "from 0 up. See 'a' in row 2"),
        ("kinds.csv --sample-weight kind", "is also the target"),
        ("kinds.csv --sample-weight b", "no column 'b'"),
        ("gaps.csv --sample-weight w --fill mean", "See 'w' in row 1"),
        ("kinds.csv --solver pso --objective own.py", "FILE.py:FUNCTION"),
    ],
)
def test_refusals(run, rows, line, message):
    assert message in run(f"train {line}", 1).err
