"""A table gives the same answers however its cells are typed, or an error that names the column."""

import io
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import clnn
from clnn.columns.percentiles import Percentiles
from tests.tabular.shop import QUICK, shop

X, Y = shop()
pytestmark = pytest.mark.filterwarnings("ignore:Columns are left out")


@pytest.fixture(scope="module")
def model():
    return clnn.TabularRegressor(**QUICK).fit(X, Y)


def test_the_kinds(model):
    kinds = pd.Series(model.column_kinds_)
    assert {kind: list(names.index) for kind, names in kinds.groupby(kinds)} == {
        "ignored": ["order_id", "note", "shop"],
        "number": ["price", "age", "member", "wait"],
        "category": ["town", "size", "zip"],
        "date": ["day"],
    }


def through_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), **options)


@pytest.mark.parametrize("rows", [1, 9, 200])
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t[t.columns[::-1]].assign(more=1),
        lambda t: t.astype(object),
        lambda t: t.astype("category"),
        lambda t: t.convert_dtypes(),
        lambda t: t.to_dict("records"),
        lambda t: t.to_dict("list"),
        lambda t: t.assign(town=" " + t["town"].str.upper(), day=t["day"].dt.date),
        lambda t: t.drop(columns=["order_id", "shop"]),
        lambda t: t.assign(day=t["day"].dt.to_period("D"), price=t["price"].map(Decimal)),
        through_csv,
        lambda t: t.assign(day=t["day"].dt.strftime("%d.%m.%Y")),
        lambda t: through_csv(t, dtype=str, keep_default_na=False),
    ],
)
def test_the_types_of_the_cells_do_not_matter(model, change, rows):
    np.testing.assert_allclose(model.predict(change(X[:rows])), model.predict(X)[:rows], atol=1e-4)


def test_nor_do_they_in_training(model):
    texts = through_csv(X, dtype=str, keep_default_na=False)
    twin = clnn.TabularRegressor(categorical_features=["size"], **QUICK).fit(texts, Y)
    assert (twin.predict(X) == model.predict(X)).all()


def test_an_array_goes_by_order_with_a_warning(model):
    with pytest.warns(UserWarning, match="in their order"):
        assert (model.predict(X.to_numpy()) == model.predict(X)).all()


@given(arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 3))), st.floats())
def test_any_numbers_give_inputs_in_range_and_in_order(values, other):
    ranking, width = Percentiles.of(values), values.shape[1]
    later = np.sort(np.vstack([values, np.full(width, other)]), axis=0)
    ranking.write(later, inputs := np.empty((len(later), 2 * width), np.float32))
    scaled, ranks = inputs[:, :width], inputs[:, width:]
    assert (np.abs(scaled) <= 3).all() and (np.isin(ranks, -1) | (ranks >= 0) & (ranks <= 1)).all()
    assert not (np.diff(np.where(np.isnan(later), np.nan, ranks), axis=0) < 0).any()


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="town"), r"lacks the columns \['town'\]"),
        (lambda t: t.assign(price="cheap"), "row 0, column 'price': 'cheap'"),
        (lambda t: t.assign(price=pd.Timestamp(0)), "'price': '1970"),
        (lambda t: t.assign(day="soon"), "'day': 'soon'"),
        (lambda t: t.assign(day=t["day"].dt.tz_localize("UTC")), "'day'.*has the zone UTC"),
        (lambda t: pd.concat([t, t["age"]], axis=1), "two columns named 'age'"),
        (lambda t: t.to_numpy()[:, 1:], "has 10 features"),
        (lambda t: t[:0], "0 sample"),
        (lambda t: t.iloc[0], "Reshape"),
    ],
)
def test_bad_rows(model, change, message, rows):
    with pytest.raises(clnn.ClnnError, match=message):
        model.predict(change(X[:rows]))


def test_bad_fits():
    for options, x, y, message in (
        ({}, X, Y.where(Y.index != 7), "row 7 has no target"),
        ({}, X, Y * 1e200, "overflows"),
        ({}, X, pd.Series([1, "a"] * 300), "mixes types"),
        ({}, X, Y[1:], "inconsistent"),
        ({}, X.assign(z=1j), Y, "'z'"),
        ({}, X, X["town"].fillna("x"), "numbers|convert"),
        ({"categorical_features": ["twon"]}, X, Y, "twon"),
        ({"n_estimators": 0}, X, Y, "n_estimators"),
    ):
        with pytest.raises(clnn.ClnnError, match=message):
            clnn.TabularRegressor(**options).fit(x, y)
    with pytest.raises(TypeError, match="Sparse"):
        clnn.TabularRegressor().fit(scipy.sparse.eye(3), [1, 2, 3])


@pytest.mark.parametrize(
    "labels", [[0, 1], [10, 20], pd.MultiIndex.from_product([["a"], ["x", "y"]])]
)
def test_labels_that_are_not_text_go_by_name_too(labels):
    table = X[["price", "age"]].set_axis(labels, axis=1)
    model = clnn.TabularRegressor(**QUICK).fit(table, Y)
    assert (model.predict(table.iloc[:, ::-1]) == model.predict(table)).all()


def test_a_column_that_is_left_out_is_named_with_the_reason():
    reasons = "'order_id' only numbers.*'note' has text that.*'shop' is constant; 'void' has no val"
    with pytest.warns(UserWarning, match=reasons):
        clnn.TabularRegressor(**QUICK).fit(X.assign(void=None), Y)
    kept = clnn.TabularRegressor(numeric_features=["order_id", "zip"], **QUICK).fit(X, Y)
    assert kept.column_kinds_["order_id"] == kept.column_kinds_["zip"] == "number"


@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize(
    ("name", "cell", "what"),
    [("town", "OSL", "a value that"), ("town", None, "no value"), ("price", np.nan, "no value")],
)
def test_a_column_that_is_mostly_unseen_or_newly_empty_is_named(model, rows, name, cell, what):
    with pytest.warns(UserWarning, match=f"'{name}' has {what}.* in {rows} of these {rows}"):
        model.predict(X[:rows].assign(**{name: cell}))
    with warnings.catch_warnings(action="error"):
        model.predict(X[:rows]), model.predict(X[:1].assign(**{name: cell}))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_target_of_float32():
    assert clnn.TabularRegressor(**QUICK).fit(X, Y.astype("f")).score(X, Y.astype("Float32")) < 1


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([False, True], "boolean"),
        ([2**60, 2**60 + 1], "Int64"),
        ([3, 4], object),
        ([False, True], object),
        ([3, 4], "category"),
    ],
)
def test_labels_keep_their_type(labels, dtype):
    model = clnn.TabularClassifier(**QUICK).fit(X, y := pd.Series(labels * 300, dtype=dtype))
    assert repr(model.classes_.tolist()) == repr(labels)
    assert model.score(X, y) == np.mean(model.predict(X) == labels * 300)
