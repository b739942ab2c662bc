"""A messy file trains at the second attempt, and the command says what it did to it."""

import json
import shlex
from pathlib import Path

import pytest

from clnn.cli import main
from tests.formats.test_doubts import COLUMNS, table


def retried(run, line, capsys):
    error = run(line, 1).err
    assert main(shlex.split(error[error.rindex("clnn ") :])[1:]) == 0
    return error, capsys.readouterr()


def test_the_command_in_the_error_settles_every_doubt(run, capsys):
    Path("messy.csv").write_text(table(COLUMNS, ("a", "b", "a", "NA", "b"), below=[["Total"]]))
    error, printed = retried(run, "train messy.csv --epochs 1 --ignore name -o m", capsys)
    assert all(f"column {name!r}" in error for name in list(COLUMNS)[1:])
    assert "messy.csv: filled 26 missing cells and left out 8 rows without a target" in printed.out
    assert Path("m").exists()


def test_one_doubt_takes_one_line(run, capsys):
    Path("gaps.csv").write_text(table(["gaps"]))
    error, printed = retried(run, "train gaps.csv --epochs 1 --json -o m", capsys)
    assert error.count("\n") == 1
    result = json.loads(printed.out)
    assert (result["filled_cells"], result["dropped_rows"]) == (1, 0)
    assert run("predict m gaps.csv").err == "gaps.csv: filled 1 missing cell\n"


@pytest.mark.parametrize("stop", ["", "."])
def test_a_test_file_has_its_own_lines_and_spelling(run, capsys, stop):
    rows = [(i - 20, ["Low", "High"][i > 20]) for i in range(41) if i != 20]
    Path("a.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    Path("b.csv").write_text("x,y\ncm,\n" + "".join(f"{x},{y.lower()}{stop}\n" for x, y in rows))
    error, printed = retried(run, "train a.csv --test b.csv --solver rprop --json", capsys)
    assert error.endswith("--test-skip-lines 2\n")
    assert json.loads(printed.out)["test_accuracy"] == 1


def test_long_whole_numbers_are_classes_unless_regression_is_asked_for(run):
    Path("a.csv").write_text("x,y\n" + "".join(f"{i},{(1 + i % 3) * 10**20}\n" for i in range(30)))
    for option, task in [("", "classification"), ("--task regression", "regression")]:
        assert json.loads(run(f"train a.csv --epochs 1 --json {option}").out)["task"] == task
