"""Each kind of model in ONNX Runtime, against clnn's own answers."""

import io
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import clnn
from clnn.columns import dates
from clnn.columns import onnx_cells as columns
from clnn.formats import onnx_graph as graph
from clnn.network.activations import ACTIVATIONS
from clnn.network.layers import sparse as layers
from tests.helpers import NO_DRIVER, blobs, python
from tests.tabular.shop import messages

X, Y = blobs()
X = (X * [1, 10, 100, 1, 1, 1, 1] + [0, 0, 0, 1e6, 0, 0, 0]).astype(np.float32)
TARGETS = {
    "text": np.array(["é", "b", "c"])[Y],
    "integers": Y.astype(np.uint8) * 7,
    "hashes": np.array([5, 2**63 + 1, 2**63 + 2], "u8")[Y],
    "truths": Y == 1,
    "floats": Y * 2.0,
    "multilabel": (X[:, :3] > 0).astype(int),
    "one class": Y * 0,
}
SMALL = {"hidden_layer_sizes": (9, 5), "max_iter": 8, "random_state": 0, "scaling": "standard"}


def answers(proto, given):
    onnx.checker.check_model(proto, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")  # which lags behind a new Python
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feed = {}
    for own in session.get_inputs():
        values = given[own.name].to_numpy()[:, None] if own.name != "X" else np.asarray(given)
        kind = {"tensor(float)": "f", "tensor(double)": "d", "tensor(string)": str}[own.type]
        feed[own.name] = values.astype(kind)
    return session.run(None, feed)


def check(model, rows, given=None, proto=None, **options):
    found = answers(proto or clnn.to_onnx(model, **options), rows if given is None else given)
    if hasattr(model, "predict_proba"):
        np.testing.assert_array_equal(found[0], model.predict(rows))
        expected = model.predict_proba(rows)
    else:
        expected = (getattr(model, "predict", None) or model.transform)(rows)
    assert found[-1].shape == expected.shape
    np.testing.assert_allclose(found[-1], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_classifiers(target, loss):
    check(clnn.MLPClassifier(loss=loss, **SMALL).fit(X, TARGETS[target]), X)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations(activation, dtype):
    check(clnn.MLPRegressor(activation=activation, dtype=dtype, **SMALL).fit(X, X[:, 4:6]), X)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "poisson"},
        {"output_activation": "logistic"},
        {"connections": 3, "rewire": "set"},
        {"density": 0.3},
        {"hidden_layer_sizes": ()},
    ],
)
def test_regressors(options):
    model = clnn.MLPRegressor(**SMALL | options).fit(X, 40 * Y + 100)
    check(model, X)
    check(model, X.astype(float) + 0.01, dtype="float64")


def test_a_large_sparse_layer_stays_sparse(monkeypatch):
    monkeypatch.setattr(layers, "_DENSE_WEIGHTS", 0)
    uneven = scipy.sparse.random_array((300, 400), density=0.01, random_state=0)
    model = clnn.MLPClassifier((300, 400), connections=[2, uneven], max_iter=2, scaling="standard")
    assert clnn.to_onnx(model.fit(X, Y)).ByteSize() < 300 * 400
    check(model, X)
    monkeypatch.setattr(graph, "MOST_BYTES", 10_000)
    with pytest.raises(ValueError, match="2 GiB"):
        clnn.to_onnx(model)


def test_sparse_networks():
    check(clnn.SparseNetwork.from_mlp(clnn.MLPClassifier(**SMALL).fit(X, Y), 0.5), X)
    layer = scipy.sparse.random_array((7, 7), density=0.4, random_state=0)
    network, rows = clnn.SparseNetwork([layer] * 2, [-0.1, 0.2], cap=1), blobs()[0]
    (found,) = answers(clnn.to_onnx(network), rows)
    np.testing.assert_allclose(found, network.forward(rows).toarray(), atol=1e-5)


