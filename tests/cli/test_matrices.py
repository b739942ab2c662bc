import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import clnn
from clnn.cli import main

A = np.array([[0, 1.5, 0], [-2, 0, 0]])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("a.mtx", sp.coo_array(A))
    (tmp_path / "a.tsv").write_text("1\t2\t1.5\n2\t1\t-2\n")


def test_transpose_then_multiply(capsys):
    assert main(["transpose", "a.mtx", "-o", "t.npz", "--float32"]) == 0
    assert "3 × 2, 2 entries" in capsys.readouterr().out
    np.testing.assert_array_equal(sp.load_npz("t.npz").toarray(), A.T)
    assert (
        main(["multiply", "a.tsv", "t.npz", "--shape-a", "2,3", "-o", "c.mtx.gz", "--float32"]) == 0
    )
    np.testing.assert_array_equal(scipy.io.mmread("c.mtx.gz").toarray(), A @ A.T)


def test_triplets_that_lose_their_shape_say_so(capsys):
    assert main(["transpose", "a.mtx", "-o", "t.tsv"]) == 0
    assert "shape 3,2" in capsys.readouterr().err
    np.testing.assert_array_equal(clnn.read_matrix("t.tsv", (3, 2)).toarray(), A.T)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("transpose a.mtx -o t.xlsx", "must end in .mtx"),
        ("transpose none.mtx -o t.mtx", "none.mtx: No such file"),
        ("transpose a.mtx -o t.mtx --variant fast", "variant must be"),
        ("multiply a.mtx a.mtx -o t.mtx", "3 columns and a.mtx has 2 rows"),
    ],
)
def test_a_mistake_is_one_line(capsys, tmp_path, arguments, message):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.glob("t.*"))
