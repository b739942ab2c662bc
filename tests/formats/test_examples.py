import numpy as np
import pytest

import clnn

HEADER = """bool_in=1
real_in=1
bool_out=2
real_out=0
training_examples=2
validation_examples=1
test_examples=1
"""
ROWS = "0 0.5 0 1\n1 -2 1 0\n0\t1.5  0 1\n1 3\n1 0\n"


def read(tmp_path, text):
    (tmp_path / "a.dt").write_text(text)
    return clnn.read_dataset(tmp_path / "a.dt")


def test_classes_and_split(tmp_path):
    dataset = read(tmp_path, HEADER + ROWS)
    assert dataset.data.tolist() == [[0, 0.5], [1, -2], [0, 1.5], [1, 3]]
    assert dataset.target.tolist() == [1, 0, 1, 0]
    split = {name: rows.tolist() for name, rows in dataset.split.items()}
    assert split == {"train": [0, 1], "validation": [2], "test": [3]}


def test_real_values_under_a_boolean_header(tmp_path):
    assert read(tmp_path, HEADER + ROWS.replace("0 1\n", "0.3 1\n")).target[0].tolist() == [0.3, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS[:-4], "16 in all, and has 14"),
        (HEADER + ROWS.replace("-2", "x"), "line 9: 'x' is not a finite number"),
        (HEADER.replace("real_out=0\n", "") + ROWS, "no whole number for real_out"),
        (HEADER.replace("=2", "=999999999999") + ROWS, "and has 16"),
    ],
    ids=range(4),
)
def test_errors(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_all_fifteen_problems(data_folder):
    paths = sorted(data_folder.glob("proben1/*.dt"))
    regression = []
    for path in paths:
        dataset = clnn.read_dataset(path)
        table = np.array(path.read_text().split()[7:], float).reshape(len(dataset.data), -1)
        np.testing.assert_array_equal(dataset.data, table[:, : dataset.data.shape[1]])
        if dataset.target.dtype.kind == "f":
            regression.append(path.stem)
    assert len(paths) == 15 and regression == ["building1", "flare1", "hearta1", "heartac1"]


@pytest.mark.parametrize(
    ("text", "data", "target"),
    [
        ("3 2 1\n0 0.5\n1\n1 2\n0\n3 4\n1\n", [[0, 0.5], [1, 2], [3, 4]], [1, 0, 1]),
        ("2 1 2\r\n5 \r\n-1 1 \r\n\r\n6\r\n1 -1", [[5], [6]], [1, 0]),
        ("2 2 1\n0 0.5 0.25\n1 2 0\n", [[0, 0.5], [1, 2]], [0.25, 0]),
        ("1 3 3\n1 2 3\n0.5 0 1\n", [[1, 2, 3]], [[0.5, 0, 1]]),
    ],
    ids=["lines in turn", "symmetric classes", "a line each", "three of each"],
)
def test_fann(tmp_path, text, data, target):
    dataset = read(tmp_path, text)
    assert (dataset.format, dataset.data.tolist(), dataset.target.tolist()) == (
        "fann",
        data,
        target,
    )


def test_a_table_of_three_whole_numbers_is_not_fann(tmp_path):
    assert read(tmp_path, "5 2 1\n0 1 1\n1 2 0\n").data.tolist() == [[5, 2], [0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 1\n0 0.5\n1\n1 2\n0\n", "promises 3 examples of 3 values, 9 in all, and has 6"),
        ("99999999999999 2 1\n0 0.5\n1\n", "promises 99999999999999 examples"),
        ("9 999999999999 999999999999\n0 0.5\n1\n", "promises 9 examples"),
        ("2 2 1\n0 0.5\n1\n1 ?\n0\n", "line 4, column '2': the value is missing"),
        ("2 2 1\n0 0.5\n1\n1 2\nnan\n", "line 5, column 'target': the value is missing"),
    ],
    ids=range(5),
)
def test_fann_errors(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_fanns_own_problems(data_folder):
    found = {p.stem: clnn.read_dataset(p) for p in data_folder.glob("fann/*.train")}
    shapes = {
        name: (*d.data.shape, d.target.ndim, d.target.dtype.kind) for name, d in found.items()
    }
    assert shapes == {
        "parity8": (256, 8, 1, "i"),
        "robot": (374, 48, 2, "f"),
        "soybean": (342, 82, 1, "i"),
        "two-spiral": (193, 2, 1, "i"),
    }
    assert (found["parity8"].data.sum(axis=1) % 2 == found["parity8"].target).all()
