"""Which kind a column is, and what each of its cells is read as."""

import datetime

import numpy as np
import pandas as pd
import pytest

from clnn.columns.categories import Categories
from clnn.columns.learning import learned
from clnn.formats.frames import as_table

DAYS = pd.date_range("2023-12-25", periods=30)
NAN = np.nan


def column_of(cells, name="a"):
    return learned(as_table({name: cells}), 0, False)


def values_of(column, cells):
    return column.read(as_table({"a": cells}), 0)[0]


def seconds(times):
    return (pd.DatetimeIndex(times) - pd.Timestamp(0)).total_seconds()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", " ", "$0", "NA", "-2e3", "#DIV/0!"], [1.5, NAN, 0, NAN, -2000, NAN]),
        (["1,5", "2.000,25", 1.234], [1.5, 2000.25, 1.234]),
        (["$1,200.0", "$3", "-$4", "$-5", "($6)", "$(7)", "8"], [1200, 3, -4, -5, -6, -7, 8]),
        (["(1,200.50)", "3.25", "4.00-"], [-1200.5, 3.25, -4]),
        (["USD 5", "6 usd", "(USD 7)"], [5, 6, -7]),
        (["1,5 €", "(2,25 €)", "3 €"], [1.5, -2.25, 3]),
        (["5 kg", "6.5kg", "7 KG", "0"], [5, 6.5, 7, 0]),
        (["70 m²", "80 m²", "95 m²"], [70, 80, 95]),
        (["-3 °C", "4 °C", "21 °C"], [-3, 4, 21]),
        (["\uff13\uff0e\uff15", "\u22122"], [3.5, -2]),
        (["5%", "(2.5%)"], [5, -2.5]),
        ([True, "false", None], [1, 0, NAN]),
        ([datetime.timedelta(1), None, "2 days"], [86400, NAN, 172800]),
        (["9:30", "1:15 PM", datetime.time(0, 0, 5)], [34200, 47700, 5]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    column = column_of(cells)
    np.testing.assert_array_equal(values_of(column, cells), values)
    assert column.words == ()


def test_words_and_bounds_stay_beside_the_number():
    column = column_of([*map(str, range(30, 60)), "<30", ">170", "90+", "cash", "cash", "lost"])
    values, codes = column.read(as_table({"a": ["<25", ">170", "90+", "CASH", "7", ""]}), 0)
    np.testing.assert_array_equal(values, [25, 170, 90, NAN, 7, NAN])
    assert [("", *column.words)[code] for code in codes] == ["<", ">", "+", "cash", "", ""]


@pytest.mark.parametrize(
    ("cells", "cell", "message"),
    [
        (["1", "2", "3"], "two", "is not a finite number"),
        (["1", "2", "3"], "<2", "has the mark or unit '<'"),
        (["1", "2", "3"], "2%", "has the mark or unit"),
        (["$1", "$2", "$3"], "€2", "has the mark or unit"),
        (["1 kg", "2 kg", "3 kg"], "2 lb", "has the mark or unit"),
        ([*(f"{n} kg" for n in range(9)), "a", "b", "c"], "2 lb", "has the mark or unit 'lb'"),
        (["1,5", "2,5"], "2.5", "is not a number with the decimal mark ','"),
        (DAYS.strftime("%d/%m/%Y"), "12/25/2024", "is no date with the day first"),
        (DAYS.strftime("%m/%d/%Y"), "25/12/2024", "is no date with the month first"),
        (DAYS, "01/02/2024", "may begin with the day or the month"),
        (DAYS, "2024-25-01", "is not a date"),
        (DAYS, 45000, "is not a date"),
        (DAYS, "2024-01-01T00:00Z", "has the zone UTC, and training's times have none"),
        (DAYS.tz_localize("Asia/Tokyo"), "2024-01-01 09:00", "has the zone none"),
        (DAYS.tz_localize("Asia/Tokyo"), "2024-01-01 09:00 EST", "has the zone EST"),
    ],
)
def test_a_cell_that_contradicts_its_column_is_named(cells, cell, message):
    with pytest.raises(ValueError, match=f"row 1, column 'a': '.*' {message}"):
        values_of(column_of(cells), [cells[0], cell])


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%m.%d.%Y", "%d %b %Y"),
        *("%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%Y-%b-%d", "%a %b %d %H:%M:%S %Y", "%A, %d %B %Y"),
        *("%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.%f"),
    ],
)
def test_dates_as_people_write_them(form):
    column = column_of(cells := list(DAYS.strftime(form)))
    np.testing.assert_array_equal(values_of(column, cells), seconds(DAYS))
    unmistakable = [cells[8], "2024-01-02", "2 January 2024", datetime.date(2024, 1, 2)]
    assert set(values_of(column, unmistakable)) == {seconds(DAYS)[8]}


@pytest.mark.parametrize("form", ["%b-%y", "%B %Y", "%m/%Y", "%Y-%m", "%d/%m/%Y", "%m/%d/%Y"])
def test_months(form):
    months = pd.date_range("1995-01-01", "2031-12-01", freq="MS")
    cells = list(months.strftime(form))
    np.testing.assert_array_equal(values_of(column_of(cells), cells), seconds(months))


