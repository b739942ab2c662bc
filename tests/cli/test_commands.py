import io
import json

import numpy as np
import pandas as pd
import pytest

import clnn
from tests.cli.table import TABLE, X, Y
from tests.formats.test_idx import idx
from tests.helpers import press_ctrl_c_after


def is_png(path):
    return path.read_bytes().startswith(b"\x89PNG")


def test_devices(run):
    assert f"* {clnn.get_device().index}: {clnn.get_device()}" in run("devices").out
    rows = json.loads(run("devices --check --json").out)
    assert [row["name"] for row in rows] == [device.name for device in clnn.devices()]
    assert [row["works"] for row in rows if row["default"]] == [True]


def test_train_then_predict(run, tmp_path):
    out, err = run("train table.csv --target kind --hidden 16,8 --epochs 150 -o m --plot loss.png")
    assert (
        "classification of 'kind'" in out
        and "216 train, 60 test, 24 valid" in out
        and "epoch" in err
    )
    assert float(out.partition("Test accuracy: ")[2].partition("%")[0]) > 90
    assert is_png(tmp_path / "loss.png")
    model = clnn.load("m")
    assert model.hidden_layer_sizes == (16, 8)
    expected = model.predict(TABLE[list("abcd")]).tolist()
    TABLE[list("dcba")].to_csv("reordered.csv", index=False)
    TABLE[list("abcd")].to_csv("bare.csv", index=False, header=False)
    for name in ("table", "reordered", "bare"):
        run(f"predict m {name}.csv -o out.csv")
        assert pd.read_csv("out.csv")["kind"].tolist() == expected
    table = pd.read_csv(io.StringIO(run("predict m table.csv --proba").out))
    assert list(table) == ["kind", "p(ant)", "p(bee)", "p(cat)"]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), 1)


def test_regression_without_a_header_answers_in_the_users_units(run):
    values = np.column_stack([5e4 + 1e3 * X[:, 0], X])
    np.savetxt("values.txt", values)
    line = "train values.txt --target 1 --solver lbfgs --validation-fraction 0.25 -o m --json"
    result = json.loads(run(line).out)
    assert result["task"] == "regression" and result["test_r2"] > 0.99
    assert result["samples"] == {"train": 180, "test": 60, "validation": 60}
    np.savetxt("inputs.txt", X)
    for name in ("values", "inputs"):
        predicted = pd.read_csv(io.StringIO(run(f"predict m {name}.txt").out))["prediction"]
        np.testing.assert_allclose(predicted, values[:, 0], rtol=0.02)


def test_a_separate_test_file_and_the_seed(run):
    TABLE[:50][["d", "kind", "c", "b", "a"]].to_csv("test.csv", index=False)
    line = "train table.csv --target kind --test test.csv --epochs 30 --json --seed"
    first, again, other = (json.loads(run(f"{line} {seed}").out) for seed in (1, 1, 2))
    assert first["samples"] == {"train": 270, "validation": 30, "test": 50}
    assert first["test_accuracy"] > 0.9
    assert first["loss"] == again["loss"] != other["loss"]


def test_idx(run, tmp_path):
    images = (np.eye(4)[Y] * 200 + X % 1 * 50).astype("u1").reshape(-1, 2, 2)
    (tmp_path / "a-images-idx3-ubyte").write_bytes(idx(images))
    assert "No labels were found" in run("train a-images-idx3-ubyte", 1).err
    (tmp_path / "a-labels-idx1-ubyte").write_bytes(idx(Y.astype("u1")))
    run("train a-images-idx3-ubyte -o m --test a-images-idx3-ubyte")
    assert run("predict m a-images-idx3-ubyte").out.split() == ["label", *map(str, Y)]


def test_proben1_uses_its_own_split(run, data_folder):
    line = f"train {data_folder}/proben1/cancer1.dt --solver rprop --json -o m"
    result = json.loads(run(line).out)
    assert result["samples"] == {"train": 350, "validation": 175, "test": 174}
    assert result["test_accuracy"] > 0.95
    assert len(run(f"predict m {data_folder}/proben1/cancer1.dt").out.split()) == 1 + 699