def test_boltzmann_machines():
    check(clnn.BernoulliRBM(5, n_iter=2).fit(X > 0), (X > 0).astype("f"))
    check(clnn.GaussianRBM(5, n_iter=2).fit(X), X)
    check(clnn.RBMStack((5, 3), visible="gaussian", n_iter=2).fit(X), X)


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": np.where(
                random.random(rows) < 0.1, np.nan, random.lognormal(0, 2 + seed, rows)
            ),
            "rooms": random.integers(0, 4 + seed, rows),
            "label": random.choice(
                [*"abcdefghijK", "Pro ", " team", *"xyk"[: 3 * seed], None], rows
            ),
            "same": 1,
            "open": random.random(rows) < 0.5,
            "day": pd.to_datetime(random.integers(-(10**9), 2 * 10**9, rows), unit="s"),
        }
    )
    frame.loc[::9, "day"] = None
    seconds = (frame["day"] - pd.Timestamp(0)).dt.total_seconds()
    return frame, frame.assign(day=seconds)


@pytest.mark.parametrize("target", ["two", "three", "multilabel", "one", "values", "counts"])
def test_tabular_models(target):
    frame, _ = table(400, 0)
    score = (frame["rooms"] + frame["day"].dt.month.fillna(0) + (frame["label"] < "e")).to_numpy()
    y = {"two": score > 8, "three": score // 6, "multilabel": score[:, None] > [5, 9]}
    y |= {"one": score * 0, "values": np.c_[score, -score], "counts": score}
    kind = clnn.TabularRegressor if target in ("values", "counts") else clnn.TabularClassifier
    more = {"loss": "poisson"} if target == "counts" else {}
    model = kind(0, n_estimators=3, max_iter=6, **more).fit(frame, y[target])
    check(model, *table(400, 0))
    check(model, *table(300, 1))


def test_codes_text_and_later_dates():
    frame, y = messages(1500)
    random, days = np.random.default_rng(0), np.arange(1500)
    frame["store"], frame["day"] = days % 97 * 11, pd.date_range("2020-01-01", periods=1500)
    frame["ordered"] = frame["day"] - pd.to_timedelta(days % 13, "D")
    y = 3 * y + random.normal(size=97)[days % 97] + 2 * np.sin(days / 58.13) + 3 * (days > 900)
    model = clnn.TabularRegressor(0, n_estimators=2, max_iter=6).fit(frame[:1100], y[:1100])
    encoding, outlook = (
        model.__clnn_fitted__().encoder.encoding,
        model.__clnn_fitted__().encoder.outlook,
    )
    assert encoding.levels and encoding.texts and outlook.steps.any() and len(outlook.tied)
    frame["store"] = np.where(
        days % 9, frame["store"], random.choice([0.5, np.nan, -11, 1e30], 1500)
    )
    frame.loc[::7, "message"], frame.loc[::11, "day"] = "", None
    seconds = {n: (frame[n] - pd.Timestamp(0)).dt.total_seconds() for n in ("day", "ordered")}
    check(model, frame, given := frame.assign(**seconds))
    check(model, frame[:1], given[:1])  # which has no word at all


def test_tables_of_one_kind():
    numbers = np.c_[X, np.ones(len(X))]
    check(clnn.TabularClassifier(0, n_estimators=2, max_iter=3).fit(numbers, Y), numbers * 1.01)
    words = table(150, 0)[0][["label"]]
    model = clnn.TabularRegressor(0, n_estimators=2, max_iter=3).fit(words, Y)
    check(model, words)
    with pytest.raises(ValueError, match="'label' is not one"):
        clnn.to_onnx(model, columns=False)


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=50))
def test_the_calendar(seconds):
    ends_of_february = [951782400 + 86400 * day for day in (-1, 0, 1)], [4107456000, 4107542400]
    times, built = np.concatenate([seconds, *ends_of_february]).astype(float), graph.Graph()
    built.output("out", columns._calendar(built.input("X", float, 1)), (graph.ROWS, 5))
    (found,) = answers(built.proto("calendar", {}, ""), times[:, None])
    np.testing.assert_array_equal(found, dates.calendar(times).T)


@pytest.mark.parametrize(("start", "kind"), [(0, "float"), (1.7e9, "double")])
def test_the_input_is_float64_where_float32_would_lose_it(start, kind):
    times = start + np.linspace(0, 600, 150)[:, None]
    model = clnn.MLPRegressor(**SMALL).fit(times, Y)
    assert kind.upper() in onnx.helper.printable_graph(clnn.to_onnx(model).graph).split("\n")[1]
    check(model, times)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("decimal", ".,")