def test_times_keep_the_clock_of_their_zone():
    local = pd.date_range("2024-03-30", periods=9, freq="9h", tz="Europe/Berlin")
    texts, wanted = list(map(str, local)), seconds(local.tz_localize(None))
    for later in (local, local.tz_convert("UTC"), texts, list(local.to_pydatetime())):
        np.testing.assert_array_equal(values_of(column_of(local), later), wanted)
    for later in (local, texts):
        np.testing.assert_array_equal(values_of(column_of(texts), later), wanted)
    with pytest.raises(
        ValueError, match=r"zone UTC, and training's times have UTC\+01:00, UTC\+02"
    ):
        values_of(column_of(texts), local.tz_convert("UTC"))


def test_another_column_may_show_the_decimal_mark():
    table = as_table({"a": ["1.000", "2.500", "950"], "b": ["1,5", "2,25", "3"]})
    assert learned(table, 0, False).read(table, 0)[0].tolist() == [1000, 2500, 950]


def test_doubtful_training_cells():
    with pytest.warns(UserWarning, match=r"'a' holds dates, so \['never'\]"):
        assert np.isnan(values_of(column_of([*DAYS, "never"]), ["never"])).all()
    with pytest.warns(UserWarning, match="the day or the month"):
        column_of(["01/02/2020", "03/04/2020"])
    with pytest.warns(UserWarning, match="does not show its decimal mark"):
        column_of(["1,234", "7"])
    mixed = [*DAYS.strftime("%d/%m/%Y"), "12/25/2024"]
    with pytest.raises(ValueError, match="row 30, column 'a': '12/25/2024' is no date"):
        values_of(column_of(mixed), mixed)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", ["007", "12"] * 9, "category"),
        ("a", ["1.2.3", "1.10.0"], "category"),
        ("a", ["1.2.10", "1.3.11"], "category"),
        ("a", ["00501", "02134", "90210", "unknown"] * 9, "category"),
        ("a", ["01", "02", "2A", "13", "75"] * 9, "category"),
        ("a", [f"{n % 30 + 1}{'ABCDEF'[n // 20]}" for n in range(120)], "category"),
        ("a", [f"{n} kg" for n in range(40)], "number"),
        ("a", ["May", "June"], "category"),
        ("a", ["<18", "18-64", "65+"], "category"),
        ("a", ["36 months", "60 months"], "category"),
        ("a", [f"{n} {street} Road" for n, street in enumerate("ABCDEFGHIJKL" * 3)], "category"),
        ("a", [f"{n * n:07}" for n in range(60)], "number"),
        ("a", ["0", "1", "2", "3+"], "number"),
        ("a", ["$4.99", "$9.99", "free"], "number"),
        ("a", [f"20{n // 4 + 10}Q{n % 4 + 1}" for n in range(40)], "date"),
        ("a", [f"1234567890123456789{n % 3}" for n in range(40)], "category"),
        ("a", 8944501234567890000 + np.arange(40) % 4, "category"),
        ("a", [None, *(8944501234567890000 + n % 4 for n in range(40))], "category"),
        ("a", [4 * 10**12 + n % 2 + 10**12 * (n % 3) for n in range(40)], "category"),
        ("a", [17 * 10**11 + n % 2 + 10**10 * (n % 3) for n in range(40)], "number"),
        ("a", range(40), "ignored"),
        ("a", range(1040, 1000, -1), "ignored"),
        ("a", [f"{n:04}" for n in range(60)], "ignored"),
        ("a", 1 + np.random.default_rng(0).permutation(100)[:80], "ignored"),
        ("a", 100 + np.random.default_rng(0).permutation(40), "number"),
        ("a", range(1980, 2020), "number"),
        ("price_index", np.arange(40) ** 2, "number"),
        ("PassengerId", np.arange(40) ** 2, "ignored"),
        ("Unnamed: 0", np.arange(40) ** 2, "ignored"),
    ],
)
def test_columns_that_are_easily_mistaken(name, cells, kind):
    assert column_of(cells, name).kind == kind


@pytest.mark.parametrize(
    ("word", "cells"),
    [
        ("True", [1, "1", "TRUE", 1.0, True]),
        ("1.5", ["1,5", "1.50", "$1.50", np.float32(1.5)]),
        ("0.1", [float(np.float32(0.1))]),
        ("007", [7, "7.0"]),
        ("2020-01-01 00:00:00", ["2020-01-01", datetime.date(2020, 1, 1), "1 Jan 2020"]),
        ("São Paulo", ["SÃO  PAULO", "Sa\u0303o Paulo", "São Paulo".encode()]),
        ("8944501234567890007", [8944501234567890007]),
    ],
)
def test_a_category_is_found_in_any_type(word, cells):
    column = Categories("a", words=("other", word))
    codes = column.read(as_table({"a": [*cells, 8944501234567890000]}), 0)[1]
    assert codes.tolist() == [2] * len(cells) + [0]


def test_a_long_code_that_became_a_float_is_refused():
    with pytest.raises(ValueError, match="has lost a long code's last digits"):
        values_of(Categories("a", words=("8944501234567890007",)), np.array([8.94450123456789e18]))
