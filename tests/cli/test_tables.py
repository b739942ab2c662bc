"""Raw tables on the command line, and models that go between it and Python."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import train_test_split

import clnn
from tests.cli.table import TABLE
from tests.helpers import flat
from tests.tabular.shop import QUICK, shop

X, Y = shop()
TABULAR = "--model tabular --members 2 --hidden 16 --epochs 4"
PLAIN = X[["price", "town", "age"]]


def printed(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"zip": str})


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "NA"}])
def test_tabular_models_go_both_ways(run, form):
    X.assign(spend=Y + 0.5).to_csv("shop.csv", index=False, **form)
    out = run(f"train shop.csv {TABULAR} -o trained --plot loss.png").out
    assert "Categorical: town, zip" in out
    assert "Dates: day" in out and "left out: order_id, note, shop" in out and "Best epoch" in out
    clnn.save(clnn.TabularRegressor(**QUICK).fit(X, Y), "fitted")
    X[X.columns[::-1]].to_csv("new.csv", index=False, **form)
    for name in ("trained", "fitted"):
        wanted = clnn.load(name).predict(X)
        np.testing.assert_allclose(
            printed(run(f"predict {name} new.csv"))["spend"], wanted, atol=1e-5
        )
        scores = json.loads(run(f"evaluate {name} shop.csv --json").out)
        assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(Y + 0.5, wanted))


def test_a_file_without_a_header(run):
    X.assign(spend=Y)[["price", "town", "spend"]].to_csv("bare.csv", index=False, header=False)
    run(f"train bare.csv {TABULAR} -o m")
    table = printed(run("predict m bare.csv --keep 2"))
    assert (table["prediction"] == clnn.load("m").predict(X[["price", "town"]].to_numpy())).all()
    assert table["2"].fillna("").tolist() == X["town"].fillna("").tolist()


@pytest.mark.filterwarnings("error:.*feature names")
def test_perceptrons_go_both_ways(run):
    PLAIN.assign(spend=Y + 0.5).to_csv("shop.csv", index=False)
    run("train shop.csv --fill mean --epochs 2 -o trained")
    dataset = clnn.read_dataset("shop.csv", fill="mean")
    part, _, targets, _ = train_test_split(dataset.data.astype("float32"), dataset.target)
    clnn.save(
        clnn.MLPRegressor(max_iter=2).fit(dataset.data, dataset.target, like=dataset), "whole"
    )
    clnn.save(clnn.MLPRegressor(max_iter=2).fit(part, targets, like=dataset), "part")
    for name in ("trained", "whole", "part"):
        model, found = clnn.load(name), printed(run(f"predict {name} shop.csv")).iloc[:, 0]
        for rows in (X, PLAIN, pd.read_csv("shop.csv")):
            np.testing.assert_allclose(model.predict(rows), found, rtol=1e-5)
        np.testing.assert_allclose(model.predict(X.iloc[0].to_dict()), found[:1], rtol=1e-4)
    np.testing.assert_allclose(model.predict(dataset.data), found, rtol=1e-5)
    coded, trained = pd.DataFrame(dataset.data, columns=dataset.feature_names), clnn.load("trained")
    assert (trained.predict(coded.astype(object)) == trained.predict(coded)).all()
    with pytest.raises(clnn.ClnnError, match="no column 'town'"):
        model.predict(X[["price", "age"]])


def test_raw_rows_for_a_model_without_like_get_that_advice(run):
    dataset = clnn.read_dataset("table.csv", "a")
    clnn.save(model := clnn.MLPRegressor(max_iter=1).fit(dataset.data, dataset.target), "m")
    assert "like=dataset" in run("predict m table.csv", 1).err
    for rows in (TABLE, TABLE[["b", "c"]]):
        with pytest.raises(clnn.ClnnError, match="like=dataset"):
            model.predict(rows)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0.5, 1.5]])
def test_raw_rows_also_score_and_train_a_perceptron(run, labels):
    table = PLAIN.assign(y=np.array(labels)[(Y > 2) * 1])
    table.to_csv("a.csv", index=False)
    run("train a.csv --fill mean --task classification --epochs 2 -o m")
    dataset = clnn.read_dataset("a.csv", like=(model := clnn.load("m")))
    coded = pd.DataFrame(dataset.data, columns=dataset.feature_names)
    assert model.score(table, table["y"]) == model.score(coded, dataset.target) > 0
    model.partial_fit(table, table["y"])
    assert (flat(model) == flat(clnn.load("m").partial_fit(coded, dataset.target))).all()


@pytest.mark.parametrize("model", ["--epochs 1", TABULAR])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_every_command_takes_every_format_and_answers_every_row(run, model, suffix):
    def save(table, name):
        getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(f"{name}.{suffix}", index=False)

    table = TABLE.round(3).assign(No=range(1, 301), price=["$4.99", "$9.99", "free"] * 100)
    table.to_csv("clean.csv", index=False)
    save(table, "a")
    save(table[:4].mask(table["No"] == 2), "b")
    assert "'No' only numbers the rows" in run(f"train a.{suffix} --target kind {model} -o m").err
    run(f"train clean.csv --target kind {model} -o clean")
    found = printed(run(f"predict m b.{suffix} --proba --keep No"))
    wanted = printed(run("predict clean clean.csv --proba --keep No"))
    assert len(found) == 4
    pd.testing.assert_frame_equal(found.iloc[[0, 2, 3]], wanted.iloc[[0, 2, 3]], check_dtype=False)
    assert run(f"evaluate m a.{suffix} --json").out == run("evaluate clean clean.csv --json").out
    assert "numbers the rows" not in run(f"train a.{suffix} --target kind {model} --numeric No").err


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        ("zip2", "holds text.*such as 'x'"),
        ("age", "has no value in row"),
        ("when", "holds.* times"),
    ],
)
def test_a_perceptron_names_the_column_that_it_cannot_take(column, fault):
    table = X.assign(zip2="x", when=pd.Timestamp(0))[["price", column]]
    message = f"Column '{column}' of X {fault}.*clnn.TabularRegressor"
    with pytest.raises(clnn.ClnnError, match=message):
        clnn.MLPRegressor().fit(table, Y)
    model = clnn.MLPRegressor(max_iter=1).fit(table.assign(**{column: 1.0}), Y)
    with pytest.raises(clnn.ClnnError, match=message):
        model.predict(table)


def test_the_default_model_suggests_the_tabular_one(run):
    X.assign(spend=Y).to_csv("shop.csv", index=False)
    assert "--model tabular" in run("train shop.csv", 1).err
    assert "--model tabular" in run("train table.csv --target kind --epochs 1").out
    assert "tabular" not in run("train table.csv --target kind --epochs 1 --model mlp").out
    assert (
        "no --solver, --checkpoint"
        in run(f"train shop.csv {TABULAR} --solver sgd --checkpoint c", 1).err
    )
    Path("a.svm").write_text("1 1:2\n0 2:1\n" * 9)
    assert "is sparse" in run("train a.svm --model tabular", 1).err


def test_a_useless_model_on_a_skewed_set_shows(run):
    pd.DataFrame({"x": np.arange(1000) % 7, "y": ["fraud"] * 20 + ["ok"] * 980}).to_csv(
        "a.csv", index=False
    )
    for out in (run("train a.csv --epochs 40 -o m").out, run("evaluate m a.csv").out):
        assert (
            "Baseline accuracy: 98.00%, by always answering 'ok'; the model does no better" in out
        )
        assert "F1: 0.0000 of 'fraud'" in out and "AUC" in out and "Confusion" in out


@pytest.mark.parametrize(
    "labels", [TABLE["kind"], TABLE["kind"] == "cat", TABLE["kind"].factorize()[0] * 5]
)
def test_the_scores_of_classes(run, labels):
    x = TABLE.drop(columns="kind")
    model = clnn.MLPClassifier(2, max_iter=3, scaling="standard", random_state=0).fit(x, labels)
    clnn.save(model, "m")
    x.assign(label=labels).to_csv("a.csv", index=False)
    scores = json.loads(run("evaluate m a.csv --json --plot scores.png").out)
    answers, chances, is_binary = model.predict(x), model.predict_proba(x), len(set(labels)) == 2
    area = metrics.roc_auc_score(labels, chances[:, 1] if is_binary else chances, multi_class="ovr")
    f1 = metrics.f1_score(labels, answers, average="binary" if is_binary else "macro")
    wanted = [model.score(x, labels), area, f1, (1 + is_binary) / 3]
    assert [scores[n] for n in ("accuracy", "auc", "f1", "baseline_accuracy")] == pytest.approx(
        wanted
    )
    counts = metrics.confusion_matrix(np.array(labels, str), answers.astype(str))
    assert scores["confusion"]["counts"] == counts.tolist() and Path("scores.png").stat().st_size


def test_the_scores_of_values_and_the_best_epoch(run):
    line = "train table.csv --target a --validation-fraction 0.2 --learning-rate 0.1 -o m --json"
    result, curve = json.loads(run(line).out), clnn.load("m").validation_loss_curve_
    assert curve[result["best_epoch"] - 1] == result["validation_loss"] == min(curve) < curve[-1]
    scores, y = json.loads(run("evaluate m table.csv --json --plot a.svg").out), TABLE["a"]
    assert scores["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(y, clnn.load("m").predict(TABLE))
    )
    assert scores["baseline_rmse"] == pytest.approx(y.std(ddof=0))
    assert scores["baseline_mae"] == pytest.approx((y - y.median()).abs().mean())


def test_evaluate_refuses_what_it_cannot_score(run):
    run("train table.csv --target kind --epochs 1 -o m")
    TABLE.drop(columns="kind").to_csv("bare.csv", index=False)
    TABLE.assign(kind="dog").to_csv("dogs.csv", index=False)
    assert "no target ['kind']" in run("evaluate m bare.csv", 1).err
    assert "no target" in run("evaluate m table.csv --target a", 1).err
    assert "not like the model's" in run("evaluate m dogs.csv", 1).err


def test_predict_carries_columns_through_as_written(run):
    table = TABLE.assign(zip="00501", note=["a, b", "=cmd()", None] * 100)
    table.to_csv("more.csv", index=False)
    run("train table.csv --target kind --epochs 1 -o m")
    found = printed(run("predict m more.csv --keep zip --keep note --keep kind"))
    assert (
        list(found) == ["zip", "note", "kind", "predicted kind"] and (found["zip"] == "00501").all()
    )
    assert found["note"].fillna("")[:3].tolist() == ["a, b", "'=cmd()", ""]
    assert "no column 'zap'" in run("predict m more.csv --keep zap", 1).err


@pytest.mark.parametrize("model", ["--epochs 30", TABULAR])
def test_only_a_terminal_gets_a_bar(run, monkeypatch, model):
    assert "\r" not in run(line := f"train table.csv --target kind {model}").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\r100%" in run(line).err


def test_words_for_no_value_stay_apart_and_validation_can_be_turned_off(run):
    table = pd.DataFrame({"q": ["?", "-", None, "x"] * 50, "y": [0.5, 1, 2, 3] * 50})
    table.to_csv("a.csv", index=False)
    assert "Best epoch" not in run(f"train a.csv {TABULAR} --validation-fraction 0 -o m").out
    found = printed(run("predict m a.csv"))["y"]
    assert found.nunique() == 4 and np.allclose(found, clnn.load("m").predict(table))


def test_an_unknown_label_leaves_f1_that_of_the_rarer_class(run):
    table = TABLE.assign(kind=np.where(TABLE["kind"] == "cat", "cat", "other"))
    table.to_csv("a.csv", index=False)
    table.assign(kind=["fox", *table["kind"][1:]]).to_csv("b.csv", index=False)
    run("train a.csv --target kind --epochs 2 -o m")
    assert json.loads(run("evaluate m b.csv --json").out)["f1_class"] == "cat"
