"""Training and predicting on files as people save them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import clnn
from tests.cli.table import TABLE, X, Y
from tests.helpers import flat

PRICES = TABLE.round(2).assign(price=(TABLE["a"] + 5000 * Y).round(2))
TRAIN = "--hidden 8 --solver rprop --epochs 150 --quiet -o m"


def predicted(run, line):
    return pd.read_csv(io.StringIO(run(f"predict m {line}").out))


def test_a_german_export_gives_the_clean_files_model(run):
    PRICES.to_csv("clean.csv", index=False)
    run(f"train clean.csv {TRAIN}")
    clean = flat(clnn.load("m"))
    german = PRICES.map(lambda v: v if isinstance(v, str) else f"{v:_.2f}".replace(".", ","))
    text = german.rename(columns=str.upper).to_csv(sep=";", index=False).replace("_", ".")
    text = "Übersicht;;\n\n" + text.replace("\n", ";\r\n") + ";;;\r\n"
    Path("german.csv").write_bytes(text.encode("cp1252"))
    out = run(f"train german.csv --target price {TRAIN}").out
    assert "regression of 'PRICE' from 7 features" in out and "Categorical: KIND (3)" in out
    np.testing.assert_array_equal(flat(clnn.load("m")), clean)


def test_categories_and_fills_are_stored_with_the_model(run):
    PRICES.assign(d=[np.nan, *PRICES["d"][1:]]).to_csv("gaps.csv", index=False)
    assert "line 2, column 'd': the value is missing" in run("train gaps.csv", 1).err
    run(f"train gaps.csv --fill mean {TRAIN}")
    expected = predicted(run, "gaps.csv")["price"]
    assert np.corrcoef(expected, PRICES["price"])[0, 1] > 0.99
    assert expected.mean() == pytest.approx(PRICES["price"].mean(), rel=0.02)
    later = PRICES[Y == 2][["d", "c", "kind", "b", "a"]].assign(id="x")  # one category of the three
    later.to_csv("later.csv", index=False)
    np.testing.assert_allclose(predicted(run, "later.csv")["price"], expected[Y == 2], rtol=1e-5)
    later.assign(kind=["emu", *later["kind"][1:]]).to_csv("later.csv", index=False)
    out, err = run("predict m later.csv")
    assert len(out.split()) == 1 + len(later) and err.count("\n") == 1
    assert err.startswith("clnn: warning: later.csv, line 2, column 'kind': the category 'emu'")
    model = clnn.load("m")
    dataset = clnn.read_dataset("gaps.csv", like=model)
    frame = pd.DataFrame(dataset.data, columns=dataset.feature_names)
    np.testing.assert_allclose(model.predict(frame), expected)
    assert model.fit(X, Y).n_features_in_ == 4 and not hasattr(model, "_schema")


def test_every_format_gives_the_same_model(run):
    values = X.round(3)
    np.savetxt("data.tsv", np.column_stack([values, Y]), delimiter="\t")
    np.save("data.npy", np.column_stack([values, Y]))
    np.savez("data.npz", X=values, y=Y)
    dump_svmlight_file(values, Y, "data.svm", zero_based=False)
    pairs = zip(values.tolist(), np.eye(3, dtype=int)[Y].tolist(), strict=True)
    lines = [" ".join(map(str, row)) for pair in pairs for row in pair]
    Path("data.train").write_text("\n".join(["300 4 3", *lines]))
    answers = []
    for name in ("tsv", "npy", "npz", "svm", "train"):
        run(f"train data.{name} --scale none --epochs 30 -o m")
        answers.append(predicted(run, f"data.{name} --proba").to_numpy())
        np.testing.assert_allclose(answers[-1], answers[0], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "option", "task"),
    [
        (Y, "", "classification"),
        (Y, "--task regression", "regression"),
        (Y / 2, "", "regression"),
        (Y / 2, "--task classification", "classification"),
        (np.arange(300), "", "regression"),
    ],
    ids=range(5),
)
def test_the_task_follows_the_values_unless_it_is_given(run, values, option, task):
    TABLE.assign(kind=values).to_csv("task.csv", index=False)
    np.savez("task.npz", X=X, kind=values)
    for name in ("task.csv", "task.npz"):
        assert (
            f"Data: {task} of 'kind'" in run(f"train {name} --target kind --epochs 1 {option}").out
        )


def test_hearta_is_regression(run, data_folder):
    result = json.loads(run(f"train {data_folder}/proben1/hearta1.dt --json").out)
    assert result["task"] == "regression" and result["test_r2"] > 0.3


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["=1+1", "@SUM(A1)", "-2+3"], ["'=1+1", "'@SUM(A1)", "'-2+3"]),
        (["+", "-", "+cmd"], ["+", "-", "'+cmd"]),
        (["-1", "007", "a;=b"], ["-1", "007", "a;=b"]),
    ],
    ids=range(3),
)
def test_labels_come_back_as_written_and_stay_text(run, labels, written):
    TABLE.drop(columns="kind").assign(**{"=y": np.array(labels)[Y]}).to_csv("l.csv", index=False)
    run(f"train l.csv --task classification {TRAIN}")
    out = run("predict m l.csv").out
    names, *rows = csv.reader(io.StringIO(out))
    assert names == ["'=y"] and ";=" not in out.replace('"a;=b"', "")
    assert np.mean(np.ravel(rows) == np.array(written)[Y]) > 0.95


def test_labels_in_files_of_their_own(run):
    for name, array in {"x": X, "y": Y, "tx": X[:40], "ty": Y[:40], "one": X[0]}.items():
        np.save(f"{name}.npy", array)
    line = f"train x.npy --target y.npy --test tx.npy --json {TRAIN}"
    assert "--test-target" in run(line, 1).err
    assert json.loads(run(f"{line} --test-target ty.npy").out)["samples"]["test"] == 40
    assert len(predicted(run, "one.npy")) == 1


def test_only_amounts_are_standardised(run):
    rare = np.arange(300) % 100 == 0
    table = TABLE[["a"]].assign(town=np.where(rare, "x", "y"), flag=rare * 1, y=X[:, 1])
    table.to_csv("rare.csv", index=False)
    run("train rare.csv --test-fraction 0 --validation-fraction 0 --epochs 1 -o m")
    scaler = clnn.load("m").__clnn_fitted__().encoder.scaler
    np.testing.assert_allclose(scaler.shift, [table["a"].mean(), 0, 0, 0])
    np.testing.assert_allclose(scaler.scale, [table["a"].std(ddof=0), 1, 1, 1])


def test_dashes_a_filled_flag_and_long_quantities(run):
    rows = [
        f"{n / 7 if n else '--'},{int(n < 3) if n != 9 else ''},{n % 59 + 1}{'0' * 19}"
        for n in range(300)
    ]
    Path("odd.csv").write_text("\n".join(["x,flag,y", *rows]))
    assert "regression" in run("train odd.csv --missing=-- --fill mean --epochs 1 -o m").out
    assert clnn.load("m").__clnn_fitted__().encoder.scaler.scale[1] == 1
