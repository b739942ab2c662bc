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
