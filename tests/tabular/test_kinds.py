"""Codes, free text and names: what a tabular model takes from each."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

import clnn
from clnn.formats.cells import Words
from tests.tabular.shop import messages

SMALL = {"random_state": 0, "n_estimators": 2, "hidden_layer_sizes": (32, 32)}


def test_a_code_is_a_category_too_and_a_quantity_is_not():
    random = np.random.default_rng(0)
    stores, age = random.integers(400, size=4000), random.integers(18, 80, 4000)
    X = pd.DataFrame({"store": random.permutation(90000)[stores], "age": age})
    y = random.normal(size=400)[stores] + np.sin(age / 10) + 0.2 * random.normal(size=4000)
    model = clnn.TabularRegressor(**SMALL).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.9 and list(
        model.__clnn_fitted__().encoder.encoding.levels
    ) == [0]
    assert abs(model.predict({"store": [-5, 0.5, None], "age": 31})).max() < 2
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)).all()


def test_free_text_is_learned_and_not_stored():
    X, y = messages(1500)
    model = clnn.TabularClassifier(**SMALL).fit(X[:1000], y[:1000])
    assert model.column_kinds_["message"] == "text" and model.score(X[1000:], y[1000:]) > 0.95
    clnn.save(model, file := io.BytesIO())
    saved = file.getvalue() + pickle.dumps(model)
    assert b"message" in saved  # so text would show
    assert not any("refund".encode(form) in saved for form in ("utf-8", "utf-32-le"))
    odd = {"message": ["", None, "REFUND", "refund", "?!"], "x": 0}
    chances = clnn.load(io.BytesIO(file.getvalue())).predict_proba(odd)[:, 1]
    assert chances[0] == chances[1] == chances[4] and chances[2] == chances[3] > 0.5


@pytest.mark.parametrize("words", [2, 20])
def test_text_is_learned_beside_a_stronger_column(words):
    X, flags = messages(1500)
    X["message"], y = X["message"].str.split().str[-words:].str.join(" "), 2 * flags + 3 * X["x"]
    model = clnn.TabularRegressor(**SMALL).fit(X[:1000], y[:1000])
    assert np.std(model.predict(X[1000:]) - y[1000:]) < 0.6  # 1 without the text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tiny_table_stores_no_message_either():
    assert b"thanks" not in pickle.dumps(clnn.TabularClassifier(**SMALL).fit(*messages(12)))


def test_the_numbers_of_a_text_against_float64():
    X, y = messages(400)
    words = (
        clnn.TabularClassifier(max_iter=1, **SMALL)
        .fit(X, y)
        .__clnn_fitted__()
        .encoder.encoding.texts[0]
    )
    texts = [*X["message"][:37], "unseen words refund refund"]
    counts = HashingVectorizer(token_pattern=r"\w+", norm=None, alternate_sign=False).transform(
        texts
    )
    wanted = counts[:, words.buckets] @ words.weights.astype(float) / np.sqrt(counts.sum(1).A)
    found = words.numbers(Words.of(np.array(texts, object)), None)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("form", ["customer{}", "Ann{} Lee"])
def test_a_noisy_column_of_names_is_left_out(form):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=2000)})
    X["name"] = [form.format(n) for n in random.integers(600, size=2000)]
    with pytest.warns(UserWarning, match="tell.? nothing of the target"):
        model = clnn.TabularRegressor(max_iter=1, **SMALL).fit(X, X["x"] + random.normal(size=2000))
    assert model.column_kinds_ == {"x": "number", "name": "ignored"}