def test_words_bounds_and_sentinels_among_numbers(as_frame, decimal):
    marks = str.maketrans(".,", decimal + ",."[decimal == ","])
    prices = ["$4.99", "free", "($1,200.50)", "<$2.25", "<=$3", "-$7.10", "$3+", "", "$-1"]
    prices += [f"${n}.25" for n in range(21)]
    towns = ["Ko\u0308ln", "Bonn", "007"]
    frame = pd.DataFrame({"price": [p.translate(marks) for p in prices] * 3, "town": towns * 30})
    frame = frame.assign(age=[30, 45, -1, 52, 61] * 18, No=range(90))
    text = frame.assign(y=np.arange(90) % 7).to_csv(index=False, sep=";")
    data = clnn.read_dataset(io.StringIO(text), fill="mean", missing=-1, as_frame=as_frame)
    model = clnn.TabularRegressor(0, max_iter=6) if as_frame else clnn.MLPRegressor(**SMALL)
    check(model.fit(data.data, data.target, like=data), frame)


@pytest.mark.parametrize("zone", ["Australia/Lord_Howe", "America/New_York", "+05:30"])
def test_times_are_brought_to_the_zone_of_training(zone):
    times = pd.date_range("2021-03-14", periods=1500, freq="427min", tz="UTC")
    frame = pd.DataFrame({"at": times.tz_convert(zone)})
    model = clnn.TabularRegressor(0, n_estimators=1, max_iter=4).fit(frame, frame["at"].dt.hour)
    check(model, frame, pd.DataFrame({"at": times.map(pd.Timestamp.timestamp)}))


def test_a_perceptron_takes_its_files_columns():
    frame = table(200, 0)[0][["size", "label", "rooms"]]
    text = frame.assign(y=frame["rooms"] % 3).to_csv(index=False)
    data = clnn.read_dataset(io.BytesIO(text.encode()), fill="mean")
    model = clnn.MLPClassifier(**SMALL).fit(data.data, data.target, like=data)
    check(model, frame, frame.fillna({"label": ""}), dtype="float64")
    check(model, data.data, columns=False, dtype="float64")


@pytest.mark.parametrize("opset", [12, None])
@pytest.mark.parametrize("target", ["text", "integers", "multilabel", "values"])
def test_skl2onnx_converts_a_pipeline(target, opset):
    # It fails to import beside a scikit-learn that is newer than itself.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    kind, rows = (
        clnn.MLPRegressor if target == "values" else clnn.MLPClassifier,
        blobs()[0].astype("f"),
    )
    steps = MinMaxScaler(), clnn.BernoulliRBM(6, n_iter=1), StandardScaler(with_std=False)
    pipeline = make_pipeline(*steps, kind(activation="gelu", max_iter=5, random_state=0))
    pipeline.fit(rows, TARGETS.get(target, rows[:, :2]))
    options = {} if target == "values" or opset else {"options": {"zipmap": False}}
    check(pipeline, rows, proto=skl2onnx.to_onnx(pipeline, rows[:1], target_opset=opset, **options))


def test_export_opens_no_device(tmp_path):
    clnn.save(clnn.MLPClassifier(**SMALL).fit(X, Y), tmp_path / "m")
    result = python("-m", "clnn", "export", tmp_path / "m", "-o", tmp_path / "m.onnx", **NO_DRIVER)
    assert "Input 'X': float64 (rows, 7)" in result.stdout, result.stderr
    check(clnn.load(tmp_path / "m"), X, proto=onnx.load(tmp_path / "m.onnx"))


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="not fitted"):
        clnn.to_onnx(clnn.MLPClassifier())
    with pytest.raises(ValueError, match=r"sklearn\.Pipeline\. skl2onnx"):
        clnn.to_onnx(make_pipeline(clnn.MLPClassifier()))
    model = clnn.MLPClassifier(**SMALL).fit(X, Y)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"clnn\[onnx\]"):
        clnn.to_onnx(model)