def test_ctrl_c_saves_what_was_learned(run, monkeypatch):
    press_ctrl_c_after(monkeypatch, 3)
    assert "(interrupted)" in run("train table.csv --target kind -o m", 130).out
    assert clnn.load("m").n_iter_ == 3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("train absent.csv", 1, "absent.csv: No such file"),
        ("train table.csv --target a --task classification", 1, "300 different values in 300 rows"),
        ("train table.csv --ignore z", 1, "no column 'z'"),
        ("train table.csv --fill often", 2, "mean, median or a number"),
        ("train table.csv --skip-lines 3-1", 2, "such as 1-3,9"),
        ("train table.csv --encoding morse", 1, "name of an encoding"),
        ("train table.csv --hidden 99999999999", 1, "The network needs"),
        ("train table.csv --learning-rate nan", 1, "learning_rate_init"),
        ("train table.csv --checkpoint", 1, "give -o MODEL"),
        ("train table.csv --checkpoint m -o m", 1, "would overwrite the file of --checkpoint"),
        ("train table.csv --checkpoint c --solver lbfgs", 1, "has no --checkpoint"),
        ("train table.csv --resume absent", 1, "absent: No such file"),
        ("train .", 1, "Is a directory"),
        ("train table.csv --target z", 1, "no column 'z'"),
        ("train table.csv --hidden 4,x", 2, "such as 256,128"),
        ("train table.csv -o nowhere/m", 2, "no folder nowhere"),
        ("train table.csv --plot loss.txt", 2, "must end in .png"),
        ("train table.csv -o table.csv", 1, "would overwrite"),
        ("train table.csv --target kind --solver newton", 1, "'solver' parameter"),
        ("train table.csv --target kind --task regression", 1, "must hold numbers"),
        ("train table.csv --device abacus", 1, "matches no device"),
        ("predict table.csv table.csv", 1, "not a clnn model"),
    ],
)
def test_mistakes_get_one_line(run, line, status, message):
    err = run(line, status).err
    assert message in err and err.count("\n") == 1


def test_a_class_of_one_row_is_trained_on(run):
    TABLE.assign(kind=["rare", *TABLE["kind"][1:]]).to_csv("rare.csv", index=False)
    run(
        "train rare.csv --target kind --test-fraction 0.9 --validation-fraction 0.9 --epochs 1 -o m"
    )
    assert clnn.load("m").classes_.tolist() == ["ant", "bee", "cat", "rare"]


def test_a_test_file_must_have_the_same_sort_of_target(run):
    halves = TABLE.assign(kind=Y / 2)
    halves.to_csv("halves.csv", index=False)
    halves[Y != 1].to_csv("wholes.csv", index=False)
    line = "train halves.csv --target kind --json --test"
    assert json.loads(run(f"{line} wholes.csv --task classification").out)["test_accuracy"] > 0.9
    assert "such as ant, are not like" in run(f"{line} table.csv", 1).err


def test_sparse_training(run):
    line = "train table.csv --target kind --hidden 16,8 --connections 2 --rewire set -o m --quiet"
    run(f"{line} --epochs 3 --checkpoint")
    assert "after epoch 3" in run("train table.csv --epochs 5 -o m --resume").out
    assert [weights.nnz for weights in clnn.load("m").coefs_[:2]] == [32, 16]
    assert len(run("predict m table.csv").out.splitlines()) >= len(TABLE)
    run("train table.csv --target kind --hidden 16,8 --connections none,3 --epochs 1 -o m")
    assert clnn.load("m").connections == [None, 3]
    assert "needs --connections" in run("train table.csv --rewire set", 1).err
    assert "need --rewire" in run("train table.csv --rewire-every 5", 1).err


@pytest.mark.parametrize("flag", ["", "--lazy-updates"])
def test_a_wide_svmlight_file(run, tmp_path, flag):
    lines = (f"{n % 2} {1 + n % 2}:1 {3 + 997 * n}:0.5\n" for n in range(400))
    (tmp_path / "wide.svm").write_text("".join(lines))
    out = run(f"train wide.svm --hidden 4 --epochs 9 --learning-rate 0.1 -o m --json {flag}").out
    assert json.loads(out)["test_accuracy"] > 0.9 and clnn.load("m").n_features_in_ > 390000
    assert len(run("predict m wide.svm").out.splitlines()) >= 400
