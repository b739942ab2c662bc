"""A table gives the same answers however its cells are typed, or an error that names the column."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import clnn
from clnn.models.tabular.detection import detected
from clnn.models.tabular.ranks import Ranking
from tests.tabular.shop import QUICK, shop

X, Y = shop()
DAYS = pd.date_range("2023-12-25", periods=30)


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
        lambda t: t.assign(day=t["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", " ", "$0", "NA", "-2e3"], [1.5, np.nan, 0, np.nan, -2000]),
        (["1,5", "2.000,25"], [1.5, 2000.25]),
        (["$1,200", "$3"], [1200, 3]),
        ([True, "false", None], [1, 0, np.nan]),
        ([datetime.timedelta(1), None], [86400, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    cells = pd.Series(cells, dtype=object)
    np.testing.assert_array_equal(detected("a", cells, False).values(cells), values)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"],
)
def test_dates_as_people_write_them(form):
    cells = pd.Series(DAYS.strftime(form))
    since = (DAYS - pd.Timestamp(0)).total_seconds()
    wanted = np.array([since, DAYS.day_of_year - 1, DAYS.day - 1, DAYS.day_of_week, DAYS.hour]).T
    column = detected("a", cells, False)
    np.testing.assert_array_equal(column.values(cells), wanted)
    np.testing.assert_array_equal(column.values(cells[8:9]), wanted[8:9])  # 2 January


@pytest.mark.parametrize(
    "cells",
    [["0", "1", "2", "3+"], ["007", "12"], ["1.2.3", "1.10.0"], ["May", "June"], ["10-14", "5-9"]],
)
def test_words_that_only_look_like_numbers_or_dates(cells):
    assert detected("a", pd.Series(cells * 9), False).kind == "category"


def test_later_dates_may_be_written_another_way():
    column, written = detected("a", pd.Series(DAYS), False), pd.Series(DAYS.strftime("%d/%m/%Y"))
    np.testing.assert_array_equal(column.values(written), column.values(pd.Series(DAYS)))
    with pytest.warns(UserWarning, match="the day or the month"):
        column.values(written[8:9])


def test_doubtful_cells_are_warned_of():
    with pytest.warns(UserWarning, match=r"'a' holds numbers, so \['unknown'\]"):
        column = detected("a", cells := pd.Series([*range(30), "unknown"]), False)
    assert np.isnan(column.values(cells)).tolist() == [False] * 30 + [True]
    with pytest.warns(UserWarning, match="the day or the month"):
        detected("a", pd.Series(["01/02/2020", "03/04/2020"]), False)


@given(arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 3))), st.floats())
def test_any_numbers_give_inputs_in_range_and_in_order(values, other):
    ranking, width = Ranking.of(values), values.shape[1]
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
        (lambda t: t.assign(price="cheap"), "'price' has 'cheap'"),
        (lambda t: t.assign(price=pd.Timestamp(0)), "'price' has '1970"),
        (lambda t: t.assign(day="soon"), "'day' has 'soon'"),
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


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("at", [datetime.time(n // 2, n) for n in range(40)], "number"),
        ("quarter", [f"20{n // 4 + 10}Q{n % 4 + 1}" for n in range(40)], "date"),
        ("price_index", range(40), "number"),
        ("paid", range(40), "number"),
        ("PassengerId", range(40), "ignored"),
        ("Unnamed: 0", range(40), "ignored"),
        ("account", [f"1234567890123456789{n % 3}" for n in range(40)], "category"),
    ],
)
def test_columns_that_are_easily_mistaken(name, cells, kind):
    assert detected(name, pd.Series(cells), False).kind == kind


def test_columns_that_teach_nothing_are_warned_of():
    with pytest.warns(UserWarning, match="amounts in 'kg'|Every column") as heard:
        clnn.TabularRegressor(**QUICK).fit({"weight": [f"{n}.5 kg" for n in range(600)]}, Y)
    assert len(heard) == 2


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([False, True], "boolean"),
        ([2**60, 2**60 + 1], "Int64"),
        ([3, 4], object),
        ([3, 4], "category"),
    ],
)
def test_labels_keep_their_type(labels, dtype):
    found = clnn.TabularClassifier(**QUICK).fit(X, pd.Series(labels * 300, dtype=dtype)).classes_
    assert repr(found.tolist()) == repr(labels)
