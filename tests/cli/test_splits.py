"""Which rows `clnn train` holds out, and what it takes a target for."""

import json

import numpy as np
import pandas as pd
import pytest

import clnn
from clnn.cli.tasks import Task

RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=100).repeat(3)
ROWS = pd.DataFrame({"row": np.arange(300) + 0.5, "when": DAYS, "shop": np.arange(300) % 20})
ROWS["y"] = RANDOM.normal(size=300)
TABULAR = "--model tabular --members 2 --hidden 8"


@pytest.fixture
def split(run, monkeypatch):
    """Trains on a frame, and returns the numbers of each part's rows, the task and the output."""

    def split(frame, options):
        tasks, fit = [], Task.fit
        monkeypatch.setattr(Task, "fit", lambda task, model: (tasks.append(task), fit(task, model)))
        frame.to_csv("rows.csv", index=False)
        out = run(f"train rows.csv --epochs 1 {options}").out
        parts = {name: np.asarray(X["row"], int) for name, (X, _) in tasks[0].parts.items()}
        return parts, tasks[0], out

    return split


@pytest.mark.parametrize("options", [TABULAR, "--ignore when"])
@pytest.mark.parametrize("order", ["up", "down", "by halves", "day first"])
def test_a_file_in_time_order_is_tested_on_its_latest_rows(split, options, order):
    frame = {
        "down": ROWS[::-1],
        "by halves": pd.concat([ROWS[::2], ROWS[1::2]]),
        "day first": ROWS.assign(when=DAYS.strftime("%d/%m/%Y")),
    }.get(order, ROWS)
    parts, _, out = split(frame, options)
    assert set(parts["test"]) == set(range(240, 300)) and "in time order" in out
    assert options == TABULAR or set(parts["validation"]) == set(range(216, 240))


def test_a_shuffled_file_is_split_by_time_only_if_asked(split):
    shuffled = ROWS.sample(frac=1, random_state=0)
    for frame, options in ((shuffled, TABULAR), (ROWS, f"{TABULAR} --no-time")):
        parts, _, out = split(frame, options)
        assert parts["test"].min() < 60 and "latest" not in out
    for options in (f"{TABULAR} --time when", "--time 2", f"{TABULAR} --time row"):
        parts, task, out = split(shuffled, f"{options} --test-fraction 0.205")
        assert parts["test"].min() == (238 if "row" in options else 237) and "latest rows" in out
        assert ("when" in task.like.feature_names) == task.is_tabular


@pytest.mark.parametrize("options", [TABULAR, "--ignore when"])
def test_groups_stay_whole_and_are_no_feature(split, options):
    parts, task, _ = split(ROWS, f"{options} --group SHOP")
    assert sum(len(set(rows % 20)) for rows in parts.values()) == 20 and len(parts["test"]) == 60
    assert "shop" not in task.like.feature_names and (task.groups is None) != task.is_tabular


def test_copies_stay_together(split):
    parts, _, _ = split(pd.concat([ROWS[["row", "y"]].assign(z=ROWS["y"] ** 2)] * 3), "")
    assert len(parts) == 3 and sum(len(set(rows)) for rows in parts.values()) == 300


@pytest.mark.parametrize(
    ("rows", "options", "validates"),
    [
        (300, "", True),
        (200, "", False),
        (200, "--scoring r2", True),
        (300, "--validation-fraction 0", False),
        (300, "--solver lbfgs", False),
    ],
)
def test_a_perceptron_validates_where_there_are_enough_rows(split, rows, options, validates):
    parts, _, out = split(ROWS[["row", "y"]][:rows], options)
    assert ("validation" in parts) == ("Best epoch" in out) == validates


def test_a_checkpoint_goes_on_with_its_split(run):
    ROWS.to_csv("rows.csv", index=False)
    run("train rows.csv --ignore when --epochs 4 -o whole")
    run("train rows.csv --ignore when --epochs 2 --checkpoint c")
    run("train rows.csv --epochs 4 --resume c -o resumed")
    assert clnn.load("whole").loss_curve_ == clnn.load("resumed").loss_curve_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time y", "--time is also the target"),
        ("--group nobody", "no column 'nobody'"),
        ("--time word", "neither dates nor numbers"),
        ("--group word", "all are of one group"),
    ],
)
def test_columns_that_cannot_split(run, options, message):
    ROWS[["row"]].assign(word="a", y=ROWS["y"]).to_csv("rows.csv", index=False)
    assert message in run(f"train rows.csv {options}", 1).err


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (RANDOM.poisson(9, 1500), "regression"),
        (RANDOM.poisson(2, 1500), "regression"),
        (RANDOM.poisson(12, 1500) * (RANDOM.random(1500) < 0.5), "regression"),
        (RANDOM.integers(10, size=1500), "classification"),
        (RANDOM.choice(12, 1500, p=RANDOM.dirichlet([0.7] * 12)), "classification"),
        (RANDOM.binomial(4, 0.5, 1500), "classification"),
    ],
)
def test_counts_are_regression_and_codes_are_classes(run, y, task):
    pd.DataFrame({"x": np.sin(np.arange(1500)), "y": y}).to_csv("rows.csv", index=False)
    assert json.loads(run("train rows.csv --epochs 1 --json").out)["task"] == task


def test_a_leaking_column_is_named_first(run):
    ROWS[["shop"]].assign(leak=ROWS["y"] * 2, y=ROWS["y"]).to_csv("rows.csv", index=False)
    result = run(f"train rows.csv {TABULAR} --json")
    assert json.loads(result.out)["importances"]["leak"] > 0.95
    assert "Most important: leak" in result.err
